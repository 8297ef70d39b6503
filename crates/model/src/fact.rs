//! Facts that no watch delivers. The engine fetches them, and they enter the cache like objects.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{AnyProbe, DecodeError, Found, Kind, Refusal, Time};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// A GET of an API path with its query, already escaped.
    Read(String),
    /// A POST that stores nothing, such as a SubjectAccessReview.
    Review {
        path: String,
        body: Value,
    },
    File(PathBuf),
    Outside(AnyProbe),
}

/// A question, asked once for all the keys that have it and forgotten when none does. A failed
/// one is asked again with backoff.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub question: Question,
    pub refresh: Option<Duration>,
    pub epoch: String,
    /// Whose credentials ask. The engine fills it in with the controller's account.
    pub account: Option<&'static str>,
}

impl Query {
    fn new(question: Question) -> Self {
        Self { question, refresh: None, epoch: String::new(), account: None }
    }

    pub fn read(path: impl Into<String>) -> Self {
        Self::new(Question::Read(path.into()))
    }

    pub fn review(kind: Kind, body: Value) -> Self {
        Self::new(Question::Review { path: kind.path("", ""), body })
    }

    /// A local file, read again every two seconds.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Question::File(path.into())).every(Duration::from_secs(2))
    }

    /// Asks again this often. Keys are woken only by an answer that differs.
    #[must_use]
    pub fn every(self, period: Duration) -> Self {
        Self { refresh: Some(period), ..self }
    }

    /// Makes this a new question whenever `epoch` changes: pass the version of what it is about.
    #[must_use]
    pub fn as_of(self, epoch: impl ToString) -> Self {
        Self { epoch: epoch.to_string(), ..self }
    }
}

#[derive(Clone)]
pub struct Answer {
    pub at: Time,
    /// Empty for a probe that succeeded.
    pub result: Result<Bytes, Refusal>,
    pub found: Option<Arc<dyn Found>>,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_json::from_slice(self.result.as_ref().map_err(Refusal::clone)?)
            .map_err(|error| Refusal::unanswered(format!("the answer has {}", DecodeError::from(error))))
    }

    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        self.result == other.result
            && self.found.as_deref().zip(other.found.as_deref()).is_none_or(|(a, b)| a.equals(b))
    }
}
