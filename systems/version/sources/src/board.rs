//! Where a planner's metrics wait to be scraped.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use evenkeel_model::{Effect, Pending, Probe, Topic};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    text: String,
    retrieved_second: Option<i64>,
}

/// A process has one, so it tells no two probes apart.
impl Hash for Board {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Board {
    /// In OpenMetrics' text format, without its last line.
    pub fn text(&self) -> String {
        const RETRIEVAL: &str = "cluster_version_operator_update_retrieval_timestamp_seconds";
        let notes = self.0.lock();
        let retrieval = notes
            .retrieved_second
            .map(|at| format!("# TYPE {RETRIEVAL} gauge\n{RETRIEVAL}{{name=\"\"}} {at}\n"));
        notes.text.clone() + &retrieval.unwrap_or_default()
    }

    /// Until there is a first retrieval, its alert counts from the first metrics.
    fn post(&self, text: &str) {
        let mut notes = self.0.lock();
        text.clone_into(&mut notes.text);
        notes.retrieved_second.get_or_insert_with(|| jiff::Timestamp::now().as_second());
    }

    pub(crate) fn note_retrieval(&self) {
        self.0.lock().retrieved_second = Some(jiff::Timestamp::now().as_second());
    }
}

/// Finds the hash of what is on the board.
#[derive(Hash)]
pub struct Posted(pub Board);

impl Probe for Posted {
    type Found = Topic;

    fn fetch(self: Arc<Self>) -> Pending<Topic> {
        Box::pin(async move { Ok(Topic::of(&self.0.0.lock().text)) })
    }
}

pub struct Post(pub Board, pub String);

impl Effect for Post {
    fn describe(&self) -> Value {
        json!({"metrics": self.1})
    }

    fn perform(self: Arc<Self>) -> Pending<()> {
        Box::pin(async move {
            self.0.post(&self.1);
            Ok(())
        })
    }
}
