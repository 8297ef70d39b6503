//! Services.

use evenkeel_model::{Kind, StringMap, View};
use serde::Deserialize;

use crate::IntOrString;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    pub spec: ServiceSpec,
}

impl View for Service {
    const KIND: Kind = Kind::namespaced("", "v1", "Service", "services");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    pub kind: String,
    pub selector: StringMap,
    pub ports: Vec<ServicePort>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    pub ip_families: Vec<String>,
    pub publish_not_ready_addresses: bool,
    pub internal_traffic_policy: String,
    pub external_traffic_policy: String,
    pub traffic_distribution: Option<String>,
    pub allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: String,
    pub protocol: String,
    pub app_protocol: Option<String>,
    pub port: i32,
    pub target_port: IntOrString,
    pub node_port: i32,
}
