//! Following every version of a resource's objects.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::api::Api;
use crate::objects::text;
use crate::transport::{RETRY_PAUSE, RUNTIME};

/// One version of an object.
#[derive(Clone, Debug)]
pub struct Change {
    pub object: Value,
    /// The object is gone, and this was its last state.
    pub deleted: bool,
}

/// Ends the watch when dropped.
pub struct Watch(JoinHandle<()>);

impl Watch {
    /// Panics if the server could not resume the watch, as after its restart.
    #[track_caller]
    pub fn assert_unbroken(&self) {
        assert!(!self.0.is_finished(), "the watch expired, so changes are missing");
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Recording {
    changes: Arc<Mutex<Vec<Change>>>,
    watch: Watch,
}

impl Recording {
    /// The objects that existed at the start, then every change so far, in order.
    #[track_caller]
    pub fn changes(&self) -> Vec<Change> {
        self.watch.assert_unbroken();
        self.changes.lock().clone()
    }
}

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Value,
}

impl Api {
    #[track_caller]
    pub fn record(&self, resource: &str) -> Recording {
        let changes = Arc::<Mutex<Vec<Change>>>::default();
        let sink = changes.clone();
        Recording { changes, watch: self.watch(resource, move |change| sink.lock().push(change)) }
    }

    /// Reports what exists, then each change from another thread. `report` must not call the API.
    #[track_caller]
    pub fn watch(&self, resource: &str, mut report: impl FnMut(Change) + Send + 'static) -> Watch {
        // A new kind's watch cache must be there before the list, or it cannot go back to the list's version.
        let from_cache = "resourceVersion=0&fieldSelector=metadata.name%3Dnone";
        self.request("GET", &format!("{}?{from_cache}", self.path(resource, "")), Value::Null).success();
        let (existing, mut version) = self.list_by(resource, "labelSelector", "");
        existing.into_iter().for_each(|object| report(Change { object, deleted: false }));
        let (transport, path) = (self.transport.clone(), self.path(resource, ""));
        Watch(RUNTIME.spawn(async move {
            loop {
                let path = format!("{path}?watch=1&allowWatchBookmarks=true&resourceVersion={version}");
                if let Ok(lines) = transport.lines(&path).await {
                    let mut lines = pin!(lines);
                    while let Some(Ok(line)) = lines.next().await {
                        let Ok(WatchEvent { r#type, object }) = serde_json::from_str(&line) else { break };
                        if r#type == "ERROR" {
                            return;
                        }
                        version = text(&object["metadata"]["resourceVersion"]).into();
                        if r#type != "BOOKMARK" {
                            report(Change { object, deleted: r#type == "DELETED" });
                        }
                    }
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }))
    }
}
