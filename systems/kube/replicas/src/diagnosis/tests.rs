use evenkeel_model::{Scene, Wait};
use serde_json::{Value, json};

use super::*;
use crate::replica_set::ReplicaSet;
use crate::simulation::{merged, workload};

/// Each wait of a pod, as `reason culprit: message` or `-> object`.
fn diagnose(details: Value) -> String {
    let mut scene = Scene::default();
    scene.put::<ReplicaSet>(workload(1));
    scene.put::<Claim>(json!({"metadata": {"name": "unbound"}, "status": {"phase": "Pending"}}));
    for (name, ready) in [("up", "True"), ("down", "Unknown")] {
        scene.put::<Node>(json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": ready}]}}));
    }
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    let pod = json!({
        "metadata": {"name": "web-1", "ownerReferences": [owner]},
        "spec": {"nodeName": "up", "restartPolicy": "Always", "containers": [{"name": "app", "image": "localhost/app"}]},
        "status": {"phase": "Running"},
    });
    let key = scene.put::<Pod>(merged(pod, details));
    let plan = scene.plan(&PodDiagnosis, &key);
    assert!(plan.is_quiet());
    let lines = plan.waits.iter().map(|wait| match wait {
        Wait::For { object, .. } => format!("-> {}", object.name),
        Wait::Cause { reason, culprit, message, .. } => format!("{reason} {}: {message}", culprit.name),
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_diagnosis(details: Value, start: &str) {
    let diagnosis = diagnose(details);
    assert!(diagnosis.starts_with(start) && diagnosis.lines().count() == 1, "{diagnosis}");
}

fn container(status: Value) -> Value {
    json!({"status": {"containerStatuses": [merged(json!({"name": "app"}), status)]}})
}

#[test]
fn a_ready_or_succeeded_pod_waits_for_nothing() {
    assert_eq!(diagnose(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})), "");
    assert_eq!(diagnose(json!({"spec": {"nodeName": "down"}, "status": {"phase": "Succeeded"}})), "");
}

#[test]
fn explains_a_pod_without_a_node() {
    let unscheduled = |reason: &str, message: &str, claim: &str| {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        json!({"spec": {"nodeName": null, "volumes": volumes}, "status": {"conditions": [condition]}})
    };
    assert_diagnosis(json!({"spec": {"nodeName": null}}), "NotScheduled web");
    assert_diagnosis(unscheduled("SchedulingGated", "", "unbound"), "SchedulingGated web");
    assert_diagnosis(
        unscheduled("Unschedulable", "3 Insufficient cpu", "unbound"),
        "Unschedulable web: no node can take it: 3 Insufficient cpu",
    );
    assert_diagnosis(
        unscheduled("Unschedulable", "unbound immediate PersistentVolumeClaims", "unbound"),
        "-> unbound",
    );
    assert_diagnosis(
        unscheduled("Unschedulable", "persistentvolumeclaim not found", "gone"),
        "ClaimMissing gone",
    );
}

#[test]
fn explains_a_container_that_does_not_run() {
    let waiting = |reason: &str| {
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        container(
            json!({"state": {"waiting": {"reason": reason, "message": "why"}}, "lastState": last, "restartCount": 4}),
        )
    };
    assert_diagnosis(
        waiting("ImagePullBackOff"),
        "ImagePullFailed web: container app cannot pull image localhost/app",
    );
    assert_diagnosis(
        waiting("CrashLoopBackOff"),
        "CrashLoop web: container app keeps crashing (4 restarts): exit code 137 (OOMKilled)",
    );
    assert_diagnosis(container(json!({"state": {"terminated": {"exitCode": 2}}})), "CrashLoop web");
    assert_diagnosis(
        waiting("CreateContainerConfigError"),
        "ContainerConfigError web: container app cannot be set up: why",
    );
    assert_diagnosis(waiting("RunContainerError"), "ContainerCannotStart web");
    assert_diagnosis(waiting("ContainerCreating"), "Starting web");
}

#[test]
fn explains_a_running_pod_that_is_not_ready() {
    let running = |started: bool, ready: bool| {
        let spec = json!({
            "containers": [{"name": "app", "startupProbe": {}, "readinessProbe": {}}],
            "readinessGates": [{"conditionType": "example.com/balancer"}],
        });
        merged(
            container(json!({"state": {"running": {}}, "started": started, "ready": ready})),
            json!({"spec": spec}),
        )
    };
    assert_diagnosis(running(false, false), "StartupProbeFailing web");
    assert_diagnosis(running(true, false), "ReadinessProbeFailing web");
    assert_diagnosis(
        running(true, true),
        "ReadinessGate web: its readiness gates are not all true: example.com/balancer",
    );
    assert_diagnosis(json!({"spec": {"nodeName": "down"}}), "-> down");
    assert_diagnosis(json!({"spec": {"nodeName": "gone"}}), "NodeMissing gone");
}

#[test]
fn explains_a_pod_that_has_ended_or_should_have() {
    let failed = |reason: &str| json!({"status": {"phase": "Failed", "reason": reason, "message": "why"}});
    assert_diagnosis(failed("OutOfcpu"), "RejectedByNode web: node up rejected it: OutOfcpu: why");
    assert_diagnosis(failed("Evicted"), "Evicted web: node up evicted it: why");
    let exited = merged(
        container(json!({"state": {"terminated": {"exitCode": 3}}})),
        json!({"status": {"phase": "Failed"}}),
    );
    assert_diagnosis(exited, "PodFailed web: container app ended with exit code 3");
    let deleted = |time: &str| json!({"metadata": {"deletionTimestamp": time}});
    assert_diagnosis(deleted("2030-01-01T00:00:10Z"), "Terminating web");
    assert_diagnosis(deleted("2029-12-31T23:00:00Z"), "StuckTerminating up");
    assert_diagnosis(json!({"metadata": {"ownerReferences": null}}), "Starting web-1");
}
