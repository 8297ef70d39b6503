use std::thread;

use evenkeel_harness::*;

use crate::{FAST, assert_why, settled};

fn budget(ns: &Namespace, name: &str, app: &str, spec: Value) {
    let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), spec);
    ns.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}));
}

fn evict(ns: &Namespace, pod: &str) -> u16 {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let path = format!("{}/eviction", ns.path("pods", pod));
    // The budget refuses with a 429, which the harness would otherwise wait out.
    with_patience(secs(0), || ns.request("POST", &path, eviction).code)
}

fn controlled_pod(name: &str, owner: &Value) -> Value {
    let reference = merged(owner_reference(owner), json!({"controller": true}));
    merged(pod(name), json!({"metadata": {"ownerReferences": [reference]}}))
}

#[test]
fn budgets_match_upstream() {
    let state = FAST.differential(|ns| {
        ns.apply(deployment("web", 3));
        ns.apply(merged(deployment("set", 2), json!({"kind": "ReplicaSet"})));
        ns.create(pod("bare"));
        ns.create(controlled_pod("unscalable", &ns.create(config_map("owner"))));
        ns.wait_for_rollout("web");
        let is_ready = |pod: &Value| condition(pod, "Ready")["status"] == "True";
        ns.wait_for_list("pods", "", |pods| pods.len() == 7 && pods.iter().all(is_ready));
        budget(ns, "most", "web", json!({"maxUnavailable": "50%"}));
        budget(ns, "strict", "set", json!({"maxUnavailable": 0}));
        budget(ns, "neither", "set", json!({}));
        budget(ns, "bare", "bare", json!({"maxUnavailable": 1}));
        budget(ns, "unscalable", "unscalable", json!({"maxUnavailable": 1}));
        budget(ns, "nothing", "", json!({"minAvailable": 1, "selector": null}));
        ns.patch("deploy", "web", json!({"spec": {"replicas": 4}}));
        ns.wait_for("pdb", "most", |it| {
            it["status"]["expectedPods"] == 4 && it["status"]["currentHealthy"] == 4
        });
        // A pod's change wakes only one of its budgets upstream, so these come once the pods are still.
        budget(ns, "number", "web", json!({"minAvailable": 2}));
        budget(ns, "share", "web", json!({"minAvailable": "34%"}));
        let events = [
            ("bare", "UnmanagedPods"),
            ("nothing", "NoPods"),
            ("unscalable", "CalculateExpectedPodCountFailed"),
        ];
        let messages = events.map(|(name, reason)| ns.wait_for_event(name, reason)["message"].clone());
        assert_why(ns, "pdb/strict", "it needs 2 of 2");
        (settled(ns, "pdb", "PodDisruptionBudget"), json!(messages))
    });
    assert_eq!(state[0]["pdb/most"]["status"]["disruptionsAllowed"], 2);
}

#[test]
fn racing_evictions_take_no_more_than_the_budget() {
    let ns = FAST.namespace();
    let names: Vec<_> = (0..8).map(|index| format!("web-{index}")).collect();
    for name in &names {
        ns.create(merged(pod(name), json!({"metadata": {"labels": {"app": "web"}}})));
    }
    budget(&ns, "web", "web", json!({"minAvailable": 5}));
    ns.wait_for("pdb", "web", |it| it["status"]["disruptionsAllowed"] == 3);
    let evicted = thread::scope(|scope| {
        let drains: Vec<_> =
            names.iter().map(|name| scope.spawn(|| (0..15).any(|_| evict(&ns, name) == 201))).collect();
        drains.into_iter().filter_map(|drain| drain.join().unwrap().then_some(())).count()
    });
    assert_eq!(evicted, 3);
    ns.wait_for("pdb", "web", |it| {
        it["status"]["expectedPods"] == 5 && it["status"]["disruptedPods"].is_null()
    });
}

#[test]
fn a_custom_resource_s_scale_is_followed() {
    let ns = FAST.namespace();
    let mut definition = crd("Flock", "example.com");
    definition["spec"]["versions"][0]["subresources"] =
        json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
    ns.apply(definition);
    ns.wait_for_condition("crd", "flocks.example.com", "Established", "True");
    let flock = json!({"apiVersion": "example.com/v1", "kind": "Flock", "metadata": {"name": "geese"}, "spec": {"size": 1}});
    ns.create(controlled_pod("goose", &ns.create(flock)));
    budget(&ns, "geese", "goose", json!({"maxUnavailable": 1}));
    ns.wait_for("pdb", "geese", |it| it["status"]["disruptionsAllowed"] == 1);
    ns.patch("flocks.example.com", "geese", json!({"spec": {"size": 2}}));
    ns.wait_for("pdb", "geese", |it| {
        it["status"]["expectedPods"] == 2 && it["status"]["disruptionsAllowed"] == 0
    });
}

#[test]
fn a_stale_disruption_target_is_cleared_as_upstream_clears_it() {
    FAST.differential(|ns| {
        ns.create(merged(pod("spared"), json!({"spec": {"schedulerName": "none"}})));
        let conditions = json!([
            {"type": "Initialized", "status": "True"},
            {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "make room",
             "lastTransitionTime": "2020-01-01T00:00:00Z"},
        ]);
        ns.patch_status("pods", "spared", json!({"status": {"conditions": conditions}}));
        ns.wait_for_condition("pods", "spared", "DisruptionTarget", "False");
        ns.snapshot(&["pods"])
    });
}
