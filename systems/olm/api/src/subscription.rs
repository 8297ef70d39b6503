//! Subscriptions.

use evenkeel_model::{Conditions, Key, Kind, StringMap, Time, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Approval, CatalogSource, Reference};

/// Installs a package from a catalog, and keeps it updated.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Subscription {
    pub spec: SubscriptionSpec,
    pub status: SubscriptionStatus,
}

impl View for Subscription {
    const KIND: Kind = Kind::namespaced(crate::GROUP, "v1alpha1", "Subscription", "subscriptions");
}

impl Subscription {
    pub fn catalog(&self) -> Key {
        Key::of::<CatalogSource>(&self.spec.source_namespace, &self.spec.source)
    }

    pub fn names(&self, csv: &str) -> bool {
        self.status.current_csv == csv || self.status.installed_csv == csv
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubscriptionSpec {
    /// The package.
    #[serde(rename = "name")]
    pub package: String,
    /// The CatalogSource.
    pub source: String,
    pub source_namespace: String,
    /// Empty for the package's default.
    pub channel: String,
    /// What to install first, in place of the channel's head.
    #[serde(rename = "startingCSV")]
    pub starting_csv: String,
    pub install_plan_approval: Approval,
    pub config: Overlay,
}

/// Laid over each of the operator's Deployments.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Overlay {
    pub env: Vec<Value>,
    pub env_from: Vec<Value>,
    pub volumes: Vec<Value>,
    pub volume_mounts: Vec<Value>,
    pub tolerations: Vec<Value>,
    pub resources: Value,
    pub node_selector: Option<StringMap>,
    pub affinity: Value,
    pub annotations: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubscriptionStatus {
    #[serde(rename = "currentCSV", skip_serializing_if = "String::is_empty")]
    pub current_csv: String,
    #[serde(rename = "installedCSV", skip_serializing_if = "String::is_empty")]
    pub installed_csv: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub state: String,
    pub install_plan_generation: Option<i64>,
    pub install_plan_ref: Option<Reference>,
    /// The older spelling of installPlanRef.
    pub installplan: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub catalog_health: Vec<CatalogHealth>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    pub last_updated: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogHealth {
    pub catalog_source_ref: Reference,
    pub healthy: bool,
    pub last_updated: Time,
}
