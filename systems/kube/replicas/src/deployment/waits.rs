//! Why a Deployment does not have all its pods up to date and available.

use evenkeel_kube_api::pod::is_terminating;
use evenkeel_model::{Plan, Stored};

use super::family::Family;
use super::status::{self, TIMED_OUT};

pub fn explain(plan: &mut Plan, family: &Family) {
    if status::is_complete(family) {
        return;
    }
    let deployment = family.deployment;
    let (key, spec) = (deployment.key(), &deployment.spec);
    let target = format!("deployment/{} -n {}", key.name, key.namespace);
    let updated = family.current.as_ref().map_or(0, |current| current.census.active);
    let available = family.total(|member| member.census.available);
    let mut tally = format!("{updated} of {} pods are up to date, {available} available", spec.replicas);
    let is_rolling_out = family.current.is_none() || family.old.iter().any(|old| old.footprint() > 0);
    if spec.paused && is_rolling_out {
        let advice = format!("Resume it: kubectl rollout resume {target}");
        plan.blocked("RolloutPaused", key.clone(), format!("the rollout is paused: {tally}"), advice);
    }
    let timed_out = status::reason(&deployment.status.conditions) == TIMED_OUT;
    if let Some(seconds) = spec.progress_deadline().filter(|_| timed_out) {
        tally = format!("no progress for over {seconds} s ({TIMED_OUT}): {tally}");
    }
    for member in family.members() {
        if member.census.active != member.size() || member.census.available != member.size() {
            plan.wait_for(member.set.key(), &tally);
        }
    }
    if !spec.is_rolling() && updated == 0 {
        for pod in family.old.iter().flat_map(|old| &old.pods).filter(|pod| is_terminating(pod)) {
            plan.wait_for(pod.key(), "the Recreate strategy starts no new pod until the old ones have ended");
        }
    }
    if !plan.waits.is_empty() {
        return;
    }
    if timed_out {
        let advice =
            format!("Read its Events (kubectl describe {target}), or go back: kubectl rollout undo {target}");
        plan.blocked(TIMED_OUT, key, tally, advice);
    } else {
        plan.blocked("NotYetRolledOut", key, tally, crate::CHECK_THE_MANAGER);
    }
}
