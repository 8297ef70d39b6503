//! What a kubelet reads of a pod, and the parts of the status that it writes.

use evenkeel_model::{DecodeError, Kind, Time, View};
use prost::Message;
use serde::{Deserialize, Serialize};

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub(super) struct Pod {
    #[prost(message, required, tag = "2")]
    pub spec: PodSpec,
    #[prost(message, required, tag = "3")]
    pub status: PodStatus,
}

impl View for Pod {
    const KIND: Kind = Kind::namespaced("", "v1", "Pod", "pods");
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> =
        Some(|bytes| Ok(Self::decode(bytes)?));
}

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        self.spec.containers.iter().flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
    }
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    #[prost(message, repeated, tag = "2")]
    pub containers: Vec<Container>,
    #[prost(string, tag = "3")]
    pub restart_policy: String,
    #[prost(int64, optional, tag = "5")]
    pub active_deadline_seconds: Option<i64>,
    #[prost(string, tag = "10")]
    pub node_name: String,
    #[prost(bool, tag = "11")]
    pub host_network: bool,
    #[prost(message, repeated, tag = "20")]
    pub init_containers: Vec<Container>,
    #[prost(message, repeated, tag = "28")]
    pub readiness_gates: Vec<ReadinessGate>,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReadinessGate {
    #[prost(string, tag = "1")]
    pub condition_type: String,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub image: String,
    #[prost(string, repeated, tag = "3")]
    pub command: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub args: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    pub ports: Vec<Port>,
    #[prost(string, tag = "24")]
    pub restart_policy: String,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    #[prost(int32, tag = "2")]
    pub host_port: i32,
    #[prost(string, tag = "4")]
    pub protocol: String,
    #[prost(string, tag = "5")]
    #[serde(rename = "hostIP")]
    pub host_ip: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    #[prost(string, tag = "1")]
    pub phase: String,
    #[prost(message, repeated, tag = "2")]
    pub conditions: Vec<PodCondition>,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(string, tag = "4")]
    pub reason: String,
    #[prost(string, tag = "5")]
    #[serde(rename = "hostIP")]
    pub host_ip: String,
    #[prost(string, tag = "6")]
    #[serde(rename = "podIP")]
    pub pod_ip: String,
    #[prost(message, optional, tag = "7")]
    pub start_time: Option<Time>,
    #[prost(message, repeated, tag = "8")]
    pub container_statuses: Vec<ContainerStatus>,
    #[prost(message, repeated, tag = "10")]
    pub init_container_statuses: Vec<ContainerStatus>,
    #[prost(int64, tag = "17")]
    pub observed_generation: i64,
}

/// Every field is always written, since a patch merges a condition with the one that it replaces.
#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodCondition {
    #[prost(string, tag = "1")]
    #[serde(rename = "type")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub status: String,
    #[prost(message, optional, tag = "4")]
    pub last_transition_time: Option<Time>,
    #[prost(string, tag = "5")]
    pub reason: String,
    #[prost(string, tag = "6")]
    pub message: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub state: State,
    #[prost(message, required, tag = "3")]
    pub last_state: State,
    #[prost(bool, tag = "4")]
    pub ready: bool,
    #[prost(int32, tag = "5")]
    pub restart_count: i32,
    #[prost(string, tag = "6")]
    pub image: String,
    #[prost(string, tag = "7")]
    #[serde(rename = "imageID")]
    pub image_id: String,
    #[prost(string, tag = "8")]
    #[serde(rename = "containerID")]
    pub container_id: String,
    #[prost(bool, tag = "9")]
    pub started: bool,
}

/// At most one field is set.
#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default)]
pub(super) struct State {
    #[prost(message, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    #[prost(message, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    #[prost(message, optional, tag = "3")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminated: Option<Terminated>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default)]
pub(super) struct Waiting {
    #[prost(string, tag = "1")]
    pub reason: String,
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Running {
    #[prost(message, required, tag = "1")]
    pub started_at: Time,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Terminated {
    #[prost(int32, tag = "1")]
    pub exit_code: i32,
    #[prost(string, tag = "3")]
    pub reason: String,
    #[prost(message, required, tag = "5")]
    pub started_at: Time,
    #[prost(message, required, tag = "6")]
    pub finished_at: Time,
}
