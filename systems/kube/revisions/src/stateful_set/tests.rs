use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::View;
use serde_json::{Value, json};

use super::StatefulSets;
use crate::history::ControllerRevision;
use crate::testing::*;

fn parallel() -> Value {
    json!({"podManagementPolicy": "Parallel"})
}

fn partition(first: usize) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"partition": first}}})
}

fn with_claims(when_deleted: &str, when_scaled: &str) -> Value {
    json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data", "labels": {"app": "x", "tier": "a"}}, "spec": {"future": 1}}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted, "whenScaled": when_scaled},
    })
}

fn claim_owners(stage: &Stage) -> Vec<&str> {
    let claims = stage.all::<Claim>().into_iter();
    claims.map(|claim| claim["metadata"]["ownerReferences"][0]["name"].as_str().unwrap_or("none")).collect()
}

#[test]
fn creates_upwards_and_deletes_downwards_and_scales_before_it_updates() {
    let mut stage = Stage::stateful_set(3, json!({}));
    assert_eq!(stage.settle(), ["create db-0", "create db-1", "create db-2"]);
    assert_eq!(
        stage.settle_with(merged(running("2"), json!({"replicas": 2}))),
        ["delete db-2", "delete db-1", "create db-1", "delete db-0", "create db-0"]
    );
    assert_eq!(stage.status()["currentRevision"], stage.status()["updateRevision"]);
    assert_eq!(stage.waits(), NOTHING);
}

#[test]
fn parallel_scales_at_once_but_updates_one_by_one() {
    let mut stage = Stage::stateful_set(4, parallel());
    assert_eq!(stage.settle(), ["create db-0, create db-1, create db-2, create db-3"]);
    assert_eq!(stage.settle_with(json!({"replicas": 2})), ["delete db-3, delete db-2"]);
    assert_eq!(stage.settle_with(running("2")), ["delete db-1", "create db-1", "delete db-0", "create db-0"]);
}

#[test]
fn a_huge_set_is_made_in_parts() {
    let mut stage = Stage::stateful_set(0, parallel()).settled();
    stage.change_spec(json!({"replicas": i32::MAX, "ordinals": {"start": i32::MAX}}));
    assert_eq!(stage.plan().actions.len(), 500);
}

#[test]
fn a_pod_gets_its_identity_and_its_claim_comes_first() {
    let volumes = json!([{"name": "data", "emptyDir": {}}, {"name": "own", "future": {}}]);
    let spec = json!({"ordinals": {"start": 7}, "template": {"spec": {"volumes": volumes}}});
    let mut stage = Stage::stateful_set(1, merged(with_claims("Retain", "Retain"), spec));
    assert_eq!(stage.settle(), ["create data-db-7, create db-7"]);
    let (pod, claim) = (stage.get::<Pod>("db-7"), stage.get::<Claim>("data-db-7"));
    let labels = json!({
        "app": "db", "statefulset.kubernetes.io/pod-name": "db-7", "apps.kubernetes.io/pod-index": "7",
        "controller-revision-hash": stage.status()["updateRevision"],
    });
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["db-7", "dbs"]);
    let mounted = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-7"}});
    assert_eq!(pod["spec"]["volumes"], json!([mounted, volumes[1]]));
    assert_eq!(claim["metadata"]["labels"], json!({"app": "db", "tier": "a"}));
    assert_eq!(claim["spec"], json!({"future": 1}));

    stage
        .change::<Pod>("db-7", json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null}}}));
    assert_eq!(stage.settle(), ["patch db-7"]);
    assert_eq!(stage.get::<Pod>("db-7")["metadata"]["labels"], labels);
}

#[test]
fn the_next_pod_waits_for_min_ready_seconds() {
    let mut stage = Stage::stateful_set(2, json!({"minReadySeconds": 10}));
    assert_eq!(stage.settle(), ["create db-0"]);
    assert_eq!(stage.plan().wake, Some(stage.scene.now.plus_seconds(10)));
    stage.pass(10);
    assert_eq!(stage.settle(), ["create db-1"]);
    assert_eq!([&stage.status()["readyReplicas"], &stage.status()["availableReplicas"]], [2, 1]);
}

#[test]
fn scaling_down_stops_at_an_unhealthy_pod_other_than_the_one_to_go() {
    let mut stage = Stage::stateful_set(3, json!({})).settled();
    stage.set_pod("db-0", "Running", false);
    assert_eq!(stage.settle_with(json!({"replicas": 1})), NOTHING);
    stage.set_pod("db-0", "Running", true);
    stage.set_pod("db-1", "Running", false);
    stage.set_pod("db-2", "Running", false);
    assert_eq!(stage.settle(), NOTHING);
    stage.set_pod("db-2", "Running", true);
    assert_eq!(stage.settle(), ["delete db-2", "delete db-1"]);
}

#[test]
fn pods_below_the_partition_are_remade_from_the_current_revision() {
    let mut stage = Stage::stateful_set(3, json!({"ordinals": {"start": 4}})).settled();
    assert_eq!(stage.settle_with(merged(running("2"), partition(2))), ["delete db-6", "create db-6"]);
    stage.remove::<Pod>("db-5");
    assert_eq!(stage.settle(), ["create db-5"]);
    assert_eq!(stage.images(), ["1", "1", "2"]);
    assert_eq!([&stage.status()["currentReplicas"], &stage.status()["updatedReplicas"]], [2, 1]);
}

#[test]
fn a_strategy_without_a_partition_rolls_too() {
    let mut stage = Stage::stateful_set(3, json!({"updateStrategy": {"rollingUpdate": null}})).settled();
    assert_eq!(stage.settle_with(running("2")).len(), 6);
    assert_eq!(stage.images(), ["2"; 3]);
}

#[test]
fn the_first_record_of_the_current_revision_is_not_held_back() {
    let mut stage = Stage::stateful_set(2, json!({}));
    stage.reconcile();
    stage.change_spec(json!({"replicas": 3}));
    assert!(stage.plan().reports[0].mergeable);
    stage.change_at(&stage.key.clone(), json!({"status": null}));
    assert!(!stage.plan().reports[0].mergeable);
}

#[test]
fn on_delete_replaces_nothing_and_reaches_the_update_revision() {
    let mut stage =
        Stage::stateful_set(1, json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}));
    stage.settle();
    assert_eq!(stage.settle_with(running("2")), NOTHING);
    assert_eq!(stage.waits(), ["UpdatesOnDelete"]);
    assert_ne!(stage.status()["currentRevision"], stage.status()["updateRevision"]);
    stage.remove::<Pod>("db-0");
    stage.settle();
    assert_eq!(stage.status()["currentRevision"], stage.status()["updateRevision"]);
    assert_eq!(stage.images(), ["2"]);
}

#[test]
fn a_pod_stuck_on_a_withdrawn_template_is_reported_and_left_alone() {
    let mut stage = Stage::stateful_set(2, json!({})).settled();
    stage.settle_with(running("bad"));
    assert_eq!(stage.waits(), ["db-1"]);
    assert_eq!(stage.settle_with(running("1")), NOTHING);
    assert_eq!(stage.waits(), ["StuckOnOldRevision"]);
}

#[test]
fn max_unavailable_counts_only_behind_its_gate() {
    let spec = merged(parallel(), json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": "70%"}}}));
    for (gate, first_round) in [(false, "delete db-3"), (true, "delete db-3, delete db-2")] {
        let mut stage = Stage::stateful_set(4, spec.clone()).settled();
        stage.controller = Box::new(StatefulSets { honours_max_unavailable: gate });
        assert_eq!(stage.settle_with(running("2"))[0], first_round);
        assert_eq!(stage.images(), ["2"; 4]);
    }
}

#[test]
fn finished_pods_are_replaced_ever_more_slowly() {
    let mut stage = Stage::stateful_set(1, json!({})).settled();
    for (phase, pause) in [("Failed", 0), ("Succeeded", 1), ("Failed", 2), ("Failed", 4)] {
        stage.set_pod("db-0", phase, false);
        if pause > 0 {
            assert_eq!(stage.settle(), NOTHING);
            assert_eq!(stage.plan().wake, Some(stage.scene.now.plus_seconds(pause)));
        }
        stage.pass(pause);
        assert_eq!(stage.settle(), ["delete db-0", "create db-0"]);
    }
}

#[test]
fn claims_get_the_owner_that_the_policy_asks_for_before_a_pod_goes() {
    for (when_deleted, when_scaled, owners) in [
        ("Retain", "Retain", ["none", "none"]),
        ("Delete", "Retain", ["db", "db"]),
        ("Retain", "Delete", ["none", "db-1"]),
        ("Delete", "Delete", ["db", "db-1"]),
    ] {
        let mut stage = Stage::stateful_set(2, with_claims(when_deleted, when_scaled)).settled();
        let expected = if when_scaled == "Delete" { "update data-db-1, delete db-1" } else { "delete db-1" };
        assert_eq!(stage.settle_with(json!({"replicas": 1})), [expected]);
        assert_eq!(claim_owners(&stage), owners);
        stage.settle_with(with_claims("Retain", "Retain"));
        assert_eq!(claim_owners(&stage)[0], "none");
    }
}

#[test]
fn an_update_or_a_failure_never_hands_a_claim_to_its_pod() {
    let mut stage = Stage::stateful_set(1, with_claims("Retain", "Delete")).settled();
    assert_eq!(stage.settle_with(running("2")), ["delete db-0", "create db-0"]);
    stage.set_pod("db-0", "Failed", false);
    assert_eq!(stage.settle(), ["delete db-0", "create db-0"]);
}

#[test]
fn no_pod_starts_on_a_claim_that_is_about_to_go() {
    let mut stage = Stage::stateful_set(1, with_claims("Retain", "Delete")).settled();
    stage.settle_with(json!({"replicas": 0}));
    assert_eq!(stage.settle_with(json!({"replicas": 1})), NOTHING);
    assert_eq!(stage.waits(), ["data-db-0"]);
    stage.remove::<Claim>("data-db-0");
    assert_eq!(stage.settle(), ["create data-db-0, create db-0"]);
}

#[test]
fn a_pending_pod_gets_its_lost_claim_back() {
    let mut stage = Stage::stateful_set(1, with_claims("Retain", "Retain"));
    stage.reconcile();
    stage.remove::<Claim>("data-db-0");
    assert_eq!(stage.reconcile(), ["create data-db-0"]);
}

#[test]
fn a_claim_with_another_controller_is_left_to_it() {
    let mut stage = Stage::stateful_set(1, with_claims("Delete", "Delete"));
    let other =
        json!({"apiVersion": "v1", "kind": "Secret", "name": "other", "uid": "x", "controller": true});
    stage.create(Claim::KIND, json!({"metadata": {"name": "data-db-0", "ownerReferences": [other]}}));
    assert_eq!(stage.settle(), ["create db-0"]);
    assert_eq!(stage.plan().events[0].reason, "ConflictingController");
    assert_eq!(stage.settle_with(json!({"replicas": 0})), ["delete db-0"]);
}

#[test]
fn only_pods_with_the_sets_names_are_adopted() {
    let mut stage = Stage::stateful_set(2, parallel());
    for (name, app) in [("db-0", "other"), ("db-1", "db"), ("db-01", "db"), ("db-x", "db"), ("db-1-1", "db")]
    {
        stage.create(Pod::KIND, json!({"metadata": {"name": name, "labels": {"app": app}}}));
    }
    assert_eq!(stage.reconcile(), ["patch db-1", "patch db-1"], "its owner, then its identity");
    assert!(stage.waits().contains(&"PodNameTaken".to_owned()));
}

#[test]
fn defaults_that_a_newer_server_adds_restart_nothing() {
    let mut stage = Stage::stateful_set(1, json!({})).settled();
    stage.change_at(&stage.key.clone(), json!({"spec": {"template": {"spec": {"newDefault": true}}}}));
    assert_eq!(stage.settle(), NOTHING);
    assert_eq!(stage.all::<ControllerRevision>().len(), 1);
}

#[test]
fn a_set_that_is_being_deleted_only_reports() {
    let mut stage = Stage::stateful_set(2, json!({})).settled();
    stage.change_at(&stage.key.clone(), json!({"metadata": {"deletionTimestamp": stage.scene.now}}));
    stage.remove::<Pod>("db-0");
    assert_eq!(stage.settle(), NOTHING);
    assert_eq!(stage.status()["replicas"], 1);
}

#[test]
fn whatever_the_user_does_an_ordered_set_moves_one_pod_at_a_time_and_ends_right() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stage = Stage::stateful_set(3, json!({})).settled();
        let mut replicas = 3;
        for _ in 0..25 {
            match (random.u8(0..6), stage.movable_pods().first()) {
                (0, _) => stage.change_spec(running(&random.u8(1..4).to_string())),
                (1, _) => {
                    replicas = random.usize(0..5);
                    stage.change_spec(json!({"replicas": replicas}));
                }
                (_, Some(pod)) => stage.move_pod(pod),
                (_, None) => {}
            }
            let serving = stage.names::<Pod>(is_serving);
            let deeds = stage.reconcile();
            assert!(deeds.len() <= 1, "seed {seed}: {deeds:?}");
            for (verb, ordinal) in deeds.iter().filter_map(|deed| deed.split_once(" db-")) {
                let must_serve = if verb == "create" { ordinal.parse().unwrap() } else { replicas };
                let all_do = (0..must_serve).all(|other| serving.contains(&format!("db-{other}")));
                assert!(all_do, "seed {seed}: {deeds:?} beside {serving:?}");
            }
        }
        stage.settle_with(running("last"));
        assert_eq!(stage.images(), vec!["last"; replicas], "seed {seed}");
    }
}
