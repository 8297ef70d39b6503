//! Node health, evictions and pod ranges on real servers. The tests play the kubelets.

mod eviction;
mod ranges;
mod silence;
mod taints;

use std::sync::LazyLock;

use evenkeel_harness::*;
use jiff::Timestamp;

/// No node that has reported once goes overdue here, so tests need send no heartbeats.
static PATIENT: Setup = Setup::new().nodes(0).flags(&[
    "--node-monitor-period=300ms",
    "--node-monitor-grace-period=1h",
    "--node-startup-grace-period=2s",
    "--node-eviction-rate=10",
    "--allocate-node-cidrs=true",
    "--cluster-cidr=10.244.0.0/22,fd00:244::/60",
    "--service-cluster-ip-range=10.244.2.0/24",
]);

/// For tests that start and stop managers.
static UNMANAGED: LazyLock<Cluster> = LazyLock::new(|| Setup::new().nodes(0).start_without_manager());

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

fn conditions(states: &[(&str, &str)]) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now});
    json!({"status": {"conditions": states.iter().map(condition).collect::<Vec<_>>()}})
}

/// A node in the test's own zone. All hold the same ranges, which leaves the others to the tests of ranges.
fn node(ns: &Namespace, suffix: &str, ready: &str) -> Value {
    let metadata = json!({"name": format!("{}-{suffix}", ns.name()), "labels": {"topology.kubernetes.io/zone": ns.name()}});
    let spec = json!({"podCIDRs": ["10.244.0.0/24", "fd00:244::/64"]});
    merged(
        conditions(&[("Ready", ready)]),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}),
    )
}

fn add(ns: &Namespace, object: Value) -> String {
    name_of(&ns.create(object)).to_owned()
}

fn report(ns: &Namespace, node: &str, ready: &str) {
    ns.patch_status("nodes", node, conditions(&[("Ready", ready)]));
}

fn add_ready_pod(ns: &Namespace, name: &str, node: &str, tolerations: Value) {
    ns.create(merged(pod(name), json!({"spec": {"nodeName": node, "tolerations": tolerations}})));
    let ready = json!({"type": "Ready", "status": "True"});
    ns.patch_status("pods", name, json!({"phase": "Running", "conditions": [ready]}));
}

/// As `key:effect`, sorted, and without the prefix that the built-in ones share.
fn taints(ns: &Namespace, node: &str) -> Vec<String> {
    let short = |it: &Value| {
        format!("{}:{}", it["key"], it["effect"]).replace('"', "").replace("node.kubernetes.io/", "")
    };
    let mut taints: Vec<_> = items(&ns.get("nodes", node)["spec"]["taints"]).iter().map(short).collect();
    taints.sort();
    taints
}

#[track_caller]
fn wait_for_taints(ns: &Namespace, node: &str, expected: &[&str]) {
    eventually_eq(|| taints(ns, node), expected);
}

#[track_caller]
fn wait_for_node_event(ns: &Namespace, node: &str, reason: &str) -> Value {
    let event = ns.within("default").wait_for_event(node, reason);
    json!([event["type"], event["message"], event["source"]["component"]])
}

/// Waits until `why` says this of the node. Upstream may be the manager.
#[track_caller]
fn explains(ns: &Namespace, node: &str, phrase: &str) {
    let why = || ns.cluster().evenkeel(&["why", &format!("node/{node}")]).success();
    eventually_eq(|| Some(why()).filter(|text| !text.contains(phrase)), None);
}
