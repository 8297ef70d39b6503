//! Conditions, deadlines and waits.

use evenkeel_model::{Failure, Refusal};

use super::*;

fn progressing(world: &Simulation, key: &Key) -> Value {
    let conditions = world.objects[key]["status"]["conditions"].as_array().unwrap();
    conditions.iter().find(|condition| condition["type"] == "Progressing").unwrap().clone()
}

fn reason_after(world: &mut Simulation, key: &Key, seconds: i64) -> Value {
    world.pass(seconds);
    world.settle();
    progressing(world, key)["reason"].clone()
}

#[test]
fn the_deadline_runs_from_the_last_progress_and_stops_while_paused() {
    let (mut world, key) = running(4, json!({}));
    world.pass(5000);
    roll_to(&mut world, &key, "bad");
    assert_eq!(world.plan(&key).wake, Some(world.scene.now.plus_seconds(601)));
    let writes = world.log.len();
    assert_eq!(reason_after(&mut world, &key, 600), "ReplicaSetUpdated");
    assert_eq!(world.log.len(), writes);
    world.change(&key, json!({"spec": {"paused": true}}));
    assert_eq!(reason_after(&mut world, &key, 5000), "DeploymentPaused");
    assert_eq!(waits(&world.plan(&key))[0], "RolloutPaused");
    world.change(&key, json!({"spec": {"paused": false}}));
    assert_eq!(reason_after(&mut world, &key, 5000), "DeploymentResumed");
    assert_eq!(reason_after(&mut world, &key, 601), "ProgressDeadlineExceeded");
    assert!(!world.log.last().unwrap().mergeable);
    assert_eq!(waits(&world.plan(&key)), [sets(&world)[1]["metadata"]["name"].as_str().unwrap()]);
    set_image(&mut world, &key, "1");
    assert_eq!(reason_after(&mut world, &key, 0), "NewReplicaSetAvailable");
    assert!(world.plan(&key).waits.is_empty());
}

#[test]
fn a_rollout_whose_every_status_was_merged_away_still_names_the_new_set() {
    let (mut world, key) = running(2, json!({}));
    let before = world.objects[&key].clone();
    roll_to(&mut world, &key, "2");
    world.change(&key, json!({"metadata": {"annotations": {REVISION: "1"}}, "status": before["status"]}));
    world.settle();
    let name = &sets(&world)[1]["metadata"]["name"];
    assert_eq!(
        progressing(&world, &key)["message"],
        format!("ReplicaSet {name} has successfully progressed.")
    );
}

#[test]
fn pods_lost_outside_a_rollout_are_explained_but_start_no_deadline() {
    let (mut world, key) = running(1, json!({}));
    let pod = world.keys::<Pod>(|_| true).remove(0);
    world.change(&pod, json!({"status": {"conditions": []}}));
    world.change(&key, json!({"metadata": {"annotations": null}}));
    assert_eq!(reason_after(&mut world, &key, 5000), "NewReplicaSetAvailable");
    let plan = world.plan(&key);
    assert_eq!((plan.wake, plan.waits.len()), (None, 1));
}

#[test]
fn the_final_status_waits_for_that_of_the_replica_set() {
    let (mut world, key) = running(1, json!({}));
    world.change(&key, json!({"spec": {"replicas": 2}}));
    world.reconcile();
    let pod = world.keys::<Pod>(|pod| pod["status"].is_null()).remove(0);
    world.make_ready(&pod);
    assert!(world.plan(&key).is_quiet());
    world.reconcile();
    assert_eq!(world.objects[&key]["status"]["availableReplicas"], 2);
}

#[test]
fn a_refused_replica_set_is_recorded_and_explained_from_the_record() {
    let (mut world, key) = running(1, json!({}));
    set_image(&mut world, &key, "2");
    let target = world.plan(&key).actions[0].target.clone();
    let refusal = Refusal::new(
        403,
        "Forbidden",
        "replicasets.apps \"x\" is forbidden: exceeded quota: few, requested: a=1",
    );
    world.scene.failure = Some(Failure { verb: Verb::Create, target, refusal, at: world.scene.now });
    let report = world.plan(&key).reports[0].body().clone();
    world.change(&key, report);
    world.scene.failure = None;
    assert_eq!(progressing(&world, &key)["reason"], "ReplicaSetCreateError");
    assert_eq!(waits(&world.plan(&key)), ["QuotaExceeded"]);
    assert_eq!(reason_after(&mut world, &key, 0), "NewReplicaSetAvailable");
}
