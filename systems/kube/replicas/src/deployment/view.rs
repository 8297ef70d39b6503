//! Deployments.

use evenkeel_kube_api::IntOrString;
use evenkeel_model::{Conditions, Kind, Selector, View};
use serde::{Deserialize, Serialize};

use crate::template::TemplateSummary;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub spec: Spec,
    pub status: Status,
}

impl View for Deployment {
    const KIND: Kind = Kind::namespaced("apps", "v1", "Deployment", "deployments");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub selector: Selector,
    pub template: TemplateSummary,
    pub strategy: Strategy,
    pub min_ready_seconds: i32,
    pub revision_history_limit: Option<i32>,
    pub paused: bool,
    pub progress_deadline_seconds: Option<i32>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: StrategyKind,
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub enum StrategyKind {
    #[default]
    RollingUpdate,
    Recreate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: IntOrString,
    pub max_unavailable: IntOrString,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i64,
    pub updated_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub unavailable_replicas: i64,
    pub terminating_replicas: Option<i64>,
    pub conditions: Conditions,
    pub collision_count: Option<i32>,
}

/// The numbers of pods between which a rollout must stay.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub desired: i64,
    pub max_total: i64,
    pub min_available: i64,
}

impl Spec {
    pub fn is_rolling(&self) -> bool {
        self.strategy.kind == StrategyKind::RollingUpdate
    }

    pub fn bounds(&self) -> Bounds {
        let desired = i64::from(self.replicas);
        if !self.is_rolling() {
            return Bounds { desired, max_total: desired, min_available: desired };
        }
        let RollingUpdate { max_surge, max_unavailable } = &self.strategy.rolling_update;
        let surge = i64::from(max_surge.of_rounded_up(self.replicas).unwrap_or(0));
        let unavailable = i64::from(max_unavailable.of_rounded_down(self.replicas).unwrap_or(0));
        // With both rounded to nothing, no pod could ever be replaced.
        let unavailable = if surge == 0 { unavailable.max(1) } else { unavailable };
        Bounds { desired, max_total: desired + surge, min_available: (desired - unavailable).max(0) }
    }

    /// The largest value stands for no deadline.
    pub fn progress_deadline(&self) -> Option<i64> {
        self.progress_deadline_seconds.filter(|seconds| *seconds != i32::MAX).map(i64::from)
    }
}
