//! The release that a cluster should run, and how far it is with that.

use evenkeel_model::{Conditions, Kind, Time, View, or_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClusterVersion {
    pub spec: Spec,
    pub status: Status,
}

impl View for ClusterVersion {
    const KIND: Kind = crate::config_kind("ClusterVersion", "clusterversions");
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// A UUID that names the cluster to the update service.
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    /// The update service's channel. Without one, no updates are looked for.
    pub channel: String,
    /// The URL of the update service.
    pub upstream: String,
    pub desired_update: Option<Update>,
    pub overrides: Vec<Override>,
    pub capabilities: CapabilitiesSpec,
}

/// The release to move to: an available update by its version, or any by its image.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Update {
    pub version: String,
    pub image: String,
    /// Goes ahead in spite of the signature and the preconditions.
    pub force: bool,
    /// Multi moves to the multi-architecture release of the same version.
    pub architecture: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Override {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Leaves the object as it is.
    pub unmanaged: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CapabilitiesSpec {
    pub baseline_capability_set: String,
    pub additional_enabled_capabilities: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub desired: Release,
    /// Newest first.
    pub history: Vec<HistoryEntry>,
    pub observed_generation: i64,
    pub version_hash: String,
    pub capabilities: Capabilities,
    pub conditions: Conditions,
    #[serde(deserialize_with = "or_default")]
    pub available_updates: Vec<Release>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditional_updates: Vec<ConditionalUpdate>,
}

impl Status {
    pub fn last_completed(&self) -> Option<&HistoryEntry> {
        self.history.iter().find(|entry| entry.is_completed())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Release {
    pub version: String,
    pub image: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<String>,
}

impl Release {
    /// `metadata` is that of a graph's node, or of a payload's `release-metadata`.
    pub fn described(version: &str, image: &str, metadata: &Value) -> Self {
        let text = |name: &str| metadata[name].as_str().unwrap_or_default();
        let channels = text("io.openshift.upgrades.graph.release.channels").split(',');
        let mut channels: Vec<_> = channels.filter(|it| !it.is_empty()).map(str::to_owned).collect();
        channels.sort();
        channels.dedup();
        Self { version: version.to_owned(), image: image.to_owned(), url: text("url").to_owned(), channels }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryEntry {
    /// Partial or Completed.
    pub state: String,
    pub started_time: Option<Time>,
    pub completion_time: Option<Time>,
    pub version: String,
    pub image: String,
    pub verified: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub accepted_risks: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl HistoryEntry {
    pub const COMPLETED: &str = "Completed";
    pub const PARTIAL: &str = "Partial";

    pub fn is_completed(&self) -> bool {
        self.state == Self::COMPLETED
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Capabilities {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub enabled_capabilities: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known_capabilities: Vec<String>,
}

/// An update that is recommended only where none of its risks applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConditionalUpdate {
    pub release: Release,
    pub risks: Vec<Risk>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Risk {
    pub name: String,
    pub url: String,
    pub message: String,
    /// The first that can be evaluated decides.
    pub matching_rules: Vec<MatchingRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MatchingRule {
    /// Always or PromQL.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promql: Option<PromQl>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PromQl {
    pub promql: String,
}
