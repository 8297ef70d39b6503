use evenkeel_model::Scene;
use serde_json::Value;

use super::*;
use crate::fixtures::*;

const STRANDED: StrandedPods = StrandedPods { tracks_generation: true };

fn pod(name: &str, node: &str, phase: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"nodeName": node}, "status": {"phase": phase}})
}

#[test]
fn a_missing_node_loses_its_pods_after_the_quarantine() {
    let (mut scene, node) = (Scene::default(), Key::of::<Node>("", "node"));
    scene.serve(Node::KIND);
    scene.put::<Pod>(pod("running", "node", "Running"));
    scene.put::<Pod>(pod("done", "node", "Succeeded"));
    let plan = scene.plan(&STRANDED, &node);
    assert!(plan.is_quiet());
    assert_eq!(plan.wake, Some(scene.now.plus_seconds(40)));

    scene.now = scene.now.plus_seconds(40);
    let plan = scene.plan(&STRANDED, &node);
    assert_eq!(actions(&plan), ["Delete pods/done", "Patch pods/running"]);
    assert_eq!(confirmations(&plan), ["nodes//node"]);
    assert_eq!(plan.actions[1].body()["status"]["conditions"][0]["reason"], "DeletionByPodGC");

    scene.put::<Node>(named("node"));
    assert!(scene.plan(&STRANDED, &node).is_quiet());
    scene.remove(&node);
    assert!(scene.plan(&STRANDED, &node).is_quiet(), "the quarantine starts anew");
}

#[test]
fn only_terminating_pods_leave_a_node_that_is_unready_and_out_of_service() {
    let mut scene = Scene::default();
    let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
    let node = scene.put::<Node>(json!({"metadata": {"name": "node"}, "spec": {"taints": taints}}));
    scene.put::<Pod>(pod("tolerant", "node", "Running"));
    let leaving = scene.put::<Pod>(pod("leaving", "node", "Running"));
    scene.change(&leaving, &deleted_with(&[]));
    assert_eq!(actions(&scene.plan(&STRANDED, &node)), ["Patch pods/leaving"]);
    scene.change(&node, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    assert!(scene.plan(&STRANDED, &node).is_quiet());
}

#[test]
fn evicted_pods_go_first_and_then_the_oldest() {
    let (mut scene, key) = (Scene::default(), Key::of::<Pod>("", ""));
    for (name, year, reason) in [("a", 2022, ""), ("b", 2021, ""), ("c", 2023, "Evicted")] {
        let pod = scene.put::<Pod>(pod(name, "node", "Failed"));
        let created = format!("{year}-01-01T00:00:00Z");
        scene
            .change(&pod, &json!({"metadata": {"creationTimestamp": created}, "status": {"reason": reason}}));
    }
    scene.put::<Pod>(pod("running", "node", "Running"));
    assert_eq!(actions(&scene.plan(&FinishedPods { kept: 1 }, &key)), ["Delete pods/c", "Delete pods/b"]);
    assert!(scene.plan(&FinishedPods { kept: 3 }, &key).is_quiet());
}
