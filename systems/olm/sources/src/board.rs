//! What planners have worked out, left where this process's port can serve it.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{Key, Pending, Probe, Time};
use parking_lot::{Mutex, MutexGuard};

use crate::Snapshot;

#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<Notes>>);

#[derive(Default)]
pub struct Notes {
    /// In OpenMetrics' text format, without its last line.
    pub metrics: String,
    /// `None` until the CatalogSources have been listed.
    pub listings: Option<Arc<[Listing]>>,
    /// The namespaces that do not see the global catalogs.
    pub secluded: BTreeSet<String>,
    /// A certificate and its key, in PEM.
    pub certificate: Option<[Vec<u8>; 2]>,
    pub snapshots: u64,
    pub resolved: (u64, Duration),
    pub unresolved: (u64, Duration),
}

impl Board {
    pub fn lock(&self) -> MutexGuard<'_, Notes> {
        self.0.lock()
    }

    /// The planners' metrics and the probes' own.
    pub fn metrics(&self) -> String {
        const SNAPSHOTS: &str = "catalog_source_snapshots";
        const DURATION: &str = "olm_resolution_duration_seconds";
        let notes = self.lock();
        let outcomes =
            [("succeeded", notes.resolved), ("failed", notes.unresolved)].map(|(outcome, (count, time))| {
                let (label, seconds) = (format!("{{outcome=\"{outcome}\"}}"), time.as_secs_f64());
                format!("{DURATION}_sum{label} {seconds}\n{DURATION}_count{label} {count}\n")
            });
        let snapshots = format!("# TYPE {SNAPSHOTS} counter\n{SNAPSHOTS}_total {}\n", notes.snapshots);
        format!("{}{snapshots}# TYPE {DURATION} summary\n{}", notes.metrics, outcomes.concat())
    }
}

/// A catalog, with what its PackageManifests say of their source.
#[derive(Clone, Hash)]
pub struct Listing {
    pub source: Key,
    pub created: Time,
    pub labels: Vec<(String, String)>,
    pub display_name: String,
    pub publisher: String,
    pub snapshot: Snapshot,
}

/// A probe and not an effect, since it touches only this process, and a standby serves too.
pub struct Post<T> {
    pub board: Board,
    pub value: T,
    pub place: fn(&mut Notes, T),
}

/// Each type of value has one place.
impl<T: Hash> Hash for Post<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl<T: Clone + Hash + Send + Sync + 'static> Probe for Post<T> {
    type Found = ();

    fn fetch(self: Arc<Self>) -> Pending<()> {
        Box::pin(async move {
            (self.place)(&mut self.board.lock(), self.value.clone());
            Ok(())
        })
    }
}
