use evenkeel_model::{Key, Plan, Scene, Verb};
use serde_json::{Value, json};

use super::node::{Node, NodeLease, Nodes};
use super::pod::Pods;
use super::pod_view::Pod;
use super::volumes::{Attacher, Attachment, Claim, Class, Provisioner, Reclaimer, Volume};
use super::*;

fn node_key() -> Key {
    Key::of::<Node>("", "node-1")
}

/// A scene with one registered node.
fn with_node() -> Scene {
    let mut scene = Scene::default();
    let mut node = scene.plan(&Nodes::new(1), &node_key()).actions[0].body().clone();
    node["metadata"]["name"] = "node-1".into();
    scene.put::<Node>(node);
    scene
}

fn annotation(value: &str) -> Value {
    json!({"metadata": {"annotations": {ANNOTATION: value}}})
}

fn verbs(plan: &Plan) -> Vec<Verb> {
    plan.writes().map(|write| write.verb()).collect()
}

/// One pod on a simulated node, with the server's part in its status patches.
struct Trial {
    scene: Scene,
    key: Key,
    status: Value,
    patches: u32,
}

impl Trial {
    fn new(behavior: &str, restart_policy: &str) -> Trial {
        let mut scene = with_node();
        let key = scene.put::<Pod>(json!({
            "metadata": {"name": "web", "annotations": {ANNOTATION: behavior}},
            "spec": {"nodeName": "node-1", "restartPolicy": restart_policy, "containers": [{"name": "c", "image": "a:1"}]},
        }));
        Trial { scene, key, status: json!({"conditions": []}), patches: 0 }
    }

    fn change(&mut self, change: Value) -> &mut Trial {
        self.scene.change(&self.key, &change);
        self
    }

    fn plan(&mut self) -> Plan {
        self.scene.plan(&Pods, &self.key)
    }

    fn patch(&mut self, patch: &Value) {
        for (field, value) in patch.as_object().unwrap() {
            let Some(changed) = value.as_array().filter(|_| field == "conditions") else {
                self.status[field] = value.clone();
                continue;
            };
            let conditions = self.status["conditions"].as_array_mut().unwrap();
            conditions.retain(|old| changed.iter().all(|new| new["type"] != old["type"]));
            conditions.extend(changed.iter().cloned());
        }
        self.change(json!({"status": self.status}));
    }

    /// Lets time pass, and applies patches until none is planned.
    fn after(&mut self, seconds: i64) -> &mut Trial {
        self.scene.now = self.scene.now.plus_seconds(seconds);
        for _ in 0..5 {
            let plan = self.plan();
            let Some(write) = plan.writes().find(|write| write.verb() == Verb::Patch) else { return self };
            self.patch(&write.body()["status"]);
            self.patches += 1;
        }
        panic!("the pod does not settle: {}", self.status);
    }

    fn container(&self) -> &Value {
        &self.status["containerStatuses"][0]
    }

    fn condition(&self, kind: &str) -> &Value {
        let conditions = self.status["conditions"].as_array().unwrap();
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// The phase, the most telling reason, and whether it is ready.
    fn summary(&self) -> String {
        let state = &self.container()["state"];
        let reasons = [&self.status["reason"], &state["waiting"]["reason"], &state["terminated"]["reason"]];
        let ready = (self.condition("Ready")["status"] == "True").then_some("ready");
        let words = [self.status["phase"].as_str(), reasons.into_iter().find_map(Value::as_str), ready];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn delete(&mut self, grace_seconds: i64) -> &mut Trial {
        let deadline = self.scene.now.plus_seconds(grace_seconds);
        self.change(
            json!({"metadata": {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace_seconds}}),
        )
    }
}

#[test]
fn each_behavior_shows_as_a_kubelet_would_report_it() {
    for (behavior, policy, at_once, a_minute_later) in [
        ("", "Always", "Running ready", "Running ready"),
        ("", "Never", "Succeeded Completed", "Succeeded Completed"),
        ("after=5s", "OnFailure", "Running ready", "Succeeded Completed"),
        ("run", "Never", "Running ready", "Running ready"),
        ("fail after=5s", "Never", "Running ready", "Failed Error"),
        ("crash-loop", "Always", "Running CrashLoopBackOff", "Running CrashLoopBackOff"),
        ("fail", "OnFailure", "Running CrashLoopBackOff", "Running CrashLoopBackOff"),
        ("hang", "Always", "Pending ContainerCreating", "Pending ContainerCreating"),
        ("start=30s", "Always", "Pending ContainerCreating", "Running ready"),
        ("unready", "Never", "Running", "Running"),
        ("image-pull-error", "Always", "Pending ImagePullBackOff", "Pending ImagePullBackOff"),
        ("reject", "Always", "Failed OutOfcpu", "Failed OutOfcpu"),
        ("explode", "Never", "Pending CreateContainerConfigError", "Pending CreateContainerConfigError"),
    ] {
        let mut trial = Trial::new(behavior, policy);
        assert_eq!(trial.after(0).summary(), at_once, "{behavior}");
        assert!(at_once == a_minute_later || trial.plan().wake.is_some(), "{behavior} must wake");
        assert_eq!(trial.after(60).summary(), a_minute_later, "{behavior}");
    }
}

#[test]
fn a_usual_pod_costs_one_patch_and_one_delete() {
    for policy in ["Always", "Never"] {
        let mut trial = Trial::new("", policy);
        let init = json!([{"name": "setup", "image": "a"}, {"name": "sidecar", "image": "a", "restartPolicy": "Always"}]);
        trial.change(json!({"spec": {"initContainers": init}})).after(0).after(3600);
        assert_eq!(trial.patches, 1);
        assert_eq!(trial.status["hostIPs"], json!([{"ip": "10.0.0.1"}]));
        let statuses = &trial.status["initContainerStatuses"];
        assert_eq!(statuses[0]["state"]["terminated"]["reason"], "Completed");
        assert_eq!(statuses[1]["state"]["running"].is_object(), policy == "Always");
        assert_eq!(verbs(&trial.delete(30).plan()), [Verb::Delete]);
    }
}

#[test]
fn a_crash_loop_backs_off_until_it_is_mended() {
    let mut trial = Trial::new("fail code=7", "Always");
    let restarts = [0, 9, 1, 19, 1].map(|seconds| trial.after(seconds).container()["restartCount"].clone());
    assert_eq!(restarts, [1, 1, 2, 2, 3]);
    assert_eq!(trial.container()["lastState"]["terminated"]["exitCode"], 7);
    assert_eq!(trial.change(annotation("run")).after(0).summary(), "Running ready");
}

#[test]
fn a_new_image_restarts_the_container_and_keeps_the_address() {
    let image = |image| json!({"spec": {"containers": [{"name": "c", "image": image}]}});
    let mut trial = Trial::new("", "Always");
    let address = trial.after(0).status["podIP"].clone();
    assert_eq!(trial.change(image("a:404")).after(1).summary(), "Running ImagePullBackOff");
    assert_eq!(trial.change(image("a:2")).after(1).summary(), "Running ready");
    assert_eq!((&trial.container()["image"], &trial.container()["restartCount"]), (&json!("a:2"), &json!(1)));
    assert_eq!(trial.status["podIP"], address);
}

#[test]
fn readiness_waits_for_gates() {
    let mut trial = Trial::new("", "Always");
    trial.change(json!({"spec": {"readinessGates": [{"conditionType": "example.com/open"}]}})).after(0);
    assert_eq!(trial.condition("Ready")["reason"], "ReadinessGatesNotReady");
    trial.patch(&json!({"conditions": [{"type": "example.com/open", "status": "True"}]}));
    assert_eq!(trial.plan().actions[0].body()["status"]["conditions"].as_array().unwrap().len(), 1);
    assert_eq!(trial.after(0).summary(), "Running ready");
}

#[test]
fn slow_termination_ends_with_the_grace_period_and_shows_behind_a_finalizer() {
    for (behavior, seconds, code) in [("run stop=10s", 10, 143), ("run stop=1h", 30, 137)] {
        let mut trial = Trial::new(behavior, "Never");
        trial.change(json!({"metadata": {"finalizers": ["example.com/hold"]}})).after(0).delete(30);
        assert!(trial.after(seconds - 1).plan().is_quiet());
        assert_eq!(trial.after(1).summary(), "Failed Error");
        assert_eq!(trial.container()["state"]["terminated"]["exitCode"], code);
        assert_eq!(verbs(&trial.plan()), [Verb::Delete]);
        assert!(trial.delete(0).plan().is_quiet());
    }
}

#[test]
fn an_active_deadline_fails_the_pod() {
    let mut trial = Trial::new("", "Always");
    trial.change(json!({"spec": {"activeDeadlineSeconds": 5}})).after(0);
    assert_eq!(trial.after(5).summary(), "Failed DeadlineExceeded");
}

#[test]
fn a_neighbours_address_and_host_port_are_not_taken() {
    let containers = json!([{"name": "c", "image": "a", "ports": [{"hostPort": 80, "protocol": "TCP"}]}]);
    let beside_neighbour = || {
        let mut trial = Trial::new("", "Always");
        trial.scene.put::<Pod>(json!({
            "metadata": {"name": "first"},
            "spec": {"nodeName": "node-1", "containers": containers},
            "status": {"podIP": "10.128.0.2", "startTime": trial.scene.now},
        }));
        trial
    };
    assert_eq!(Trial::new("", "Always").after(0).status["podIP"], "10.128.0.2");
    assert_eq!(beside_neighbour().after(0).status["podIP"], "10.128.0.3");
    let mut clashing = beside_neighbour();
    assert_eq!(
        clashing.change(json!({"spec": {"containers": containers}})).after(0).summary(),
        "Failed NodePorts"
    );
}

#[test]
fn pods_on_foreign_and_unreachable_nodes_are_left_alone() {
    for change in [json!({"metadata": {"labels": null}}), annotation("unreachable")] {
        let mut trial = Trial::new("", "Always");
        trial.scene.change(&node_key(), &change);
        assert!(trial.plan().is_quiet() && trial.delete(30).plan().is_quiet());
        assert!(trial.scene.plan(&Nodes::new(1), &node_key()).is_quiet());
    }
}

#[test]
fn any_history_settles_and_no_ending_is_undone() {
    let behaviors =
        ["", "run", "fail", "succeed after=3", "hang", "start=4", "unready", "image-pull-error", "?"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut trial = Trial::new("hang", random.choice(["Always", "Never", "OnFailure"]).unwrap());
        for _ in 0..8 {
            let before = trial.status["phase"].clone();
            let containers = json!([{"name": "c", "image": random.choice(["a:1", "a:1", "a:2", "a:404"])}]);
            trial.change(json!({"spec": {"containers": containers}}));
            trial.change(annotation(random.choice(behaviors).unwrap())).after(random.i64(0..15));
            let phase = &trial.status["phase"];
            assert!(
                before == *phase
                    || (before != "Failed" && before != "Succeeded" && phase != "Pending")
                    || before.is_null()
            );
        }
    }
}

#[test]
fn a_node_heartbeats_reports_its_health_and_goes_when_unwanted() {
    let (mut scene, nodes) = (with_node(), Nodes::new(1));
    let mut lease = scene.plan(&nodes, &node_key()).actions[0].body().clone();
    assert_eq!(lease["spec"]["renewTime"], "2030-01-01T00:00:00.000000Z");
    lease["metadata"] = json!({"name": "node-1", "namespace": "kube-node-lease"});
    scene.put::<NodeLease>(lease);
    assert!(scene.plan(&nodes, &node_key()).is_quiet());

    scene.now = scene.now.plus_seconds(10);
    scene.change(&node_key(), &annotation("not-ready"));
    let plan = scene.plan(&nodes, &node_key());
    assert_eq!(verbs(&plan), [Verb::Patch, Verb::Update]);
    assert_eq!(plan.actions[0].body()["status"]["conditions"][0]["reason"], "KubeletNotReady");

    assert_eq!(verbs(&scene.plan(&Nodes::new(0), &node_key())), [Verb::Delete]);
    scene.change(&node_key(), &json!({"metadata": {"labels": null}}));
    assert!(scene.plan(&Nodes::new(0), &node_key()).is_quiet());
}

#[test]
fn a_volume_is_made_for_its_consumer_attached_and_reclaimed_by_policy() {
    let mut scene = Scene::default();
    scene.put::<Class>(json!({
        "metadata": {"name": "late"}, "reclaimPolicy": "Retain", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    let claim = scene.put::<Claim>(json!({
        "metadata": {"name": "data", "annotations": {"volume.kubernetes.io/storage-provisioner": STORAGE_DRIVER}},
        "spec": {"storageClassName": "late", "resources": {"requests": {"storage": "3Gi"}}},
    }));
    assert!(scene.plan(&Provisioner, &claim).is_quiet());
    scene.change(
        &claim,
        &json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "node-1"}}}),
    );
    let mut volume = scene.plan(&Provisioner, &claim).actions[0].body().clone();
    assert_eq!(volume["spec"]["capacity"]["storage"], "3Gi");
    volume["metadata"]["name"] = "pvc-uid-data".into();
    let volume = scene.put::<Volume>(volume);
    assert!(scene.plan(&Provisioner, &claim).is_quiet());

    for (attacher, writes) in [(STORAGE_DRIVER, 1), ("disks.example.com", 0)] {
        let attachment =
            scene.put::<Attachment>(json!({"metadata": {"name": "a"}, "spec": {"attacher": attacher}}));
        assert_eq!(scene.plan(&Attacher, &attachment).actions.len(), writes);
    }
    for (phase, policy, writes) in
        [("Released", "Retain", 0), ("Bound", "Delete", 0), ("Released", "Delete", 1)]
    {
        scene.change(
            &volume,
            &json!({"spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": phase}}),
        );
        assert_eq!(scene.plan(&Reclaimer, &volume).actions.len(), writes);
    }
}
