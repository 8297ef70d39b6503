use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{View, go_json};
use serde_json::{Value, json};

use super::ControllerRevision;
use crate::testing::*;

fn both_kinds(spec: &Value) -> [Stage; 2] {
    [Stage::stateful_set(1, spec.clone()), Stage::daemon_set(1, spec.clone())]
}

fn only_revision(stage: &Stage) -> String {
    let [name] = stage.names::<ControllerRevision>(|_| true).try_into().unwrap();
    name
}

#[test]
fn data_is_written_as_go_writes_it() {
    let template = json!({
        "metadata": {"creationTimestamp": null, "annotations": {"note": "<ä> & \u{2028}"}},
        "spec": {
            "activeDeadlineSeconds": 9_007_199_254_740_993_i64,
            "volumes": [
                {"ephemeral": {"volumeClaimTemplate": {"metadata": {"creationTimestamp": null}}}},
                {"csi": {"volumeAttributes": {"$patch": "mine"}}},
            ],
        },
    });
    let expected = concat!(
        r#"{"spec":{"template":{"$patch":"replace","#,
        r#""metadata":{"annotations":{"note":"\u003cä\u003e \u0026 \u2028"},"labels":{"app":"db"}},"#,
        r#""spec":{"activeDeadlineSeconds":9007199254740992,"containers":[{"image":"1","name":"app"}],"#,
        r#""volumes":[{"ephemeral":{"volumeClaimTemplate":{"metadata":{}}}},"#,
        r#"{"csi":{"volumeAttributes":{"$patch":"mine"}}}]}}}}"#,
    );
    for mut stage in both_kinds(&json!({"template": template})) {
        let data = go_json(&stage.plan().actions[0].body()["data"]);
        assert_eq!(String::from_utf8(data).unwrap(), expected);
        assert_eq!(stage.settled().history(), [("1", 1)]);
    }
}

#[test]
fn going_back_renumbers_and_unused_revisions_are_pruned() {
    for stage in both_kinds(&json!({"revisionHistoryLimit": 1})) {
        let mut stage = stage.settled();
        stage.settle_with(running("2"));
        stage.settle_with(running("1"));
        assert_eq!(stage.history(), [("2", 2), ("1", 3)]);
        stage.settle_with(running("3"));
        assert_eq!(stage.history(), [("1", 3), ("3", 4)]);

        let on_delete = json!({"revisionHistoryLimit": 0, "updateStrategy": {"type": "OnDelete"}});
        stage.settle_with(merged(running("4"), on_delete));
        assert_eq!(stage.history(), [("3", 4), ("4", 5)], "a pod still runs 3");
    }
}

#[test]
fn a_revision_in_the_old_form_is_the_same_revision() {
    let volume = |metadata| json!([{"ephemeral": {"volumeClaimTemplate": {"metadata": metadata}}}]);
    for stage in both_kinds(&json!({"template": {"spec": {"volumes": volume(json!({}))}}})) {
        let mut stage = stage.settled();
        let old = json!({"spec": {"volumes": volume(json!({"creationTimestamp": null}))}});
        stage.change::<ControllerRevision>(
            &only_revision(&stage),
            json!({"data": {"spec": {"template": old}}}),
        );
        assert_eq!(stage.settle_with(json!({"minReadySeconds": 0})), NOTHING);
        assert_eq!(stage.history(), [("1", 1)]);
    }
}

#[test]
fn a_name_held_by_another_template_raises_the_collision_count() {
    for mut stage in both_kinds(&json!({})) {
        let name = stage.plan().actions[0].target.name.clone();
        stage.create(ControllerRevision::KIND, json!({"metadata": {"name": name}, "data": ["of any shape"]}));
        stage.settle();
        assert_eq!(stage.status()["collisionCount"], 1);
        assert_eq!((stage.all::<ControllerRevision>().len(), stage.images()), (2, vec!["1"]));
    }
}

#[test]
fn namesakes_of_the_two_kinds_do_not_share_a_revision() {
    let [stateful, daemon] = both_kinds(&json!({})).map(|stage| only_revision(&stage.settled()));
    assert_ne!(stateful, daemon);
}

#[test]
fn an_orphaned_revision_is_adopted_with_its_pods() {
    for stage in both_kinds(&json!({})) {
        let mut stage = stage.settled();
        let (before, orphaned) = (stage.objects.clone(), json!({"metadata": {"ownerReferences": null}}));
        stage.change::<ControllerRevision>(&only_revision(&stage), orphaned.clone());
        stage.change::<Pod>(&stage.names::<Pod>(|_| true)[0], orphaned);
        assert_eq!(stage.plan().confirmations.len(), 1);
        stage.settle();
        assert_eq!(stage.objects, before);
    }
}

#[test]
fn a_revision_that_a_finalizer_holds_is_not_deleted_again_and_holds_nothing_up() {
    for stage in both_kinds(&json!({"revisionHistoryLimit": 0})) {
        let mut stage = stage.settled();
        let twin = stage.get::<ControllerRevision>(&only_revision(&stage)).clone();
        let held = json!({"metadata": {"name": "twin", "deletionTimestamp": stage.scene.now}, "revision": 0});
        stage.create(ControllerRevision::KIND, merged(twin, held));
        assert!(stage.plan().is_quiet());
    }
}
