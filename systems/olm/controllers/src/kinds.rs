//! Other people's kinds.

use evenkeel_model::{Conditions, Kind, Object, View, World};
use serde::Deserialize;
use serde_json::Value;

pub use evenkeel_definitions::DEFINITIONS as CRD;

const ADMISSION: &str = "admissionregistration.k8s.io";
const OPENSHIFT: &str = "config.openshift.io";

pub const NAMESPACE: Kind = Kind::cluster_scoped("", "v1", "Namespace", "namespaces");
pub const ACCOUNT: Kind = Kind::namespaced("", "v1", "ServiceAccount", "serviceaccounts");
pub const CONFIG_MAP: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
pub const SECRET: Kind = Kind::namespaced("", "v1", "Secret", "secrets");
pub const SERVICE: Kind = Kind::namespaced("", "v1", "Service", "services");
pub const API_SERVICE: Kind =
    Kind::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices");
pub const VALIDATING: Kind = Kind::cluster_scoped(
    ADMISSION,
    "v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
pub const MUTATING: Kind =
    Kind::cluster_scoped(ADMISSION, "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
pub const PROXY: Kind = Kind::cluster_scoped(OPENSHIFT, "v1", "Proxy", "proxies");
pub const CLUSTER_OPERATOR: Kind =
    Kind::cluster_scoped(OPENSHIFT, "v1", "ClusterOperator", "clusteroperators");
pub const CLUSTER_VERSION: Kind = Kind::cluster_scoped(OPENSHIFT, "v1", "ClusterVersion", "clusterversions");

/// An operator's.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub spec: Replicas,
    pub status: DeploymentStatus,
}

impl View for Deployment {
    const KIND: Kind = Kind::namespaced("apps", "v1", "Deployment", "deployments");
    const LABEL_SELECTOR: Option<&'static str> = Some("olm.owner");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Replicas {
    pub replicas: i64,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentStatus {
    observed_generation: i64,
    replicas: i64,
    updated_replicas: i64,
    conditions: Conditions,
}

/// What keeps a Deployment from counting as healthy.
pub fn ailment(deployment: &Object<Deployment>) -> Option<&'static str> {
    let status = &deployment.status;
    let is_rolled_out = status.observed_generation >= deployment.meta.generation
        && status.updated_replicas >= deployment.spec.replicas.max(status.replicas);
    if status.conditions.get("Progressing").is_some_and(|it| it.reason == "ProgressDeadlineExceeded") {
        Some("has passed its progress deadline")
    } else if !is_rolled_out || !status.conditions.is_true("Available") {
        Some("does not have its pods up to date and available")
    } else {
        None
    }
}

/// One that serves a catalog.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CatalogPod {
    pub status: PodStatus,
}

impl View for CatalogPod {
    const KIND: Kind = Kind::namespaced("", "v1", "Pod", "pods");
    const LABEL_SELECTOR: Option<&'static str> = Some("olm.catalogSource");
    const KEEPS_TEXT: bool = false;
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    pub phase: String,
    pub conditions: Conditions,
}

/// Of a ConfigMap or a Secret.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Data {
    pub data: evenkeel_model::StringMap,
}

impl Data {
    pub fn decoded(&self, field: &str) -> Option<Vec<u8>> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, self.data.get(field)?).ok()
    }
}

pub fn serves(world: &World, group: &str, version: &str, kind: &str) -> bool {
    let mut kinds = world.catalog().resources().iter().map(|it| it.kind);
    kinds.any(|it| (it.name, it.version, it.group) == (kind, version, group))
}

/// Without its pre-release, which distributions use for their own marks.
pub fn kubernetes_version(world: &World) -> Option<evenkeel_olm_catalog::Version> {
    let query = evenkeel_model::Query::read("/version").every(std::time::Duration::from_secs(300));
    let answer: Value = world.ask(query)?.json().ok()?;
    answer["gitVersion"].as_str()?.split(['-', '+']).next()?.parse().ok()
}

/// A list's items, or none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
