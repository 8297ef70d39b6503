//! Deployments end as they do under upstream.

use super::*;

fn everything(ns: &Namespace) -> Snapshot {
    ns.snapshot(&["deployments", "replicasets", "pods"])
}

fn start(ns: &Namespace, replicas: usize, spec: Value) {
    let annotated = json!({"metadata": {"annotations": {"team": "shop"}}, "spec": spec});
    ns.apply(merged(deployment("web", replicas), annotated));
    ns.wait_for_rollout("web");
}

#[test]
fn rolling_updates_and_a_way_back() {
    CLUSTERS.differential(|ns| {
        start(ns, 4, json!({"revisionHistoryLimit": 1, "minReadySeconds": 1}));
        for tag in [2, 3, 2] {
            roll_out(ns, version(tag, "run"));
            ns.wait_for_count("replicasets", "", 2);
        }
        everything(ns)
    });
}

#[test]
fn a_rolling_update_keeps_its_bounds_on_the_pods() {
    let ns = CLUSTERS.namespace();
    start(&ns, 6, json!({"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}}}));
    let recording = ns.record("pods");
    ns.patch("deployments", "web", version(2, "unready"));
    ns.patch("deployments", "web", version(3, "run start=1s"));
    roll_out(&ns, version(4, "run"));
    for pods in &moments(&recording)[6..] {
        let active: Vec<_> = pods.iter().filter(|pod| is_active(pod)).collect();
        let ready = active.iter().filter(|pod| condition(pod, "Ready")["status"] == "True").count();
        assert!(active.len() <= 8 && ready >= 5, "{} pods, {ready} ready", active.len());
    }
}

#[test]
fn recreate_runs_one_version_at_a_time() {
    CLUSTERS.differential(|ns| {
        start(
            ns,
            2,
            merged(json!({"strategy": {"type": "Recreate"}}), version(1, "run stop=2s")["spec"].take()),
        );
        let recording = ns.record("pods");
        roll_out(ns, version(2, "run"));
        for pods in moments(&recording) {
            let running = pods
                .iter()
                .filter(|pod| pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed");
            let mut images: Vec<_> = running.map(|pod| &pod["spec"]["containers"][0]["image"]).collect();
            images.dedup();
            assert!(images.len() <= 1, "{images:?}");
        }
        everything(ns)
    });
}

#[test]
fn scaling_mid_rollout_is_proportional() {
    CLUSTERS.differential(|ns| {
        start(ns, 5, json!({"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}}}));
        ns.patch("deployments", "web", version(2, "image-pull-error"));
        wait_for_sizes(ns, &[4, 3]);
        ns.patch("deployments", "web", json!({"spec": {"paused": true, "replicas": 9}}));
        wait_for_sizes(ns, &[6, 5]);
        ns.patch("deployments", "web", json!({"spec": {"replicas": 3}}));
        wait_for_sizes(ns, &[3, 2]);
        ns.snapshot(&["deployments", "replicasets"])
    });
}

#[test]
fn a_stuck_rollout_passes_its_deadline() {
    CLUSTERS.differential(|ns| {
        start(ns, 4, json!({}));
        ns.patch(
            "deployments",
            "web",
            merged(version(2, "unready"), json!({"spec": {"progressDeadlineSeconds": 3}})),
        );
        wait_for_sizes(ns, &[3, 2]);
        ns.wait_for_condition("deployments", "web", "Progressing", "False");
        let status = ns.try_kubectl(&["rollout", "status", "deployment/web"]);
        assert!(status.stderr.contains("exceeded its progress deadline"), "{status:?}");
        everything(ns)
    });
}

#[test]
fn replica_sets_are_adopted_and_released() {
    CLUSTERS.differential(|ns| {
        let labelled = |name: &str, tag| {
            let labels = json!({"app": "web", "set": name});
            let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": image(tag)}]}});
            let spec = json!({"selector": {"matchLabels": labels}, "template": template});
            merged(replica_set(name, 1), json!({"metadata": {"labels": labels}, "spec": spec}))
        };
        ns.apply(labelled("kept", 7));
        ns.apply(labelled("let-go", 8));
        start(ns, 2, json!({}));
        ns.patch("replicasets", "let-go", json!({"metadata": {"labels": {"app": "other"}}}));
        ns.wait_for("replicasets", "let-go", |set| set["metadata"]["ownerReferences"].is_null());
        assert_eq!(ns.get("replicasets", "kept")["metadata"]["ownerReferences"][0]["name"], "web");
        everything(ns)
    });
}

#[test]
fn an_orphaned_replica_set_is_taken_back_with_its_pods() {
    CLUSTERS.differential(|ns| {
        start(ns, 2, json!({}));
        let pods = names_of(&ns.list("pods", ""));
        ns.delete_with("deployments", "web", Propagation::Orphan);
        ns.wait_until_gone("deployments", "web");
        start(ns, 2, json!({}));
        assert_eq!(names_of(&ns.list("pods", "")), pods);
        everything(ns)
    });
}

#[test]
fn deleting_in_the_foreground_waits_for_the_pods_and_in_the_background_does_not() {
    CLUSTERS.differential(|ns| {
        let held = json!({"template": {"metadata": {"finalizers": ["example.com/hold"]}}});
        for policy in [Propagation::Foreground, Propagation::Background] {
            start(ns, 1, held.clone());
            let pod = name_of(&ns.list("pods", "")[0]).to_owned();
            ns.delete_with("deployments", "web", policy);
            ns.wait_for("pods", &pod, |pod| !is_active(pod));
            let owners = || ns.list("deployments", "").len() + ns.list("replicasets", "").len();
            let expected = if policy == Propagation::Foreground { 2 } else { 0 };
            consistently(secs(1), "the owners stay only in the foreground", || owners() == expected);
            assert_eq!(names_of(&ns.list("pods", "")), [pod.as_str()], "the pod is not replaced");
            ns.patch("pods", &pod, json!({"metadata": {"finalizers": null}}));
            eventually_eq(|| everything(ns).now(), json!({}));
        }
        everything(ns)
    });
}

#[test]
fn a_replica_set_with_a_second_owner_outlives_its_deployment() {
    CLUSTERS.differential(|ns| {
        start(ns, 1, json!({}));
        let set = ns.list("replicasets", "").remove(0);
        let keeper = owner_reference(&ns.create(config_map("keeper")));
        let owners = json!([set["metadata"]["ownerReferences"][0], keeper]);
        ns.patch("replicasets", name_of(&set), json!({"metadata": {"ownerReferences": owners}}));
        ns.delete("deployments", "web");
        ns.wait_for("replicasets", name_of(&set), |set| {
            set["metadata"]["ownerReferences"] == json!([keeper])
        });
        everything(ns)
    });
}

#[test]
fn refusals_show_in_the_conditions() {
    CLUSTERS.differential(|ns| {
        limit(ns, json!({"pods": "1", "count/replicasets.apps": "1"}));
        ns.apply(deployment("web", 2));
        ns.wait_for_condition("deployments", "web", "ReplicaFailure", "True");
        ns.apply(deployment("second", 1));
        ns.wait_for_condition("deployments", "second", "Progressing", "False");
        ns.wait_for_event("second", "ReplicaSetCreateError");
        // They name a pod and a ReplicaSet that were never made.
        everything(ns)
            .without("deployments", "/status/conditions/*/message")
            .without("replicasets", "/status/conditions/*/message")
    });
}
