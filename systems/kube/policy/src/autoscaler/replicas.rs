//! How many replicas would bring one metric to its target.

use std::time::Duration;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Time};

use super::Settings;
use super::metrics::{Sample, Samples};
use crate::quota::{Bound, pod_usage};

const NO_PODS: &str = "no pods returned by selector while calculating replica count";

/// The ratios of a reading to its target that are close enough to 1.
pub type Tolerance = std::ops::RangeInclusive<f64>;

pub struct Calculator<'a> {
    pub settings: &'a Settings,
    pub now: Time,
    pub pods: &'a [&'a Object<Pod>],
    /// The scale's spec and status.
    pub wanted: i32,
    pub running: i32,
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy)]
pub enum PodTarget<'a> {
    Average(i64),
    Utilization { percent: i32, resource: &'a str, container: Option<&'a str> },
}

pub struct PodEstimate {
    pub replicas: i32,
    pub average: i64,
    pub utilization: Option<i32>,
}

/// Sums over a group of pods.
#[derive(Clone, Copy, Default)]
struct Load {
    pods: i128,
    used: i128,
    requested: i128,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self {
            pods: self.pods + other.pods,
            used: self.used + other.used,
            requested: self.requested + other.requested,
        }
    }

    fn idle(self) -> Self {
        Self { used: 0, ..self }
    }

    fn average(self) -> i64 {
        self.used.checked_div(self.pods).and_then(|average| average.try_into().ok()).unwrap_or_default()
    }

    fn utilization(self) -> Option<i32> {
        Some((self.used * 100).checked_div(self.requested)?.try_into().unwrap_or(i32::MAX))
    }

    fn ratio(self, target: PodTarget) -> Result<f64, String> {
        match target {
            PodTarget::Average(target) => Ok(self.average() as f64 / target as f64),
            PodTarget::Utilization { percent, .. } => {
                let utilization = self.utilization().ok_or("no metrics returned matched known pods")?;
                Ok(f64::from(utilization) / f64::from(percent))
            }
        }
    }
}

impl Calculator<'_> {
    /// Pods that are starting or have no sample are assumed to lean against the change.
    pub fn for_pods(
        &self,
        samples: &Samples,
        target: PodTarget,
        is_cpu: bool,
    ) -> Result<PodEstimate, String> {
        if self.pods.is_empty() {
            return Err(NO_PODS.to_owned());
        }
        let (mut measured, mut starting, mut silent) = (Load::default(), Load::default(), Load::default());
        let mut missing_request = None;
        for pod in self.pods.iter().filter(|pod| !pod.meta.is_deleting() && !pod.has_failed()) {
            let (requested, fully_used) = match target {
                PodTarget::Average(target) => (0, target.into()),
                PodTarget::Utilization { percent, resource, container } => {
                    let found = request(pod, resource, container);
                    let requested = i128::from(found.unwrap_or_else(|cause| {
                        missing_request.get_or_insert(cause);
                        0
                    }));
                    (requested, requested * i128::from(percent.max(100)) / 100)
                }
            };
            let (group, used) = match samples.get(&pod.meta.name) {
                _ if pod.status.phase == "Pending" => (&mut starting, 0),
                None => (&mut silent, fully_used),
                Some(sample) if is_cpu && self.is_warming_up(pod, sample) => (&mut starting, 0),
                Some(sample) => (&mut measured, sample.value.into()),
            };
            *group = group.plus(Load { pods: 1, used, requested });
        }
        if measured.pods == 0 {
            return Err("did not receive metrics for targeted pods (pods might be unready)".to_owned());
        }
        missing_request.map_or(Ok(()), Err)?;

        let ratio = measured.ratio(target)?;
        let doubtful = if ratio > 1.0 { silent.idle().plus(starting) } else { silent };
        let whole = measured.plus(doubtful);
        let cautious = whole.ratio(target)?;
        let replicas = (cautious * whole.pods as f64).ceil() as i32;
        let direction = ratio.total_cmp(&1.0);
        let is_contradicted = doubtful.pods > 0
            && (cautious.total_cmp(&1.0) != direction || replicas.cmp(&self.wanted) != direction);
        let stays = is_contradicted || self.tolerance.contains(&cautious);
        Ok(PodEstimate {
            replicas: if stays { self.wanted } else { replicas },
            average: measured.average(),
            utilization: measured.utilization(),
        })
    }

    /// For a target on the metric's whole value.
    pub fn for_value(&self, value: i64, target: i64) -> Result<i32, String> {
        let ratio = value as f64 / target as f64;
        if self.wanted == 0 {
            return Ok(ratio.ceil() as i32);
        }
        if self.tolerance.contains(&ratio) {
            return Ok(self.wanted);
        }
        if self.pods.is_empty() {
            return Err(format!("unable to calculate ready pods: {NO_PODS}"));
        }
        let ready = self.pods.iter().filter(|pod| pod.status.phase == "Running" && pod.is_ready()).count();
        Ok((ratio * ready as f64).ceil() as i32)
    }

    /// For a target on the value's share for each pod. Also gives that share.
    pub fn for_share(&self, value: i64, target: i64) -> (i32, i64) {
        let stays = self.tolerance.contains(&(value as f64 / (target as f64 * f64::from(self.running))));
        let replicas = if stays { self.running } else { (value as f64 / target as f64).ceil() as i32 };
        (replicas, (value as f64 / f64::from(self.running.max(1))).ceil() as i64)
    }

    /// Whether a CPU sample may show the work of starting rather than load.
    fn is_warming_up(&self, pod: &Pod, sample: &Sample) -> bool {
        let (Some(ready), Some(started)) = (pod.condition("Ready"), pod.status.start_time) else {
            return true;
        };
        let is_unready = ready.status == "False";
        let within = |period: Duration, time: Time| time < started.plus(period);
        if within(self.settings.cpu_initialization_period, self.now) {
            is_unready || sample.taken < ready.last_transition_time.plus(sample.window)
        } else {
            is_unready && within(self.settings.initial_readiness_delay, ready.last_transition_time)
        }
    }
}

fn request(pod: &Object<Pod>, resource: &str, container: Option<&str>) -> Result<i64, String> {
    let name = &pod.meta.name;
    if container.is_none() && pod.spec.resources.as_ref().is_some_and(|it| !it.requests.is_empty()) {
        let request = Some(pod_usage(pod, Bound::Request, resource).millis()).filter(|request| *request != 0);
        return request.ok_or_else(|| format!("missing pod-level request for {resource} in Pod {name}"));
    }
    let mut containers =
        pod.spec.lasting_containers().filter(|it| container.is_none_or(|name| name == it.name));
    containers.try_fold(0, |sum: i64, container| match container.resources.requests.get(resource) {
        Some(request) => Ok(sum.saturating_add(request.millis())),
        None => Err(format!("missing request for {resource} in container {} of Pod {name}", container.name)),
    })
}
