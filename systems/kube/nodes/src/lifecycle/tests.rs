use evenkeel_kube_api::node::NodeLease;
use evenkeel_model::{Confirmation, Key, Refusal, Scene, Scope, Source};
use serde_json::Value;

use super::*;
use crate::all_nodes;
use crate::testing::*;

fn heartbeats() -> Heartbeats {
    Heartbeats(flags("").lifecycle)
}

fn renew(scene: &mut Scene, node: &str, time: Time) {
    let metadata = json!({"name": node, "namespace": NodeLease::NAMESPACE});
    scene.put::<NodeLease>(json!({"metadata": metadata, "spec": {"renewTime": time}}));
}

/// Plans every second, and says after how many the node is marked.
fn seconds_until_marked(scene: &mut Scene, node: &Key, limit: i64) -> Option<i64> {
    (0..limit).find(|_| {
        let is_quiet = scene.plan(&heartbeats(), node).is_quiet();
        pass(scene, is_quiet.into());
        !is_quiet
    })
}

#[test]
fn silence_is_measured_from_when_a_heartbeat_was_seen() {
    let mut scene = scene();
    let node = put_node(&mut scene, "n", "a", "True");
    // The node's clock is decades slow.
    renew(&mut scene, "n", Time::from_second(1));
    assert_eq!(seconds_until_marked(&mut scene, &node, 49), None);
    renew(&mut scene, "n", Time::from_second(2));
    assert_eq!(seconds_until_marked(&mut scene, &node, 49), None);
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Time::from_second(3)});
    scene.change(&node, &json!({"status": {"conditions": [ready]}}));
    assert_eq!(seconds_until_marked(&mut scene, &node, 49), None);
    scene.memory = None;
    assert_eq!(seconds_until_marked(&mut scene, &node, 99), Some(50), "a new leader starts afresh");
}

#[test]
fn a_silent_node_is_marked_only_after_its_lease_is_read_live() {
    let mut scene = scene();
    let node = put_node(&mut scene, "n", "a", "True");
    seconds_until_marked(&mut scene, &node, 99);
    let plan = scene.plan(&heartbeats(), &node);
    let lease = Confirmation::Objects(Source::of::<NodeLease>(), Scope::object(NodeLease::NAMESPACE, "n"));
    assert!(plan.confirmations.contains(&lease) && plan.actions[0].pins_version);
    let conditions = &plan.actions[0].body()["status"]["conditions"];
    assert_eq!(conditions[0]["reason"], "NodeStatusUnknown");
    assert_eq!(conditions[3]["reason"], "NodeStatusNeverUpdated");

    carry_out(&mut scene, &plan);
    assert_eq!(seconds_until_marked(&mut scene, &node, 99), None);
    scene.change(&node, &readiness("True"));
    assert_eq!(seconds_until_marked(&mut scene, &node, 99), Some(50));
}

#[test]
fn a_node_that_never_reported_has_the_startup_period() {
    let mut scene = scene();
    let node = scene.put::<Node>(json!({"metadata": {"name": "n"}}));
    assert!(causes(&scene.plan(&heartbeats(), &node)).starts_with("NodeNeverReported"));
    assert_eq!(seconds_until_marked(&mut scene, &node, 99), Some(60));
}

#[test]
fn silence_does_not_count_while_the_api_server_is_down() {
    let mut scene = scene();
    let node = put_node(&mut scene, "n", "a", "True");
    scene.change(&node, &json!({"spec": {"podCIDRs": ["10.0.0.0/24"]}}));
    scene.answer(|_| Err(Refusal::unanswered("down")));
    assert_eq!(seconds_until_marked(&mut scene, &node, 200), None);
    scene.answer(|_| Ok("{}".into()));
    assert!(seconds_until_marked(&mut scene, &node, 99) > Some(30));
}

fn marks_for(node: Value) -> Value {
    let mut scene = scene();
    let key = scene.put::<Node>(json!({"metadata": {"name": "n"}}));
    scene.change(&key, &node);
    let plan = scene.plan(&Marks, &key);
    carry_out(&mut scene, &plan);
    assert!(scene.plan(&Marks, &key).is_quiet());
    plan.actions[0].body().clone()
}

#[test]
fn taints_follow_conditions_and_leave_others_alone() {
    let (now, then) = (scene().now, Time::from_second(7));
    let own = json!({"key": "gpu", "value": "yes", "effect": "NoExecute"});
    let old = json!([own, taint(NOT_READY, "NoSchedule", then), taint(NOT_READY, NO_EXECUTE, then)]);
    let taints_when = |ready, cordoned: bool| {
        let mut node = readiness(ready);
        node["spec"] = json!({"taints": old, "unschedulable": cordoned});
        marks_for(node)["spec"]["taints"].clone()
    };
    assert_eq!(taints_when("True", false), json!([own]));
    assert_eq!(
        taints_when("True", true),
        json!([own, taint("node.kubernetes.io/unschedulable", "NoSchedule", now)])
    );
    assert_eq!(
        taints_when("Unknown", false),
        json!([own, taint(UNREACHABLE, NO_EXECUTE, then), taint(UNREACHABLE, "NoSchedule", now)])
    );
}

#[test]
fn beta_labels_follow_the_stable_ones() {
    let labels = json!({"kubernetes.io/os": "linux", "beta.kubernetes.io/os": "plan9", "beta.kubernetes.io/arch": "arm"});
    let change = marks_for(json!({"metadata": {"labels": labels}}));
    assert_eq!(change, json!({"metadata": {"labels": {"beta.kubernetes.io/os": "linux"}}}));
}

#[test]
fn only_an_unreachable_nodes_pods_are_marked_and_by_any_leader() {
    let mut scene = scene();
    let node = put_node(&mut scene, "n", "a", "False");
    let marked = put_pod(&mut scene, "marked", "n", json!([]));
    put_pod(&mut scene, "missed", "n", json!([]));
    put_pod(&mut scene, "elsewhere", "m", json!([]));
    assert!(scene.plan(&LostPods, &node).is_quiet());
    assert!(causes(&scene.plan(&heartbeats(), &node)).contains("2 of its pods still count as Ready"));

    scene.change(&node, &readiness("Unknown"));
    scene.change(&marked, &readiness("False"));
    assert_eq!(targets(&scene.plan(&LostPods, &node)), ["missed"]);
}

/// Zones of so many ready and unready nodes. The unready ones are named `<zone>-<number>`.
fn zones(sizes: &[(&str, usize, usize)]) -> Scene {
    let mut scene = scene();
    for &(zone, ready, unready) in sizes {
        for number in 0..ready + unready {
            let status = if number < unready { "Unknown" } else { "True" };
            put_node(&mut scene, &format!("{zone}-{number}"), zone, status);
        }
    }
    scene
}

/// The writes of the next seconds, as `<node>@<second>`.
fn timeline(scene: &mut Scene, seconds: i64) -> Vec<String> {
    let (zones, mut written) = (Zones(flags("").lifecycle), Vec::new());
    for second in 0..seconds {
        for _ in 0..2 {
            let plan = scene.plan(&zones, &all_nodes());
            written.extend(carry_out(scene, &plan).iter().map(|node| format!("{node}@{second}")));
        }
        pass(scene, 1);
    }
    written
}

fn cause_at(scene: &mut Scene, node: &str) -> String {
    causes(&scene.plan(&heartbeats(), &Key::of::<Node>("", node)))
}

#[test]
fn each_zone_is_tainted_at_its_own_rate() {
    let mut scene = zones(&[("a", 1, 2), ("b", 0, 3)]);
    assert!(cause_at(&mut scene, "a-0").contains("waits for its turn"));
    assert_eq!(timeline(&mut scene, 40), ["a-0@5", "b-0@5", "a-1@15", "b-1@15", "b-2@25"]);
    assert!(cause_at(&mut scene, "a-0").contains("as their tolerations run out"));
}

#[test]
fn a_new_leader_keeps_the_rate() {
    let mut scene = zones(&[("a", 1, 2)]);
    assert_eq!(timeline(&mut scene, 6), ["a-0@5"]);
    scene.memory = None;
    assert_eq!(timeline(&mut scene, 20), ["a-1@9"]);
}

#[test]
fn an_unhealthy_zone_is_spared_if_small_and_slowed_if_large() {
    let mut small = zones(&[("a", 2, 3)]);
    assert!(timeline(&mut small, 30).is_empty());
    assert!(cause_at(&mut small, "a-0").contains("3 of the 5 nodes in its zone"));
    assert_eq!(timeline(&mut zones(&[("a", 3, 3)]), 6), ["a-0@5"]);
    assert_eq!(timeline(&mut zones(&[("a", 21, 30)]), 110), ["a-0@5", "a-1@105"]);
}

#[test]
fn taints_are_lifted_when_every_counted_node_is_down() {
    let mut scene = zones(&[("a", 0, 1), ("b", 2, 0)]);
    assert_eq!(timeline(&mut scene, 6), ["a-0@5"]);
    scene.change(&Key::of::<Node>("", "b-0"), &readiness("False"));
    let excluded = json!({"metadata": {"labels": {"node.kubernetes.io/exclude-disruption": ""}}});
    scene.change(&Key::of::<Node>("", "b-1"), &excluded);
    assert_eq!(timeline(&mut scene, 40), ["a-0@4"]);
    assert!(cause_at(&mut scene, "a-0").contains("no node at all is ready"));
}
