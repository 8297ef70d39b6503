//! Marks a node Unknown once it has been silent for too long.
//!
//! Silence is measured on our own clock, from when we saw a heartbeat change. The times that a
//! node writes are only ever compared with each other.

use evenkeel_kube_api::node::{Node, NodeLease};
use evenkeel_model::{
    Controller, Event, Identity, Key, Object, Plan, Query, Scope, Severity, Source, Subject, Time, Trigger,
    World,
};
use serde_json::{Value, json};

use super::{IDENTITY, Settings, is_unreachable, waits};

/// A read that needs the API server and etcd, and that finds nothing.
const CHEAPEST_READ: &str = "/api/v1/nodes?fieldSelector=metadata.name%3D-";

#[derive(Clone, PartialEq)]
struct Beat {
    uid: String,
    lease: Option<Time>,
    status: Option<Time>,
}

struct Heard {
    beat: Beat,
    at: Time,
}

pub struct Heartbeats(pub Settings);

impl Controller for Heartbeats {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Node>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<NodeLease>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let past = world.memory::<Heard>();
        let Some(node) = world.at::<Node>(key) else {
            return plan.events.extend(past.map(|past| removal(key, &past.beat.uid)));
        };
        let past = past.filter(|past| past.beat.uid == node.meta.uid);
        // A new leader does not greet every node again.
        if past.is_none() && world.now().since(node.meta.created) < self.0.node_startup_grace_period {
            let name = &key.name;
            plan.event(
                node,
                "RegisteredNode",
                format!("Node {name} event: Registered Node {name} in Controller"),
            );
        }
        waits::explain(world, node, &self.0, plan);
        crate::ipam::explain(world, node, plan);

        // A heartbeat in the status does not count as a change of the view.
        let _ = world.versioned(key);
        let ready = node.condition("Ready");
        let lease = world.get::<NodeLease>(NodeLease::NAMESPACE, &key.name).and_then(|it| it.spec.renew_time);
        let beat = Beat {
            uid: node.meta.uid.clone(),
            lease: lease.or(past.and_then(|past| past.beat.lease)),
            status: ready.map(|ready| ready.last_heartbeat_time),
        };
        let mut heard = past.filter(|past| past.beat == beat).map_or(world.now(), |past| past.at);
        if is_unreachable(node) {
            // Whatever brings it back starts a new grace period, so nothing else is worth keeping.
            return plan.remember(Heard { beat: Beat { status: None, ..beat }, at: heard });
        }

        let grace =
            if ready.is_some() { self.0.node_monitor_grace_period } else { self.0.node_startup_grace_period };
        let overdue = |heard: Time| heard.plus(grace / 3);
        if overdue(heard) <= world.now() && self.server_is_down(world) {
            heard = world.now();
        }
        plan.remember(Heard { beat, at: heard });
        match [overdue(heard), heard.plus(grace)].into_iter().find(|time| *time > world.now()) {
            Some(next) => plan.wake_at(next),
            None => mark_unknown(world, node, plan),
        }
    }
}

impl Heartbeats {
    /// No node can be heard while it is, so that silence does not count. Asked only about a node
    /// that is overdue, and then once for all of them.
    fn server_is_down(&self, world: &World) -> bool {
        let period = self.0.node_monitor_period.max(std::time::Duration::from_millis(500));
        let answer = world.ask(Query::read(CHEAPEST_READ).every(period));
        answer.is_some_and(|answer| answer.result.as_ref().is_err_and(|it| it.leaves_outcome_unknown()))
    }
}

fn removal(key: &Key, uid: &str) -> Event {
    Event {
        subject: Subject { key: key.clone(), uid: uid.to_owned() },
        severity: Severity::Normal,
        reason: "RemovingNode",
        message: format!("Node {0} event: Removing Node {0} from Controller", key.name),
    }
}

fn mark_unknown(world: &World, node: &Object<Node>, plan: &mut Plan) {
    let name = &node.meta.name;
    // The silence may be that of our own watch.
    plan.confirm::<NodeLease>(Scope::object(NodeLease::NAMESPACE, name));
    plan.confirm_object(node);
    let kinds = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];
    let conditions: Vec<_> = kinds.iter().filter_map(|kind| unknown(node, kind, world.stamp())).collect();
    let write = plan.patch(node, json!({"status": {"conditions": conditions}})).status().if_unchanged();
    if node.is_ready() {
        write.event(node, "NodeNotReady", format!("Node {name} status is now: NodeNotReady"));
    }
}

/// The patch that makes one condition Unknown, unless it is.
fn unknown(node: &Object<Node>, kind: &str, now: Time) -> Option<Value> {
    let (reason, message, heartbeat) = match node.condition(kind) {
        Some(condition) if condition.status == "Unknown" => return None,
        Some(_) => ("NodeStatusUnknown", "Kubelet stopped posting node status.", None),
        None => ("NodeStatusNeverUpdated", "Kubelet never posted node status.", Some(node.meta.created)),
    };
    let mut patch = json!({"type": kind, "status": "Unknown", "reason": reason, "message": message, "lastTransitionTime": now});
    if let Some(heartbeat) = heartbeat {
        patch["lastHeartbeatTime"] = json!(heartbeat);
    }
    Some(patch)
}
