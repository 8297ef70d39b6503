//! The pod garbage collector: pods that no kubelet will remove, and too many finished ones.

#[cfg(test)]
mod tests;

use std::time::Duration;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::{PODS_BY_NODE, Pod};
use evenkeel_model::{
    Condition, Controller, Identity, Index, Key, Object, Plan, Scope, Source, Stored, Time, Trigger, View,
    World,
};
use serde_json::json;

const IDENTITY: Identity = Identity::new("pod-garbage-collector-controller")
    .account("pod-garbage-collector")
    .queue("orphaned_pods_nodes");
/// A Node that is deleted and registered again within this time keeps its pods.
const QUARANTINE: Duration = Duration::from_secs(40);
const COUNTING_PERIOD: Duration = Duration::from_secs(20);

const FINISHED: Index<Pod> = Index::new("finished", |pod, emit| {
    if pod.has_finished() {
        emit("");
    }
});

/// Its keys are the nodes that pods name, and the unscheduled pods that are being deleted.
pub struct StrandedPods {
    pub tracks_generation: bool,
}

struct MissingSince(Time);

impl Controller for StrandedPods {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::mapped::<Pod>(|pod| match pod.node_name.as_str() {
            "" => pod.meta.is_deleting().then(|| pod.key()),
            node => Some(Key::of::<Node>("", node)),
        })]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Node>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if key.kind == Pod::KIND {
            let pod = world.at::<Pod>(key).filter(|pod| pod.node_name.is_empty() && pod.meta.is_deleting());
            return self.remove(pod.as_slice(), None, plan);
        }
        match world.at::<Node>(key) {
            Some(node) if node.is_out_of_service() && !node.is_ready() => {
                let mut pods = world.find(&PODS_BY_NODE, "", &key.name);
                pods.retain(|pod| pod.meta.is_deleting());
                self.remove(&pods, None, plan);
            }
            Some(_) => {}
            None => self.plan_missing_node(world, &key.name, plan),
        }
        if !plan.actions.is_empty() {
            plan.confirm::<Node>(Scope::object("", &key.name));
        }
    }
}

impl StrandedPods {
    fn plan_missing_node(&self, world: &World, node: &str, plan: &mut Plan) {
        let pods = world.find(&PODS_BY_NODE, "", node);
        if pods.is_empty() {
            return;
        }
        let since = world.memory().map_or(world.now(), |MissingSince(since)| *since);
        plan.remember(MissingSince(since));
        if world.now() < since.plus(QUARANTINE) {
            return plan.wake_at(since.plus(QUARANTINE));
        }
        let message = "PodGC: node no longer exists";
        let disruption = Condition::new("DisruptionTarget", true, "DeletionByPodGC", message, world.now());
        self.remove(&pods, Some(&disruption), plan);
    }

    /// A pod is marked Failed before it is deleted, so that a Job can count it.
    fn remove(&self, pods: &[&Object<Pod>], disruption: Option<&Condition>, plan: &mut Plan) {
        for pod in pods.iter().filter(|pod| pod.has_finished()) {
            delete_at_once(pod, plan);
        }
        for pod in pods.iter().filter(|pod| !pod.has_finished()) {
            let generation =
                Some(pod.meta.generation).filter(|generation| self.tracks_generation && *generation > 0);
            let mut status = serde_json::Map::from_iter([("phase".to_owned(), json!("Failed"))]);
            status.extend(generation.map(|generation| ("observedGeneration".to_owned(), json!(generation))));
            if let Some(disruption) = disruption {
                let mut condition = Condition { observed_generation: generation, ..disruption.clone() };
                if pod.condition(&condition.kind).is_some_and(|stored| stored.is_true()) {
                    condition.last_transition_time = None;
                }
                status.insert("conditions".to_owned(), json!([condition]));
            }
            // It may have succeeded since we saw it.
            plan.patch(*pod, json!({"status": status})).status().if_unchanged();
        }
    }
}

/// Has one key, which stands for all finished pods.
pub struct FinishedPods {
    pub kept: usize,
}

struct NextCount(Time);

impl Controller for FinishedPods {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::mapped::<Pod>(|pod| pod.has_finished().then(|| Key::of::<Pod>("", "")))]
    }

    fn plan(&self, world: &World, _: &Key, plan: &mut Plan) {
        let rest_until = |time, plan: &mut Plan| {
            plan.remember(NextCount(time));
            plan.wake_at(time);
        };
        // Counting thousands of pods whenever one finishes would cost more than keeping a few extra.
        if let Some(&NextCount(time)) = world.memory().filter(|NextCount(time)| world.now() < *time) {
            return rest_until(time, plan);
        }
        let mut pods = world.find(&FINISHED, "", "");
        let excess = pods.len().saturating_sub(self.kept);
        if excess > 0 {
            pods.sort_by_key(|pod| (pod.status.reason != "Evicted", pod.meta.created, &pod.meta.name));
            pods.iter().take(excess).for_each(|pod| delete_at_once(pod, plan));
        }
        if plan.actions.is_empty() && !pods.is_empty() {
            rest_until(world.now().plus(COUNTING_PERIOD), plan);
        }
    }
}

fn delete_at_once(pod: &Object<Pod>, plan: &mut Plan) {
    let only_finalizers_hold_it =
        pod.meta.deletion_grace_period_seconds == Some(0) && !pod.meta.finalizers.is_empty();
    if !only_finalizers_hold_it {
        plan.delete(pod).grace_seconds(0);
    }
}
