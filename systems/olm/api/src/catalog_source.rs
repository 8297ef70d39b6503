//! CatalogSources.

use evenkeel_model::{Conditions, Kind, StringMap, Time, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const READY: &str = "READY";

/// Where a catalog of operators comes from.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CatalogSource {
    pub spec: CatalogSpec,
    pub status: CatalogStatus,
}

impl View for CatalogSource {
    const KIND: Kind = Kind::namespaced(crate::GROUP, "v1alpha1", "CatalogSource", "catalogsources");
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogSpec {
    /// grpc, with an image or an address; or configmap or internal, with a configMap.
    pub source_type: String,
    pub image: String,
    pub address: String,
    pub config_map: String,
    /// Dependencies come from catalogs of higher priority first.
    pub priority: i64,
    /// Pull secrets in this namespace, for the catalog and its bundles.
    pub secrets: Vec<String>,
    pub display_name: String,
    pub publisher: String,
    pub grpc_pod_config: PodConfig,
    pub update_strategy: UpdateStrategy,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodConfig {
    pub node_selector: Option<StringMap>,
    pub tolerations: Vec<Value>,
    pub affinity: Value,
    pub priority_class_name: Option<String>,
    pub security_context_config: String,
    pub memory_target: Value,
    pub extract_content: ExtractContent,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtractContent {
    pub catalog_dir: String,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    pub registry_poll: Option<RegistryPoll>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegistryPoll {
    /// How often to look for a new image, such as 15m.
    pub interval: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogStatus {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub connection_state: Option<ConnectionState>,
    pub config_map_reference: Option<crate::Reference>,
    pub registry_service: Option<RegistryService>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl CatalogStatus {
    pub fn state(&self) -> &str {
        self.connection_state.as_ref().map_or("", |it| &it.last_observed_state)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectionState {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub address: String,
    pub last_observed_state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_connect: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryService {
    pub protocol: String,
    pub service_name: String,
    pub service_namespace: String,
    pub port: String,
}
