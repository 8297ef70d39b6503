//! ReplicaSets and ReplicationControllers end as they do under upstream.

use super::*;

fn adopts_releases_and_scales(resource: &str, workload: Value) {
    CLUSTERS.differential(|ns| {
        let wait_for_ready = |count: u32| {
            ns.wait_for(resource, "web", |set| {
                set["status"]["replicas"] == count && set["status"]["readyReplicas"] == count
            })
        };
        let orphan = |name: &str, cost: &str| {
            let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost});
            merged(pod("web"), json!({"metadata": {"name": name, "annotations": annotations}}))
        };
        ns.apply(orphan("dear", "10"));
        ns.apply(orphan("stray", "0"));
        // Upstream's caches of the two kinds are not in step.
        ns.wait_for_condition("pods", "stray", "Ready", "True");
        ns.apply(&workload);
        wait_for_ready(3);
        ns.patch("pods", "stray", json!({"metadata": {"labels": {"app": "other"}}}));
        ns.wait_for_count("pods", "app=web", 3);
        ns.wait_for("pods", "stray", |pod| pod["metadata"]["ownerReferences"].is_null());
        ns.patch(resource, "web", json!({"spec": {"replicas": 2}}));
        ns.wait_for_count("pods", "app=web", 2);
        wait_for_ready(2);
        assert_eq!(ns.get("pods", "dear")["metadata"]["ownerReferences"][0]["kind"], workload["kind"]);
        let sources = ["SuccessfulCreate", "SuccessfulDelete"]
            .map(|reason| ns.wait_for_event("web", reason)["source"].take());
        (ns.snapshot(&[resource, "pods"]), json!(sources))
    });
}

#[test]
fn a_replica_set_adopts_releases_and_scales() {
    adopts_releases_and_scales("replicasets", replica_set("web", 3));
}

#[test]
fn a_replication_controller_adopts_releases_and_scales() {
    adopts_releases_and_scales("replicationcontrollers", replication_controller("web", 3));
}

#[test]
fn the_failure_condition_goes_when_the_set_fits() {
    CLUSTERS.differential(|ns| {
        limit(ns, json!({"pods": "1"}));
        ns.apply(replication_controller("web", 2));
        let failing = ns.wait_for_condition("replicationcontrollers", "web", "ReplicaFailure", "True");
        ns.patch("replicationcontrollers", "web", json!({"spec": {"replicas": 1}}));
        ns.wait_for("replicationcontrollers", "web", |it| condition(it, "ReplicaFailure").is_null());
        (
            ns.snapshot(&["replicationcontrollers", "pods"]),
            condition(&failing, "ReplicaFailure")["reason"].clone(),
        )
    });
}
