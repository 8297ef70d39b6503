//! DaemonSets end as they do under upstream.

use super::*;

const THREE_NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

/// Gives a node the label that this namespace's DaemonSet selects, or takes it away.
fn offer(ns: &Namespace, node: &str, is_offered: bool) {
    ns.patch("nodes", node, json!({"metadata": {"labels": {ns.name(): is_offered.then_some("yes")}}}));
}

fn daemon_set() -> Value {
    let own = json!({"kind": "DaemonSet", "spec": {"replicas": null}});
    merged(merged(deployment("agent", 0), version(1, "run")), own)
}

fn create(ns: &Namespace, nodes: &[&str], patch: Value) {
    nodes.iter().for_each(|node| offer(ns, node, true));
    let placed = json!({"spec": {"template": {"spec": {"nodeSelector": {ns.name(): "yes"}}}}});
    ns.create(merged(merged(daemon_set(), placed), patch));
}

fn start(ns: &Namespace, nodes: &[&str], spec: Value) {
    create(ns, nodes, json!({"spec": spec}));
    wait_for_all(ns, nodes.len());
}

#[track_caller]
fn wait_for_all(ns: &Namespace, count: usize) {
    let counts =
        json!({"desiredNumberScheduled": count, "updatedNumberScheduled": count, "numberAvailable": count});
    wait_for_status(ns, "daemonsets", "agent", counts);
}

#[track_caller]
fn wait_for_nodes(ns: &Namespace, expected: &[&str]) {
    let nodes = || {
        let mut nodes: Vec<_> =
            ns.list("pods", "").iter().map(|pod| pod["spec"]["nodeName"].clone()).collect();
        nodes.sort_by_key(Value::to_string);
        nodes
    };
    eventually_eq(nodes, expected);
}

fn change(ns: &Namespace, patch: Value) {
    ns.patch("daemonsets", "agent", patch);
}

fn everything(ns: &Namespace) -> Snapshot {
    ns.snapshot(&["daemonsets", "controllerrevisions", "pods"])
}

#[test]
fn pods_follow_the_nodes_labels_and_affinity() {
    CLUSTERS.differential(|ns| {
        let not_third = json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-3"]});
        let required = json!({"nodeSelectorTerms": [{"matchExpressions": [not_third]}]});
        let brief = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5});
        let spec = json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "hostNetwork": true, "tolerations": [brief],
        });
        create(ns, &["node-1", "node-3"], json!({"spec": {"template": {"spec": spec}}}));
        wait_for_nodes(ns, &["node-1"]);
        offer(ns, "node-1", false);
        offer(ns, "node-2", true);
        wait_for_nodes(ns, &["node-2"]);
        wait_for_all(ns, 1);
        (everything(ns), ns.wait_for_event("agent", "SuccessfulCreate")["source"].take())
    });
}

#[test]
fn no_schedule_keeps_a_pod_but_blocks_its_successor_and_no_execute_removes_it() {
    CLUSTERS.differential(|ns| {
        let set_spec = |spec: Value| ns.patch("nodes", "node-4", json!({"spec": spec}));
        let taint =
            |effect: &str| set_spec(json!({"taints": [{"key": "example.com/off", "effect": effect}]}));
        start(ns, &["node-4"], json!({}));
        taint("NoSchedule");
        eventually("the pod to count as misplaced", || {
            // Upstream recounts only when something else changes.
            change(ns, json!({"metadata": {"labels": {"nudge": "yes"}}}));
            change(ns, json!({"metadata": {"labels": {"nudge": null}}}));
            ns.get("daemonsets", "agent")["status"]["numberMisscheduled"] == 1
        });
        let misplaced = everything(ns).now();
        ns.delete("pods", name_of(&ns.list("pods", "")[0]));
        wait_for_status(
            ns,
            "daemonsets",
            "agent",
            json!({"numberMisscheduled": 0, "desiredNumberScheduled": 0}),
        );
        wait_for_nodes(ns, &[]);

        set_spec(json!({"taints": null, "unschedulable": true}));
        wait_for_all(ns, 1);
        taint("NoExecute");
        wait_for_nodes(ns, &[]);
        (misplaced, everything(ns))
    });
}

/// With three nodes and a limit of 34%, two at a time take a version that never becomes ready.
fn a_rollout_stops_at_its_limit_and_goes_on(limits: Value, when_stuck: &[u32]) {
    CLUSTERS.differential(|ns| {
        start(
            ns,
            &THREE_NODES,
            json!({"revisionHistoryLimit": 1, "updateStrategy": {"rollingUpdate": limits}}),
        );
        change(ns, version(2, "unready"));
        wait_for_versions(ns, when_stuck);
        consistently(secs(1), "the rollout stands still", || ns.list("pods", "").len() == when_stuck.len());
        change(ns, version(3, "run"));
        wait_for_versions(ns, &[3, 3, 3]);
        wait_for_all(ns, 3);
        everything(ns)
    });
}

#[test]
fn replacing_keeps_to_max_unavailable() {
    a_rollout_stops_at_its_limit_and_goes_on(json!({"maxUnavailable": "34%"}), &[1, 2, 2]);
}

#[test]
fn surging_keeps_to_max_surge() {
    a_rollout_stops_at_its_limit_and_goes_on(
        json!({"maxUnavailable": 0, "maxSurge": "34%"}),
        &[1, 1, 1, 2, 2],
    );
}

#[test]
fn undoing_a_bad_rollout_leaves_the_good_pod_alone() {
    CLUSTERS.differential(|ns| {
        start(ns, &THREE_NODES[..2], json!({}));
        change(ns, version(2, "unready"));
        wait_for_versions(ns, &[1, 2]);
        ns.kubectl(&["rollout", "undo", "daemonset/agent"]);
        ns.kubectl(&["rollout", "status", "daemonset/agent"]);
        wait_for_versions(ns, &[1, 1]);
        assert_eq!(ns.list("pods", "pod-template-generation=1").len(), 1);
        everything(ns)
    });
}

#[test]
fn on_delete_updates_only_the_pod_that_was_deleted() {
    CLUSTERS.differential(|ns| {
        start(ns, &THREE_NODES[..2], json!({"updateStrategy": {"type": "OnDelete"}}));
        change(ns, version(2, "run"));
        wait_for_status(ns, "daemonsets", "agent", json!({"updatedNumberScheduled": null}));
        ns.delete("pods", name_of(&ns.list("pods", "")[0]));
        wait_for_versions(ns, &[1, 2]);
        everything(ns)
    });
}

#[test]
fn failed_pods_are_replaced_with_back_off() {
    CLUSTERS.differential(|ns| {
        create(ns, &["node-1"], version(1, "reject"));
        let creates = || pod_writes(ns).into_iter().filter(|it| it.verb == "create").collect::<Vec<_>>();
        eventually("five pods", || creates().len() >= 5);
        let creates = creates();
        assert!(creates[4].received >= creates[0].received + secs(3), "{creates:#?}");
        let event = ns.wait_for_event("agent", "FailedDaemonPod");
        change(ns, version(2, "run"));
        wait_for_all(ns, 1);
        (everything(ns), json!([event["type"], event["source"]]))
    });
}

/// Upstream's own build lacks this flag, so there is nothing to compare with.
#[test]
fn openshift_projects_choose_the_nodes() {
    let cluster = Setup::new().start_without_manager();
    let config = cluster.dir().join("openshift.yaml");
    std::fs::write(&config, "projectConfig:\n  defaultNodeSelector: kubernetes.io/hostname=node-1\n")
        .unwrap();
    let flag = format!("--openshift-config={}", config.display());
    // The flag also turns on a controller whose role only OpenShift has.
    let _manager = cluster.manager(Manager::Evenkeel).flags([&flag, "--controllers=daemonset"]).start();
    let ns = cluster.namespace();
    ns.create(daemon_set());
    wait_for_nodes(&ns, &["node-1"]);
    for (annotation, selector, nodes) in [
        ("openshift.io/node-selector", "", &THREE_NODES[..]),
        ("openshift.io/node-selector", "kubernetes.io/hostname=node-2", &["node-2"]),
        ("scheduler.alpha.kubernetes.io/node-selector", "kubernetes.io/hostname=node-3", &["node-3"]),
    ] {
        ns.patch("namespaces", ns.name(), json!({"metadata": {"annotations": {annotation: selector}}}));
        wait_for_nodes(&ns, nodes);
        wait_for_all(&ns, nodes.len());
    }
}
