use super::*;

/// A finalizer keeps each pod in view after it is collected.
#[test]
fn stranded_pods_match_upstream() {
    let state = differential(|ns| {
        let (absent, off) = (format!("{}-absent", ns.name()), format!("{}-off", ns.name()));
        let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoSchedule"}]);
        ns.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": off}, "spec": {"taints": taints}}));
        ns.create(merged(held(pod("nodeless")), json!({"spec": {"nodeName": absent}})));
        ns.create(merged(held(pod("switched-off")), json!({"spec": {"nodeName": off}})));
        ns.create(merged(held(pod("unscheduled")), json!({"spec": {"schedulerName": "none"}})));
        ns.delete("pods", "switched-off");
        ns.delete("pods", "unscheduled");
        let is_collected = |pod: &Value| {
            pod["status"]["phase"] == "Failed" && pod["metadata"]["deletionGracePeriodSeconds"] == 0
        };
        with_patience(secs(150), || ns.wait_for_list("pods", "", |pods| pods.iter().all(is_collected)));
        ns.assert_quiet();
        ns.snapshot(&["pods"])
    });
    assert_eq!(condition(&state["pods/nodeless"], "DisruptionTarget")["reason"], "DeletionByPodGC");
}

#[test]
fn finished_pods_beyond_the_threshold_match_upstream() {
    let cluster = Setup::new().nodes(0).start_without_manager();
    let ns = cluster.namespace();
    for manager in [Manager::Upstream, Manager::Evenkeel] {
        for (name, status) in [
            ("a-oldest", json!({"phase": "Succeeded"})),
            ("b-kept", json!({"phase": "Failed"})),
            ("c-evicted", json!({"phase": "Failed", "reason": "Evicted"})),
        ] {
            ns.create(merged(pod(name), json!({"spec": {"schedulerName": "none"}})));
            ns.patch_status("pods", name, json!({"status": status}));
        }
        let flags = ["--controllers=podgc", "--terminated-pod-gc-threshold=1"];
        let manager = cluster.manager(manager).flags(flags).start();
        assert_eq!(names_of(&ns.wait_for_count("pods", "", 1)), ["b-kept"]);
        manager.stop();
        ns.delete("pods", "b-kept");
    }
}
