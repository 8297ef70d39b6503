//! A summary of each object of a resource, kept by a watch: waiting on it costs the API server nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use evenkeel_harness::{Api, ManagerProcess, Value, Watch, name_of, secs};
use parking_lot::{Condvar, Mutex};

use crate::bench::PATIENCE;

/// By name, which the workloads keep unique across namespaces.
pub type Summaries<T> = HashMap<String, T>;

struct Seen<T> {
    summaries: Summaries<T>,
    last_change: Instant,
}

pub struct Mirror<T> {
    shared: Arc<(Mutex<Seen<T>>, Condvar)>,
    watch: Watch,
}

impl<T: PartialEq + Send + 'static> Mirror<T> {
    pub fn new(api: &Api, resource: &str, summarize: fn(&Value) -> T) -> Self {
        let seen = Seen { summaries: HashMap::new(), last_change: Instant::now() };
        let shared = Arc::new((Mutex::new(seen), Condvar::new()));
        let sink = shared.clone();
        let watch = api.watch(resource, move |change| {
            let name = name_of(&change.object);
            let summary = (!change.deleted).then(|| summarize(&change.object));
            let mut seen = sink.0.lock();
            if seen.summaries.get(name) != summary.as_ref() {
                match summary {
                    Some(summary) => seen.summaries.insert(name.into(), summary),
                    None => seen.summaries.remove(name),
                };
                seen.last_change = Instant::now();
                sink.1.notify_all();
            }
        });
        Self { shared, watch }
    }

    /// Waits for a state that `manager` brings about, and returns the time of the change that completed it.
    #[track_caller]
    pub fn wait(&self, manager: &ManagerProcess, reached: impl Fn(&Summaries<T>) -> bool) -> Instant {
        let start = Instant::now();
        let mut seen = self.shared.0.lock();
        while !reached(&seen.summaries) {
            assert!(start.elapsed() < PATIENCE, "the work did not finish within {PATIENCE:?}");
            manager.assert_running();
            self.watch.assert_unbroken();
            self.shared.1.wait_for(&mut seen, secs(1));
        }
        seen.last_change
    }
}
