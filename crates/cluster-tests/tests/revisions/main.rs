//! StatefulSets and DaemonSets on real servers.

mod daemon_sets;
mod stateful_sets;

use evenkeel_harness::*;

/// The last node is for the test that sets taints.
static CLUSTERS: Setup = Setup::new().nodes(4);

/// The patch that gives a workload another image, whose pods behave as `simulate` says.
fn version(tag: u32, simulate: &str) -> Value {
    json!({"spec": {"template": {
        "metadata": {"annotations": {"evenkeel.dev/simulate": simulate, "note": "<größe> & \u{2028}"}},
        "spec": {"containers": [{"name": "app", "image": image(tag)}]},
    }}})
}

/// Waits until the pods run these versions, in any order, and none is being deleted.
#[track_caller]
fn wait_for_versions(ns: &Namespace, tags: &[u32]) {
    let running = || {
        let version = |pod: &Value| {
            let is_running =
                pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
            pod["spec"]["containers"][0]["image"].as_str().filter(|_| is_running).map(str::to_owned)
        };
        let mut images: Vec<_> = ns.list("pods", "").iter().map(version).collect();
        images.sort();
        images
    };
    eventually_eq(running, tags.iter().map(|tag| Some(image(tag))).collect::<Vec<_>>());
}

/// Waits until the workload's status is of its latest spec, and holds these fields.
#[track_caller]
fn wait_for_status(ns: &Namespace, resource: &str, name: &str, fields: Value) -> Value {
    ns.wait_for(resource, name, |workload| {
        let status = &workload["status"];
        status["observedGeneration"] == workload["metadata"]["generation"]
            && merged(status.clone(), fields.clone()) == *status
    })
}

/// The manager's successful creates and deletes of pods, in the order in which it sent them.
fn pod_writes(ns: &Namespace) -> Vec<Request> {
    let mut writes = ns.writes();
    writes.retain(|write| write.code < 300 && (write.is("create", "pods") || write.is("delete", "pods")));
    writes.sort_by_key(|write| write.received);
    writes
}
