//! The parts of a pod's status that planners read.

use evenkeel_model::Time;
use prost::Message;
use serde::Deserialize;

use super::Resources;

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[prost(string, tag = "1")]
    pub phase: String,
    /// Without the kubelet's early milestones (`PodScheduled`, `Initialized` and the like) once
    /// they are true. So patch this list strategically, and never replace it.
    #[prost(message, repeated, tag = "2")]
    pub conditions: Vec<PodCondition>,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(string, tag = "4")]
    pub reason: String,
    #[prost(message, optional, tag = "7")]
    pub start_time: Option<Time>,
    #[prost(message, repeated, tag = "8")]
    pub container_statuses: Vec<ContainerStatus>,
    #[prost(string, tag = "9")]
    pub qos_class: String,
    #[prost(message, repeated, tag = "10")]
    pub init_container_statuses: Vec<ContainerStatus>,
    #[prost(message, repeated, tag = "12")]
    #[serde(rename = "podIPs")]
    pub pod_ips: Vec<PodIp>,
    #[prost(message, repeated, tag = "15")]
    pub resource_claim_statuses: Vec<ResourceClaimStatus>,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    #[prost(string, tag = "1")]
    #[serde(rename = "type")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub status: String,
    /// The default time if it is not set.
    #[prost(message, required, tag = "4")]
    #[serde(deserialize_with = "evenkeel_model::or_default")]
    pub last_transition_time: Time,
    #[prost(string, tag = "5")]
    pub reason: String,
    #[prost(string, tag = "6")]
    pub message: String,
}

impl PodCondition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default)]
pub struct PodIp {
    #[prost(string, tag = "1")]
    pub ip: String,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub state: ContainerState,
    #[prost(message, required, tag = "3")]
    pub last_state: ContainerState,
    #[prost(bool, tag = "4")]
    pub ready: bool,
    #[prost(int32, tag = "5")]
    pub restart_count: i32,
    #[prost(string, tag = "6")]
    pub image: String,
    #[prost(bool, optional, tag = "9")]
    pub started: Option<bool>,
    /// In a cached pod, only while it differs from the spec.
    #[prost(message, optional, boxed, tag = "11")]
    pub resources: Option<Box<Resources>>,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default)]
pub struct ContainerState {
    #[prost(message, optional, boxed, tag = "1")]
    pub waiting: Option<Box<Waiting>>,
    #[prost(message, optional, tag = "2")]
    pub running: Option<super::Present>,
    #[prost(message, optional, boxed, tag = "3")]
    pub terminated: Option<Box<Terminated>>,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default)]
pub struct Waiting {
    #[prost(string, tag = "1")]
    pub reason: String,
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    #[prost(int32, tag = "1")]
    pub exit_code: i32,
    #[prost(string, tag = "3")]
    pub reason: String,
    /// The default time if it is not set.
    #[prost(message, required, tag = "6")]
    #[serde(deserialize_with = "evenkeel_model::or_default")]
    pub finished_at: Time,
}

#[derive(Clone, PartialEq, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceClaimStatus {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, optional, tag = "2")]
    pub resource_claim_name: Option<String>,
}
