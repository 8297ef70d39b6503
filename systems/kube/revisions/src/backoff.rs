//! Paces the replacement of failed pods, so that a node that rejects them causes no hot loop.

use std::collections::BTreeMap;

use evenkeel_model::{Meta, Plan, Time, World};

/// The first failure in a place is replaced at once. Later ones come 1, 2, 4… seconds apart.
#[derive(Clone)]
pub struct FailedPods {
    /// The owner's UID and generation: a changed spec deserves a fresh start.
    epoch: (String, i64),
    longest_seconds: i64,
    by_place: BTreeMap<String, Failure>,
    now: Time,
}

#[derive(Clone)]
struct Failure {
    pod_uid: String,
    replaced_at: Time,
    next_pause_seconds: i64,
}

impl FailedPods {
    pub fn recall(world: &World, owner: &Meta, longest_seconds: i64) -> Self {
        let (epoch, now) = ((owner.uid.clone(), owner.generation), world.now());
        let past = world.memory::<Self>().filter(|past| past.epoch == epoch);
        let mut by_place = past.map(|past| past.by_place.clone()).unwrap_or_default();
        by_place.retain(|_, failure| now < failure.replaced_at.plus_seconds(2 * longest_seconds));
        Self { epoch, longest_seconds, by_place, now }
    }

    /// Whether the failed `pod` may go now. If not, the key is woken when it may.
    pub fn is_due(&mut self, plan: &mut Plan, place: &str, pod: &Meta) -> bool {
        let first = Failure { pod_uid: pod.uid.clone(), replaced_at: self.now, next_pause_seconds: 1 };
        let failure = self.by_place.entry(place.to_owned()).or_insert(first);
        if failure.pod_uid != pod.uid {
            *failure = Failure {
                pod_uid: pod.uid.clone(),
                replaced_at: failure.replaced_at.plus_seconds(failure.next_pause_seconds).max(self.now),
                next_pause_seconds: (2 * failure.next_pause_seconds).min(self.longest_seconds),
            };
        }
        if failure.replaced_at > self.now {
            plan.wake_at(failure.replaced_at);
        }
        failure.replaced_at <= self.now
    }

    pub fn keep(self, plan: &mut Plan) {
        if !self.by_place.is_empty() {
            plan.remember(self);
        }
    }
}
