//! A count of a ReplicaSet's pods. Its status and its Deployment's decisions both come from this.

use evenkeel_kube_api::pod::{Pod, is_active, is_terminating};
use evenkeel_model::{Object, Time};

use super::ReplicaSet;

#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub active: i64,
    pub fully_labeled: i64,
    pub ready: i64,
    pub available: i64,
    pub terminating: i64,
    /// When the next ready pod will have been so for long enough.
    pub next_available: Option<Time>,
}

impl Census {
    /// `pods` are those that the set controls.
    pub fn of(set: &ReplicaSet, pods: &[&Object<Pod>], min_ready_seconds: i32, now: Time) -> Self {
        let mut census = Self::default();
        for pod in pods.iter().filter(|pod| set.spec.selector.matches(&pod.meta.labels)) {
            census.terminating += i64::from(is_terminating(pod));
            if !is_active(pod) {
                continue;
            }
            let has_label = |(key, value)| pod.meta.labels.get(key) == Some(value);
            census.active += 1;
            census.fully_labeled += i64::from(set.spec.template.labels.iter().all(has_label));
            census.ready += i64::from(pod.is_ready());
            match pod.available_at(min_ready_seconds) {
                Some(time) if time <= now => census.available += 1,
                Some(time) => {
                    census.next_available = Some(census.next_available.map_or(time, |it| it.min(time)))
                }
                None => {}
            }
        }
        census
    }
}
