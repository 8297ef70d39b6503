//! The parts of a pod's spec that planners read. Also read from templates, as JSON.

use std::collections::BTreeMap;

use prost::Message;
use serde::Deserialize;

use crate::placement::{Affinity, Toleration};
use crate::quantity::ResourceList;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    /// In a cached pod, only the volumes that name a claim, a disk or a Secret.
    #[prost(message, repeated, tag = "1")]
    pub volumes: Vec<Volume>,
    #[prost(message, repeated, tag = "2")]
    pub containers: Vec<Container>,
    #[prost(string, tag = "3")]
    pub restart_policy: String,
    #[prost(int64, optional, tag = "4")]
    pub termination_grace_period_seconds: Option<i64>,
    #[prost(int64, optional, tag = "5")]
    pub active_deadline_seconds: Option<i64>,
    #[prost(btree_map = "string, string", tag = "7")]
    pub node_selector: BTreeMap<String, String>,
    #[prost(string, tag = "8")]
    pub service_account_name: String,
    /// Set in templates only. A cached pod has it in [`super::Pod::node_name`].
    #[prost(string, tag = "10")]
    #[serde(rename = "nodeName")]
    pub template_node_name: String,
    #[prost(bool, tag = "11")]
    pub host_network: bool,
    #[prost(string, tag = "16")]
    pub hostname: String,
    #[prost(string, tag = "17")]
    pub subdomain: String,
    #[prost(message, optional, tag = "18")]
    pub affinity: Option<Affinity>,
    #[prost(message, repeated, tag = "20")]
    pub init_containers: Vec<Container>,
    #[prost(message, repeated, tag = "22")]
    pub tolerations: Vec<Toleration>,
    #[prost(string, tag = "24")]
    pub priority_class_name: String,
    #[prost(message, repeated, tag = "28")]
    pub readiness_gates: Vec<ReadinessGate>,
    #[prost(btree_map = "string, message", tag = "32")]
    pub overhead: ResourceList,
    #[prost(message, repeated, tag = "39")]
    pub resource_claims: Vec<PodResourceClaim>,
    #[prost(message, optional, tag = "40")]
    pub resources: Option<Resources>,
}

impl PodSpec {
    /// The containers that run for the pod's whole life: the ordinary ones, then the sidecars.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.is_sidecar()))
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub image: String,
    #[prost(message, repeated, tag = "6")]
    pub ports: Vec<ContainerPort>,
    #[prost(message, required, tag = "8")]
    pub resources: Resources,
    #[prost(message, optional, tag = "11")]
    pub readiness_probe: Option<Present>,
    #[prost(message, optional, tag = "22")]
    pub startup_probe: Option<Present>,
    #[prost(string, tag = "24")]
    pub restart_policy: String,
}

impl Container {
    /// For an init container: whether it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

/// A part of which we need to know only that it is there.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
pub struct Present {}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub container_port: i32,
    #[prost(string, tag = "4")]
    pub protocol: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default)]
pub struct Resources {
    #[prost(btree_map = "string, message", tag = "1")]
    pub limits: ResourceList,
    #[prost(btree_map = "string, message", tag = "2")]
    pub requests: ResourceList,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default)]
pub struct Volume {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    #[serde(flatten)]
    pub source: VolumeSource,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSource {
    #[prost(message, optional, tag = "6")]
    pub secret: Option<SecretVolume>,
    #[prost(message, optional, tag = "10")]
    pub persistent_volume_claim: Option<ClaimVolume>,
    #[prost(message, optional, tag = "29")]
    pub ephemeral: Option<Present>,
    #[prost(oneof = "super::InTreeDisk", tags = "3, 4, 8, 12, 13, 17, 18, 20, 22, 24")]
    #[serde(flatten)]
    pub disk: Option<super::InTreeDisk>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretVolume {
    #[prost(string, tag = "1")]
    pub secret_name: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimVolume {
    #[prost(string, tag = "1")]
    pub claim_name: String,
    #[prost(bool, tag = "2")]
    pub read_only: bool,
}

impl Volume {
    /// The claim behind this volume in the named pod, whether it is given or ephemeral.
    pub fn claim_name(&self, pod_name: &str) -> Option<String> {
        let given = self.source.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone());
        given.or_else(|| self.source.ephemeral.as_ref().map(|_| format!("{pod_name}-{}", self.name)))
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadinessGate {
    #[prost(string, tag = "1")]
    pub condition_type: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodResourceClaim {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, optional, tag = "3")]
    pub resource_claim_name: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub resource_claim_template_name: Option<String>,
}
