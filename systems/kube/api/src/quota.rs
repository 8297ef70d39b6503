//! ResourceQuotas.

use evenkeel_model::{Kind, View};
use serde::{Deserialize, Serialize};

use crate::quantity::ResourceList;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceQuota {
    pub spec: QuotaSpec,
    pub status: QuotaStatus,
}

impl View for ResourceQuota {
    const KIND: Kind = Kind::namespaced("", "v1", "ResourceQuota", "resourcequotas");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub hard: ResourceList,
    pub scopes: Vec<String>,
    pub scope_selector: ScopeSelector,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScopeSelector {
    pub match_expressions: Vec<ScopeRequirement>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScopeRequirement {
    pub scope_name: String,
    pub operator: String,
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub hard: ResourceList,
    pub used: ResourceList,
}
