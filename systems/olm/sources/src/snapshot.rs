//! A catalog as it was read at one time.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use evenkeel_model::{Pending, Probe, StringMap, Topic};
use evenkeel_olm_catalog::{Catalog, from_config_map};

/// Known by what it was read from, so that comparing two costs nothing.
#[derive(Clone)]
pub struct Snapshot {
    origin: Topic,
    pub catalog: Arc<Catalog>,
}

impl Snapshot {
    pub fn new(origin: impl Hash, catalog: Catalog) -> Self {
        Self { origin: Topic::of(origin), catalog: Arc::new(catalog) }
    }
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin
    }
}

impl Hash for Snapshot {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.origin.hash(state);
    }
}

/// Parses a ConfigMap's data.
pub struct ReadConfigMap(pub StringMap);

/// By its text: a map's own hash is of its address.
impl Hash for ReadConfigMap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|entry| entry.hash(state));
    }
}

impl Probe for ReadConfigMap {
    type Found = Result<Snapshot, String>;

    fn fetch(self: Arc<Self>) -> Pending<Self::Found> {
        Box::pin(evenkeel_web::off_thread(move || {
            Ok(from_config_map(&self.0).map(|catalog| Snapshot::new(&self, catalog)))
        }))
    }
}
