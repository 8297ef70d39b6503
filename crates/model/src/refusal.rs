//! Requests that did not succeed.

use serde::Deserialize;

use crate::{Key, Time, Verb};

/// The server's `Status`. Code 0 means that no answer came.
#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub causes: Vec<Cause>,
    pub retry_after_seconds: Option<u32>,
}

#[derive(Clone, PartialEq, Deserialize, prost::Message)]
#[serde(default)]
pub struct Cause {
    #[prost(string, tag = "1")]
    pub reason: String,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(string, tag = "3")]
    pub field: String,
}

impl Refusal {
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    pub fn unanswered(message: impl Into<String>) -> Self {
        Self::new(0, "NoAnswer", message)
    }

    /// Whether a write that got this may have been carried out all the same.
    pub fn leaves_outcome_unknown(&self) -> bool {
        self.code == 0 || self.code >= 500
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    }
}

/// A step of a key's plan that failed, and that the key is backing off from.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub verb: Verb,
    /// For a generated name, this holds the prefix.
    pub target: Key,
    pub refusal: Refusal,
    pub at: Time,
}
