//! Registering simulated nodes, keeping their heartbeats, and removing those no longer wanted.

use std::net::Ipv4Addr;

use evenkeel_model::{Conditions, Controller, Identity, Key, Kind, Object, Plan, Time, Trigger, View, World};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ANNOTATION, NODE_LABEL, node_name};

pub(super) const LEASE_NAMESPACE: &str = "kube-node-lease";
const LEASE_SECONDS: i64 = 40;
const HEARTBEAT_SECONDS: i64 = 10;
const NODE_NETWORK: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 0);
const ZONES: u32 = 3;
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeSpec {
    /// Kept whole, because the list is written back.
    taints: Vec<Value>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeStatus {
    conditions: Conditions,
    addresses: Vec<Address>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Address {
    r#type: String,
    address: String,
}

impl View for Node {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Node", "nodes");
}

impl Node {
    pub fn address(&self) -> &str {
        let internal = self.status.addresses.iter().find(|entry| entry.r#type == "InternalIP");
        internal.map_or("", |entry| &entry.address)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct NodeLease {
    spec: LeaseSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Time>,
}

impl View for NodeLease {
    const KIND: Kind = Kind::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
    const FIELD_SELECTOR: Option<&'static str> = Some("metadata.namespace=kube-node-lease");
}

/// What a simulated node's annotation asks for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Health {
    Ready,
    NotReady,
    Unreachable,
}

impl Health {
    /// `None` for a node that is not simulated.
    pub fn of(node: &Object<Node>) -> Option<Health> {
        node.meta.labels.contains(NODE_LABEL).then(|| Health::asked_of(node).unwrap_or(Health::Ready))
    }

    fn asked_of(node: &Object<Node>) -> Result<Health, String> {
        match node.meta.annotations.get(ANNOTATION).unwrap_or_default() {
            "" | "ready" => Ok(Health::Ready),
            "not-ready" => Ok(Health::NotReady),
            "unreachable" => Ok(Health::Unreachable),
            other => {
                Err(format!("annotation {ANNOTATION}: {other:?} is not one of ready, not-ready, unreachable"))
            }
        }
    }
}

pub(super) struct Nodes {
    count: u32,
}

impl Nodes {
    pub fn new(count: u32) -> Nodes {
        Nodes { count }
    }

    /// The number of the wanted node with this name.
    fn number_of(&self, name: &str) -> Option<u32> {
        let number = name.rsplit_once('-')?.1.parse().ok()?;
        ((1..=self.count).contains(&number) && node_name(number) == name).then_some(number)
    }
}

impl Controller for Nodes {
    fn identity(&self) -> Identity {
        super::identity("simulated-nodes").component("kubelet")
    }

    fn triggers(&self) -> Vec<Trigger> {
        let wanted = (1..=self.count).map(|number| Trigger::Always(Key::of::<Node>("", &node_name(number))));
        wanted.chain([Trigger::matching::<Node>(|node| Health::of(node).is_some())]).collect()
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        match (world.at::<Node>(key), self.number_of(&key.name)) {
            (None, Some(number)) => _ = plan.create::<Node>("", &key.name, new_node(number, world.stamp())),
            (Some(node), number) => match (Health::of(node), number) {
                (Some(Health::Unreachable), Some(_)) | (None, _) => {}
                (Some(health), Some(_)) => keep_alive(world, node, health, plan),
                (Some(_), None) if node.meta.is_deleting() => {}
                (Some(_), None) => _ = plan.delete(node),
            },
            (None, None) => {}
        }
    }
}

fn keep_alive(world: &World, node: &Object<Node>, health: Health, plan: &mut Plan) {
    if let Err(complaint) = Health::asked_of(node) {
        plan.warn(node, "InvalidSimulation", complaint);
    }
    let changed = conditions(&node.status.conditions, health, world.stamp());
    if !changed.is_empty() {
        plan.patch(node, json!({"status": {"conditions": changed}})).status();
    }

    let name = &node.meta.name;
    let renewal = json!({
        "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.meta.uid}]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": format!("{:.6}", world.now().0),
        },
    });
    let Some(lease) = world.get::<NodeLease>(LEASE_NAMESPACE, name) else {
        // Admission taints every new node. Lifting that here lets pods be scheduled even where no
        // node lifecycle controller runs.
        let kept: Vec<_> = node.spec.taints.iter().filter(|taint| taint["key"] != NOT_READY_TAINT).collect();
        if health == Health::Ready && kept.len() < node.spec.taints.len() {
            plan.merge_patch(node, json!({"spec": {"taints": kept}}));
        }
        plan.create::<NodeLease>(LEASE_NAMESPACE, name, renewal);
        return;
    };
    let due = lease.spec.renew_time.unwrap_or_default().plus_seconds(HEARTBEAT_SECONDS);
    if world.now() < due {
        plan.wake_at(due);
    } else {
        plan.update(lease, renewal);
    }
}

/// The conditions that a kubelet reports, less those that `old` has right.
fn conditions(old: &Conditions, health: Health, now: Time) -> Vec<Value> {
    let ready = match health {
        Health::Ready => ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
        _ => ("Ready", "False", "KubeletNotReady", "simulated failure"),
    };
    let reported = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        ready,
    ];
    let changed = reported
        .into_iter()
        .filter(|(kind, status, ..)| old.get(kind).is_none_or(|old| old.status != *status));
    let condition = |(kind, status, reason, message)| {
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        })
    };
    changed.map(condition).collect()
}

fn new_node(number: u32, now: Time) -> Value {
    let name = node_name(number);
    let address = Ipv4Addr::from_bits(NODE_NETWORK.to_bits() + number).to_string();
    let capacity = json!({"cpu": "256", "memory": "1Ti", "ephemeral-storage": "10Ti", "pods": "250"});
    json!({
        "metadata": {
            "labels": {
                NODE_LABEL: "true",
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/os": "linux",
                "beta.kubernetes.io/arch": "amd64",
                "topology.kubernetes.io/region": "sandbox",
                "topology.kubernetes.io/zone": format!("zone-{}", (number - 1) % ZONES + 1),
            },
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
            "conditions": conditions(&Conditions::default(), Health::Ready, now),
            "nodeInfo": {
                "kubeletVersion": "v1.34.3+simulated",
                "containerRuntimeVersion": "simulated://1",
                "operatingSystem": "linux",
                "architecture": "amd64",
                "osImage": "Evenkeel simulated node",
            },
        },
    })
}
