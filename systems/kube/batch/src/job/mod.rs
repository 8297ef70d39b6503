//! The Job controller. A plan stores what its pods' ends mean, lets those pods go, and only then
//! starts or stops others.

mod backoff;
mod census;
mod indexes;
mod ledger;
mod orphans;
mod policies;
mod staffing;
#[cfg(test)]
mod tests;
mod tracking;
mod verdict;
mod view;
mod waits;

use std::collections::BTreeSet;

use evenkeel_kube_api::adoption;
use evenkeel_kube_api::pod::{Pod, delete_pod};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Time, Trigger, World, changes_at};

use self::backoff::Streak;
use self::census::Census;
pub use self::orphans::Orphans;
use self::staffing::{MOST_PODS_PER_PLAN, Staffing};
use self::tracking::{FINALIZER, is_tracked, release};
use self::verdict::{Verdict, condition};
pub use self::view::Job;
use self::view::Status;

pub struct Jobs {
    pub honours_managed_by: bool,
}

impl Controller for Jobs {
    fn identity(&self) -> Identity {
        Identity::new("job-controller").queue("job")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Job>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(job) = world.at::<Job>(key) else { return };
        if job.is_finished() {
            return waits::explain_finished(world, plan, job);
        }
        if let Some(manager) = job.spec.outside_manager().filter(|_| self.honours_managed_by) {
            return waits::explain_managed(plan, job, manager);
        }
        if job.spec.completion_mode.as_deref().is_some_and(|mode| mode != "Indexed" && mode != "NonIndexed") {
            return plan.warn(
                job,
                "UnknownCompletionMode",
                "Skipped Job sync because completion mode is unknown",
            );
        }
        let claimed = adoption::claim::<Pod>(world, plan, job, &job.spec.selector, |_| true, &[FINALIZER]);
        let census = Census::take(job, claimed.owned);
        let streak = Streak::observe(world, &census);
        if !claimed.unsettled {
            run(world, plan, &census, &streak);
        }
        plan.remember(streak);
    }
}

fn run(world: &World, plan: &mut Plan, census: &Census, streak: &Streak) {
    let (job, now) = (census.job, world.now());
    let mut status = Status {
        active: census.active.len(),
        ready: Some(census.active.iter().filter(|pod| pod.is_ready()).count()),
        terminating: Some(census.terminating.len()),
        ..job.status.clone()
    };
    let (mut verdict, mut event) = (Verdict::stored(&status), None);
    if verdict.is_none() {
        event = follow_suspension(job, &mut status, world.stamp());
        let allowed = job.spec.active_deadline_seconds.filter(|_| !job.spec.suspend);
        let deadline = status.start_time.zip(allowed).map(|(start, seconds)| start.plus_seconds(seconds));
        deadline.filter(|deadline| *deadline > now).into_iter().for_each(|deadline| plan.wake_at(deadline));
        verdict = Verdict::reach(census, deadline, now);
        if verdict.is_some() && job.spec.suspend {
            // It ended before the suspension could take hold.
            (status.conditions, event) = (job.status.conditions.clone(), None);
        }
    }
    let entries = ledger::enter(census, verdict.as_ref(), &mut status);
    if let Some(verdict) = &verdict {
        verdict.announce(&mut status, now);
        if census.pods.iter().all(|pod| pod.has_finished() && !is_tracked(pod)) {
            verdict.finish(&mut status, world.stamp());
            if verdict.is_success {
                event = Some(("Completed", "Job completed"));
                if job.spec.completions.is_some_and(|completions| status.succeeded > completions) {
                    let message = "Too many succeeded pods running after completion count reached";
                    plan.warn(job, "TooManySucceededPods", message);
                }
            } else {
                plan.warn(job, failure_reason(&verdict.reason), &verdict.message);
            }
        }
    }
    let is_managed = verdict.is_none() && !job.meta.is_deleting();
    let staffing = if is_managed { Staffing::decide(census, streak, now) } else { Staffing::Steady };

    let is_milestone = status.conditions != job.status.conditions;
    // Mere bookkeeping can wait under load, to take in more pods.
    let can_wait = !is_milestone && is_managed && matches!(staffing, Staffing::Steady);
    if is_milestone || entries.must_be_stored {
        let write = plan.update(job, changes_at(&["status"], &job.status, &status)).status();
        write.mergeable(can_wait);
        if let Some((reason, message)) = event {
            write.event(job, reason, message);
        }
    } else {
        let is_at_rest = status.ready == Some(status.active) && census.terminating.is_empty();
        plan.report(job, &job.status, &status).mergeable(!is_at_rest);
    }
    for pod in &entries.to_release {
        release(plan, pod).mergeable(can_wait);
    }
    if verdict.is_some() && !job.meta.is_deleting() {
        let released: BTreeSet<_> = entries.to_release.iter().map(|pod| &pod.meta.uid).collect();
        let free = census.active.iter().filter(|pod| !is_tracked(pod) || released.contains(&pod.meta.uid));
        free.take(MOST_PODS_PER_PLAN).for_each(|pod| delete_pod(plan, job, pod));
    }
    staffing.carry_out(world, plan, census);
    if world.is_explaining() {
        waits::explain(plan, census, verdict.as_ref(), &staffing);
    }
}

/// Starts the clock, or starts it afresh on a resumption. Gives the Event for a change.
fn follow_suspension(
    job: &Object<Job>,
    status: &mut Status,
    now: Time,
) -> Option<(&'static str, &'static str)> {
    let suspend = job.spec.suspend;
    if !suspend {
        status.start_time.get_or_insert(now);
    }
    if job.meta.is_deleting() || suspend == status.conditions.is_true("Suspended") {
        return None;
    }
    let (event, reason, message) = if suspend {
        ("Suspended", "JobSuspended", "Job suspended")
    } else {
        status.start_time = Some(now);
        ("Resumed", "JobResumed", "Job resumed")
    };
    status.conditions.set(condition("Suspended", suspend, reason, message, now));
    Some((event, message))
}

fn failure_reason(stored: &str) -> &'static str {
    [
        "BackoffLimitExceeded",
        "DeadlineExceeded",
        "PodFailurePolicy",
        "FailedIndexes",
        "MaxFailedIndexesExceeded",
    ]
    .into_iter()
    .find(|known| *known == stored)
    .unwrap_or("Failed")
}
