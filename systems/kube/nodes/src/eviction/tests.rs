use evenkeel_model::Scene;
use serde_json::Value;

use super::*;
use crate::testing::*;

fn tolerating(key: &str, seconds: Option<i64>) -> Value {
    json!({"key": key, "operator": "Exists", "effect": NO_EXECUTE, "tolerationSeconds": seconds})
}

fn set_taints(scene: &mut Scene, keys: &[&str], added: Option<Time>) {
    let taints: Vec<_> =
        keys.iter().map(|key| json!({"key": key, "effect": NO_EXECUTE, "timeAdded": added})).collect();
    scene.change(&node(), &json!({"spec": {"taints": taints}}));
}

fn node() -> Key {
    Key::of::<Node>("", "n")
}

/// An untainted node that the controller has seen, with the pod `p`.
fn watched(tolerations: Value) -> (Scene, Key) {
    let mut scene = scene();
    put_node(&mut scene, "n", "a", "True");
    let pod = put_pod(&mut scene, "p", "n", tolerations);
    assert!(scene.plan(&TaintEviction, &node()).is_quiet());
    (scene, pod)
}

/// `None` if it may stay for ever.
fn seconds_left(scene: &mut Scene) -> Option<u64> {
    let plan = scene.plan(&TaintEviction, &node());
    if plan.is_quiet() { plan.wake.map(|wake| wake.since(scene.now).as_secs()) } else { Some(0) }
}

#[test]
fn the_shortest_toleration_wins() {
    for (tolerations, expected) in [
        (json!([tolerating("a", Some(30)), tolerating("b", Some(20))]), Some(20)),
        (json!([tolerating("a", None), tolerating("b", Some(20))]), Some(20)),
        (json!([tolerating("a", None)]), Some(0)),
        (json!([tolerating("", Some(-1))]), Some(0)),
        (json!([tolerating("", None), tolerating("a", Some(5))]), None),
    ] {
        let (mut scene, _) = watched(tolerations.clone());
        set_taints(&mut scene, &["a", "b"], None);
        assert_eq!(seconds_left(&mut scene), expected, "{tolerations}");
    }
}

#[test]
fn a_pod_is_marked_and_then_deleted_if_nothing_has_changed() {
    let (mut scene, pod) = watched(json!([]));
    set_taints(&mut scene, &["a"], None);
    let plan = scene.plan(&TaintEviction, &node());
    assert_eq!(plan.actions[0].body()["status"]["conditions"][0]["reason"], REASON);
    assert_eq!(carry_out(&mut scene, &plan), ["p"]);

    let plan = scene.plan(&TaintEviction, &node());
    assert_eq!((plan.actions[0].verb(), plan.actions[0].pins_version), (Verb::Delete, true));
    assert_eq!(plan.confirmations.len(), 1);
    scene.change(&pod, &json!({"metadata": {"deletionTimestamp": scene.now}}));
    assert_eq!(seconds_left(&mut scene), None);
}

#[test]
fn the_deadline_follows_the_toleration() {
    let (mut scene, pod) = watched(json!([tolerating("a", Some(6))]));
    set_taints(&mut scene, &["a"], None);
    assert_eq!(seconds_left(&mut scene), Some(6));
    for (seconds, left) in [(Some(600), Some(598)), (Some(10), Some(6)), (None, None), (Some(5), Some(5))] {
        pass(&mut scene, 2);
        scene.change(&pod, &json!({"spec": {"tolerations": [tolerating("a", seconds)]}}));
        assert_eq!(seconds_left(&mut scene), left);
    }
    set_taints(&mut scene, &[], None);
    let plan = scene.plan(&TaintEviction, &node());
    assert_eq!((plan.wake, &*plan.events[0].message), (None, "Cancelling deletion of Pod default/p"));
}

#[test]
fn time_added_is_believed_only_by_a_new_leader() {
    let (mut scene, _) = watched(json!([tolerating("a", Some(300))]));
    let added = scene.now.plus_seconds(-100);
    set_taints(&mut scene, &["a"], Some(added));
    assert_eq!(seconds_left(&mut scene), Some(300));
    scene.memory = None;
    assert_eq!(seconds_left(&mut scene), Some(201));
}

#[test]
fn a_new_leader_dates_an_undated_taint_by_its_writer() {
    let (mut scene, _) = watched(json!([tolerating("a", Some(300))]));
    set_taints(&mut scene, &["a"], None);
    scene.memory = None;
    assert_eq!(seconds_left(&mut scene), Some(300));

    let writer = |ago: i64, field: &str| json!({"time": scene.now.plus_seconds(-ago), "fieldsV1": {"f:spec": {field: {}}}});
    let writers = json!([writer(900, "f:taints"), writer(100, "f:taints"), writer(1, "f:podCIDR")]);
    scene.change(&node(), &json!({"metadata": {"managedFields": writers}}));
    scene.memory = None;
    assert_eq!(seconds_left(&mut scene), Some(201));
}

#[test]
fn a_pod_that_came_after_the_taint_gets_its_whole_time() {
    let (mut scene, pod) = watched(json!([tolerating("a", Some(300))]));
    set_taints(&mut scene, &["a"], Some(Time::from_second(1)));
    let placed = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": scene.now});
    scene.change(&pod, &json!({"status": {"conditions": [placed]}}));
    scene.memory = None;
    assert_eq!(seconds_left(&mut scene), Some(301));
}

#[test]
fn flapping_between_unready_and_unreachable_keeps_the_countdown() {
    let (mut scene, _) = watched(json!([tolerating("", Some(300))]));
    let added = Some(scene.now);
    set_taints(&mut scene, &["node.kubernetes.io/not-ready"], added);
    assert_eq!(seconds_left(&mut scene), Some(300));
    pass(&mut scene, 100);
    set_taints(&mut scene, &["node.kubernetes.io/unreachable"], added);
    assert_eq!(seconds_left(&mut scene), Some(200));
}
