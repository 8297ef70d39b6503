//! When an object that is as the manifest says still holds up the release.

use evenkeel_model::{Condition, Conditions, Refusal};
use evenkeel_version_api::{Effect, OperatorStatus};
use evenkeel_version_payload::{Order, Role};
use serde::Deserialize;

pub const NOT_AVAILABLE: &str = "ClusterOperatorNotAvailable";
pub const DEGRADED: &str = "ClusterOperatorDegraded";
pub const NO_VERSIONS: &str = "ClusterOperatorNoVersions";
pub const UPDATING: &str = "ClusterOperatorUpdating";

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub effect: Effect,
    pub reason: &'static str,
    /// Follows the object's name.
    pub message: String,
}

impl Trouble {
    pub fn new(effect: Effect, reason: &'static str, message: impl Into<String>) -> Self {
        Self { effect, reason, message: message.into() }
    }

    pub fn refused(refusal: &Refusal) -> Self {
        let reason = match refusal.code {
            403 => "UpdatePayloadResourceForbidden",
            404 => "UpdatePayloadResourceNotFound",
            409 => "UpdatePayloadResourceConflict",
            400 | 422 => "UpdatePayloadResourceInvalid",
            // The server calls it its own error when a body does not fit the kind's schema.
            500 if refusal.message.contains("typed patch object") => "UpdatePayloadResourceInvalid",
            500 => "UpdatePayloadClusterError",
            _ => "UpdatePayloadFailed",
        };
        let effect = if reason == "UpdatePayloadClusterError" { Effect::FailLater } else { Effect::Fail };
        Self::new(effect, reason, format!("was refused: {refusal}"))
    }
}

/// What an object says of itself, after a colon.
fn words(condition: &Condition) -> String {
    [&condition.reason, &condition.message]
        .iter()
        .filter(|it| !it.is_empty())
        .map(|it| format!(": {it}"))
        .collect()
}

/// Without regard to versions.
pub fn operator_condition(actual: &OperatorStatus) -> Option<Trouble> {
    match (actual.conditions.get("Available"), actual.conditions.get("Degraded")) {
        (None, _) => Some(Trouble::new(Effect::Wait, NOT_AVAILABLE, "has not reported yet")),
        (Some(available), _) if !available.is_true() => {
            Some(Trouble::new(Effect::Fail, NOT_AVAILABLE, format!("is not available{}", words(available))))
        }
        (_, None) => Some(Trouble::new(Effect::FailLater, DEGRADED, "does not say whether it is degraded")),
        (_, Some(degraded)) if degraded.status != "False" => {
            Some(Trouble::new(Effect::FailLater, DEGRADED, format!("is degraded{}", words(degraded))))
        }
        _ => None,
    }
}

pub fn operator(
    expected: &OperatorStatus,
    actual: &OperatorStatus,
    order: Order,
    past_degraded: bool,
) -> Option<Trouble> {
    if expected.versions.is_empty() {
        return Some(Trouble::new(Effect::Fail, NO_VERSIONS, "does not declare expected versions"));
    }
    let behind = expected.versions.iter().filter(|it| actual.version_of(&it.name) != Some(&it.version));
    let behind: Vec<_> = behind.map(|it| format!("{} to {}", it.name, it.version)).collect();
    let updating = (!behind.is_empty() && order != Order::Install).then(|| {
        let progress =
            actual.conditions.get("Progressing").filter(|it| it.is_true()).map(words).unwrap_or_default();
        Trouble::new(Effect::Wait, UPDATING, format!("is updating {}{progress}", behind.join(", ")))
    });
    let trouble = match operator_condition(actual) {
        Some(degraded) if degraded.reason == DEGRADED && (order == Order::Install || past_degraded) => {
            updating.or(Some(Trouble { effect: Effect::Report, ..degraded }))
        }
        trouble => trouble.or(updating),
    };
    // Once the release is complete, there is nothing left to be patient for.
    trouble.map(|it| if order == Order::Reconcile { Trouble { effect: Effect::Fail, ..it } } else { it })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadStatus {
    conditions: Conditions,
}

impl Workload {
    pub fn trouble(&self, role: &Role) -> Option<Trouble> {
        let when =
            |kind: &str, status: &str| self.status.conditions.get(kind).filter(|it| it.status == status);
        let failed = |reason, what: &str, why| {
            Some(Trouble::new(Effect::Fail, reason, format!("{what}{}", words(why))))
        };
        if *role == Role::Job {
            return match (when("Complete", "True"), when("Failed", "True")) {
                (Some(_), _) => None,
                (_, Some(why)) => failed("UpdatePayloadFailed", "has failed", why),
                _ => Some(Trouble::new(Effect::Wait, "JobRunning", "has not finished")),
            };
        }
        match (when("ReplicaFailure", "True"), when("Available", "False"), when("Progressing", "False")) {
            (Some(why), ..) => failed("WorkloadNotProgressing", "cannot create its pods", why),
            (_, Some(why), Some(_)) => {
                failed("WorkloadNotAvailable", "is neither available nor progressing", why)
            }
            (.., Some(why)) if why.reason == "ProgressDeadlineExceeded" => {
                failed("WorkloadNotProgressing", "is not progressing", why)
            }
            _ => None,
        }
    }
}
