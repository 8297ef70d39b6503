//! Takes back a pod's DisruptionTarget condition when the deletion that it announced never came.

use evenkeel_kube_api::pod::{Pod, is_active};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Time, Trigger, World};
use serde_json::json;

use super::{DISRUPTION_TIMEOUT_SECONDS, IDENTITY};

const DISRUPTION_TARGET: &str = "DisruptionTarget";

pub struct StaleConditions;

impl Controller for StaleConditions {
    fn identity(&self) -> Identity {
        IDENTITY.queue("stale_pod_disruption")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(|pod| stale_at(pod).is_some())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(pod) = world.at::<Pod>(key) else { return };
        let Some(stale_at) = stale_at(pod) else { return };
        if stale_at > world.now() {
            return plan.wake_at(stale_at);
        }
        let condition = json!({
            "type": DISRUPTION_TARGET, "status": "False", "reason": null, "message": null,
            "lastProbeTime": null, "lastTransitionTime": world.stamp(),
            "observedGeneration": Some(pod.meta.generation).filter(|generation| *generation != 0),
        });
        plan.patch(pod, json!({"status": {"conditions": [condition]}})).status().if_unchanged();
    }
}

/// The kubelet ends a pod without deleting it, and may take long over it.
fn stale_at(pod: &Object<Pod>) -> Option<Time> {
    let condition = pod.condition(DISRUPTION_TARGET)?;
    (condition.is_true() && condition.reason != "TerminationByKubelet" && is_active(pod))
        .then(|| condition.last_transition_time.plus_seconds(DISRUPTION_TIMEOUT_SECONDS))
}
