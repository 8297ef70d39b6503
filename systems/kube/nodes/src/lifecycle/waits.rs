//! Says why a node is not ready, and what that means for its pods.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::PODS_BY_NODE;
use evenkeel_model::{Object, Plan, Stored, World};

use super::zones::Census;
use super::{Settings, evicts_for_health};

pub fn explain(world: &World, node: &Object<Node>, settings: &Settings, plan: &mut Plan) {
    if node.is_ready() || !world.is_explaining() {
        return;
    }
    let name = &node.meta.name;
    let Some(ready) = node.condition("Ready").filter(|ready| ready.reason != "NodeStatusNeverUpdated") else {
        let advice = format!("Check that a kubelet runs on {name} and can reach the API server.");
        return plan.blocked("NodeNeverReported", node.key(), "its kubelet has never reported", advice);
    };
    let (since, fate) = (ready.last_transition_time, fate_of_pods(world, node, settings));
    if ready.status == "Unknown" {
        let advice = format!(
            "Check the machine, its network and its kubelet. If it is gone for good: kubectl delete node {name}"
        );
        let message = format!("its kubelet stopped reporting (noticed at {since}); {fate}");
        return plan.blocked("NodeUnreachable", node.key(), message, advice);
    }
    let mut message = format!("not ready since {since} ({}: {}); {fate}", ready.reason, ready.message);
    let serving = world.find(&PODS_BY_NODE, "", name).into_iter().filter(|pod| pod.is_ready()).count();
    if serving > 0 {
        message += &format!("; {serving} of its pods still count as Ready and get traffic");
    }
    plan.blocked("NodeNotReady", node.key(), message, format!("Read the kubelet's log on {name}."));
}

fn fate_of_pods(world: &World, node: &Object<Node>, settings: &Settings) -> String {
    if node.spec.taints.iter().any(evicts_for_health) {
        return "its pods are evicted as their tolerations run out".to_owned();
    }
    let census = Census::take(world);
    let zone = census.zone_of(&node.meta);
    if census.all_are_down() {
        "no pod is evicted while no node at all is ready".to_owned()
    } else if settings.pause_between_taints(zone).is_none() {
        let size = zone.ready + zone.unready;
        format!("no pod is evicted while {} of the {size} nodes in its zone are not ready", zone.unready)
    } else {
        "it waits for its turn to have its pods evicted".to_owned()
    }
}
