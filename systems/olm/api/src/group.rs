//! OperatorGroups.

use evenkeel_model::{Conditions, Kind, Selector, Time, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Says which namespaces the operators of its own namespace serve.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperatorGroup {
    pub spec: GroupSpec,
    pub status: GroupStatus,
}

impl View for OperatorGroup {
    const KIND: Kind = Kind::namespaced(crate::GROUP, "v1", "OperatorGroup", "operatorgroups");
}

impl OperatorGroup {
    pub fn fails_forward(&self) -> bool {
        self.spec.upgrade_strategy == "TechPreviewUnsafeFailForward"
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    /// Without these or a selector, all namespaces.
    pub target_namespaces: Vec<String>,
    pub selector: Selector,
    /// Installs get this account's rights, and no more.
    pub service_account_name: String,
    #[serde(rename = "staticProvidedAPIs")]
    pub static_provided_apis: bool,
    /// Default, or TechPreviewUnsafeFailForward.
    pub upgrade_strategy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupStatus {
    /// One empty name stands for all.
    pub namespaces: Vec<String>,
    pub service_account_ref: Option<crate::Reference>,
    pub last_updated: Option<Time>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
