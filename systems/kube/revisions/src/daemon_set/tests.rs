use evenkeel_kube_api::namespace::Namespace;
use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::View;
use serde_json::{Value, json};

use super::{DaemonSets, ProjectSelectors};
use crate::history::ControllerRevision;
use crate::testing::*;

fn limits(max_unavailable: Value, max_surge: Value) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": max_unavailable, "maxSurge": max_surge}}})
}

fn surging(max_surge: Value) -> Value {
    limits(json!(0), max_surge)
}

fn pod_spec(spec: Value) -> Value {
    json!({"template": {"spec": spec}})
}

fn taint(stage: &mut Stage, node: &str, key: &str, effect: &str) {
    stage.change::<Node>(node, json!({"spec": {"taints": [{"key": key, "effect": effect}]}}));
}

fn label(stage: &mut Stage, node: &str, role: &str) {
    stage.change::<Node>(node, json!({"metadata": {"labels": {"role": role}}}));
}

fn pod_on(stage: &Stage, node: &str) -> String {
    stage.names::<Pod>(|pod| node_of(pod) == node).remove(0)
}

#[test]
fn a_pod_is_pinned_by_affinity_and_tolerates_trouble_for_good() {
    let own = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"});
    let limited = merged(own.clone(), json!({"tolerationSeconds": 5}));
    let spec =
        json!({"hostNetwork": true, "tolerations": [limited], "affinity": {"podAffinity": {"future": 1}}});
    let mut stage = Stage::daemon_set(1, pod_spec(spec));
    let annotations = json!({"deprecated.daemonset.template.generation": "4"});
    stage.change_at(&stage.key.clone(), json!({"metadata": {"annotations": annotations}}));
    assert_eq!(stage.reconcile(), ["create n0"]);
    let (pod, revision) = (stage.all::<Pod>()[0], &stage.all::<ControllerRevision>()[0]["metadata"]);
    let hash = revision["name"].as_str().unwrap().strip_prefix("db-").unwrap();
    let labels = json!({"app": "db", "controller-revision-hash": hash, "pod-template-generation": "4"});
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!(pod["spec"]["nodeName"], Value::Null);
    assert_eq!(pod["spec"]["affinity"]["podAffinity"], json!({"future": 1}));
    let tolerations = pod["spec"]["tolerations"].as_array().unwrap();
    assert_eq!((tolerations.len(), &tolerations[0]), (7, &own));
    assert_eq!(tolerations[6]["key"], "node.kubernetes.io/network-unavailable");
}

#[test]
fn pods_follow_the_node_selector_and_the_node_name() {
    let mut stage = Stage::daemon_set(3, pod_spec(json!({"nodeSelector": {"role": "a"}})));
    label(&mut stage, "n0", "a");
    assert_eq!(stage.settle(), ["create n0"]);
    label(&mut stage, "n0", "b");
    label(&mut stage, "n1", "a");
    assert_eq!(stage.settle(), ["delete n0, create n1"]);
    assert_eq!(Stage::daemon_set(3, pod_spec(json!({"nodeName": "n2"}))).settle(), ["create n2"]);
}

#[test]
fn no_schedule_blocks_new_pods_and_no_execute_removes_old_ones() {
    let mut stage = Stage::daemon_set(4, json!({}));
    taint(&mut stage, "n0", "mine", "NoSchedule");
    taint(&mut stage, "n1", "mine", "PreferNoSchedule");
    taint(&mut stage, "n2", "node.kubernetes.io/unreachable", "NoExecute");
    assert_eq!(stage.settle(), ["create n1, create n2, create n3"]);
    taint(&mut stage, "n3", "mine", "NoSchedule");
    assert_eq!(stage.settle(), NOTHING);
    assert_eq!([&stage.status()["desiredNumberScheduled"], &stage.status()["numberMisscheduled"]], [2, 1]);
    taint(&mut stage, "n3", "mine", "NoExecute");
    assert_eq!(stage.settle(), ["delete n3"]);
}

#[test]
fn of_a_vanished_nodes_pods_only_the_unbound_are_deleted_and_only_after_a_live_read() {
    let mut stage = Stage::daemon_set(2, json!({}));
    stage.reconcile();
    stage.move_pod(&pod_on(&stage, "n0"));
    stage.remove::<Node>("n0");
    stage.remove::<Node>("n1");
    assert_eq!(stage.plan().confirmations.len(), 1);
    assert_eq!(stage.reconcile(), ["delete n1"]);
}

#[test]
fn of_two_pods_on_a_node_the_older_stays() {
    let mut stage = Stage::daemon_set(1, json!({})).settled();
    stage.pass(1);
    stage.create(Pod::KIND, merged(stage.all::<Pod>()[0].clone(), json!({"metadata": {"name": "a-twin"}})));
    stage.reconcile();
    assert_eq!(stage.names::<Pod>(is_stopping), ["a-twin"]);
}

#[test]
fn failed_pods_back_off_by_node_up_to_fifteen_minutes_surging_or_not() {
    for spec in [json!({}), surging(json!(1))] {
        let mut stage = Stage::daemon_set(2, spec).settled();
        for pause in [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900] {
            stage.set_pod(&pod_on(&stage, "n0"), "Failed", false);
            if pause > 0 {
                assert_eq!(stage.settle(), NOTHING);
                assert_eq!(stage.plan().wake, Some(stage.scene.now.plus_seconds(pause)));
            }
            stage.pass(pause);
            assert_eq!(stage.plan().events[0].reason, "FailedDaemonPod");
            assert_eq!(stage.settle(), ["delete n0, create n0"]);
        }
        stage.set_pod(&pod_on(&stage, "n1"), "Succeeded", false);
        assert_eq!(stage.settle(), ["delete n1, create n1"]);
    }
}

#[test]
fn both_percentages_round_up() {
    let mut stage = Stage::daemon_set(3, limits(json!("34%"), json!(0))).settled();
    assert_eq!(
        stage.settle_with(running("2")),
        ["delete n0, delete n1", "create n0, create n1", "delete n2", "create n2"]
    );
    assert_eq!(
        stage.settle_with(merged(running("3"), surging(json!("34%")))),
        ["create n0, create n1", "delete n0, delete n1, create n2", "delete n2"]
    );
    assert_eq!(stage.images(), ["3"; 3]);
}

#[test]
fn a_bad_rollout_stops_and_going_back_touches_only_the_bad_pod() {
    for (spec, back) in [(json!({}), &["delete n0", "create n0"][..]), (surging(json!(1)), &["delete n0"])] {
        let mut stage = Stage::daemon_set(3, spec).settled();
        stage.settle_with(running("bad"));
        assert_eq!(stage.names::<Pod>(|pod| image_of(pod) == "bad"), stage.waits());
        assert_eq!(stage.waits().len(), 1);
        assert_eq!(stage.settle_with(running("1")), back);
        assert_eq!(stage.images(), ["1"; 3]);
    }
}

#[test]
fn a_surge_keeps_the_old_pod_until_the_new_one_is_available() {
    let mut stage = Stage::daemon_set(1, merged(surging(json!(1)), json!({"minReadySeconds": 5}))).settled();
    stage.pass(5);
    assert_eq!(stage.settle_with(running("2")), ["create n0"]);
    assert_eq!(stage.plan().wake, Some(stage.scene.now.plus_seconds(5)));
    stage.pass(5);
    assert_eq!(stage.settle(), ["delete n0"]);
}

#[test]
fn on_delete_replaces_nothing() {
    let mut stage = Stage::daemon_set(2, json!({"updateStrategy": {"type": "OnDelete"}})).settled();
    assert_eq!(stage.settle_with(running("2")), NOTHING);
    assert_eq!(stage.waits(), ["UpdatesOnDelete"]);
    stage.remove::<Pod>(&pod_on(&stage, "n1"));
    assert_eq!(stage.settle(), ["create n1"]);
    assert_eq!(stage.status()["updatedNumberScheduled"], 1);
}

#[test]
fn a_pod_of_the_present_template_generation_is_up_to_date_whatever_its_hash() {
    let mut stage = Stage::daemon_set(1, json!({})).settled();
    let annotations = json!({"deprecated.daemonset.template.generation": "4"});
    stage.change_at(&stage.key.clone(), json!({"metadata": {"annotations": annotations}}));
    let labels = json!({"controller-revision-hash": "other", "pod-template-generation": "4"});
    stage.change::<Pod>(&pod_on(&stage, "n0"), json!({"metadata": {"labels": labels}}));
    assert_eq!(stage.settle(), NOTHING);
}

#[test]
fn equal_revisions_are_merged_without_a_restart() {
    let mut stage = Stage::daemon_set(1, json!({})).settled();
    let newer =
        json!({"metadata": {"name": "db-new", "labels": {"controller-revision-hash": "new"}}, "revision": 2});
    stage.create(ControllerRevision::KIND, merged(stage.all::<ControllerRevision>()[0].clone(), newer));
    assert_eq!(stage.settle(), ["patch n0"]);
    assert_eq!(stage.history(), [("1", 1), ("1", 2)]);
    stage.pass(5);
    assert_eq!(stage.settle(), NOTHING);
    assert_eq!(stage.history(), [("1", 2)]);
}

#[test]
fn project_selectors_apply_in_order_of_precedence() {
    const KUBE: &str = "scheduler.alpha.kubernetes.io/node-selector";
    const OPENSHIFT: &str = "openshift.io/node-selector";
    let everywhere = "create n0, create n1, create n2";
    for (annotations, expected) in [
        (json!({}), "create n0"),
        (json!({OPENSHIFT: "role in (b)"}), "create n1"),
        (json!({OPENSHIFT: "role=b", KUBE: "role=c"}), "create n2"),
        (json!({OPENSHIFT: ""}), everywhere),
        (json!({OPENSHIFT: "role in ("}), everywhere),
    ] {
        let mut stage = Stage::daemon_set(3, json!({}));
        let projects = ProjectSelectors::parse("projectConfig: {defaultNodeSelector: role=a}\nother: 1");
        stage.controller = Box::new(DaemonSets { projects: Some(projects.unwrap()) });
        for (node, role) in [("n0", "a"), ("n1", "b"), ("n2", "c")] {
            label(&mut stage, node, role);
        }
        assert_eq!(stage.settle(), NOTHING, "the namespace is not known yet");
        stage.create(Namespace::KIND, json!({"metadata": {"name": "default", "annotations": annotations}}));
        assert_eq!(stage.settle(), [expected]);
    }
}

#[test]
fn a_bad_default_selector_is_refused_and_an_empty_file_is_not() {
    let refusal = ProjectSelectors::parse("projectConfig: {defaultNodeSelector: 'a in ('}").err().unwrap();
    assert!(refusal.starts_with("projectConfig.defaultNodeSelector: "), "{refusal}");
    assert!(ProjectSelectors::parse("").is_ok());
}

#[test]
fn rollouts_keep_their_bounds_in_any_order_of_events() {
    for seed in 0..16 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (nodes, limit) = (random.usize(1..6), random.usize(1..3));
        let (max_unavailable, max_surge) = if random.bool() { (limit, 0) } else { (0, limit) };
        let mut stage = Stage::daemon_set(nodes, limits(json!(max_unavailable), json!(max_surge))).settled();
        stage.change_spec(running("2"));
        loop {
            stage.reconcile();
            let (serving, standing) =
                (stage.names::<Pod>(is_serving), stage.names::<Pod>(|it| !is_stopping(it)));
            assert!(serving.len() + max_unavailable >= nodes, "seed {seed}: {serving:?} serve");
            assert!(standing.len() <= nodes + max_surge, "seed {seed}: {standing:?} stand");
            let Some(pod) = random.choice(stage.movable_pods()) else { break };
            stage.move_pod(&pod);
        }
        assert_eq!(stage.images(), vec!["2"; nodes], "seed {seed}");
    }
}
