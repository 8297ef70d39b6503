//! Namespaces.

use evenkeel_model::{Conditions, Kind, View};
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Namespace {
    pub spec: NamespaceSpec,
    pub status: NamespaceStatus,
}

impl View for Namespace {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Namespace", "namespaces");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NamespaceSpec {
    pub finalizers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamespaceStatus {
    pub phase: String,
    pub conditions: Conditions,
}
