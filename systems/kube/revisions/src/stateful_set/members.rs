//! A StatefulSet's pods by ordinal, and the status that they add up to.

use std::collections::BTreeMap;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan, World};

use super::view::{StatefulSet, Status};
use crate::history::{History, REVISION_LABEL, Revision, Versioned};

pub struct Members<'a, 'c> {
    pub world: &'a World<'c>,
    pub set: &'c Object<StatefulSet>,
    pub pods: BTreeMap<i64, &'c Object<Pod>>,
    /// The revision that the last finished rollout left.
    pub current: &'c Revision,
    pub update: &'c Revision,
    on_current: usize,
}

pub fn ordinal_of(set: &Object<StatefulSet>, pod: &Object<Pod>) -> Option<i64> {
    let digits = pod.meta.name.strip_prefix(&set.meta.name)?.strip_prefix('-')?;
    let is_plain = digits == "0" || !digits.starts_with(['0', '+']);
    digits.parse::<u32>().ok().filter(|_| is_plain).map(i64::from)
}

pub fn revision_of(pod: &Object<Pod>) -> &str {
    pod.meta.labels.get(REVISION_LABEL).unwrap_or_default()
}

pub fn is_running_and_ready(pod: &Pod) -> bool {
    pod.status.phase == "Running" && pod.is_ready()
}

fn count_on(pods: &BTreeMap<i64, &Object<Pod>>, revision: &Revision) -> usize {
    pods.values().filter(|pod| !pod.meta.is_deleting() && revision_of(pod) == revision.meta.name).count()
}

impl<'a, 'c> Members<'a, 'c> {
    pub fn new(
        world: &'a World<'c>,
        set: &'c Object<StatefulSet>,
        history: &History<'c>,
        pods: Vec<&'c Object<Pod>>,
    ) -> Self {
        let pods = pods.into_iter().filter_map(|pod| Some((ordinal_of(set, pod)?, pod))).collect();
        let current = history.earlier().find(|revision| revision.meta.name == set.status.current_revision);
        let current = current.unwrap_or(history.latest);
        Self { world, set, on_current: count_on(&pods, current), pods, current, update: history.latest }
    }

    pub fn pod_name(&self, ordinal: i64) -> String {
        format!("{}-{ordinal}", self.set.meta.name)
    }

    /// The pods with a wanted ordinal, or those without, lowest first.
    pub fn wanted(&self, wanted: bool) -> impl DoubleEndedIterator<Item = (i64, &'c Object<Pod>)> {
        let range = self.set.spec.wanted();
        self.pods
            .iter()
            .map(|(ordinal, pod)| (*ordinal, *pod))
            .filter(move |(it, _)| range.contains(it) == wanted)
    }

    /// The revision from which this ordinal's pod would be made now.
    pub fn revision_for(&self, ordinal: i64) -> &'c Revision {
        let spec = &self.set.spec;
        let is_held_back = match spec.update_strategy.rolling_update {
            Some(_) => ordinal < spec.first_updated(),
            None => spec.rolls() && ordinal - spec.wanted().start < self.on_current as i64,
        };
        if is_held_back { self.current } else { self.update }
    }

    fn is_available(&self, pod: &Pod) -> bool {
        is_running_and_ready(pod)
            && pod.available_at(self.set.spec.min_ready_seconds).is_some_and(|at| at <= self.world.now())
    }

    pub fn is_healthy(&self, pod: &Object<Pod>) -> bool {
        !pod.meta.is_deleting() && self.is_available(pod)
    }

    pub fn report(&self, plan: &mut Plan) {
        let set = self.set;
        let mut status = Status {
            observed_generation: set.meta.generation,
            replicas: self.pods.len(),
            ready_replicas: self.pods.values().filter(|pod| is_running_and_ready(pod)).count(),
            available_replicas: self.pods.values().filter(|pod| self.is_available(pod)).count(),
            current_replicas: self.on_current,
            updated_replicas: count_on(&self.pods, self.update),
            current_revision: self.current.meta.name.clone(),
            update_revision: self.update.meta.name.clone(),
            collision_count: Some(set.collision_count()),
        };
        let wanted = usize::try_from(set.spec.replicas).unwrap_or(0);
        let is_whole = status.replicas == wanted && status.ready_replicas == wanted;
        let is_rolled_out = is_whole && status.updated_replicas == wanted;
        if is_rolled_out {
            status.current_replicas = status.updated_replicas;
            status.current_revision.clone_from(&status.update_revision);
        }
        let ripening = self.pods.values().filter_map(|pod| pod.available_at(set.spec.min_ready_seconds));
        if let Some(next) = ripening.filter(|at| *at > self.world.now()).min() {
            plan.wake_at(next);
        }
        // Pods below a partition are made from the current revision, which only the status records.
        let may_wait = !is_whole && status.current_revision == set.status.current_revision;
        plan.report(set, &set.status, &status).mergeable(may_wait);
    }
}
