use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Failure, Refusal, Scene, Verb};
use serde_json::{Value, json};

use super::*;
use crate::simulation::{Simulation, can_start, features, merged, waits, workload};

fn pod(name: &str, details: Value) -> Value {
    let healthy = json!({
        "metadata": {
            "name": name, "labels": {"app": "web"}, "creationTimestamp": "2029-01-01T00:00:00Z",
            "ownerReferences": [{"uid": "uid-web", "controller": true}],
        },
        "spec": {"nodeName": name},
        "status": ready_since("2029-01-01T00:00:00Z"),
    });
    merged(healthy, details)
}

fn ready_since(time: &str) -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": time}]})
}

fn plan_set(scene: &mut Scene, set: Value) -> Plan {
    let key = scene.put::<ReplicaSet>(set);
    scene.plan(&Replicator::of_replica_sets(features()), &key)
}

fn targets(plan: &Plan) -> Vec<&str> {
    plan.actions.iter().map(|write| write.target.name.as_str()).collect()
}

#[test]
fn the_least_valuable_pods_go_first() {
    let cost = |cost: &str| json!({"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}});
    let pods = [
        ("unscheduled", json!({"spec": {"nodeName": ""}, "status": null})),
        ("pending", json!({"status": {"phase": "Pending", "conditions": null}})),
        ("unknown", json!({"status": {"phase": "Unknown", "conditions": null}})),
        ("unready", json!({"status": {"conditions": null}})),
        ("not-yet-available", json!({"metadata": cost("9"), "status": ready_since("2029-12-31T23:59:59Z")})),
        ("cheap", json!({"metadata": cost("-1")})),
        ("crowded", json!({"spec": {"nodeName": "cheap"}})),
        ("lately-ready", json!({"status": ready_since("2029-12-31T00:00:00Z")})),
        ("restarted", json!({"status": {"containerStatuses": [{"restartCount": 1}]}})),
        ("newer", json!({"metadata": {"creationTimestamp": "2029-12-01T00:00:00Z"}})),
        ("a-survivor", json!({})),
    ];
    let mut scene = Scene::default();
    pods.iter().for_each(|(name, details)| drop(scene.put::<Pod>(pod(name, details.clone()))));
    let parent = json!({"ownerReferences": [{"uid": "parent", "controller": true}]});
    let plan = plan_set(
        &mut scene,
        merged(workload(1), json!({"metadata": parent, "spec": {"minReadySeconds": 5}})),
    );
    assert_eq!(targets(&plan), pods.map(|(name, _)| name)[..10]);
    assert_eq!(plan.wake, Some(scene.now.plus_seconds(4)));
}

#[test]
fn only_active_pods_are_adopted_or_released() {
    let mut scene = Scene::default();
    for (name, phase) in [("running", "Running"), ("failed", "Failed")] {
        let status = json!({"phase": phase});
        scene.put::<Pod>(pod(
            &format!("{name}-orphan"),
            json!({"metadata": {"ownerReferences": null}, "status": status}),
        ));
        scene.put::<Pod>(pod(
            &format!("{name}-stray"),
            json!({"metadata": {"labels": {"app": "other"}}, "status": status}),
        ));
    }
    let plan = plan_set(&mut scene, workload(5));
    assert_eq!(targets(&plan), ["running-stray", "running-orphan"]);
    assert_eq!(plan.confirmations.len(), 1);
}

#[test]
fn creates_are_capped_and_a_set_that_is_being_deleted_makes_none() {
    let mut scene = Scene::default();
    assert_eq!(plan_set(&mut scene, workload(i32::MAX.into())).actions[0].count, 500);
    let deleted = merged(workload(1), json!({"metadata": {"deletionTimestamp": scene.now}}));
    assert_eq!(plan_set(&mut scene, deleted).actions, []);
}

#[test]
fn a_replication_controller_selects_by_a_plain_map() {
    let mut scene = Scene::default();
    scene.put::<Pod>(pod("mine", json!({})));
    scene.put::<Pod>(pod("other", json!({"metadata": {"ownerReferences": null, "labels": {"app": "db"}}})));
    let selector = json!({"spec": {"selector": {"matchLabels": null, "app": "web"}}});
    let key = scene.put::<ReplicationController>(merged(workload(3), selector));
    let plan = scene.plan(&Replicator::of_replication_controllers(features()), &key);
    assert_eq!((targets(&plan), plan.actions[0].count), (vec!["web-"], 2));
    assert_eq!(plan.actions[0].body()["metadata"]["ownerReferences"][0]["kind"], "ReplicationController");
}

/// The seconds, within five minutes, at which a set of one makes a pod that `kubelet` then ends.
fn replacement_times(kubelet: impl Fn(&mut Simulation, &Key)) -> Vec<i64> {
    let mut world = Simulation::default();
    world.create(ReplicaSet::KIND, workload(1));
    let mut times = Vec::new();
    for second in 0..300 {
        world.reconcile();
        for pod in world.keys::<Pod>(can_start) {
            times.push(second);
            world.change(&pod, json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}}));
            kubelet(&mut world, &pod);
        }
        world.pass(1);
    }
    times
}

#[test]
fn rejected_pods_are_replaced_ever_more_slowly_across_restarts_and_cleanups() {
    let expected = [0, 1, 3, 7, 15, 31, 63, 127, 255];
    assert_eq!(replacement_times(|world, _| world.restart()), expected);
    let clear_away = |world: &mut Simulation, pod: &Key| {
        world.reconcile();
        world.remove(pod);
    };
    assert_eq!(replacement_times(clear_away), expected);
}

#[test]
fn only_replacements_of_pods_that_died_young_wait() {
    let creates = |replicas, details: Value, others: &[Value]| {
        let mut scene = Scene::default();
        for second in 56..60 {
            let born = json!({"metadata": {"creationTimestamp": format!("2029-12-31T23:59:{second}Z")}});
            let dead = merged(born, json!({"status": {"phase": "Failed", "conditions": null}}));
            scene.put::<Pod>(pod(&format!("dead-{second}"), merged(dead, details.clone())));
        }
        others.iter().for_each(|other| drop(scene.put::<Pod>(other.clone())));
        plan_set(&mut scene, workload(1));
        plan_set(&mut scene, workload(replicas)).actions.first().map_or(0, |write| write.count)
    };
    assert_eq!(creates(1, json!({}), &[]), 0);
    assert_eq!(creates(4, json!({}), &[]), 3, "the four dead pods held one place in turn");
    assert_eq!(creates(4, json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}), &[]), 4);
    let lasted =
        json!({"status": {"conditions": [{"type": "Ready", "lastTransitionTime": "2030-01-01T01:00:00Z"}]}});
    assert_eq!(creates(4, lasted, &[]), 4);
    let success = pod("works", json!({"metadata": {"creationTimestamp": "2030-01-01T00:00:00Z"}}));
    assert_eq!(creates(4, json!({}), &[success]), 3);
}

fn refuse(world: &mut Simulation, key: &Key, message: &str) -> Plan {
    let (target, refusal) = (Key::of::<Pod>("default", "web-"), Refusal::new(403, "Forbidden", message));
    world.scene.failure = Some(Failure { verb: Verb::Create, target, refusal, at: world.scene.now });
    let plan = world.plan(key);
    world.scene.failure = None;
    plan.reports.iter().for_each(|report| world.change(key, report.body().clone()));
    plan
}

#[test]
fn a_missing_account_is_waited_for_once_the_status_tells_of_it() {
    let mut world = Simulation::default();
    let key = world.create(ReplicaSet::KIND, workload(1));
    let plan = refuse(&mut world, &key, "pods \"web-\" is forbidden: serviceaccount \"default\" not found");
    assert!(!plan.actions.is_empty() && !plan.reports[0].mergeable);
    let plan = world.plan(&key);
    assert!(plan.is_quiet());
    assert_eq!(waits(&plan), ["ServiceAccountMissing"]);
    world.create(ServiceAccount::KIND, json!({"metadata": {"name": "default"}}));
    world.settle();
    assert_eq!(world.objects[&key]["status"]["readyReplicas"], 1);
    assert_eq!(world.objects[&key]["status"]["conditions"], json!([]));
}

#[test]
fn the_failure_condition_changes_only_with_the_kind_of_refusal() {
    let mut world = Simulation::default();
    let key = world.create(ReplicaSet::KIND, workload(1));
    let mut reports = |message| refuse(&mut world, &key, message).reports.len();
    assert_eq!(reports("pods \"web-a\" is forbidden: exceeded quota: q, used: pods=1"), 1);
    assert_eq!(reports("pods \"web-b\" is forbidden: exceeded quota: q, used: pods=2"), 0);
    assert_eq!(reports("pods \"web-c\" is forbidden: violates PodSecurity \"restricted\""), 1);
    let plan = world.plan(&key);
    assert_eq!((plan.reports.len(), waits(&plan)), (0, vec!["RefusedByAdmission"]));
}
