//! One look at the target and its metrics, and the decision that follows.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Condition, Object, Selector, World};

use super::api::{ABLE_TO_SCALE, Autoscaler, Metric, Rules, SCALING_ACTIVE, SCALING_LIMITED, Status};
use super::metrics::Metrics;
use super::pace::{History, IN_RANGE, Pace, READY};
use super::proposal::{Proposal, propose};
use super::replicas::{Calculator, Tolerance};
use super::rivals;
use super::{Settings, target_of};
use crate::scale::{self, Scale};

#[derive(Clone)]
pub struct Rescale {
    pub from: i32,
    pub to: i32,
    pub reason: String,
}

/// Reasons and messages.
pub type Warnings = Vec<(&'static str, String)>;

pub struct Round<'a> {
    pub world: &'a World<'a>,
    pub settings: &'a Settings,
    pub autoscaler: &'a Object<Autoscaler>,
    pub epoch: String,
    pub history: &'a mut History,
    pub warnings: &'a mut Warnings,
    /// Starts as stored, and ends as it should be while the target keeps its size.
    pub status: &'a mut Status,
}

impl Round<'_> {
    pub fn decide(mut self) -> Option<Rescale> {
        let scale = self.read_scale()?;
        let (spec, from) = (&self.autoscaler.spec, scale.spec.replicas);
        self.history.inherited.get_or_insert((self.world.now(), from));
        self.status.current_replicas = from;
        self.status.current_metrics.clear();
        let decision = if from == 0 && spec.min_replicas() != 0 {
            let message = "scaling is disabled since the replica count of the target is zero";
            self.set(SCALING_ACTIVE, false, "ScalingDisabled", message);
            Some((0, String::new()))
        } else if from > spec.max_replicas {
            Some((spec.max_replicas, "Current number of replicas above Spec.MaxReplicas".to_owned()))
        } else if from < spec.min_replicas() {
            Some((spec.min_replicas(), "Current number of replicas below Spec.MinReplicas".to_owned()))
        } else {
            self.follow_metrics(&scale)
        };
        let (to, reason) = decision?;
        if to == from {
            self.status.desired_replicas = to;
        }
        (to != from).then_some(Rescale { from, to, reason })
    }

    fn read_scale(&mut self) -> Option<Scale> {
        let scale = target_of(self.world, self.autoscaler).and_then(|target| {
            let epoch = format!("{} {}", scale::spec_epoch(target), self.epoch);
            scale::read(self.world, target, epoch).map_err(|refusal| refusal.message)
        });
        match &scale {
            Ok(_) => {
                let message = "the HPA controller was able to get the target's current scale";
                self.set(ABLE_TO_SCALE, true, "SucceededGetScale", message);
            }
            Err(cause) => {
                let message =
                    format!("the HPA controller was unable to get the target's current scale: {cause}");
                self.set(ABLE_TO_SCALE, false, "FailedGetScale", message);
                self.warnings.push(("FailedGetScale", cause.clone()));
            }
        }
        scale.ok()
    }

    fn follow_metrics(&mut self, scale: &Scale) -> Option<(i32, String)> {
        let proposal = self.recommend(scale);
        let proposal =
            proposal.map_err(|cause| self.warnings.push(("FailedComputeMetricsReplicas", cause))).ok()?;
        let message =
            format!("the HPA was able to successfully calculate a replica count from {}", proposal.label);
        self.set(SCALING_ACTIVE, true, "ValidMetricFound", message);

        let (recommended, current) = (proposal.replicas.max(0), scale.spec.replicas);
        let default_down_window = self.settings.downscale_stabilization;
        let pace = Pace { spec: &self.autoscaler.spec, default_down_window, current, now: self.world.now() };
        let mut paced = pace.apply(recommended, self.history);
        // Where the last manager had no window to wait out, ours is only shown if it matters.
        if self.autoscaler.status.conditions.get(ABLE_TO_SCALE).is_some_and(|it| it.reason == READY.0) {
            let unguarded = pace.apply(recommended, &self.history.without_inherited());
            if unguarded.replicas == paced.replicas {
                paced = unguarded;
            }
        }
        self.history.record_recommendation(recommended, &pace);
        self.set(ABLE_TO_SCALE, true, paced.stabilized.0, paced.stabilized.1);
        self.set(SCALING_LIMITED, paced.limited != IN_RANGE, paced.limited.0, paced.limited.1);
        let reason = match recommended.cmp(&current) {
            std::cmp::Ordering::Greater => format!("{} above target", proposal.label),
            std::cmp::Ordering::Less => "All metrics below target".to_owned(),
            std::cmp::Ordering::Equal => String::new(),
        };
        Some((paced.replicas, reason))
    }

    /// The largest proposal. While any metric fails, the others may not scale down.
    fn recommend(&mut self, scale: &Scale) -> Result<Proposal, String> {
        let (world, autoscaler) = (self.world, self.autoscaler);
        let pods = self.select_pods(world, &scale.status.selector)?;
        let metrics = Metrics {
            world,
            namespace: &autoscaler.meta.namespace,
            pod_selector: &scale.status.selector,
            epoch: &self.epoch,
        };
        let calculator = Calculator {
            settings: self.settings,
            now: world.now(),
            pods: &pods,
            wanted: scale.spec.replicas,
            running: scale.status.replicas,
            tolerance: self.tolerance(),
        };
        let (mut proposals, mut failures) = (Vec::new(), Vec::new());
        for metric in &autoscaler.spec.metrics {
            match propose(metric, &metrics, &calculator) {
                Ok(proposal) => {
                    self.status.current_metrics.push(proposal.reading.clone());
                    proposals.push(proposal);
                }
                Err(failure) => {
                    self.status.current_metrics.push(Metric::default());
                    self.warnings.push((failure.reason, failure.cause.clone()));
                    failures.push(failure);
                }
            }
        }
        let largest = proposals.into_iter().rev().max_by_key(|proposal| proposal.replicas);
        if let Some(largest) = largest.filter(|it| failures.is_empty() || it.replicas >= scale.spec.replicas)
        {
            return Ok(largest);
        }
        let first = failures.first().ok_or("the autoscaler has no metrics")?;
        let message = format!("the HPA was unable to compute the replica count: {}", first.cause);
        self.set(SCALING_ACTIVE, false, first.reason, message);
        Err(format!(
            "invalid metrics ({} invalid out of {}), first error is: failed to get {} metric value: {}",
            failures.len(),
            autoscaler.spec.metrics.len(),
            first.subject,
            first.cause
        ))
    }

    fn select_pods<'c>(&mut self, world: &World<'c>, text: &str) -> Result<Vec<&'c Object<Pod>>, String> {
        if text.trim().is_empty() {
            let cause = "selector is required";
            self.set(
                SCALING_ACTIVE,
                false,
                "InvalidSelector",
                "the HPA target's scale is missing a selector",
            );
            self.warnings.push(("SelectorRequired", cause.to_owned()));
            return Err(cause.to_owned());
        }
        let selector = text.parse::<Selector>().map_err(|cause| {
            let message =
                format!("couldn't convert selector into a corresponding internal selector object: {cause}");
            self.deactivate("InvalidSelector", message)
        })?;
        let namespace = &self.autoscaler.meta.namespace;
        let pods = world.select::<Pod>(namespace, &selector);
        let names = rivals::controlling(world, self.autoscaler, &pods);
        if names.len() > 1 {
            let names: Vec<_> = names.iter().map(|name| format!("{namespace}/{name}")).collect();
            let message =
                format!("pods by selector {text} are controlled by multiple HPAs: [{}]", names.join(" "));
            return Err(self.deactivate("AmbiguousSelector", message));
        }
        Ok(pods)
    }

    fn tolerance(&self) -> Tolerance {
        let behavior = self.autoscaler.spec.behavior.as_ref().filter(|_| self.settings.reads_own_tolerance);
        let of = |rules: Option<&Rules>| {
            let own = rules.and_then(|rules| rules.tolerance);
            own.map_or(self.settings.tolerance, |own| own.times(1_000_000).millis() as f64 / 1e9)
        };
        1.0 - of(behavior.map(|it| &it.scale_down))..=1.0 + of(behavior.map(|it| &it.scale_up))
    }

    fn deactivate(&mut self, reason: &'static str, message: String) -> String {
        self.set(SCALING_ACTIVE, false, reason, &message);
        self.warnings.push((reason, message.clone()));
        message
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: impl Into<String>) {
        self.status.conditions.set(Condition::new(kind, holds, reason, message, self.world.now()));
    }
}
