//! NoExecute taints. An evicted pod stays in deletion, since no kubelet ends it.

use std::time::Instant;

use super::*;

fn tolerating(key: &str, seconds: Option<u64>) -> Value {
    json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds})
}

/// Without `timeAdded`, as kubectl does it.
fn set_taints(ns: &Namespace, node: &str, keys: &[&str]) {
    let taints: Vec<_> = keys.iter().map(|key| json!({"key": key, "effect": "NoExecute"})).collect();
    ns.patch("nodes", node, json!({"spec": {"taints": taints}}));
}

fn is_evicted(ns: &Namespace, pod: &str) -> bool {
    ns.get("pods", pod)["metadata"]["deletionTimestamp"].is_string()
}

#[track_caller]
fn wait_for_eviction(ns: &Namespace, pod: &str) {
    eventually(&format!("{pod} to be evicted"), || is_evicted(ns, pod));
}

#[test]
fn evictions_match_upstream() {
    PATIENT.differential(|ns| {
        let name = &add(ns, node(ns, "n", "True"));
        add_ready_pod(ns, "intolerant", name, json!([tolerating("a", None)]));
        add_ready_pod(ns, "brief", name, json!([tolerating("a", Some(3600)), tolerating("b", Some(2))]));
        add_ready_pod(ns, "lasting", name, json!([tolerating("", Some(3600))]));
        add_ready_pod(ns, "tolerant", name, json!([tolerating("", None)]));
        let tainted = Instant::now();
        set_taints(ns, name, &["a", "b"]);
        wait_for_eviction(ns, "brief");
        assert!(tainted.elapsed() >= secs(2));
        wait_for_eviction(ns, "intolerant");

        set_taints(ns, name, &[]);
        assert!(!is_evicted(ns, "lasting") && !is_evicted(ns, "tolerant"));
        let messages =
            ["brief", "lasting"].map(|pod| ns.wait_for_event(pod, "TaintManagerEviction")["message"].clone());
        (ns.snapshot(&["pods"]), json!(messages))
    });
}

#[test]
fn an_unready_nodes_pods_are_evicted_as_upstream() {
    PATIENT.differential(|ns| {
        add(ns, node(ns, "healthy", "True"));
        let name = &add(ns, node(ns, "sick", "True"));
        add_ready_pod(
            ns,
            "brief",
            name,
            json!([tolerating(NOT_READY, Some(1)), tolerating(UNREACHABLE, None)]),
        );
        add_ready_pod(ns, "usual", name, json!([]));
        report(ns, name, "False");
        wait_for_eviction(ns, "brief");
        assert!(!is_evicted(ns, "usual"));
        // Upstream marks a pod unready if it first comes to it after the node's report.
        ns.snapshot(&["pods"]).without("pods", "/status/conditions")
    });
}

#[test]
fn raising_a_toleration_postpones_the_eviction() {
    let ns = &PATIENT.namespace();
    let name = &add(ns, node(ns, "n", "True"));
    for (pod, seconds) in [("witness", 0), ("raised", 6), ("unchanged", 7)] {
        add_ready_pod(ns, pod, name, json!([tolerating("", Some(seconds))]));
    }
    set_taints(ns, name, &["a"]);
    let tainted = Instant::now();
    consistently(secs(2), "the pod stays", || !is_evicted(ns, "raised") || tainted.elapsed() > secs(5));
    ns.patch("pods", "raised", json!({"spec": {"tolerations": [tolerating("", Some(600))]}}));
    let raised_in_time = !is_evicted(ns, "raised");
    wait_for_eviction(ns, "witness");
    wait_for_eviction(ns, "unchanged");
    assert!(!raised_in_time || !is_evicted(ns, "raised"));
}

#[test]
fn a_restart_does_not_reset_a_countdown() {
    const TOLERATED: u64 = 15;
    let ns = &UNMANAGED.namespace();
    let manager = UNMANAGED.manager(Manager::Evenkeel).flags(["--controllers=taint-eviction-controller"]);
    // Other tests' managers neither count nor taint such a node.
    let bystander =
        json!({"metadata": {"labels": {"node.kubernetes.io/exclude-disruption": ""}}, "status": null});
    let [dated, undated] = ["dated", "undated"].map(|suffix| {
        let name = add(ns, merged(node(ns, suffix, ""), bystander.clone()));
        add_ready_pod(ns, suffix, &name, json!([tolerating("a", Some(TOLERATED))]));
        name
    });
    add_ready_pod(ns, "witness", &undated, json!([]));
    add_ready_pod(ns, "lasting", &undated, json!([tolerating("a", Some(600))]));
    let taint = json!({"key": "a", "effect": "NoExecute", "timeAdded": format!("{:.0}", Timestamp::now())});
    ns.patch("nodes", &dated, json!({"spec": {"taints": [taint]}}));
    set_taints(ns, &undated, &["a"]);
    let tainted = Instant::now();

    let first = manager.start();
    wait_for_eviction(ns, "witness");
    first.kill();
    std::thread::sleep(secs(TOLERATED).saturating_sub(tainted.elapsed()));
    let _second = manager.start();
    with_patience(secs(TOLERATED - 1), || {
        eventually("both to be evicted", || is_evicted(ns, "dated") && is_evicted(ns, "undated"));
    });
    assert!(!is_evicted(ns, "lasting"));
}
