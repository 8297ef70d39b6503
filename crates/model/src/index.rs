//! Indexes, and the topics through which a change finds the keys that read it.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use crate::{Object, Stored, View};

/// Stands for one thing that can be read: an object, an index entry, a fact.
///
/// A hash of 128 bits, seeded for each process, so that nobody can choose names that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Topic([u64; 2]);

static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

impl Topic {
    pub fn of(parts: impl Hash) -> Self {
        let mut bytes = Collected::default();
        parts.hash(&mut bytes);
        let hash = xxhash_rust::xxh3::xxh3_128_with_seed(&bytes.0, *SEED);
        Self([hash as u64, (hash >> 64) as u64])
    }

    pub fn catalog() -> Self {
        Self::of("catalog")
    }
}

#[derive(Default)]
struct Collected(SmallVec<u8, 256>);

impl Hasher for Collected {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice_copy(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}

/// Hands each of an object's values to the callback.
type Values<T> = fn(&Object<T>, &mut dyn FnMut(&str));

/// Finds objects by a value drawn from them. Declare it as a `const`; it is built on first use.
pub struct Index<T> {
    name: &'static str,
    values: Values<T>,
}

impl<T: View> Index<T> {
    /// `name` must be unique among the indexes of `T`.
    pub const fn new(name: &'static str, values: Values<T>) -> Self {
        Self { name, values }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn extractor(&self) -> Extractor {
        let values = self.values;
        Arc::new(move |object, emit| {
            if let Some(object) = object.downcast() {
                values(object, &mut |value| emit(value, ""));
            }
        })
    }
}

/// Emits an object's entries, each in two parts so that a label needs no joining.
pub(crate) type Extractor = Arc<dyn Fn(&dyn Stored, &mut dyn FnMut(&str, &str)) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IndexId {
    pub name: &'static str,
    pub per_namespace: bool,
}

pub(crate) const BY_NAMESPACE: IndexId = IndexId { name: ".namespace", per_namespace: true };
pub(crate) const BY_LABEL: IndexId = IndexId { name: ".label", per_namespace: true };
pub(crate) const BY_OWNER: IndexId = IndexId { name: ".owner", per_namespace: false };
pub(crate) const BY_UID: IndexId = IndexId { name: ".uid", per_namespace: false };
pub(crate) const UNREADABLE: IndexId = IndexId { name: ".unreadable", per_namespace: false };

pub(crate) fn uid_entry() -> Extractor {
    Arc::new(|object, emit| emit(&object.meta().uid, ""))
}

pub(crate) fn unreadable_entry() -> Extractor {
    Arc::new(|object, emit| object.fault().into_iter().for_each(|_| emit("", "")))
}

pub(crate) fn namespace_entry() -> Extractor {
    Arc::new(|_, emit| emit("", ""))
}

pub(crate) fn label_entries() -> Extractor {
    Arc::new(|object, emit| object.meta().labels.iter().for_each(|(key, value)| emit(key, value)))
}

pub(crate) fn owner_entries() -> Extractor {
    Arc::new(|object, emit| object.meta().owners.iter().for_each(|owner| emit(&owner.uid, "")))
}
