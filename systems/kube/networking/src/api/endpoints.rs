//! Endpoints.

use std::collections::BTreeMap;

use evenkeel_model::{DecodeError, Kind, View};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Target;

#[derive(PartialEq, Serialize, Deserialize, Message)]
#[serde(default)]
pub struct Endpoints {
    #[prost(message, repeated, tag = "2")]
    pub subsets: Vec<Subset>,
    /// Never on the wire: set when the server sent a field that the view lacks.
    #[prost(bool, tag = "9999")]
    #[serde(skip)]
    lossy: bool,
}

impl View for Endpoints {
    const KIND: Kind = Kind::namespaced("", "v1", "Endpoints", "endpoints");
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> =
        Some(|bytes| super::decode(bytes).map(|(view, lossy)| Self { lossy, ..view }));

    fn whole(&self) -> Option<Value> {
        serde_json::to_value(self).ok().filter(|_| !self.lossy)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Subset {
    #[prost(message, repeated, tag = "1")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    #[prost(message, repeated, tag = "2")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_ready_addresses: Vec<Address>,
    #[prost(message, repeated, tag = "3")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    #[prost(string, required, tag = "1")]
    pub ip: String,
    #[prost(message, optional, tag = "2")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_ref: Option<Target>,
    #[prost(string, required, tag = "3")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hostname: String,
    #[prost(string, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    #[prost(string, required, tag = "1")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[prost(int32, required, tag = "2")]
    pub port: i32,
    #[prost(string, required, tag = "3")]
    pub protocol: String,
    #[prost(string, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
}

impl Address {
    pub fn target_uid(&self) -> &str {
        self.target_ref.as_ref().map_or("", |target| &target.uid)
    }

    fn says_the_same(&self, other: &Self) -> bool {
        (&self.ip, &self.hostname, &self.node_name) == (&other.ip, &other.hostname, &other.node_name)
            && self.target_ref.as_ref().map(Target::identity)
                == other.target_ref.as_ref().map(Target::identity)
    }
}

impl Subset {
    /// Each address with whether it is ready, the ready ones first.
    pub fn members(&self) -> impl Iterator<Item = (&Address, bool)> {
        let ready = self.addresses.iter().map(|address| (address, true));
        ready.chain(self.not_ready_addresses.iter().map(|address| (address, false)))
    }
}

#[derive(Clone, Copy)]
struct Member<'a> {
    address: &'a Address,
    ready: bool,
}

impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.ready == other.ready && self.address.says_the_same(other.address)
    }
}

/// By IP address and target UID.
type Members<'a> = BTreeMap<(&'a str, &'a str), Member<'a>>;

/// What subsets mean, whatever their order and grouping: the addresses behind each port.
#[derive(Default, PartialEq)]
pub struct Routes<'a>(BTreeMap<Option<&'a Port>, Members<'a>>);

impl<'a> Routes<'a> {
    pub fn of(subsets: &'a [Subset]) -> Self {
        let mut routes = Self::default();
        for subset in subsets {
            subset.members().for_each(|(address, ready)| routes.add(&subset.ports, address, ready));
        }
        routes
    }

    /// An address that is given as both ready and not ready is not ready.
    pub fn add(&mut self, ports: &'a [Port], address: &'a Address, ready: bool) {
        for port in ports.iter().map(Some).chain(ports.is_empty().then_some(None)) {
            let members = self.0.entry(port).or_default();
            members.entry((&address.ip, address.target_uid())).or_insert(Member { address, ready }).ready &=
                ready;
        }
    }

    pub fn includes(&self, part: &Self) -> bool {
        part.0.iter().all(|(port, members)| {
            self.0
                .get(port)
                .is_some_and(|all| members.iter().all(|(key, member)| all.get(key) == Some(member)))
        })
    }

    /// One subset for each set of ports that have the same addresses.
    pub fn packed(&self) -> Vec<Subset> {
        let mut groups: Vec<(&Members, Vec<Port>)> = Vec::new();
        for (port, members) in &self.0 {
            match groups.iter_mut().find(|(others, _)| *others == members) {
                Some((_, ports)) => ports.extend(port.cloned()),
                None => groups.push((members, port.cloned().into_iter().collect())),
            }
        }
        let subset = |(members, ports): (&Members, _)| {
            let those = |ready| {
                members.values().filter(|each| each.ready == ready).map(|each| each.address.clone()).collect()
            };
            Subset { addresses: those(true), not_ready_addresses: those(false), ports }
        };
        groups.into_iter().map(subset).collect()
    }
}
