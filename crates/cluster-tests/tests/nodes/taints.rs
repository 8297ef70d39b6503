//! Taints, labels and annotations that follow from a node's state.

use super::*;

#[test]
fn taints_labels_and_ttl_match_upstream() {
    let state = PATIENT.differential(|ns| {
        add(ns, node(ns, "healthy", "True"));
        let labels = json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64", "beta.kubernetes.io/arch": "amd64"});
        let name = &add(ns, merged(node(ns, "moody", "True"), json!({"metadata": {"labels": labels}})));
        wait_for_taints(ns, name, &[]);

        let troubles = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
        ns.patch_status("nodes", name, conditions(&troubles.map(|kind| (kind, "True"))));
        ns.patch("nodes", name, json!({"spec": {"unschedulable": true}}));
        let mirrors = ["disk-pressure", "memory-pressure", "network-unavailable", "pid-pressure", "unschedulable"];
        eventually_eq(|| taints(ns, name), mirrors.map(|key| format!("{key}:NoSchedule")));
        ns.patch("nodes", name, json!({"spec": {"unschedulable": false}}));

        report(ns, name, "False");
        wait_for_taints(ns, name, &["not-ready:NoExecute", "not-ready:NoSchedule"]);
        explains(ns, name, "not ready since");
        report(ns, name, "Unknown");
        wait_for_taints(ns, name, &["unreachable:NoExecute", "unreachable:NoSchedule"]);
        report(ns, name, "True");
        wait_for_taints(ns, name, &[]);
        ns.patch("nodes", name, json!({"spec": {"unschedulable": true}}));
        wait_for_taints(ns, name, &["unschedulable:NoSchedule"]);
        (ns.snapshot(&["nodes"]), wait_for_node_event(ns, name, "RegisteredNode"))
    });
    let moody = state[0].as_object().unwrap().values().next_back().unwrap();
    assert_eq!(moody["metadata"]["annotations"]["node.alpha.kubernetes.io/ttl"], "0");
    assert_eq!(moody["metadata"]["labels"]["beta.kubernetes.io/arch"], "arm64");
}

#[test]
fn a_node_that_never_reports_matches_upstream() {
    PATIENT.differential(|ns| {
        add(ns, node(ns, "healthy", "True"));
        let name = &add(ns, merged(node(ns, "mute", ""), json!({"status": null})));
        wait_for_taints(ns, name, &["unreachable:NoExecute", "unreachable:NoSchedule"]);
        explains(ns, name, "has never reported");
        // Their order depends on which came first.
        ns.snapshot(&["nodes"]).without("nodes", "/spec/taints")
    });
}

#[test]
fn an_unhealthy_zone_is_spared_as_upstream() {
    PATIENT.differential(|ns| {
        add(ns, node(ns, "healthy", "True"));
        let last = &add(ns, node(ns, "last", "True"));
        let down = ["a", "b", "c"].map(|suffix| add(ns, node(ns, suffix, "False")));
        // By then the manager has counted them.
        wait_for_node_event(ns, &down[2], "RegisteredNode");
        report(ns, last, "False");
        wait_for_taints(ns, last, &["not-ready:NoSchedule"]);
        explains(ns, last, "4 of the 5 nodes in its zone");
        consistently(secs(2), "the node is spared", || taints(ns, last).len() == 1);

        down.iter().for_each(|name| report(ns, name, "True"));
        wait_for_taints(ns, last, &["not-ready:NoExecute", "not-ready:NoSchedule"]);
        down.iter().for_each(|name| wait_for_taints(ns, name, &[]));
        ns.snapshot(&["nodes"]).without("nodes", "/spec/taints")
    });
}
