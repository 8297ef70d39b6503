//! Surge and unavailability hold on the pods themselves, in whatever order writes land.

use evenkeel_model::Time;
use serde::Deserialize;

use super::*;
use crate::simulation::{can_start, is_stopping};

fn is_available(pod: &Value, min_ready_seconds: i64, now: Time) -> bool {
    let since = Time::deserialize(&pod["status"]["conditions"][0]["lastTransitionTime"]);
    !is_stopping(pod) && since.is_ok_and(|since| since.plus_seconds(min_ready_seconds) <= now)
}

/// One small thing happens, to a pod, the clock, the template or a controller.
fn stir(world: &mut Simulation, key: &Key, random: &mut fastrand::Rng, laggard: &mut Option<Key>) {
    match random.u8(0..40) {
        0..2 => set_image(world, key, random.choice(["1", "2", "3", "bad"]).unwrap()),
        2..4 => world.pass(1),
        4..8 => {
            if let Some(pod) = random.choice(world.keys::<Pod>(can_start)) {
                world.make_ready(&pod);
                let cost = json!({"controller.kubernetes.io/pod-deletion-cost": random.i8(..).to_string()});
                world.change(&pod, json!({"metadata": {"annotations": cost}}));
            }
        }
        8..11 => random.choice(world.keys::<Pod>(is_stopping)).iter().for_each(|pod| world.remove(pod)),
        // Its writes hang while everything else moves on.
        11..14 => *laggard = random.choice(world.keys::<ReplicaSet>(|_| true)).filter(|_| random.bool()),
        14..24 => drop(world.step(key)),
        _ => {
            let others = world.planned_keys().into_iter().filter(|key| Some(key) != laggard.as_ref());
            world.step(&random.choice(others.collect::<Vec<_>>()).unwrap());
        }
    }
}

#[test]
fn rolling_updates_keep_their_bounds_at_every_instant_and_finish() {
    for seed in 0..16 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (replicas, surge, min_ready) = (random.i64(1..6), random.i64(0..4), random.i64(0..2) * 2);
        let unavailable = random.i64(i64::from(surge == 0)..3);
        let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let (mut world, key) = running(replicas, json!({"strategy": strategy, "minReadySeconds": min_ready}));
        world.pass(min_ready);
        set_image(&mut world, &key, "2");
        let mut laggard = None;
        for _ in 0..250 {
            stir(&mut world, &key, &mut random, &mut laggard);
            let active = world.keys::<Pod>(|pod| !is_stopping(pod)).len() as i64;
            let available =
                world.keys::<Pod>(|pod| is_available(pod, min_ready, world.scene.now)).len() as i64;
            assert!(active <= replicas + surge, "seed {seed}: {active} pods of {replicas} + {surge}");
            assert!(
                available >= replicas - unavailable,
                "seed {seed}: {available} of {replicas} - {unavailable}"
            );
        }
        set_image(&mut world, &key, "last");
        for _ in 0..=replicas * i64::from(min_ready > 0) {
            world.pass(min_ready);
            world.settle();
        }
        assert_eq!(sizes(&world).last(), Some(&replicas), "seed {seed}");
        assert_eq!(world.keys::<Pod>(|_| true).len() as i64, replicas, "seed {seed}");
    }
}

#[test]
fn recreate_never_runs_two_templates_at_once() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut world, key) = running(2, json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}));
        let mut laggard = None;
        for _ in 0..300 {
            stir(&mut world, &key, &mut random, &mut laggard);
            let mut images: Vec<_> = world
                .keys::<Pod>(|_| true)
                .iter()
                .map(|pod| &world.objects[pod]["spec"]["containers"])
                .collect();
            images.dedup();
            assert!(images.len() <= 1, "seed {seed}: {images:?}");
        }
    }
}

#[test]
fn pods_still_being_created_for_an_abandoned_template_count_towards_surge() {
    let (mut world, key) =
        running(4, json!({"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}));
    set_image(&mut world, &key, "2");
    while world.step(&key) {}
    let abandoned = world.keys::<ReplicaSet>(|set| set["spec"]["replicas"] == 2).remove(0);
    assert!(world.step(&abandoned), "two creates are in flight");
    set_image(&mut world, &key, "3");
    while world.step(&key) {}
    assert_eq!(sizes(&world), [4, 0, 0]);
    world.reconcile();
    assert_eq!(sizes(&world), [4, 0, 2]);
}

#[test]
fn pods_still_being_deleted_are_not_counted_on_after_going_back() {
    let (mut world, key) =
        running(2, json!({"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}));
    let first = world.keys::<ReplicaSet>(|_| true).remove(0);
    set_image(&mut world, &key, "2");
    world.reconcile();
    world.keys::<Pod>(can_start).iter().for_each(|pod| world.make_ready(pod));
    while world.step(&key) {}
    assert!(world.step(&first), "two deletes are in flight");
    set_image(&mut world, &key, "1");
    while world.step(&key) {}
    assert_eq!(sizes(&world), [2, 2]);
    world.settle();
    assert_eq!(sizes(&world), [2, 0]);
}
