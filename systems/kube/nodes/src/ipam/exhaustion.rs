//! Nodes for which no range is left. `why` does not know the manager's flags, so it goes by the Event.

use evenkeel_kube_api::node::Node;
use evenkeel_model::{Object, Plan, Query, Stored, Time, World};
use serde_json::Value;

const REASON: &str = "CIDRNotAvailable";
/// Half of an Event's usual life.
const SECONDS_BETWEEN_COMPLAINTS: i64 = 1800;

/// Takes and returns when the Events were last sent. One is sent as it enters a key's plans, so
/// it is renewed by leaving it out of one.
pub fn complain(nodes: &[&Object<Node>], last: Option<Time>, now: Time, plan: &mut Plan) -> Option<Time> {
    nodes.first()?;
    let sent = last.unwrap_or(now);
    let renewal = sent.plus_seconds(SECONDS_BETWEEN_COMPLAINTS);
    plan.wake_at(renewal);
    (now < renewal).then(|| {
        for node in nodes {
            plan.event(*node, REASON, format!("Node {} status is now: {REASON}", node.meta.name));
        }
        sent
    })
}

pub fn explain(world: &World, node: &Object<Node>, plan: &mut Plan) {
    if !world.is_explaining() || !node.spec.pod_cidrs.is_empty() {
        return;
    }
    let query = Query::read(format!("/api/v1/namespaces/default/events?fieldSelector=reason%3D{REASON}"));
    let list = world.ask(query).and_then(|answer| answer.json::<Value>().ok()).unwrap_or_default();
    let mut events = list["items"].as_array().into_iter().flatten();
    if events.any(|event| event["involvedObject"]["uid"] == node.meta.uid) {
        let advice = "Delete nodes that are gone, or widen the controller manager's --cluster-cidr.";
        plan.blocked(REASON, node.key(), "it has no range for its pods, because none is free", advice);
    }
}
