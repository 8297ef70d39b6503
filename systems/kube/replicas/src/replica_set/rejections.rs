//! Slows the replacement of pods that end as soon as they are made, as when a kubelet rejects them.
//!
//! The dead pods are the record, so the delay survives a restart. It is also remembered, in case
//! something clears dead pods away.

use std::collections::BTreeMap;

use evenkeel_kube_api::pod::{Pod, is_active};
use evenkeel_model::{Meta, Object, Time};

/// A pod that lasted longer than this was not turned away.
const YOUNG_SECONDS: i64 = 60;
/// The delay starts at a second and doubles this often, to about two minutes.
const DOUBLINGS: usize = 7;
/// Deaths further apart than this have nothing to do with each other.
const STREAK_GAP_SECONDS: i64 = 4 << DOUBLINGS;

/// The latest unbroken run of early deaths.
#[derive(Clone, Debug, Default)]
pub struct Rejections {
    /// How many, by the second in which the pods were made.
    deaths: BTreeMap<Time, i64>,
    /// The set's size at the last of them.
    size: i64,
}

impl Rejections {
    pub fn of(set: &Meta, size: i64, pods: &[&Object<Pod>], remembered: Option<&Self>) -> Self {
        let mut rounds = BTreeMap::new();
        for pod in pods.iter().filter(|pod| died_young(pod)) {
            *rounds.entry(pod.meta.created).or_default() += 1;
        }
        for (made, count) in remembered.iter().flat_map(|earlier| earlier.deaths.range(set.created..)) {
            let seen = rounds.entry(*made).or_default();
            *seen = (*count).max(*seen);
        }
        if rounds.is_empty() {
            return Self::default();
        }
        let last_success =
            pods.iter().filter(|pod| is_active(pod) && pod.is_ready()).map(|pod| pod.meta.created).max();
        let mut later: Option<Time> = None;
        let streak = rounds.into_iter().rev().take(DOUBLINGS + 1).take_while(|(made, _)| {
            let is_close =
                later.replace(*made).is_none_or(|later| later <= made.plus_seconds(STREAK_GAP_SECONDS));
            is_close && Some(*made) >= last_success
        });
        let deaths: BTreeMap<_, _> = streak.collect();
        let unchanged =
            remembered.filter(|earlier| earlier.deaths.last_key_value() == deaths.last_key_value());
        Self { deaths, size: unchanged.map_or(size, |earlier| earlier.size) }
    }

    pub fn rounds(&self) -> usize {
        self.deaths.len()
    }

    /// Later rounds replaced earlier ones, so there are no more places than the set had.
    pub fn to_replace(&self) -> i64 {
        self.deaths.values().sum::<i64>().min(self.size)
    }

    /// When the dead pods may be replaced.
    pub fn retry_at(&self) -> Option<Time> {
        self.deaths.last_key_value().map(|(made, _)| made.plus_seconds(1 << (self.rounds() - 1)))
    }
}

/// A pod that is being deleted ends because it was told to.
pub fn died_young(pod: &Object<Pod>) -> bool {
    let limit = pod.meta.created.plus_seconds(YOUNG_SECONDS);
    let mut ends = pod.status.container_statuses.iter().filter_map(|status| status.state.terminated.as_ref());
    pod.has_finished()
        && !pod.meta.is_deleting()
        && pod.status.conditions.iter().all(|condition| condition.last_transition_time <= limit)
        && ends.all(|end| end.finished_at <= limit)
}
