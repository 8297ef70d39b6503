//! Deletes the pods that do not tolerate their node's NoExecute taints, or no longer do.
//!
//! Deadlines are worked out afresh in every plan, so they follow changes to tolerations.

#[cfg(test)]
mod tests;
mod undated;

use std::collections::BTreeMap;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::placement::Taint;
use evenkeel_kube_api::pod::{PODS_BY_NODE, Pod};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Time, Trigger, Verb, World};
use serde_json::json;

use crate::lifecycle::{NO_EXECUTE, evicts_for_health};

const EVENT: &str = "TaintManagerEviction";
const REASON: &str = "DeletionByTaintManager";

#[derive(Default)]
struct Memory {
    /// Each taint with the time from which tolerations of it count.
    taints: Vec<(Taint, Time)>,
    /// By UID.
    pods: BTreeMap<String, Standing>,
}

#[derive(Clone, Copy)]
enum Standing {
    Exempt,
    /// A pod that was exempt gets its full time from when it ceased to be.
    CountingFrom(Time),
}

pub struct TaintEviction;

impl Controller for TaintEviction {
    fn identity(&self) -> Identity {
        Identity::new("taint-eviction-controller").account(crate::ACCOUNT).queue("noexec_taint_node")
    }

    fn triggers(&self) -> Vec<Trigger> {
        // Untainted nodes too, to tell a taint that is new from one that was there before we led.
        vec![Trigger::each::<Node>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(node) = world.at::<Node>(key) else { return };
        let (past, now) = (world.memory::<Memory>(), world.now());
        let evicting = node.spec.taints.iter().filter(|taint| taint.effect == NO_EXECUTE);
        let taints = evicting.map(|taint| (taint.clone(), start_of(world, taint, node, past))).collect();
        let mut memory = Memory { taints, pods: BTreeMap::new() };
        if memory.taints.is_empty() && past.is_none_or(|past| past.pods.is_empty()) {
            return plan.remember(memory);
        }

        let mut due = Vec::new();
        for pod in world.find(&PODS_BY_NODE, "", &key.name).into_iter().filter(|pod| !pod.meta.is_deleting())
        {
            let standing = past.and_then(|past| past.pods.get(&pod.meta.uid));
            let from = match standing {
                Some(Standing::Exempt) => now,
                Some(Standing::CountingFrom(from)) => *from,
                None => end_of_second(pod.meta.created.max(pod.scheduled)),
            };
            let deadline = deadline(pod, from, &memory.taints);
            match (deadline, standing) {
                (Some(deadline), _) if deadline <= now => due.push(pod),
                (Some(deadline), _) => plan.wake_at(deadline),
                (None, Some(Standing::CountingFrom(_))) => {
                    plan.event(pod, EVENT, format!("Cancelling deletion of Pod {}", path(pod)));
                }
                (None, _) => {}
            }
            if !memory.taints.is_empty() {
                let standing = deadline.map_or(Standing::Exempt, |_| Standing::CountingFrom(from));
                memory.pods.insert(pod.meta.uid.clone(), standing);
            }
        }
        plan.remember(memory);
        if !due.is_empty() {
            plan.confirm_object(node);
            evict(world, &due, plan);
        }
    }
}

/// Stored times are cut to the second, which must not shorten a toleration.
fn end_of_second(stored: Time) -> Time {
    stored.plus_seconds(1)
}

/// When we saw the taint appear. Only for one that is older than our memory is `timeAdded`
/// believed, since anybody may write anything there.
fn start_of(world: &World, taint: &Taint, node: &Object<Node>, past: Option<&Memory>) -> Time {
    let now = world.now();
    let Some(past) = past else {
        let added = taint.time_added.or_else(|| undated::added_by(world, node, taint));
        return added.map_or(now, |added| end_of_second(added.max(node.meta.created)).min(now));
    };
    let is_same = |known: &Taint| {
        known == taint
            || evicts_for_health(known) && evicts_for_health(taint) && known.time_added == taint.time_added
    };
    past.taints.iter().find(|(known, _)| is_same(known)).map_or(now, |(_, start)| *start)
}

/// `None` is for ever. The first toleration that matches counts.
fn tolerated_seconds(pod: &Pod, taint: &Taint) -> Option<i64> {
    let toleration = pod.spec.tolerations.iter().find(|toleration| toleration.tolerates(taint));
    toleration.map_or(Some(0), |toleration| toleration.toleration_seconds)
}

/// The earliest end wins.
fn deadline(pod: &Pod, from: Time, taints: &[(Taint, Time)]) -> Option<Time> {
    let ends = taints.iter().filter_map(|(taint, start)| {
        let seconds = tolerated_seconds(pod, taint)?;
        Some(if seconds > 0 { from.max(*start).plus_seconds(seconds) } else { Time::default() })
    });
    ends.min()
}

fn path(pod: &Object<Pod>) -> String {
    format!("{}/{}", pod.meta.namespace, pod.meta.name)
}

/// Marks each pod, then deletes it. Both fail if the pod, and so its tolerations, have changed.
fn evict(world: &World, pods: &[&Object<Pod>], plan: &mut Plan) {
    let is_marked =
        |pod: &Pod| pod.condition("DisruptionTarget").is_some_and(|it| it.is_true() && it.reason == REASON);
    let mut pods = pods.to_vec();
    // Whichever step was last refused goes last, so that one pod holds up no other.
    let marking_fails = world.failure().is_some_and(|failure| failure.verb == Verb::Patch);
    pods.sort_by_key(|pod| is_marked(pod) != marking_fails);
    for pod in pods {
        if is_marked(pod) {
            plan.delete(pod).if_unchanged().event(
                pod,
                EVENT,
                format!("Marking for deletion Pod {}", path(pod)),
            );
        } else {
            let condition = json!({
                "type": "DisruptionTarget", "status": "True", "reason": REASON,
                "message": "Taint manager: deleting due to NoExecute taint",
                "lastTransitionTime": world.stamp(),
                "observedGeneration": (pod.meta.generation > 0).then_some(pod.meta.generation),
            });
            plan.patch(pod, json!({"status": {"conditions": [condition]}})).status().if_unchanged();
        }
    }
}
