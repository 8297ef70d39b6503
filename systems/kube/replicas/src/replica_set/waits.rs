//! Why a ReplicaSet does not have the pods that it should.

use evenkeel_kube_api::pod::{Pod, is_active};
use evenkeel_model::{Condition, Key, Object, Plan, Stored};

use super::failure::FAILED_DELETE;
use super::rejections::died_young;
use super::{Census, ReplicaSet};

pub fn explain(
    plan: &mut Plan,
    key: &Key,
    set: &ReplicaSet,
    pods: &[&Object<Pod>],
    census: &Census,
    failure: Option<&Condition>,
) {
    let tally = format!("has {} pods and should have {}", census.active, set.size());
    let last_death = pods.iter().filter(|pod| died_young(pod)).max_by_key(|pod| pod.meta.created);
    match (failure, last_death) {
        (Some(failure), _) if failure.reason == FAILED_DELETE => {
            let advice = "Change the policy or webhook that refuses the delete.";
            plan.blocked("DeleteRefused", key.clone(), &failure.message, advice);
        }
        (Some(_), _) => {}
        (None, Some(pod)) if census.active < set.size() => {
            plan.wait_for(pod.key(), format!("{tally}: its pods end as soon as they are made"));
        }
        _ if census.active != set.size() => {
            plan.blocked("NotYetScaled", key.clone(), tally, crate::CHECK_THE_MANAGER)
        }
        _ => {}
    }
    for pod in pods.iter().filter(|pod| is_active(pod) && !pod.is_ready()) {
        plan.wait_for(pod.key(), format!("{} of {} pods are ready", census.ready, set.size()));
    }
    if let Some(time) = census.next_available {
        let message = format!(
            "{} pods have not yet been ready for minReadySeconds ({})",
            census.ready - census.available,
            set.spec.min_ready_seconds
        );
        plan.blocked(
            "MinReadySeconds",
            key.clone(),
            message,
            format!("Wait: the next one counts at {time}."),
        );
    }
}
