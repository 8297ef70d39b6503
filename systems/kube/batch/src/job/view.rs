//! Jobs.

use evenkeel_model::{Condition, Conditions, Kind, Selector, Time, View};
use serde::{Deserialize, Serialize};

use super::policies::{PodFailurePolicy, SuccessPolicy};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Job {
    pub spec: Spec,
    pub status: Status,
}

impl View for Job {
    const KIND: Kind = Kind::namespaced("batch", "v1", "Job", "jobs");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub parallelism: usize,
    pub completions: Option<usize>,
    pub completion_mode: Option<String>,
    pub active_deadline_seconds: Option<i64>,
    pub backoff_limit: usize,
    pub backoff_limit_per_index: Option<usize>,
    pub max_failed_indexes: Option<usize>,
    pub pod_failure_policy: Option<PodFailurePolicy>,
    pub success_policy: SuccessPolicy,
    pub pod_replacement_policy: String,
    pub selector: Selector,
    pub suspend: bool,
    pub managed_by: Option<String>,
    pub ttl_seconds_after_finished: Option<i64>,
    template: Template,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Template {
    spec: TemplateSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateSpec {
    restart_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Conditions,
    pub start_time: Option<Time>,
    pub completion_time: Option<Time>,
    pub active: usize,
    pub ready: Option<usize>,
    pub terminating: Option<usize>,
    pub succeeded: usize,
    pub failed: usize,
    pub completed_indexes: String,
    pub failed_indexes: Option<String>,
    #[serde(rename = "uncountedTerminatedPods")]
    pub uncounted: Option<Uncounted>,
}

/// The UIDs of pods whose end is on record, but that may still have their finalizer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uncounted {
    pub succeeded: Vec<String>,
    pub failed: Vec<String>,
}

impl Status {
    pub fn holding(&self, kind: &str) -> Option<&Condition> {
        self.conditions.get(kind).filter(|condition| condition.is_true())
    }
}

impl Job {
    /// The `Complete` or `Failed` condition of a finished Job.
    pub fn ending(&self) -> Option<&Condition> {
        self.status.holding("Complete").or_else(|| self.status.holding("Failed"))
    }

    pub fn is_finished(&self) -> bool {
        self.ending().is_some()
    }
}

impl Spec {
    pub fn is_indexed(&self) -> bool {
        self.completion_mode.as_deref() == Some("Indexed")
    }

    pub fn restarts_in_place(&self) -> bool {
        self.template.spec.restart_policy == "OnFailure"
    }

    /// Whether a deleted pod is neither counted nor replaced until its containers have ended.
    pub fn awaits_termination(&self) -> bool {
        self.pod_replacement_policy == "Failed" || self.pod_failure_policy.is_some()
    }

    /// The other program that runs this Job, if there is one.
    pub fn outside_manager(&self) -> Option<&str> {
        self.managed_by.as_deref().filter(|manager| *manager != "kubernetes.io/job-controller")
    }
}
