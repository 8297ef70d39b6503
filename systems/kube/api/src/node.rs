//! Nodes.

use evenkeel_model::{DecodeError, Kind, Time, View};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::placement::Taint;
use crate::quantity::ResourceList;

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub struct Node {
    #[prost(message, required, tag = "2")]
    pub spec: NodeSpec,
    #[prost(message, required, tag = "3")]
    pub status: NodeStatus,
}

impl View for Node {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Node", "nodes");
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> =
        Some(|bytes| Ok(Self::decode(bytes)?));
}

impl Node {
    pub fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Whether an admin has vouched that the node is switched off.
    pub fn is_out_of_service(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == "node.kubernetes.io/out-of-service")
    }
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub struct NodeSpec {
    #[prost(bool, tag = "4")]
    pub unschedulable: bool,
    #[prost(message, repeated, tag = "5")]
    pub taints: Vec<Taint>,
    #[prost(string, repeated, tag = "7")]
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Vec<String>,
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    #[prost(btree_map = "string, message", tag = "2")]
    pub allocatable: ResourceList,
    #[prost(message, repeated, tag = "4")]
    pub conditions: Vec<NodeCondition>,
    #[prost(string, repeated, tag = "9")]
    pub volumes_in_use: Vec<String>,
    #[prost(message, repeated, tag = "10")]
    pub volumes_attached: Vec<AttachedVolume>,
}

/// Its times are the default time where they are not set.
#[derive(Clone, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeCondition {
    #[prost(string, tag = "1")]
    #[serde(rename = "type")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub status: String,
    #[prost(message, required, tag = "3")]
    #[serde(deserialize_with = "evenkeel_model::or_default")]
    pub last_heartbeat_time: Time,
    #[prost(message, required, tag = "4")]
    #[serde(deserialize_with = "evenkeel_model::or_default")]
    pub last_transition_time: Time,
    #[prost(string, tag = "5")]
    pub reason: String,
    #[prost(string, tag = "6")]
    pub message: String,
}

/// Leaves out the heartbeat, which would otherwise wake every planner that reads all nodes.
impl PartialEq for NodeCondition {
    fn eq(&self, other: &Self) -> bool {
        (&self.kind, &self.status, self.last_transition_time, &self.reason, &self.message)
            == (&other.kind, &other.status, other.last_transition_time, &other.reason, &other.message)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachedVolume {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub device_path: String,
}

/// A Lease. Those in `kube-node-lease` are the heartbeats of nodes.
#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub struct NodeLease {
    #[prost(message, required, tag = "2")]
    pub spec: NodeLeaseSpec,
}

impl NodeLease {
    pub const NAMESPACE: &str = "kube-node-lease";
}

impl View for NodeLease {
    const KIND: Kind = Kind::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> =
        Some(|bytes| Ok(Self::decode(bytes)?));
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeLeaseSpec {
    #[prost(message, optional, tag = "4")]
    pub renew_time: Option<Time>,
}
