//! Objects for the planners' tests.

use clap::Parser;
use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Plan, Scene, Wait};
use serde_json::{Value, json};

use crate::Flags;

pub fn flags(arguments: &str) -> Flags {
    #[derive(Parser)]
    struct Program {
        #[command(flatten)]
        flags: Flags,
    }
    Program::parse_from(["manager"].into_iter().chain(arguments.split_whitespace())).flags
}

/// A cluster whose API server answers, and has no Events.
pub fn scene() -> Scene {
    let mut scene = Scene::default();
    scene.answer(|_| Ok(r#"{"items": []}"#.into()));
    scene
}

pub fn pass(scene: &mut Scene, seconds: i64) {
    scene.now = scene.now.plus_seconds(seconds);
}

pub fn readiness(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}

pub fn put_node(scene: &mut Scene, name: &str, zone: &str, ready: &str) -> Key {
    let labels = json!({"topology.kubernetes.io/zone": zone});
    let key = scene.put::<Node>(json!({"metadata": {"name": name, "labels": labels}}));
    scene.change(&key, &readiness(ready));
    key
}

/// A pod that is ready.
pub fn put_pod(scene: &mut Scene, name: &str, node: &str, tolerations: Value) -> Key {
    let spec = json!({"nodeName": node, "tolerations": tolerations});
    let key = scene.put::<Pod>(json!({"metadata": {"name": name}, "spec": spec}));
    scene.change(&key, &readiness("True"));
    key
}

/// Stores a plan's patches, and returns the names of their objects.
pub fn carry_out(scene: &mut Scene, plan: &Plan) -> Vec<String> {
    plan.writes().for_each(|write| scene.change(&write.target, write.body()));
    targets(plan)
}

pub fn targets(plan: &Plan) -> Vec<String> {
    plan.writes().map(|write| write.target.name.clone()).collect()
}

/// Each root cause as `reason: message`.
pub fn causes(plan: &Plan) -> String {
    let cause = |wait: &Wait| match wait {
        Wait::Cause { reason, message, .. } => Some(format!("{reason}: {message}")),
        Wait::For { .. } => None,
    };
    plan.waits.iter().filter_map(cause).collect()
}
