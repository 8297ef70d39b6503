//! The metadata that every object has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Shared, StringMap, Time};

/// `metadata` without `managedFields`, which the server keeps when an update leaves them out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub generate_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(rename = "creationTimestamp", deserialize_with = "crate::or_default")]
    pub created: Time,
    /// When the object is due to go: the time of the request plus the grace period.
    #[serde(rename = "deletionTimestamp", skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    #[serde(rename = "ownerReferences", skip_serializing_if = "no_owners")]
    pub owners: Shared<Vec<OwnerReference>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
}

fn no_owners(owners: &Shared<Vec<OwnerReference>>) -> bool {
    owners.is_empty()
}

impl Meta {
    pub fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid)
    }

    /// Comparable within one kind that is served from etcd, and zero where it is no number.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    /// Equal in all that decides whether the object, or one that it owns, is garbage.
    pub(crate) fn same_lifecycle(&self, other: &Self) -> bool {
        (&self.uid, self.deleted, &self.owners, &self.finalizers)
            == (&other.uid, other.deleted, &other.owners, &other.finalizers)
    }

    pub(crate) fn same_but_for_version(&self, other: &Self) -> bool {
        self.same_lifecycle(other)
            && (self.generation, self.deletion_grace_period_seconds, &self.labels, &self.annotations)
                == (other.generation, other.deletion_grace_period_seconds, &other.labels, &other.annotations)
    }

    /// Reads the metadata of any object in protobuf, where it is always the first field.
    pub(crate) fn from_protobuf(object: &[u8]) -> Result<Self, prost::DecodeError> {
        let mut wire = <WireObject as prost::Message>::decode(object)?.metadata;
        wire.finalizers.shrink_to_fit();
        Ok(Self {
            name: text(wire.name),
            generate_name: text(wire.generate_name),
            namespace: wire.namespace,
            uid: wire.uid,
            resource_version: wire.resource_version,
            generation: wire.generation,
            created: wire.created,
            deleted: wire.deleted,
            deletion_grace_period_seconds: wire.deletion_grace_period_seconds,
            labels: wire.labels.into(),
            annotations: BTreeMap::from_iter(wire.annotations.into_iter().map(|(key, it)| (key, text(it))))
                .into(),
            owners: Shared::new(Box::<[_]>::from_iter(wire.owners.into_iter().map(Into::into)).into()),
            finalizers: wire.finalizers,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerReference {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is(&self, kind: crate::Kind) -> bool {
        self.kind == kind.name && self.group() == kind.group
    }
}

/// The server stores any bytes that a protobuf client sends as free text.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy_owned(bytes)
}

#[derive(prost::Message)]
struct WireObject {
    #[prost(message, required, tag = "1")]
    metadata: WireMeta,
}

#[derive(prost::Message)]
struct WireMeta {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    generate_name: Vec<u8>,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(int64, tag = "7")]
    generation: i64,
    #[prost(message, required, tag = "8")]
    created: Time,
    #[prost(message, optional, tag = "9")]
    deleted: Option<Time>,
    #[prost(int64, optional, tag = "10")]
    deletion_grace_period_seconds: Option<i64>,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, bytes", tag = "12")]
    annotations: BTreeMap<String, Vec<u8>>,
    #[prost(message, repeated, tag = "13")]
    owners: Vec<WireOwner>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
}

#[derive(prost::Message)]
struct WireOwner {
    #[prost(bytes = "vec", tag = "1")]
    kind: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    name: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    uid: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    api_version: Vec<u8>,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    block_owner_deletion: Option<bool>,
}

impl From<WireOwner> for OwnerReference {
    fn from(wire: WireOwner) -> Self {
        Self {
            api_version: text(wire.api_version),
            kind: text(wire.kind),
            name: text(wire.name),
            uid: text(wire.uid),
            controller: wire.controller,
            block_owner_deletion: wire.block_owner_deletion,
        }
    }
}
