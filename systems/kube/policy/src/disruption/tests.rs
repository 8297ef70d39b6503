use evenkeel_model::{Kind, Question, Refusal, Scene, Wait};
use serde_json::{Value, json};

use super::*;

const SETS: Kind = Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets");
const DEPLOYMENTS: Kind = Kind::namespaced("apps", "v1", "Deployment", "deployments");

fn owned_by(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": format!("uid-{name}"), "controller": true}])
}

fn put_pod(scene: &mut Scene, name: &str, set: &str, is_ready: bool) -> Key {
    scene.put::<Pod>(json!({
        "metadata": {"name": name, "ownerReferences": owned_by("ReplicaSet", set)},
        "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
    }))
}

/// A Deployment of three in mid-rollout, with all its pods ready.
fn rollout(mut spec: Value) -> (Scene, Key) {
    let mut scene = Scene::default();
    scene.put_kind(DEPLOYMENTS, json!({"metadata": {"name": "web"}}));
    for set in ["old", "new"] {
        scene.put_kind(
            SETS,
            json!({"metadata": {"name": set, "ownerReferences": owned_by("Deployment", "web")}}),
        );
    }
    for (pod, set) in [("a", "old"), ("b", "old"), ("c", "new")] {
        put_pod(&mut scene, pod, set, true);
    }
    scene.answer(|question| {
        assert_eq!(
            *question,
            Question::Read("/apis/apps/v1/namespaces/default/deployments/web/scale".into())
        );
        Ok(r#"{"spec": {"replicas": 3}}"#.into())
    });
    spec["selector"] = json!({});
    let key = scene.put::<Budget>(json!({"metadata": {"name": "web"}, "spec": spec}));
    (scene, key)
}

/// Carries the plan out, and gives the change.
fn settle(scene: &mut Scene, key: &Key) -> Value {
    let change = scene.plan(&Budgets, key).actions[0].body().clone();
    scene.change(key, &change);
    assert!(scene.plan(&Budgets, key).is_quiet());
    change["status"].clone()
}

#[test]
fn a_rollout_counts_its_deployment_once() {
    let (mut scene, key) = rollout(json!({"maxUnavailable": "10%"}));
    let status = settle(&mut scene, &key);
    assert_eq!(
        [&status["expectedPods"], &status["desiredHealthy"], &status["disruptionsAllowed"]],
        [3, 2, 1]
    );
    assert_eq!(scene.plan(&Budgets, &key).waits, []);
}

#[test]
fn an_evicted_pod_is_unhealthy_until_the_eviction_is_given_up() {
    let (mut scene, key) = rollout(json!({"maxUnavailable": 1}));
    settle(&mut scene, &key);
    scene.change(&key, &json!({"status": {"disruptionsAllowed": 0, "disruptedPods": {"a": scene.now}}}));
    let status = settle(&mut scene, &key);
    assert_eq!((&status["currentHealthy"], &status["disruptionsAllowed"]), (&json!(2), &Value::Null));

    scene.now = scene.plan(&Budgets, &key).wake.unwrap();
    let expiry = scene.plan(&Budgets, &key);
    assert_eq!((expiry.events[0].reason, expiry.confirmations.len()), ("NotDeleted", 1));
    assert_eq!(settle(&mut scene, &key)["disruptionsAllowed"], 1);
}

#[test]
fn an_evicted_pod_that_the_cache_lacks_is_looked_for_live() {
    let (mut scene, key) = rollout(json!({"minAvailable": 1}));
    scene.change(&key, &json!({"status": {"disruptedPods": {"unseen": scene.now}}}));
    assert_eq!(scene.plan(&Budgets, &key).confirmations.len(), 1);
}

#[test]
fn nothing_is_allowed_while_a_scale_cannot_be_read() {
    let (mut scene, key) = rollout(json!({"maxUnavailable": 1}));
    settle(&mut scene, &key);
    scene.answer(|_| Err(Refusal::new(500, "InternalError", "down")));
    let status = settle(&mut scene, &key);
    assert_eq!(status["disruptionsAllowed"], 0);
    assert_eq!(status["conditions"][0]["reason"], "SyncFailed");
}

#[test]
fn says_why_nothing_is_allowed() {
    let (mut scene, key) = rollout(json!({"maxUnavailable": 1}));
    let unready = put_pod(&mut scene, "c", "new", false);
    assert!(
        matches!(&scene.plan(&Budgets, &key).waits[..], [Wait::For { object, .. }] if *object == unready)
    );

    let (mut scene, key) = rollout(json!({"minAvailable": "100%"}));
    assert!(matches!(scene.plan(&Budgets, &key).waits[..], [Wait::Cause { reason: "BudgetTooStrict", .. }]));
}

#[test]
fn a_disruption_that_never_came_is_taken_back_unless_the_kubelet_announced_it() {
    let mut scene = Scene::default();
    let announced = scene.now;
    let pod = |reason| {
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": announced});
        json!({"metadata": {"name": "a"}, "status": {"conditions": [condition]}})
    };
    let key = scene.put::<Pod>(pod("PreemptionByScheduler"));
    let early = scene.plan(&StaleConditions, &key);
    assert!(early.is_quiet());
    scene.now = early.wake.unwrap();
    assert_eq!(scene.now, announced.plus_seconds(120));
    assert_eq!(
        scene.plan(&StaleConditions, &key).actions[0].body()["status"]["conditions"][0]["status"],
        "False"
    );
    scene.put::<Pod>(pod("TerminationByKubelet"));
    assert!(scene.plan(&StaleConditions, &key).is_quiet());
}
