//! EndpointSlices.

use std::collections::BTreeMap;
use std::net::IpAddr;

use evenkeel_model::{DecodeError, Kind, View, or_default};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Port, Target};

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const SLICE_MANAGER: &str = "endpointslice.kubernetes.io/managed-by";

pub fn address_type(ip: IpAddr) -> &'static str {
    if ip.is_ipv4() { "IPv4" } else { "IPv6" }
}

#[derive(PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointSlice {
    #[prost(message, repeated, tag = "2")]
    #[serde(deserialize_with = "or_default")]
    pub endpoints: Vec<Endpoint>,
    #[prost(message, repeated, tag = "3")]
    #[serde(deserialize_with = "or_default")]
    pub ports: Vec<SlicePort>,
    #[prost(string, required, tag = "4")]
    pub address_type: String,
    /// Never on the wire: set when the server sent a field that the view lacks.
    #[prost(bool, tag = "9999")]
    #[serde(skip)]
    lossy: bool,
}

impl View for EndpointSlice {
    const KIND: Kind = Kind::namespaced("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices");
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> =
        Some(|bytes| super::decode(bytes).map(|(view, lossy)| Self { lossy, ..view }));

    fn whole(&self) -> Option<Value> {
        serde_json::to_value(self).ok().filter(|_| !self.lossy)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    #[prost(string, repeated, tag = "1")]
    pub addresses: Vec<String>,
    #[prost(message, required, tag = "2")]
    pub conditions: Readiness,
    #[prost(string, optional, tag = "3")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    #[prost(message, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_ref: Option<Target>,
    #[prost(btree_map = "string, string", tag = "5")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deprecated_topology: BTreeMap<String, String>,
    #[prost(string, optional, tag = "6")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    #[prost(string, optional, tag = "7")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[prost(message, optional, boxed, tag = "8")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hints: Option<Box<Hints>>,
}

impl Endpoint {
    /// Tells it from the others of its Service. Pods on the host's network share an address.
    pub fn identity(&self) -> (&[String], &str) {
        (&self.addresses, self.target_ref.as_ref().map_or("", |target| &target.name))
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.ready != Some(false)
    }

    pub fn says_the_same(&self, other: &Self) -> bool {
        (&self.addresses, &self.conditions, &self.hostname)
            == (&other.addresses, &other.conditions, &other.hostname)
            && (&self.node_name, &self.zone, &self.hints) == (&other.node_name, &other.zone, &other.hints)
            && self.target_ref.as_ref().map(Target::identity)
                == other.target_ref.as_ref().map(Target::identity)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default)]
pub struct Readiness {
    #[prost(bool, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[prost(bool, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<bool>,
    #[prost(bool, optional, tag = "3")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating: Option<bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Hints {
    #[prost(message, repeated, tag = "1")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub for_zones: Vec<Named>,
    #[prost(message, repeated, tag = "2")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub for_nodes: Vec<Named>,
}

impl Hints {
    pub fn new(zone: Option<&str>, node: Option<&str>) -> Option<Box<Self>> {
        let named =
            |name: Option<&str>| name.map(|name| Named { name: name.to_owned() }).into_iter().collect();
        zone.or(node).map(|_| Box::new(Self { for_zones: named(zone), for_nodes: named(node) }))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default)]
pub struct Named {
    #[prost(string, required, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct SlicePort {
    #[prost(string, optional, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[prost(string, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    #[prost(int32, optional, tag = "3")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    #[prost(string, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
}

impl From<Port> for SlicePort {
    fn from(Port { name, port, protocol, app_protocol }: Port) -> Self {
        Self { name: Some(name), protocol: Some(protocol), port: Some(port), app_protocol }
    }
}
