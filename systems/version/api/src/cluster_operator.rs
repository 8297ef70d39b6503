//! What a component of the release says of itself.

use evenkeel_model::{Conditions, Kind, View, or_default};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClusterOperator {
    pub spec: Map<String, Value>,
    pub status: OperatorStatus,
}

impl View for ClusterOperator {
    const KIND: Kind = crate::config_kind("ClusterOperator", "clusteroperators");
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorStatus {
    pub conditions: Conditions,
    #[serde(deserialize_with = "or_default")]
    pub versions: Vec<OperandVersion>,
    /// What to look at when the component is in trouble.
    #[serde(deserialize_with = "or_default")]
    pub related_objects: Vec<Map<String, Value>>,
}

impl OperatorStatus {
    pub fn version_of(&self, name: &str) -> Option<&str> {
        self.versions.iter().find(|it| it.name == name).map(|it| it.version.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperandVersion {
    pub name: String,
    pub version: String,
}
