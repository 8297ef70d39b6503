//! PodDisruptionBudgets.

use std::collections::BTreeMap;

use evenkeel_kube_api::IntOrString;
use evenkeel_model::{Conditions, Kind, Selector, Time, View};
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub spec: BudgetSpec,
    pub status: BudgetStatus,
}

impl View for Budget {
    const KIND: Kind = Kind::namespaced("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    /// Without one, no pod is selected.
    pub selector: Option<Selector>,
    pub min_available: Option<IntOrString>,
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub observed_generation: i64,
    pub disrupted_pods: BTreeMap<String, Time>,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    pub conditions: Conditions,
}
