//! InstallPlans.

use evenkeel_model::{Conditions, Kind, Time, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Approval, Reference};

/// The objects that one install or update creates. It runs once it is approved.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InstallPlan {
    pub spec: PlanSpec,
    pub status: PlanStatus,
}

impl View for InstallPlan {
    const KIND: Kind = Kind::namespaced(crate::GROUP, "v1alpha1", "InstallPlan", "installplans");
}

impl InstallPlan {
    pub fn installs(&self, csv: &str) -> bool {
        self.spec.csvs.iter().any(|name| name == csv)
    }

    pub fn is_running(&self) -> bool {
        self.spec.approved && matches!(self.status.phase, PlanPhase::RequiresApproval | PlanPhase::Installing)
    }

    pub fn failure(&self) -> Option<&str> {
        let condition = self.status.conditions.get("Installed").filter(|it| !it.message.is_empty());
        (self.status.phase == PlanPhase::Failed)
            .then(|| condition.map_or(&*self.status.message, |it| &it.message))
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanSpec {
    #[serde(rename = "clusterServiceVersionNames")]
    pub csvs: Vec<String>,
    pub approval: Approval,
    /// Set this to let a Manual plan run.
    pub approved: bool,
    pub generation: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PlanPhase {
    RequiresApproval,
    Installing,
    Complete,
    Failed,
    #[default]
    #[serde(other)]
    Planning,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanStatus {
    pub phase: PlanPhase,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    pub catalog_sources: Vec<String>,
    #[serde(rename = "plan")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bundle_lookups: Vec<BundleLookup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attenuated_service_account_ref: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    /// The CSV that it is for.
    pub resolving: String,
    pub resource: StepResource,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    pub status: StepStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum StepStatus {
    NotPresent,
    Present,
    Created,
    NotCreated,
    WaitingForApi,
    UnsupportedResource,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StepResource {
    pub source_name: String,
    pub source_namespace: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    /// The object as JSON, unless it comes from a bundle's image.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manifest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleLookup {
    /// The bundle's image.
    pub path: String,
    /// The name of its CSV.
    pub identifier: String,
    pub replaces: String,
    pub catalog_source_ref: Reference,
    pub properties: String,
}
