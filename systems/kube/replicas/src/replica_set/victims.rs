//! Which pods go first when there are too many.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::HashMap;

use evenkeel_kube_api::pod::{ContainerStatus, Pod, is_active};
use evenkeel_model::{Meta, Object, Time, View, World};

use super::ReplicaSet;
use crate::Features;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Sorts the least valuable pod to the front.
pub fn rank<T: View + Borrow<ReplicaSet>>(
    world: &World,
    set: &Object<T>,
    pods: &mut [&Object<Pod>],
    features: Features,
) {
    let siblings = siblings_by_node(world, set);
    let min_ready_seconds = set.view.borrow().spec.min_ready_seconds;
    // Pods of about the same age count as equals, so that a scale-down does not undo the last spread.
    let age = |since: Time| world.now().since(since).as_nanos().checked_ilog2();
    pods.sort_by_cached_key(|&pod| {
        let phase = ["Unknown", "Running"].iter().position(|phase| *phase == pod.status.phase);
        // A rollout counts on an available pod outlasting one that is only ready.
        let available = pod.available_at(min_ready_seconds).is_some_and(|time| time <= world.now());
        let cost = pod.meta.annotations.get(DELETION_COST).filter(|_| features.deletion_cost);
        (
            (!pod.node_name.is_empty(), phase, pod.is_ready(), available),
            cost.and_then(|cost| cost.parse::<i32>().ok()).unwrap_or(0),
            Reverse(siblings.get(pod.node_name.as_str()).copied()),
            pod.ready_since().map(age),
            Reverse(restarts(pod)),
            age(pod.meta.created),
            &pod.meta.uid,
        )
    });
}

/// Counts the pods of every set that has the same controller as this one.
fn siblings_by_node<'c, T: View>(world: &World<'c>, set: &Object<T>) -> HashMap<&'c str, usize> {
    let mut counts = HashMap::new();
    let Some(parent) = set.meta.controller() else { return counts };
    let parent = Meta { uid: parent.uid.clone(), namespace: set.meta.namespace.clone(), ..Meta::default() };
    let pods =
        world.controlled_by::<T>(&parent).into_iter().flat_map(|set| world.controlled_by::<Pod>(&set.meta));
    for pod in pods.filter(|pod| is_active(pod)) {
        *counts.entry(pod.view.node_name.as_str()).or_default() += 1;
    }
    counts
}

/// The most restarts of an ordinary container, then of a sidecar.
fn restarts(pod: &Pod) -> (i32, i32) {
    let is_sidecar = |status: &&ContainerStatus| {
        pod.spec.init_containers.iter().any(|it| it.is_sidecar() && it.name == status.name)
    };
    let ordinary = pod.status.container_statuses.iter().map(|status| status.restart_count);
    let sidecars =
        pod.status.init_container_statuses.iter().filter(is_sidecar).map(|status| status.restart_count);
    (ordinary.max().unwrap_or(0), sidecars.max().unwrap_or(0))
}
