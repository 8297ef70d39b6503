//! Status conditions, in the one shape that covers every kind's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Fields that we do not know, kept because the list is written back whole.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>, now: Time) -> Self {
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.into(),
            last_transition_time: Some(now.whole_seconds()),
            ..Self::default()
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(#[serde(deserialize_with = "crate::or_default")] pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(Condition::is_true)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds or replaces in place. One that says the same is left alone, times included, and the
    /// transition time moves only with the status.
    pub fn set(&mut self, mut new: Condition) {
        let Some(old) = self.0.iter_mut().find(|old| old.kind == new.kind) else {
            return self.0.push(new);
        };
        if old.status == new.status {
            if (&old.reason, &old.message, old.observed_generation)
                == (&new.reason, &new.message, new.observed_generation)
            {
                return;
            }
            new.last_transition_time = old.last_transition_time;
        }
        new.rest = std::mem::take(&mut old.rest);
        *old = new;
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }
}
