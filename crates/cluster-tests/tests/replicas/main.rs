//! Deployments, ReplicaSets and ReplicationControllers on real servers.

mod complaints;
mod deployments;
mod kubectl;
mod quiet;
mod replica_sets;

use evenkeel_harness::*;

static CLUSTERS: Setup = Setup::new();

const SIMULATE: &str = "evenkeel.dev/simulate";
const REVISION: &str = "deployment.kubernetes.io/revision";

fn replica_set(name: &str, replicas: usize) -> Value {
    merged(deployment(name, replicas), json!({"kind": "ReplicaSet"}))
}

fn replication_controller(name: &str, replicas: usize) -> Value {
    let selector = json!({"matchLabels": null, "app": name});
    merged(
        deployment(name, replicas),
        json!({"apiVersion": "v1", "kind": "ReplicationController", "spec": {"selector": selector}}),
    )
}

fn quota(hard: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": hard}})
}

/// Returns once admission enforces it.
fn limit(ns: &Namespace, hard: Value) {
    ns.apply(quota(hard.clone()));
    ns.wait_for("resourcequotas", "few", |quota| {
        quota["status"]["hard"] == hard && quota["status"]["used"].is_object()
    });
}

/// The patch that gives a workload another image, whose pods behave as `simulate` says.
fn version(tag: u32, simulate: &str) -> Value {
    json!({"spec": {"template": {
        "metadata": {"annotations": {SIMULATE: simulate}},
        "spec": {"containers": [{"name": "app", "image": image(tag)}]},
    }}})
}

fn roll_out(ns: &Namespace, patch: Value) -> Value {
    ns.patch("deployments", "web", patch);
    ns.wait_for_rollout("web")
}

/// Waits until the ReplicaSets, in order of revision, have these sizes and as many pods.
#[track_caller]
fn wait_for_sizes(ns: &Namespace, expected: &[u64]) {
    let sizes = || {
        let mut sets = ns.list("replicasets", "");
        sets.sort_by_key(|set| set["metadata"]["annotations"][REVISION].to_string());
        let size =
            |set: &Value| set["spec"]["replicas"].as_u64().filter(|size| set["status"]["replicas"] == *size);
        sets.iter().map(size).collect::<Vec<_>>()
    };
    eventually_eq(sizes, expected.iter().copied().map(Some).collect::<Vec<_>>());
}

fn is_active(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && !["Failed", "Succeeded"].map(Value::from).contains(&pod["status"]["phase"])
}

/// The pods that existed after each change.
fn moments(recording: &Recording) -> Vec<Vec<Value>> {
    let mut pods: Vec<Value> = Vec::new();
    let apply = |change: Change| {
        pods.retain(|pod| name_of(pod) != name_of(&change.object));
        pods.extend((!change.deleted).then_some(change.object));
        pods.clone()
    };
    recording.changes().into_iter().map(apply).collect()
}
