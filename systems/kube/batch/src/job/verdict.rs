//! Whether a Job's outcome is decided. It finishes only once its pods have ended too.

use evenkeel_model::{Condition, Time};

use super::census::Census;
use super::policies::Judgement;
use super::view::Status;

pub struct Verdict {
    pub is_success: bool,
    pub reason: String,
    pub message: String,
}

pub fn condition(kind: &str, holds: bool, reason: &str, message: &str, now: Time) -> Condition {
    Condition {
        last_probe_time: Some(now.whole_seconds()),
        ..Condition::new(kind, holds, reason, message, now)
    }
}

impl Verdict {
    fn new(is_success: bool, reason: &str, message: impl Into<String>) -> Self {
        Self { is_success, reason: reason.to_owned(), message: message.into() }
    }

    pub fn stored(status: &Status) -> Option<Self> {
        let stored =
            |kind, is_success| status.holding(kind).map(|it| Self::new(is_success, &it.reason, &it.message));
        stored("SuccessCriteriaMet", true).or_else(|| stored("FailureTarget", false))
    }

    /// Where several apply, a failure comes before a success.
    pub fn reach(census: &Census, deadline: Option<Time>, now: Time) -> Option<Self> {
        let spec = &census.job.spec;
        let failure = |reason, message: &str| Some(Self::new(false, reason, message));
        for pod in census.unrecorded.iter().filter(|pod| census.has_failed(pod)) {
            if let Judgement::FailJob(message) = census.judge(pod) {
                return failure("PodFailurePolicy", &message);
            }
        }
        if census.failed > spec.backoff_limit || has_restarted_too_often(census) {
            return failure("BackoffLimitExceeded", "Job has reached the specified backoff limit");
        }
        if deadline.is_some_and(|deadline| deadline <= now) {
            return failure("DeadlineExceeded", "Job was active longer than specified deadline");
        }
        let (failed_indexes, completions) = (census.failed_indexes.count(), spec.completions.unwrap_or(1));
        if spec.max_failed_indexes.is_some_and(|most| failed_indexes > most) {
            return failure(
                "MaxFailedIndexesExceeded",
                "Job has exceeded the specified maximal number of failed indexes",
            );
        }
        if failed_indexes > 0 && failed_indexes + census.succeeded >= completions {
            return failure("FailedIndexes", "Job has failed indexes");
        }
        if let Some(rule) = spec.success_policy.met_by(&census.completed_indexes, completions) {
            return Some(Self::new(true, "SuccessPolicy", format!("Matched rules at index {rule}")));
        }
        (census.succeeded >= completions && census.active.is_empty())
            .then(|| Self::new(true, "CompletionsReached", "Reached expected number of succeeded pods"))
    }

    pub fn announce(&self, status: &mut Status, now: Time) {
        let kind = if self.is_success { "SuccessCriteriaMet" } else { "FailureTarget" };
        status.conditions.set(condition(kind, true, &self.reason, &self.message, now));
    }

    pub fn finish(&self, status: &mut Status, now: Time) {
        let kind = if self.is_success { "Complete" } else { "Failed" };
        status.conditions.set(condition(kind, true, &self.reason, &self.message, now));
        let started = *status.start_time.get_or_insert(now);
        // An earlier leader's clock may have been ahead, and the server refuses an end before the start.
        status.completion_time = self.is_success.then(|| now.max(started));
    }
}

/// With `restartPolicy: OnFailure` a pod does not fail, so its containers' restarts count instead.
fn has_restarted_too_often(census: &Census) -> bool {
    let running =
        census.pods.iter().filter(|pod| ["Running", "Pending"].contains(&pod.status.phase.as_str()));
    let containers = running
        .flat_map(|pod| pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses));
    let restarts = containers.map(|container| usize::try_from(container.restart_count).unwrap_or(0));
    census.job.spec.restarts_in_place() && restarts.sum::<usize>() >= census.job.spec.backoff_limit.max(1)
}
