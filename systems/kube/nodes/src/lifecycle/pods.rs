//! Takes the pods of an unreachable node out of service, since its kubelet cannot.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::{PODS_BY_NODE, Pod};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Trigger, World};
use serde_json::json;

use super::{IDENTITY, is_unreachable};

pub struct LostPods;

impl Controller for LostPods {
    fn identity(&self) -> Identity {
        IDENTITY.queue("node_lifecycle_controller_pods")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(|node: &Object<Node>| is_unreachable(node))]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(node) = world.at::<Node>(key).filter(|node| is_unreachable(node)) else { return };
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": world.stamp()});
        for pod in world.find(&PODS_BY_NODE, "", &key.name) {
            if pod.condition("Ready").is_some_and(|ready| ready.status != "False") {
                plan.patch(pod, json!({"status": {"conditions": [unready]}})).status().if_unchanged();
                plan.warn(pod, "NodeNotReady", "Node is not ready");
            }
        }
        if !plan.is_quiet() {
            plan.confirm_object(node);
        }
    }
}
