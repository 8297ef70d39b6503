//! A planner's read-only view of the cluster.
//!
//! Every read is recorded. A read of something that is not loaded yet answers with nothing and
//! voids the plan, and the key is planned again once it is there. So a planner declares no watches,
//! and never acts on a cache that is not full. A kind that the server lacks has no objects.
//! Lists are sorted by namespace and name.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::index::{
    BY_LABEL, BY_NAMESPACE, BY_OWNER, BY_UID, Extractor, IndexId, label_entries, owner_entries, uid_entry,
};
use crate::{
    Answer, Cache, Catalog, Confirmation, Failure, Index, Key, Kind, Meta, Object, Past, Probe, Query, Reads,
    Refusal, Selector, Source, Store, StoreState, Stored, Time, Topic, View, Write,
};

/// Why a kind cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

pub struct World<'c> {
    pub(crate) cache: &'c Cache,
    pub(crate) now: Time,
    pub(crate) account: Option<&'static str>,
    pub(crate) past: Past<'c>,
    pub(crate) reads: RefCell<Reads>,
}

type Found<'c> = Vec<&'c dyn Stored>;

impl<'c> World<'c> {
    pub fn now(&self) -> Time {
        self.now
    }

    /// The time as the server will store it.
    pub fn stamp(&self) -> Time {
        self.now.whole_seconds()
    }

    /// Whether anybody will read the waits. They need not be worked out otherwise.
    pub fn is_explaining(&self) -> bool {
        self.cache.explaining
    }

    /// The action that this key is backing off from.
    pub fn failure(&self) -> Option<&'c Failure> {
        self.past.failure
    }

    /// Whether this action was sent to this version of `object` and changed nothing.
    pub fn is_futile(&self, write: &Write, object: &dyn Stored) -> bool {
        !self.past.futile.is_empty() && self.past.futile.contains(&write.attempt(object))
    }

    /// What the key's last plan remembered. A new leader starts with nothing.
    pub fn memory<T: Any>(&self) -> Option<&'c T> {
        self.past.memory?.downcast_ref()
    }

    pub fn get<T: View>(&self, namespace: &str, name: &str) -> Option<&'c Object<T>> {
        let namespace = if T::KIND.namespaced { namespace } else { "" };
        let store = self.open(Source::of::<T>(), namespace)?;
        self.follow(store.table.object_topic(namespace, name));
        self.viewed(&**store.get(namespace, name)?)
    }

    pub fn at<T: View>(&self, key: &Key) -> Option<&'c Object<T>> {
        self.get(&key.namespace, &key.name)
    }

    pub fn list<T: View>(&self, namespace: &str) -> Vec<&'c Object<T>> {
        self.views(self.open(Source::of::<T>(), namespace).map(|store| self.scan(store, namespace)))
    }

    /// Every object of the kind. The key is then planned again whenever any of them changes.
    pub fn list_all<T: View>(&self) -> Vec<&'c Object<T>> {
        self.list("")
    }

    pub fn select<T: View>(&self, namespace: &str, selector: &Selector) -> Vec<&'c Object<T>> {
        let mut found =
            self.open(Source::of::<T>(), namespace).map(|store| self.candidates(store, namespace, selector));
        found.iter_mut().for_each(|found| found.retain(|object| selector.matches(&object.meta().labels)));
        self.views(found)
    }

    /// The objects whose controller is `owner`.
    pub fn controlled_by<T: View>(&self, owner: &Meta) -> Vec<&'c Object<T>> {
        let mut found = self.open(Source::of::<T>(), &owner.namespace).map(|store| self.owned(store, owner));
        found.iter_mut().for_each(|found| found.retain(|object| object.meta().is_controlled_by(owner)));
        self.views(found)
    }

    /// The objects for which `index` gives `value`: in a namespace, or anywhere if that is empty.
    pub fn find<T: View>(&self, index: &Index<T>, namespace: &str, value: &str) -> Vec<&'c Object<T>> {
        let id = IndexId { name: index.name(), per_namespace: !namespace.is_empty() };
        let store = self.open(Source::of::<T>(), namespace);
        let store = store.filter(|store| self.has_index(store, id, || index.extractor()));
        self.views(store.map(|store| self.bucket(store, store.table.entry_topic(id, namespace, (value, "")))))
    }

    pub fn catalog(&self) -> &'c Catalog {
        self.follow(Topic::catalog());
        self.cache.catalog()
    }

    /// One object of any kind. Unlike a typed read, it tells of a kind that cannot be listed.
    pub fn metadata(&self, key: &Key) -> Result<Option<&'c dyn Stored>, Unavailable> {
        self.lookup(key, |store| store.table.object_topic(&key.namespace, &key.name))
    }

    /// [`Self::metadata`] for a planner that reads only the object's UID, deletion, finalizers and
    /// owners, and need not be woken by other changes.
    pub fn lifecycle(&self, key: &Key) -> Result<Option<&'c dyn Stored>, Unavailable> {
        self.lookup(key, |store| store.table.lifecycle_topic(&key.namespace, &key.name))
    }

    pub fn metadata_in(&self, kind: Kind, namespace: &str) -> Result<Found<'c>, Unavailable> {
        Ok(sorted(self.open_metadata(kind, namespace)?.map(|store| self.scan(store, namespace))))
    }

    /// The objects of a kind that name `owner` as any of their owners.
    pub fn dependents(&self, kind: Kind, owner: &Meta) -> Result<Found<'c>, Unavailable> {
        Ok(sorted(self.open_metadata(kind, &owner.namespace)?.map(|store| self.owned(store, owner))))
    }

    /// [`Self::dependents`] as they were last seen, for a kind that can no longer be listed.
    pub fn last_seen_dependents(&self, kind: Kind, owner: &Meta) -> Found<'c> {
        sorted(self.cache.find(&Source::metadata(kind)).map(|store| self.owned(store, owner)))
    }

    /// Whether an object of the kind, in any namespace, has this UID.
    pub fn has_uid(&self, kind: Kind, uid: &str) -> Result<bool, Unavailable> {
        let store = self.open_metadata(kind, "")?.filter(|store| self.has_index(store, BY_UID, uid_entry));
        Ok(store.is_some_and(|it| !self.bucket(it, it.table.entry_topic(BY_UID, "", (uid, ""))).is_empty()))
    }

    /// [`Self::metadata`], and woken by every new version, even one whose metadata is the same.
    /// The key may name any served version of its kind.
    pub fn versioned(&self, key: &Key) -> Result<Option<&'c dyn Stored>, Unavailable> {
        let kind = self.catalog().best_version(key.kind);
        self.lookup(&Key { kind, ..key.clone() }, |store| {
            self.follow(store.table.version_topic(&key.namespace, &key.name));
            store.table.object_topic(&key.namespace, &key.name)
        })
    }

    /// Whether a kind's metadata can be read without voiding the plan. If not, it is loaded, and
    /// the key is planned again: for a planner that has something to do meanwhile.
    pub fn poll_kind(&self, kind: Kind) -> bool {
        let source = Source::metadata(kind);
        let store = self.cache.find(&source);
        let is_known = store.is_some_and(|it| it.covers("") || matches!(it.state(), StoreState::Failing(_)));
        if !is_known {
            self.reads.borrow_mut().missing.push((source, String::new()));
        }
        is_known
    }

    /// One whole object of any kind, such as a Secret that is used, fetched again for each new
    /// version. Only the kind's metadata is watched.
    pub fn document<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, Unavailable> {
        let fetched = self.poll_document(key);
        self.reads.borrow_mut().incomplete |= fetched.is_none();
        fetched.unwrap_or(Ok(None))
    }

    /// [`Self::document`] for a planner that has something to do meanwhile: `None` voids nothing.
    pub fn poll_document<T: DeserializeOwned>(&self, key: &Key) -> Option<Result<Option<T>, Unavailable>> {
        let version = match self.versioned(key) {
            Ok(Some(cached)) => &cached.meta().resource_version,
            absent => return Some(absent.map(|_| None)),
        };
        let query = Query { account: self.account, ..Query::read(key.path()).as_of(version) };
        Some(match self.answer(query)?.json() {
            Err(refusal) if refusal.is_not_found() => Ok(None),
            fetched => {
                fetched.map(Some).map_err(|refusal| Unavailable(format!("cannot read {key}: {refusal}")))
            }
        })
    }

    /// A fact from outside the watches. `None` voids the plan until the answer is there.
    pub fn ask(&self, query: Query) -> Option<&'c Answer> {
        let answer = self.answer(Query { account: self.account, ..query });
        self.reads.borrow_mut().incomplete |= answer.is_none();
        answer
    }

    /// What a probe found. `None` voids the plan until that is known.
    pub fn probe<P: Probe>(&self, probe: P) -> Option<Result<&'c P::Found, &'c Refusal>> {
        let found = self.poll(probe);
        self.reads.borrow_mut().incomplete |= found.is_none();
        found
    }

    /// [`Self::probe`] for a planner that has something to do meanwhile: `None` voids nothing.
    pub fn poll<P: Probe>(&self, probe: P) -> Option<Result<&'c P::Found, &'c Refusal>> {
        let answer = self.answer(Query::probing(probe))?;
        match &answer.result {
            Ok(_) => (answer.found.as_deref()? as &dyn Any).downcast_ref().map(Ok),
            Err(refusal) => Some(Err(refusal)),
        }
    }

    /// Whether something read so far was missing, so that the rest is not worth working out.
    pub fn is_incomplete(&self) -> bool {
        self.reads.borrow().incomplete
    }

    fn answer(&self, query: Query) -> Option<&'c Answer> {
        let topic = Topic::of(&query);
        self.follow(topic);
        let answer = self.cache.answer(topic);
        if answer.is_none() {
            self.reads.borrow_mut().queries.push(query);
        }
        answer
    }

    fn follow(&self, topic: Topic) {
        self.reads.borrow_mut().topics.push(topic);
    }

    fn open(&self, source: Source, namespace: &str) -> Option<&'c Store> {
        let namespace = if source.kind.namespaced { namespace } else { "" };
        let store = self.cache.find(&source);
        let mut reads = self.reads.borrow_mut();
        match store.filter(|store| store.covers(namespace)) {
            Some(store) => {
                if !store.has_caught_up(namespace) {
                    reads.behind.push((store.id(), namespace.to_owned()));
                }
                Some(store)
            }
            None => {
                reads.missing.push((source, namespace.to_owned()));
                reads.incomplete = true;
                None
            }
        }
    }

    fn open_metadata(&self, kind: Kind, namespace: &str) -> Result<Option<&'c Store>, Unavailable> {
        let source = Source::metadata(kind);
        if let Some(store) = self.cache.find(&source)
            && let StoreState::Failing(reason) = store.state()
        {
            self.follow(store.state_topic());
            return Err(Unavailable(reason.clone()));
        }
        Ok(self.open(source, namespace))
    }

    fn lookup(
        &self,
        key: &Key,
        topic: impl Fn(&Store) -> Topic,
    ) -> Result<Option<&'c dyn Stored>, Unavailable> {
        Ok(self.open_metadata(key.kind, &key.namespace)?.and_then(|store| {
            self.follow(topic(store));
            store.get(&key.namespace, &key.name).map(Arc::as_ref)
        }))
    }

    fn has_index(&self, store: &Store, index: IndexId, extractor: impl FnOnce() -> Extractor) -> bool {
        let built = store.table.has_index(index);
        if !built {
            self.reads.borrow_mut().indexes.push((store.id(), index, extractor()));
        }
        built
    }

    fn bucket(&self, store: &'c Store, entry: Topic) -> Found<'c> {
        self.follow(entry);
        store.table.bucket(entry).map(Arc::as_ref).collect()
    }

    fn scan(&self, store: &'c Store, namespace: &str) -> Found<'c> {
        if namespace.is_empty() || !store.source.kind.namespaced {
            self.follow(store.table.everything_topic());
            return store.objects().map(Arc::as_ref).collect();
        }
        self.bucket(store, store.table.entry_topic(BY_NAMESPACE, namespace, ("", "")))
    }

    fn owned(&self, store: &'c Store, owner: &Meta) -> Found<'c> {
        if !self.has_index(store, BY_OWNER, owner_entries) {
            return Vec::new();
        }
        let mut found = self.bucket(store, store.table.entry_topic(BY_OWNER, "", (&owner.uid, "")));
        // A reference cannot reach out of its namespace.
        found.retain(|object| owner.namespace.is_empty() || object.meta().namespace == owner.namespace);
        found
    }

    /// The objects that meet the selector's rarest requirement. Every match is among them, so no
    /// other change need wake the key.
    fn candidates(&self, store: &'c Store, namespace: &str, selector: &Selector) -> Found<'c> {
        let table = &store.table;
        if namespace.is_empty() == store.source.kind.namespaced
            || !self.has_index(store, BY_LABEL, label_entries)
        {
            return self.scan(store, namespace);
        }
        let entries = |(key, values): (&str, Vec<&str>)| -> Vec<Topic> {
            values.into_iter().map(|value| table.entry_topic(BY_LABEL, namespace, (key, value))).collect()
        };
        let size = |entries: &Vec<Topic>| entries.iter().map(|entry| table.bucket_len(*entry)).sum::<usize>();
        match selector.required_values().map(entries).min_by_key(size) {
            Some(entries) => entries.into_iter().flat_map(|entry| self.bucket(store, entry)).collect(),
            None => self.scan(store, namespace),
        }
    }

    fn viewed<T: View>(&self, object: &'c dyn Stored) -> Option<&'c Object<T>> {
        if let Some(view) = object.downcast() {
            return Some(view);
        }
        self.stumble_on(object);
        None
    }

    fn stumble_on(&self, unreadable: &dyn Stored) {
        let mut reads = self.reads.borrow_mut();
        reads.unreadable = Some((unreadable.key(), unreadable.fault().unwrap_or_default().to_owned()));
        reads.incomplete = true;
    }

    /// A live read proves nothing about a scope in which some object cannot be read.
    pub(crate) fn require_readable(&self, confirmation: &Confirmation) {
        if let Confirmation::Objects(source, scope) = confirmation
            && let Some(store) = self.cache.find(source).filter(|_| !source.is_metadata())
            && let Some(object) = store.table.unreadable(scope)
        {
            self.follow(store.table.object_topic(&object.meta().namespace, &object.meta().name));
            self.stumble_on(&**object);
        }
    }

    fn views<T: View>(&self, found: Option<Found<'c>>) -> Vec<&'c Object<T>> {
        sorted(found).into_iter().filter_map(|object| self.viewed(object)).collect()
    }
}

fn sorted<'c>(found: Option<Found<'c>>) -> Found<'c> {
    let mut found = found.unwrap_or_default();
    found.sort_by_cached_key(|object| (&object.meta().namespace, &object.meta().name));
    found.dedup_by(|a, b| std::ptr::addr_eq(*a, *b));
    found
}
