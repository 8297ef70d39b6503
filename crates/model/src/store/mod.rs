//! One kind's objects, merged from its watch, from lists and from the replies to our own writes.
//!
//! These arrive in any order, and the store never moves an object back in time: not to an older
//! version, and not back to life.

mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
pub(crate) use table::Table;

use crate::{Meta, Scope, Source, Stored, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StoreId(pub(crate) u32);

#[derive(Clone, Debug, PartialEq)]
pub enum StoreState {
    Loading,
    Ready,
    /// The kind cannot be listed, for this reason.
    Failing(String),
    /// The server has no such kind, so there are no objects.
    Unserved,
}

/// What a batch of news changed.
#[derive(Default)]
pub struct Changes {
    pub topics: HashSet<Topic>,
    pub objects: Vec<Change>,
}

pub struct Change {
    pub store: StoreId,
    pub old: Option<Arc<dyn Stored>>,
    pub new: Option<Arc<dyn Stored>>,
}

/// Everything in a scope at one version.
#[derive(Debug)]
pub struct Listing {
    pub scope: Scope,
    pub version: u64,
    pub objects: Vec<Arc<dyn Stored>>,
}

pub struct Store {
    id: StoreId,
    pub source: Source,
    state: StoreState,
    /// Whether it has ever been listed whole. It then keeps serving while it fails.
    filled: bool,
    pub(crate) ordered: bool,
    pub(crate) table: Table,
    /// Everything up to this version is known.
    seen: u64,
    /// Scopes that a list has shown at a version beyond `seen`.
    floors: HashMap<Scope, u64>,
    /// UIDs that we deleted and whose deletion the watch has yet to bring, with their last version.
    tombstones: HashMap<String, u64>,
    /// A version from after the last leader's last write.
    barrier: Option<u64>,
    /// Namespaces listed since that write, while the watch is short of the barrier.
    listed_namespaces: HashSet<String>,
}

impl Store {
    pub(crate) fn new(id: StoreId, source: Source) -> Self {
        Self {
            id,
            source,
            state: StoreState::Loading,
            filled: false,
            ordered: true,
            table: Table::new(id),
            seen: 0,
            floors: HashMap::default(),
            tombstones: HashMap::default(),
            barrier: None,
            listed_namespaces: HashSet::default(),
        }
    }

    pub fn id(&self) -> StoreId {
        self.id
    }

    pub fn state(&self) -> &StoreState {
        &self.state
    }

    pub fn state_topic(&self) -> Topic {
        Topic::of((self.id, "state"))
    }

    pub fn set_state(&mut self, state: StoreState, changes: &mut Changes) {
        if self.state != state {
            self.state = state;
            changes.topics.insert(self.state_topic());
        }
    }

    /// Whether every object of the namespace is here; for the empty namespace, every object.
    pub fn covers(&self, namespace: &str) -> bool {
        self.filled || self.state == StoreState::Unserved || self.listed_namespaces.contains(namespace)
    }

    pub fn size(&self) -> usize {
        self.table.len()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<dyn Stored>> {
        self.table.get(namespace, name)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<dyn Stored>> {
        self.table.all()
    }

    /// A live list that is older than this is not live.
    pub fn seen(&self) -> u64 {
        if self.ordered { self.seen } else { 0 }
    }

    /// Whether the namespace is known to hold all that was written before we began to act.
    pub fn has_caught_up(&self, namespace: &str) -> bool {
        self.state == StoreState::Unserved
            || self.barrier.is_some_and(|barrier| self.seen >= barrier)
            || self.listed_namespaces.contains(namespace)
    }

    /// Another leader may have written until now.
    pub fn forget_catching_up(&mut self) {
        self.barrier = None;
        self.listed_namespaces.clear();
    }

    /// Empties the store, for a kind that has gone or whose storage went back in time.
    pub fn clear(&mut self, state: StoreState, changes: &mut Changes) {
        for object in self.table.within(&Scope::all()) {
            self.table.remove(&object.meta().namespace, &object.meta().name, changes);
        }
        (self.filled, self.seen) = (false, 0);
        self.floors.clear();
        self.tombstones.clear();
        self.forget_catching_up();
        self.set_state(state, changes);
    }

    /// The watch brought a new or changed object.
    pub fn watched(&mut self, object: Arc<dyn Stored>, changes: &mut Changes) {
        let version = object.meta().version();
        self.observe(object, changes);
        self.advance(version);
    }

    pub fn watched_deletion(&mut self, object: &dyn Stored, changes: &mut Changes) {
        let meta = object.meta();
        self.tombstones.remove(&meta.uid);
        let cached = self.get(&meta.namespace, &meta.name);
        if cached.is_some_and(|cached| !self.ordered || cached.meta().version() <= meta.version()) {
            self.table.remove(&meta.namespace, &meta.name, changes);
        }
        self.advance(meta.version());
    }

    /// The watch has delivered everything up to `version`.
    pub fn advance(&mut self, version: u64) {
        if version > self.seen {
            self.seen = version;
            self.floors.retain(|_, floor| *floor > version);
        }
    }

    /// The server answered a write of ours with this object.
    pub fn written(&mut self, object: Arc<dyn Stored>, changes: &mut Changes) {
        let meta = object.meta();
        let cached = self.get(&meta.namespace, &meta.name).map(|cached| cached.meta());
        // The write that removes the last finalizer is answered at the old version.
        let finalized = cached.is_some_and(|cached| {
            (&cached.uid, &cached.resource_version) == (&meta.uid, &meta.resource_version)
                && meta.is_deleting()
                && cached.finalizers != meta.finalizers
        });
        if finalized { self.table.put(object, changes) } else { self.observe(object, changes) }
    }

    /// The server said that the object with this UID is gone.
    pub fn deleted(&mut self, namespace: &str, name: &str, uid: &str, changes: &mut Changes) {
        if let Some(cached) = self.get(namespace, name).filter(|cached| cached.meta().uid == uid) {
            let last = cached.meta().version();
            self.tombstones.insert(uid.to_owned(), last);
            // The watch may still owe us an earlier object of the same name.
            self.raise_floor(Scope::object(namespace, name), last);
            self.table.remove(namespace, name, changes);
        }
    }

    /// Whether the list and the store cannot both be true, as after etcd is restored from a backup:
    /// the list is the later of the two, yet holds an object from a time when we knew otherwise.
    pub fn is_contradicted_by(&self, listing: &Listing) -> bool {
        let contradicts = |meta: &Meta| match self.get(&meta.namespace, &meta.name) {
            _ if self.tombstones.contains_key(&meta.uid) => false,
            Some(cached) => {
                (meta.version().saturating_add(1)..=listing.version).contains(&cached.meta().version())
            }
            None => (meta.version()..=listing.version)
                .contains(&self.known_absent_at(&meta.namespace, &meta.name)),
        };
        self.ordered && listing.objects.iter().any(|object| contradicts(object.meta()))
    }

    /// Merges a list, which may be as old as the server's own cache.
    pub fn listed(&mut self, listing: Listing, changes: &mut Changes) {
        let Listing { scope, version, objects } = listing;
        let present: HashSet<&str> = objects.iter().map(|object| object.meta().uid.as_str()).collect();
        for cached in self.table.within(&scope) {
            let meta = cached.meta();
            if !present.contains(meta.uid.as_str()) && (!self.ordered || meta.version() <= version) {
                self.table.remove(&meta.namespace, &meta.name, changes);
            }
        }
        if scope.is_all() {
            self.tombstones.retain(|uid, last| *last > version || present.contains(uid.as_str()));
        }
        for object in objects {
            self.observe(object, changes);
        }
        if scope.is_all() {
            self.advance(version);
            self.filled = true;
            self.set_state(StoreState::Ready, changes);
        } else {
            self.raise_floor(scope, version);
        }
    }

    fn raise_floor(&mut self, scope: Scope, version: u64) {
        if self.ordered && version > self.seen {
            let floor = self.floors.entry(scope).or_default();
            *floor = version.max(*floor);
        }
    }

    /// Merges a consistent list that was asked for after [`Self::forget_catching_up`].
    pub fn listed_live(&mut self, listing: Listing, changes: &mut Changes) {
        let barrier = *self.barrier.get_or_insert(listing.version);
        if self.filled && self.seen >= barrier {
            self.listed_namespaces.clear();
        } else if listing.scope.name.is_empty() && !listing.scope.is_all() {
            self.listed_namespaces.insert(listing.scope.namespace.clone());
        }
        if listing.scope.is_all() {
            self.barrier = Some(barrier.min(listing.version));
        }
        self.listed(listing, changes);
    }

    fn observe(&mut self, object: Arc<dyn Stored>, changes: &mut Changes) {
        let meta = object.meta();
        let is_news = match self.get(&meta.namespace, &meta.name) {
            _ if self.tombstones.contains_key(&meta.uid) => false,
            _ if !self.ordered => true,
            Some(cached) => meta.version() > cached.meta().version(),
            None => meta.version() > self.known_absent_at(&meta.namespace, &meta.name),
        };
        if is_news {
            self.table.put(object, changes);
        }
    }

    /// For a name that is not cached: the latest version at which we know it to have been absent.
    fn known_absent_at(&self, namespace: &str, name: &str) -> u64 {
        if self.floors.is_empty() {
            return self.seen;
        }
        let scopes = [Scope::namespace(namespace), Scope::object(namespace, name)];
        scopes.iter().filter_map(|scope| self.floors.get(scope)).fold(self.seen, |latest, at| latest.max(*at))
    }
}
