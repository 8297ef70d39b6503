//! Operators, OperatorConditions and the OLMConfig.

use evenkeel_model::{Condition, Conditions, Kind, Selector, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lists the objects that make up one package in one namespace.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Operator {
    pub status: OperatorStatus,
}

impl View for Operator {
    const KIND: Kind = Kind::cluster_scoped(crate::GROUP, "v1", "Operator", "operators");
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperatorStatus {
    pub components: Components,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Components {
    pub label_selector: Selector,
    pub refs: Vec<Component>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Component {
    #[serde(flatten)]
    pub object: crate::Reference,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

/// What an operator says of itself. Upgradeable=False holds its updates.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperatorCondition {
    pub spec: ConditionSpec,
    pub status: ConditionsStatus,
}

impl View for OperatorCondition {
    const KIND: Kind = Kind::namespaced(crate::GROUP, "v2", "OperatorCondition", "operatorconditions");
}

impl OperatorCondition {
    pub fn objection_to_upgrade(&self) -> Option<&Condition> {
        let lists = [&self.spec.overrides, &self.spec.conditions, &self.status.conditions];
        lists.into_iter().find_map(|list| list.get("Upgradeable")).filter(|it| !it.is_true())
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConditionSpec {
    /// Set by the operator.
    pub conditions: Conditions,
    /// Set by an admin, and go before the operator's.
    pub overrides: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConditionsStatus {
    pub conditions: Conditions,
}

/// Settings for the whole cluster. Only the one named cluster counts.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OlmConfig {
    pub spec: ConfigSpec,
    pub status: ConditionsStatus,
}

impl View for OlmConfig {
    const KIND: Kind = Kind::cluster_scoped(crate::GROUP, "v1", "OLMConfig", "olmconfigs");
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigSpec {
    pub features: Features,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Features {
    /// Stops copying the CSVs of operators that serve all namespaces.
    #[serde(rename = "disableCopiedCSVs")]
    pub disable_copied_csvs: bool,
}
