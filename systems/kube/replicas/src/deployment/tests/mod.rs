mod bounds;
mod progress;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Verb, View};
use serde_json::{Value, json};

use super::Deployment;
use super::annotations::{self, MADE_FROM, REVISION, REVISION_HISTORY, ROLLBACK_TO};
use crate::replica_set::ReplicaSet;
use crate::simulation::{Simulation, merged, waits, workload};

/// A settled Deployment with the server's defaults, and then `spec`.
fn running(replicas: i64, spec: Value) -> (Simulation, Key) {
    let defaults = json!({"spec": {
        "progressDeadlineSeconds": 600, "revisionHistoryLimit": 10,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
    }});
    let mut world = Simulation::default();
    let key =
        world.create(Deployment::KIND, merged(merged(workload(replicas), defaults), json!({"spec": spec})));
    world.settle();
    (world, key)
}

fn set_image(world: &mut Simulation, key: &Key, image: &str) {
    world.pass(1);
    world.change(
        key,
        json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}}),
    );
}

fn roll_to(world: &mut Simulation, key: &Key, image: &str) {
    set_image(world, key, image);
    world.settle();
}

/// Oldest first.
fn sets(world: &Simulation) -> Vec<Value> {
    let mut sets: Vec<_> =
        world.keys::<ReplicaSet>(|_| true).iter().map(|key| world.objects[key].clone()).collect();
    sets.sort_by_key(|set| set["metadata"]["creationTimestamp"].to_string());
    sets
}

fn sizes(world: &Simulation) -> Vec<i64> {
    sets(world).iter().map(|set| set["spec"]["replicas"].as_i64().unwrap()).collect()
}

#[test]
fn a_new_deployment_takes_one_write_of_its_replica_set() {
    let (world, key) = running(3, json!({}));
    let writes: Vec<_> = world
        .log
        .iter()
        .filter(|it| it.target.kind == ReplicaSet::KIND && it.subresource.is_none())
        .collect();
    assert_eq!(writes.len(), 1);
    assert_eq!(
        writes[0].body()["metadata"]["annotations"],
        json!({REVISION: "1", annotations::DESIRED_REPLICAS: "3", annotations::MAX_REPLICAS: "4"})
    );
    assert_eq!(world.objects[&key]["metadata"]["annotations"][REVISION], "1");
    assert!(
        world.log.iter().filter(|write| write.target == key).all(|write| write.subresource == Some("status"))
    );
}

#[test]
fn a_rollout_leaves_only_its_final_statuses_unmergeable() {
    let (mut world, key) = running(10, json!({}));
    world.log.clear();
    roll_to(&mut world, &key, "2");
    assert_eq!(sizes(&world), [0, 10]);
    let (statuses, others): (Vec<_>, Vec<_>) =
        world.log.iter().partition(|write| write.subresource.is_some());
    let urgent: Vec<_> =
        statuses.iter().filter(|write| !write.mergeable).map(|write| write.target.kind.name).collect();
    assert_eq!(urgent, ["ReplicaSet", "ReplicaSet", "Deployment"]);
    assert_eq!(others.iter().filter(|write| write.target.kind == ReplicaSet::KIND).count(), 6);
}

#[test]
fn scaling_a_stuck_rollout_is_proportional_even_when_paused() {
    for paused in [false, true] {
        let (mut world, key) =
            running(10, json!({"strategy": {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}}}));
        roll_to(&mut world, &key, "bad");
        assert_eq!(sizes(&world), [8, 5]);
        for (replicas, expected) in [(30, [20, 13]), (10, [8, 5]), (0, [0, 0])] {
            world.change(&key, json!({"spec": {"replicas": replicas, "paused": paused}}));
            world.settle();
            assert_eq!(sizes(&world), expected);
        }
    }
}

#[test]
fn going_back_renumbers_the_old_set_and_history_is_pruned() {
    let (mut world, key) = running(1, json!({"revisionHistoryLimit": 1}));
    for image in ["2", "1", "2", "1"] {
        roll_to(&mut world, &key, image);
    }
    let first = &sets(&world)[0]["metadata"]["annotations"];
    assert_eq!((&first[REVISION], &first[REVISION_HISTORY]), (&json!("5"), &json!("1,3")));
    roll_to(&mut world, &key, "3");
    let revisions: Vec<_> =
        sets(&world).iter().map(|set| set["metadata"]["annotations"][REVISION].clone()).collect();
    assert_eq!(revisions, ["5", "6"]);
}

#[test]
fn the_rollback_annotation_restores_a_template() {
    let (mut world, key) = running(1, json!({}));
    roll_to(&mut world, &key, "2");
    for (revision, expected) in [("7", [0, 1]), ("2", [0, 1]), ("0", [1, 0])] {
        world.change(&key, json!({"metadata": {"annotations": {ROLLBACK_TO: revision}}}));
        world.settle();
        assert_eq!(sizes(&world), expected);
        assert_eq!(world.objects[&key]["metadata"]["annotations"][ROLLBACK_TO], Value::Null);
    }
    assert_eq!(world.objects[&key]["spec"]["template"], workload(1)["spec"]["template"]);
}

#[test]
fn recreate_waits_for_old_pods_that_may_run_and_for_no_others() {
    let (mut world, key) = running(2, json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}));
    let pods = world.keys::<Pod>(|_| true);
    world.change(&pods[0], json!({"status": {"phase": "Failed"}}));
    set_image(&mut world, &key, "2");
    world.reconcile();
    assert_eq!(sizes(&world), [0]);
    assert_eq!(waits(&world.plan(&key)), [&pods[1].name]);
    world.remove(&pods[1]);
    world.reconcile();
    assert_eq!(sizes(&world), [0, 2]);
}

#[test]
fn a_name_held_by_another_raises_the_collision_count() {
    let (mut world, key) = running(1, json!({}));
    let first = world.keys::<ReplicaSet>(|_| true).remove(0);
    world.change(&first, json!({"spec": {"template": {"spec": {"hostname": "edited"}}}}));
    world.pass(1);
    world.settle();
    assert_eq!(sizes(&world), [0, 1]);
    assert_eq!(world.objects[&key]["status"]["collisionCount"], 1);
}

#[test]
fn admission_that_changes_templates_causes_no_endless_replica_sets() {
    for verb in [Verb::Create, Verb::Update] {
        fn inject<const ON_CREATE: bool>(write: &evenkeel_model::Write, set: &mut Value) {
            if write.target.kind == ReplicaSet::KIND
                && write.subresource.is_none()
                && ON_CREATE == (write.verb() == Verb::Create)
            {
                set["spec"]["template"]["spec"]["hostname"] = "injected".into();
            }
        }
        let (mut world, key) = running(4, json!({}));
        world.admission = Some(if verb == Verb::Create { inject::<true> } else { inject::<false> });
        roll_to(&mut world, &key, "2");
        world.restart();
        world.settle();
        let active: Vec<_> = sets(&world).into_iter().filter(|set| set["spec"]["replicas"] == 4).collect();
        assert!(active.len() == 1 && active[0]["metadata"]["annotations"][MADE_FROM].is_string());
        assert_eq!(sizes(&world).len(), if verb == Verb::Create { 2 } else { 3 });
        roll_to(&mut world, &key, "3");
        assert_eq!(sizes(&world).last(), Some(&4));
    }
}

#[test]
fn unknown_fields_reach_the_pods_and_count_as_a_change() {
    let (mut world, key) = running(1, json!({}));
    world.pass(1);
    world.change(
        &key,
        json!({"spec": {"template": {"spec": {"teleport": {"to": ["mars"]}}}}, "status": {"mood": "fine"}}),
    );
    world.settle();
    assert_eq!(sizes(&world), [0, 1]);
    assert_eq!(world.keys::<Pod>(|pod| pod["spec"]["teleport"] == json!({"to": ["mars"]})).len(), 1);
    assert_eq!(world.objects[&key]["status"]["mood"], "fine");
}

#[test]
fn the_longest_name_still_makes_a_valid_one() {
    let mut world = Simulation::default();
    world
        .create(Deployment::KIND, merged(workload(0), json!({"metadata": {"name": "a.".repeat(126) + "a"}})));
    world.settle();
    let name = world.keys::<ReplicaSet>(|_| true).remove(0).name;
    assert!(name.len() <= 253 && !name.contains(".-"), "{name}");
}
