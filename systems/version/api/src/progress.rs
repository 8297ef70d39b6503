//! How far each level is, and what holds it up.
//!
//! Upstream's definition of ClusterVersion has no field for this, so it is the JSON message of a
//! condition, which is there only while the release is unsettled. It lets `why` and `release status`
//! do without the release, and lets timers outlast a restart.

use std::collections::BTreeSet;
use std::fmt;

use evenkeel_model::{Condition, Time};
use serde::{Deserialize, Serialize};

use crate::Status;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The release that this is about.
    pub image: String,
    pub levels: Vec<LevelProgress>,
    pub holdups: Vec<Holdup>,
    /// Capabilities that the update enabled, which the definition may not allow in the status yet.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub claimed: BTreeSet<String>,
    /// The deletions and Jobs that are done, by their manifests' digests. The cluster does not show
    /// that once an object has been made again, or a Job has cleared itself away.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub spent: BTreeSet<u64>,
    /// When this last changed.
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LevelProgress {
    pub level: String,
    pub done: usize,
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holdup {
    pub level: String,
    pub object: Reference,
    pub effect: Effect,
    pub reason: String,
    /// Follows the object's name.
    pub message: String,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// It takes time, and nothing is wrong.
    Wait,
    /// A failure if it lasts.
    FailLater,
    Fail,
    /// A failure that holds up nothing.
    Report,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Reference {
    pub fn is_operator(&self) -> bool {
        self.kind == "ClusterOperator" && self.group == "config.openshift.io"
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

impl Progress {
    pub const CONDITION: &str = "EvenkeelProgress";

    /// `None` also for one that was left behind when another operator took over.
    pub fn of(status: &Status) -> Option<Self> {
        let progress: Self = serde_json::from_str(&status.conditions.get(Self::CONDITION)?.message).ok()?;
        (progress.image == status.desired.image).then_some(progress)
    }

    pub fn to_condition(&self, now: Time) -> Condition {
        let message = serde_json::to_string(self).unwrap_or_default();
        Condition::new(Self::CONDITION, true, "Unsettled", message, now)
    }

    /// Manifests done, and manifests in all.
    pub fn count(&self) -> (usize, usize) {
        self.levels.iter().fold((0, 0), |(done, total): (usize, usize), level| {
            (done.saturating_add(level.done), total.saturating_add(level.total))
        })
    }
}
