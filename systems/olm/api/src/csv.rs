//! ClusterServiceVersions, and their copies.

use evenkeel_model::{Kind, StringMap, Time, Topic, View, or_default};
use evenkeel_olm_catalog::Api;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// One version of an operator: how to run it, and what it provides and needs.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Csv {
    pub spec: CsvSpec,
    pub status: CsvStatus,
}

impl View for Csv {
    const KIND: Kind =
        Kind::namespaced(crate::GROUP, "v1alpha1", "ClusterServiceVersion", "clusterserviceversions");
    const LABEL_SELECTOR: Option<&'static str> = Some("!olm.copiedFrom");
}

/// There may be one in every namespace for every operator, so next to nothing of it is kept.
#[derive(Debug, PartialEq, Deserialize)]
pub struct CsvCopy {
    #[serde(default, deserialize_with = "fingerprint")]
    pub spec: Option<Topic>,
    #[serde(default)]
    pub status: CopyStatus,
}

impl View for CsvCopy {
    const KIND: Kind = Csv::KIND;
    const LABEL_SELECTOR: Option<&'static str> = Some("olm.copiedFrom");
    const KEEPS_TEXT: bool = false;
}

/// The server writes equal values as equal text.
fn fingerprint<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Topic>, D::Error> {
    Box::<RawValue>::deserialize(from).map(|raw| Some(Topic::of(raw.get())))
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CopyStatus {
    pub phase: Phase,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CsvSpec {
    pub version: String,
    pub replaces: String,
    pub min_kube_version: String,
    #[serde(deserialize_with = "or_default")]
    pub install_modes: Vec<InstallMode>,
    pub install: Install,
    #[serde(rename = "customresourcedefinitions", deserialize_with = "or_default")]
    pub crds: Apis,
    #[serde(rename = "apiservicedefinitions", deserialize_with = "or_default")]
    pub api_services: Apis,
    #[serde(rename = "nativeAPIs", deserialize_with = "or_default")]
    pub native_apis: Vec<ApiDescription>,
    #[serde(rename = "webhookdefinitions", deserialize_with = "or_default")]
    pub webhooks: Vec<Webhook>,
}

impl CsvSpec {
    pub fn owned(&self) -> impl Iterator<Item = &ApiDescription> {
        self.crds.owned.iter().chain(&self.api_services.owned)
    }

    pub fn required(&self) -> impl Iterator<Item = &ApiDescription> {
        self.crds.required.iter().chain(&self.api_services.required)
    }

    /// The CRDs that its webhooks convert.
    pub fn converted(&self) -> impl Iterator<Item = &String> {
        self.webhooks.iter().flat_map(|it| &it.conversion_crds)
    }

    pub fn converts(&self, definition: &str) -> bool {
        self.converted().any(|it| it == definition)
    }

    pub fn supports(&self, mode: &str) -> bool {
        self.install_modes.iter().any(|it| it.kind == mode && it.supported)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InstallMode {
    #[serde(rename = "type")]
    pub kind: String,
    pub supported: bool,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Install {
    pub strategy: String,
    pub spec: Strategy,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(deserialize_with = "or_default")]
    pub deployments: Vec<DeploymentSpec>,
    #[serde(deserialize_with = "or_default")]
    pub permissions: Vec<Permission>,
    #[serde(deserialize_with = "or_default")]
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeploymentSpec {
    pub name: String,
    pub label: StringMap,
    pub spec: Value,
}

/// The fields are in Go's order, as roles are named after a hash of this.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(description = "")]
pub struct Permission {
    pub service_account_name: String,
    #[serde(deserialize_with = "or_default")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    #[serde(deserialize_with = "or_default")]
    pub verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub resource_names: Vec<String>,
    #[serde(
        rename = "nonResourceURLs",
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "or_default"
    )]
    pub urls: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Apis {
    #[serde(deserialize_with = "or_default")]
    pub owned: Vec<ApiDescription>,
    #[serde(deserialize_with = "or_default")]
    pub required: Vec<ApiDescription>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiDescription {
    /// A CRD's name, or the plural of an API service's kind.
    pub name: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    pub deployment_name: String,
    pub container_port: i64,
}

impl ApiDescription {
    pub fn plural_and_group(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or((&self.name, &self.group))
    }

    pub fn api(&self) -> Api {
        Api {
            group: self.plural_and_group().1.to_owned(),
            version: self.version.clone(),
            kind: self.kind.clone(),
        }
    }

    pub fn api_service_name(&self) -> String {
        format!("{}.{}", self.version, self.group)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    /// ValidatingAdmissionWebhook, MutatingAdmissionWebhook or ConversionWebhook.
    #[serde(rename = "type")]
    pub kind: String,
    pub generate_name: String,
    pub deployment_name: String,
    pub container_port: i64,
    pub target_port: Value,
    pub webhook_path: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub rules: Vec<Value>,
    pub failure_policy: Option<String>,
    pub match_policy: Option<String>,
    pub reinvocation_policy: Option<String>,
    pub side_effects: Option<String>,
    pub timeout_seconds: Option<i64>,
    pub object_selector: Value,
    #[serde(deserialize_with = "or_default")]
    pub admission_review_versions: Vec<String>,
    #[serde(rename = "conversionCRDs", deserialize_with = "or_default")]
    pub conversion_crds: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    InstallReady,
    Installing,
    Succeeded,
    Failed,
    Replacing,
    Deleting,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CsvStatus {
    #[serde(flatten)]
    pub now: Stage,
    /// The latest stages, oldest first.
    pub conditions: Vec<Stage>,
    pub requirement_status: Vec<RequirementStatus>,
    pub certs_last_updated: Option<Time>,
    pub certs_rotate_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stage {
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    pub last_update_time: Option<Time>,
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequirementStatus {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub status: String,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependents: Vec<Dependent>,
}

impl RequirementStatus {
    pub fn is_met(&self) -> bool {
        self.status == "Present"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dependent {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub status: String,
    pub message: String,
}
