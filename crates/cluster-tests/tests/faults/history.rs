//! Every version of every object, by seed and in the order in which etcd stored them.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_harness::{Change, Cluster, Watch};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::object::Object;

const RESOURCES: [&str; 12] = [
    "configmaps",
    "controllerrevisions",
    "deployments",
    "endpointslices",
    "jobs",
    "namespaces",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "replicasets",
    "services",
    "statefulsets",
];

#[derive(Clone)]
pub struct Step {
    /// etcd's revision, which orders steps across kinds.
    pub version: u64,
    pub seen: Timestamp,
    pub object: Arc<Object>,
    /// The object was removed, and this was its last state.
    pub gone: bool,
}

/// Namespaces and volumes are named `seed-N` or `seed-N-something`.
pub fn seed_in(name: &str) -> Option<u64> {
    name.strip_prefix("seed-")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn seed_of(object: &Object) -> Option<u64> {
    let of_claim = || seed_in(&object.spec.claim_ref.as_ref()?.namespace);
    seed_in(&object.meta.namespace).or_else(|| seed_in(&object.meta.name)).or_else(of_claim)
}

pub struct History {
    by_seed: Arc<Mutex<HashMap<u64, Vec<Step>>>>,
    watches: Vec<Watch>,
}

impl History {
    pub fn record(cluster: &Cluster) -> Self {
        let by_seed = Arc::<Mutex<HashMap<u64, Vec<Step>>>>::default();
        let watch = |resource| {
            let by_seed = by_seed.clone();
            cluster.all_namespaces().watch(resource, move |Change { object, deleted }| {
                let object: Object = serde_json::from_value(object).expect("an object of a known shape");
                let version = object.meta.resource_version.parse().expect("a numeric version");
                if let Some(seed) = seed_of(&object) {
                    let step = Step { version, seen: Timestamp::now(), object: object.into(), gone: deleted };
                    by_seed.lock().entry(seed).or_default().push(step);
                }
            })
        };
        Self { watches: RESOURCES.map(watch).into(), by_seed }
    }

    /// The newest steps of one kind may be ahead of another's, so only a history at rest is whole.
    pub fn of(&self, seed: u64) -> Vec<Step> {
        self.watches.iter().for_each(Watch::assert_unbroken);
        let mut steps = self.by_seed.lock().get(&seed).cloned().unwrap_or_default();
        steps.sort_by_key(|step| step.version);
        steps
    }

    pub fn forget(&self, seed: u64) {
        self.by_seed.lock().remove(&seed);
    }
}
