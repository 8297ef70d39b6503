//! StatefulSets end as they do under upstream.

use super::*;

fn stateful_set(replicas: usize, spec: Value) -> Value {
    let placed = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-1"}}});
    let own = json!({
        "kind": "StatefulSet", "metadata": {"annotations": {"team": "shop"}},
        "spec": merged(json!({"serviceName": "dbs", "template": placed}), spec),
    });
    merged(merged(deployment("db", replicas), version(1, "run")), own)
}

fn start(ns: &Namespace, replicas: usize, spec: Value) {
    ns.create(stateful_set(replicas, spec));
    wait_for_all(ns, replicas);
}

#[track_caller]
fn wait_for_all(ns: &Namespace, count: usize) -> Value {
    let counts = json!({"replicas": count, "updatedReplicas": count, "availableReplicas": count});
    wait_for_status(ns, "statefulsets", "db", counts)
}

fn change(ns: &Namespace, patch: Value) {
    ns.patch("statefulsets", "db", patch);
}

/// Deletes a pod, and waits until its successor is ready.
fn replace(ns: &Namespace, name: &str) -> Value {
    let uid = ns.get("pods", name)["metadata"]["uid"].take();
    ns.delete("pods", name);
    ns.wait_for("pods", name, |pod| {
        pod["metadata"]["uid"] != uid && condition(pod, "Ready")["status"] == "True"
    })
}

fn everything(ns: &Namespace) -> Snapshot {
    ns.snapshot(&["statefulsets", "controllerrevisions", "pods", "persistentvolumeclaims"])
}

#[test]
fn ordered_pods_are_made_upwards_and_scaled_and_updated_downwards() {
    CLUSTERS.differential(|ns| {
        start(ns, 3, json!({"minReadySeconds": 1, "updateStrategy": {"type": "RollingUpdate"}}));
        change(ns, merged(version(2, "run"), json!({"spec": {"replicas": 2}})));
        wait_for_all(ns, 2);
        let mut deeds: Vec<_> = pod_writes(ns).iter().map(|it| format!("{} {}", it.verb, it.name)).collect();
        // Upstream may repeat a delete that its cache has not seen.
        deeds.dedup();
        assert_eq!(
            deeds.join(", "),
            "create db-0, create db-1, create db-2, delete db-2, delete db-1, create db-1, delete db-0, create db-0"
        );
        (everything(ns), ns.wait_for_event("db", "SuccessfulDelete")["source"].take())
    });
}

#[test]
fn an_unready_pod_holds_an_ordered_set_up() {
    CLUSTERS.differential(|ns| {
        ns.create(merged(stateful_set(3, json!({})), version(1, "unready")));
        wait_for_versions(ns, &[1]);
        change(ns, version(2, "run"));
        wait_for_status(ns, "statefulsets", "db", json!({"replicas": 1, "updatedReplicas": null}));
        if !ns.is_upstream() {
            let why = ns.cluster().evenkeel(&["why", "statefulset/db", "-n", ns.name()]).stdout;
            assert!(why.contains("kubectl delete pod db-0"), "{why}");
        }
        everything(ns)
    });
}

#[test]
fn parallel_pods_wait_for_nobody() {
    CLUSTERS.differential(|ns| {
        ns.create(merged(stateful_set(3, json!({"podManagementPolicy": "Parallel"})), version(1, "unready")));
        wait_for_versions(ns, &[1, 1, 1]);
        change(ns, json!({"spec": {"replicas": 2}}));
        wait_for_versions(ns, &[1, 1]);
        change(ns, version(2, "run"));
        wait_for_all(ns, 2);
        everything(ns)
    });
}

#[test]
fn a_partition_counts_from_the_first_ordinal_and_holds_for_new_pods() {
    CLUSTERS.differential(|ns| {
        start(
            ns,
            2,
            json!({"ordinals": {"start": 5}, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
        );
        change(ns, version(2, "run"));
        wait_for_versions(ns, &[1, 2]);
        assert_eq!(replace(ns, "db-5")["spec"]["containers"][0]["image"], image(1));
        everything(ns)
    });
}

#[test]
fn moving_the_first_ordinal_keeps_the_pods_that_stay_in_range() {
    CLUSTERS.differential(|ns| {
        start(ns, 2, json!({}));
        let kept = ns.get("pods", "db-1")["metadata"]["uid"].take();
        change(ns, json!({"spec": {"ordinals": {"start": 1}}}));
        eventually_eq(|| names_of(&ns.list("pods", "")), ["db-1", "db-2"]);
        assert_eq!(ns.get("pods", "db-1")["metadata"]["uid"], kept);
        everything(ns)
    });
}

#[test]
fn on_delete_waits_for_the_user_and_then_reaches_the_update_revision() {
    CLUSTERS.differential(|ns| {
        start(ns, 1, json!({"updateStrategy": {"type": "OnDelete"}}));
        change(ns, version(2, "run"));
        wait_for_status(ns, "statefulsets", "db", json!({"updatedReplicas": null}));
        consistently(secs(1), "the old pod stays", || pod_writes(ns).len() == 1);
        replace(ns, "db-0");
        let status = wait_for_all(ns, 1)["status"].take();
        assert_eq!(status["currentRevision"] == status["updateRevision"], !ns.is_upstream(), "{status}");
        everything(ns)
            .without("statefulsets", "/status/currentRevision")
            .without("statefulsets", "/status/currentReplicas")
    });
}

#[test]
fn a_rollback_renumbers_its_revision_and_history_is_pruned() {
    CLUSTERS.differential(|ns| {
        start(ns, 1, json!({"revisionHistoryLimit": 1}));
        for tag in [2, 3] {
            change(ns, version(tag, "run"));
            wait_for_all(ns, 1);
        }
        ns.wait_for_count("controllerrevisions", "", 2);
        ns.kubectl(&["rollout", "undo", "statefulset/db"]);
        ns.kubectl(&["rollout", "status", "statefulset/db"]);
        wait_for_versions(ns, &[2]);
        let mut numbers: Vec<_> =
            ns.list("controllerrevisions", "").iter().map(|it| it["revision"].as_u64()).collect();
        numbers.sort();
        assert_eq!(numbers, [Some(3), Some(4)]);
        everything(ns)
    });
}

#[test]
fn a_failed_pod_is_made_anew_and_orphans_are_taken_back() {
    CLUSTERS.differential(|ns| {
        start(ns, 1, json!({}));
        let failed = ns.patch_status("pods", "db-0", json!({"phase": "Failed"}))["metadata"]["uid"].take();
        let successor = ns.wait_for("pods", "db-0", |pod| pod["metadata"]["uid"] != failed);
        ns.delete_with("statefulsets", "db", Propagation::Orphan);
        ns.wait_until_gone("statefulsets", "db");
        start(ns, 1, json!({}));
        assert_eq!(ns.get("pods", "db-0")["metadata"]["uid"], successor["metadata"]["uid"]);
        everything(ns)
    });
}

#[test]
fn claims_stay_or_go_as_the_retention_policy_says() {
    CLUSTERS.differential(|ns| {
        let claim = json!({
            "metadata": {"name": "data", "labels": {"tier": "fast"}, "annotations": {"backup": "daily"}},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        let claims = || names_of(&ns.list("pvc", ""));
        start(ns, 3, json!({"podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]}));
        change(ns, json!({"spec": {"replicas": 2}}));
        wait_for_all(ns, 2);

        let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
        change(ns, json!({"spec": {"replicas": 1, "persistentVolumeClaimRetentionPolicy": policy}}));
        eventually_eq(claims, ["data-db-0", "data-db-2"]);
        wait_for_all(ns, 1);
        let scaled_down = everything(ns).now();

        ns.delete("statefulsets", "db");
        eventually_eq(claims, ["data-db-2"]);
        (scaled_down, everything(ns))
    });
}
