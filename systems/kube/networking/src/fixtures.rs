//! What the planner tests share.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{Controller, Key, Plan, Scene, Verb};
use serde_json::{Value, json};

/// The Service `web`, and the nodes `a`, `b` and `c`, each in the zone of its name.
pub fn web() -> (Scene, Key) {
    let mut scene = Scene::default();
    for name in ["a", "b", "c"] {
        let status =
            json!({"allocatable": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": "True"}]});
        scene.put::<Node>(json!({"metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": name}}, "status": status}));
    }
    let key = scene.put::<Service>(json!({"metadata": {"name": "web"}, "spec": {
        "selector": {"app": "web"}, "clusterIP": "10.96.0.9", "ipFamilies": ["IPv4"],
        "ports": [{"port": 80, "protocol": "TCP", "targetPort": 8080}],
    }}));
    (scene, key)
}

pub fn pod_ip(number: usize) -> String {
    format!("10.0.{}.{}", number / 250, number % 250 + 1)
}

pub fn add_pod(scene: &mut Scene, number: usize, ready: bool) -> Key {
    let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": "2029-01-01T00:00:00Z"});
    scene.put::<Pod>(json!({
        "metadata": {"name": format!("web-{number}"), "labels": {"app": "web"}},
        "spec": {"nodeName": "a"},
        "status": {"phase": "Running", "podIPs": [{"ip": pod_ip(number)}], "conditions": [condition]},
    }))
}

pub fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": "2029-12-31T00:00:00Z"}})
}

/// Carries a plan out, checks that it was the last one needed, and returns it.
#[track_caller]
pub fn settle(scene: &mut Scene, controller: &dyn Controller, key: &Key) -> Plan {
    let plan = scene.plan(controller, key);
    for write in plan.writes() {
        match write.verb() {
            Verb::Create => {
                let suffix =
                    if write.has_generated_name() { fastrand::u64(..).to_string() } else { String::new() };
                let mut body = write.body().clone();
                body["metadata"]["name"] = format!("{}{suffix}", write.target.name).into();
                scene.put_kind(write.target.kind, body);
            }
            Verb::Delete => scene.remove(&write.target),
            _ => scene.change(&write.target, write.body()),
        }
    }
    let next = scene.plan(controller, key);
    assert!(next.is_quiet(), "{next:?}");
    plan
}

pub fn verbs(plan: &Plan) -> Vec<Verb> {
    plan.actions.iter().map(|write| write.verb()).collect()
}
