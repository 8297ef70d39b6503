//! The pause before a failed pod is replaced: 10 s, doubling up to 10 minutes.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Time, World};

use super::census::Census;
use super::tracking::{earlier_failures, ended_at, is_tracked};

/// From this many failures on, the pause is at its longest.
const FAILURES_THAT_MATTER: usize = 7;

fn retry_at(last_failure: Time, failures: usize) -> Time {
    last_failure.plus_seconds((5_i64 << failures.min(FAILURES_THAT_MATTER)).min(600))
}

/// When the index of this failed pod may be tried again.
pub fn index_retry_at(forerunner: &Object<Pod>) -> Time {
    let (counted, ignored) = earlier_failures(forerunner);
    retry_at(ended_at(forerunner), counted + ignored + 1)
}

/// The failures since the last success. They are remembered because a failed pod may be deleted.
pub struct Streak {
    job_uid: String,
    /// When each pod ended, and its UID, oldest first.
    failures: Vec<(Time, String)>,
}

impl Streak {
    pub fn observe(world: &World, census: &Census) -> Self {
        let job_uid = census.job.meta.uid.clone();
        let past = world.memory::<Self>().filter(|past| past.job_uid == job_uid);
        let mut failures = past.map(|past| past.failures.clone()).unwrap_or_default();
        // A pod that the Job deleted itself has no finalizer, and has not failed.
        let news =
            census.pods.iter().filter(|pod| is_tracked(pod) || (past.is_none() && !pod.meta.is_deleting()));
        let unseen = |pod: &Object<Pod>| {
            past.is_none_or(|past| past.failures.iter().all(|(_, uid)| *uid != pod.meta.uid))
        };
        let failed = news.clone().filter(|pod| census.has_failed(pod) && unseen(pod));
        failures.extend(failed.map(|pod| (ended_at(pod), pod.meta.uid.clone())));
        let last_success = news.filter(|pod| pod.has_succeeded()).map(|pod| ended_at(pod)).max();
        failures.retain(|(at, _)| Some(*at) > last_success);
        failures.sort();
        failures.drain(..failures.len().saturating_sub(FAILURES_THAT_MATTER));
        Self { job_uid, failures }
    }

    pub fn retry_at(&self) -> Option<Time> {
        self.failures.last().map(|(at, _)| retry_at(*at, self.failures.len()))
    }
}
