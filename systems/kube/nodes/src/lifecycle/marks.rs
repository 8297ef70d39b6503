//! The taints and labels that follow at once from a node's own state.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::placement::Taint;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, StringMap, Time, Trigger, World, changes_at};

use super::{IDENTITY, NOT_READY, UNREACHABLE, evicts_for_health, health_taint_key, set_taints, taint};

const NO_SCHEDULE: &str = "NoSchedule";
const CORDONED: &str = "node.kubernetes.io/unschedulable";

/// A condition's type and status, and the NoSchedule taint that mirrors it.
const MIRRORS: [(&str, &str, &str); 6] = [
    ("Ready", "False", NOT_READY),
    ("Ready", "Unknown", UNREACHABLE),
    ("MemoryPressure", "True", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "True", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "True", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable"),
];

const BETA_LABELS: [(&str, &str); 2] =
    [("kubernetes.io/os", "beta.kubernetes.io/os"), ("kubernetes.io/arch", "beta.kubernetes.io/arch")];

pub struct Marks;

impl Controller for Marks {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(|node: &Object<Node>| {
            taints(node, Time::default()) != node.spec.taints || labels(node) != node.meta.labels
        })]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(node) = world.at::<Node>(key) else { return };
        set_taints(plan, node, &taints(node, world.stamp()));
        if plan.is_quiet() {
            plan.merge_patch(node, changes_at(&["metadata", "labels"], &node.meta.labels, &labels(node)));
        }
    }
}

fn labels(node: &Object<Node>) -> StringMap {
    BETA_LABELS.iter().fold(node.meta.labels.clone(), |labels, (stable, beta)| match labels.get(stable) {
        Some(value) if labels.get(beta) != Some(value) => labels.with(beta, value),
        _ => labels,
    })
}

fn taints(node: &Node, now: Time) -> Vec<Taint> {
    let mirrored = node.status.conditions.iter().filter_map(|condition| {
        let mirror =
            MIRRORS.iter().find(|(kind, status, _)| condition.kind == *kind && condition.status == *status);
        mirror.map(|(.., key)| *key)
    });
    let wanted: Vec<_> = mirrored.chain(node.spec.unschedulable.then_some(CORDONED)).collect();
    let is_mirror = |key: &str| key == CORDONED || MIRRORS.iter().any(|(.., mirror)| key == *mirror);

    let mut taints = node.spec.taints.clone();
    taints.retain(|it| it.effect != NO_SCHEDULE || !is_mirror(&it.key) || wanted.contains(&it.key.as_str()));
    for key in wanted {
        if !taints.iter().any(|it| it.key == key && it.effect == NO_SCHEDULE) {
            taints.push(taint(key, NO_SCHEDULE, now));
        }
    }

    // Adding the first NoExecute taint is for the zone to decide. Swapping keeps `timeAdded`, so a
    // node that flaps between the two states does not hold its pods for ever.
    if node.is_ready() {
        taints.retain(|it| !evicts_for_health(it));
    } else if let Some(key) = health_taint_key(node) {
        if taints.iter().any(|it| evicts_for_health(it) && it.key == key) {
            taints.retain(|it| !evicts_for_health(it) || it.key == key);
        } else if let Some(other) = taints.iter_mut().find(|it| evicts_for_health(it)) {
            other.key = key.to_owned();
        }
    }
    taints
}
