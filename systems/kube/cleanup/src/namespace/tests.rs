use evenkeel_model::{Refusal, Scene};
use serde_json::Value;

use super::*;
use crate::fixtures::*;

fn terminating() -> (Scene, Key) {
    let mut scene = Scene::default();
    let spec = json!({"finalizers": ["kubernetes"]});
    let key = scene.put::<Namespace>(
        json!({"metadata": {"name": "default"}, "spec": spec, "status": {"phase": "Terminating"}}),
    );
    scene.change(&key, &deleted_with(&[]));
    [Pod::KIND, MAPS, EVENTS].into_iter().for_each(|kind| scene.serve(kind));
    (scene, key)
}

fn messages_of_true_conditions(plan: &Plan) -> Vec<&Value> {
    let conditions = plan.reports[0].body()["status"]["conditions"].as_array().unwrap();
    conditions.iter().filter(|each| each["status"] == "True").map(|each| &each["message"]).collect()
}

#[test]
fn pods_go_first_and_empty_kinds_cost_nothing() {
    let (mut scene, key) = terminating();
    let pod = scene.put::<Pod>(named("pod"));
    for name in ["a", "b", "c"] {
        scene.put_kind(MAPS, named(name));
    }
    scene.serve(WIDGETS);
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(actions(&plan), ["Delete pods/pod"]);
    assert_eq!(confirmations(&plan), ["namespaces//default"]);

    scene.change(&pod, &deleted_with(&[]));
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert!(plan.actions.is_empty());
    assert_eq!(waits(&plan), ["pod"]);

    scene.remove(&pod);
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(actions(&plan), ["Delete configmaps/"]);
    assert_eq!(confirmations(&plan), ["namespaces//default", "pods/default/"]);
}

#[test]
fn every_kind_is_read_live_before_finalizing() {
    let (mut scene, key) = terminating();
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(actions(&plan), ["Delete events/", "Update namespaces/default"]);
    assert_eq!(plan.actions[1].body()["spec"]["finalizers"], json!([]));
    assert_eq!(
        confirmations(&plan),
        ["catalog", "pods/default/", "configmaps/default/", "namespaces//default"]
    );
    assert!(plan.reports.is_empty());
}

#[test]
fn what_remains_is_reported_once() {
    let (mut scene, key) = terminating();
    let held = scene.put_kind(MAPS, named("held"));
    scene.change(&held, &deleted_with(&["example.com/hold"]));
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(
        messages_of_true_conditions(&plan),
        [
            "Some resources are remaining: configmaps. has 1 resource instances",
            "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances"
        ]
    );
    scene.change(&key, plan.reports[0].body());
    scene.now = scene.now.plus_seconds(99);
    assert!(scene.plan(&NamespaceDeletion, &key).is_quiet());
}

#[test]
fn an_outage_holds_the_namespace_but_not_its_content() {
    let (mut scene, key) = terminating();
    let map = scene.put_kind(MAPS, named("map"));
    scene.serve(WIDGETS);
    scene.failing.push(WIDGETS);
    scene.unavailable.push("metrics.k8s.io/v1beta1".into());
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(actions(&plan), ["Delete configmaps/map"]);
    assert_eq!(waits(&plan), ["KindUnreadable", "APIUnavailable"]);
    scene.remove(&map);
    scene.failing.clear();
    assert!(scene.plan(&NamespaceDeletion, &key).actions.is_empty());
}

#[test]
fn a_refused_kind_goes_last_and_is_reported() {
    let (mut scene, key) = terminating();
    let target = scene.put_kind(MAPS, named("map"));
    scene.put_kind(WIDGETS, named("widget"));
    scene.failure =
        Some(Failure { verb: Verb::Delete, target, refusal: Refusal::new(403, "", "denied"), at: scene.now });
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(actions(&plan), ["Delete widgets.example.com/widget", "Delete configmaps/map"]);
    assert_eq!(
        messages_of_true_conditions(&plan),
        ["Failed to delete all resource types, 1 remaining: denied"]
    );

    scene.change(&key, plan.reports[0].body());
    (scene.failure, scene.memory) = (None, None);
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert!(plan.reports.is_empty());
    assert_eq!(waits(&plan), ["DeletionRefused"]);
}

#[test]
fn late_arrivals_are_swept_for_a_while() {
    let (mut scene, key) = terminating();
    scene.plan(&NamespaceDeletion, &key);
    scene.remove(&key);
    scene.put_kind(MAPS, named("late"));
    let plan = scene.plan(&NamespaceDeletion, &key);
    assert_eq!(actions(&plan), ["Delete configmaps/late"]);
    assert_eq!(confirmations(&plan), ["namespaces//default"]);
    scene.now = plan.wake.unwrap();
    assert!(scene.plan(&NamespaceDeletion, &key).is_quiet());
}

#[test]
fn a_new_namesake_and_a_namespace_removed_by_force_are_not_swept() {
    let (mut scene, key) = terminating();
    scene.plan(&NamespaceDeletion, &key);
    scene.put::<Namespace>(named("default"));
    scene.put_kind(MAPS, named("new"));
    assert!(scene.plan(&NamespaceDeletion, &key).is_quiet());

    let (mut scene, key) = terminating();
    scene.put_kind(MAPS, named("stranded"));
    scene.plan(&NamespaceDeletion, &key);
    scene.remove(&key);
    assert!(scene.plan(&NamespaceDeletion, &key).is_quiet());
}
