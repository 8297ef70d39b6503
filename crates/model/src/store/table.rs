//! The objects of one store, with their indexes.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::{Change, Changes, StoreId};
use crate::index::{BY_NAMESPACE, Extractor, IndexId, UNREADABLE, namespace_entry, unreadable_entry};
use crate::{Scope, Stored, Topic};

type Entries = SmallVec<Topic, 12>;

pub(crate) struct Table {
    id: StoreId,
    objects: Slab<Arc<dyn Stored>>,
    names: HashMap<Topic, u32>,
    indexes: Vec<(IndexId, Extractor)>,
    buckets: HashMap<Topic, BTreeSet<u32>>,
}

impl Table {
    pub fn new(id: StoreId) -> Self {
        let indexes = vec![(BY_NAMESPACE, namespace_entry()), (UNREADABLE, unreadable_entry())];
        Self { id, objects: Slab::new(), names: HashMap::default(), indexes, buckets: HashMap::default() }
    }

    pub fn object_topic(&self, namespace: &str, name: &str) -> Topic {
        Topic::of((self.id, "object", namespace, name))
    }

    pub fn lifecycle_topic(&self, namespace: &str, name: &str) -> Topic {
        Topic::of((self.id, "lifecycle", namespace, name))
    }

    /// Fires even for a change that the view does not show.
    pub fn version_topic(&self, namespace: &str, name: &str) -> Topic {
        Topic::of((self.id, "version", namespace, name))
    }

    pub fn everything_topic(&self) -> Topic {
        Topic::of((self.id, "everything"))
    }

    pub fn entry_topic(&self, index: IndexId, namespace: &str, value: (&str, &str)) -> Topic {
        Topic::of((self.id, index, if index.per_namespace { namespace } else { "" }, value))
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<dyn Stored>> {
        self.objects.get(*self.names.get(&self.object_topic(namespace, name))? as usize)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Stored>> {
        self.objects.iter().map(|(_, object)| object)
    }

    pub fn bucket(&self, entry: Topic) -> impl Iterator<Item = &Arc<dyn Stored>> {
        self.buckets.get(&entry).into_iter().flatten().filter_map(|slot| self.objects.get(*slot as usize))
    }

    pub fn bucket_len(&self, entry: Topic) -> usize {
        self.buckets.get(&entry).map_or(0, BTreeSet::len)
    }

    pub fn within(&self, scope: &Scope) -> Vec<Arc<dyn Stored>> {
        match (scope.namespace.as_str(), scope.name.as_str()) {
            ("", "") => self.all().cloned().collect(),
            (namespace, "") => {
                self.bucket(self.entry_topic(BY_NAMESPACE, namespace, ("", ""))).cloned().collect()
            }
            (namespace, name) => self.get(namespace, name).cloned().into_iter().collect(),
        }
    }

    /// An object within `scope` that does not fit its view, and so is in none of the view's indexes.
    pub fn unreadable(&self, scope: &Scope) -> Option<&Arc<dyn Stored>> {
        let mut all = self.bucket(self.entry_topic(UNREADABLE, "", ("", "")));
        all.find(|object| scope.contains(&object.meta().namespace, &object.meta().name))
    }

    pub fn has_index(&self, index: IndexId) -> bool {
        self.indexes.iter().any(|(built, _)| *built == index)
    }

    pub fn add_index(&mut self, index: IndexId, extractor: Extractor) {
        if self.has_index(index) {
            return;
        }
        let added = [(index, extractor)];
        for (slot, object) in &self.objects {
            for entry in self.entries(&added, &**object) {
                self.buckets.entry(entry).or_default().insert(slot as u32);
            }
        }
        self.indexes.extend(added);
    }

    fn entries(&self, indexes: &[(IndexId, Extractor)], object: &dyn Stored) -> Entries {
        let mut entries = Entries::new();
        for (index, extract) in indexes {
            extract(object, &mut |first, second| {
                entries.push(self.entry_topic(*index, &object.meta().namespace, (first, second)));
            });
        }
        entries.sort_unstable();
        entries
    }

    pub fn put(&mut self, new: Arc<dyn Stored>, changes: &mut Changes) {
        let name = self.object_topic(&new.meta().namespace, &new.meta().name);
        let (slot, old) = match self.names.get(&name) {
            Some(&slot) => (slot, Some(std::mem::replace(&mut self.objects[slot as usize], new.clone()))),
            None => (self.objects.insert(new.clone()) as u32, None),
        };
        self.names.insert(name, slot);
        if !old.as_ref().is_some_and(|old| old.looks_like(&*new)) {
            self.reindex(slot, name, old, Some(new), changes);
        } else {
            changes.topics.insert(self.version_topic(&new.meta().namespace, &new.meta().name));
        }
    }

    pub fn remove(&mut self, namespace: &str, name: &str, changes: &mut Changes) {
        let name = self.object_topic(namespace, name);
        if let Some(slot) = self.names.remove(&name) {
            let old = self.objects.remove(slot as usize);
            self.reindex(slot, name, Some(old), None, changes);
        }
    }

    fn reindex(
        &mut self,
        slot: u32,
        name: Topic,
        old: Option<Arc<dyn Stored>>,
        new: Option<Arc<dyn Stored>>,
        changes: &mut Changes,
    ) {
        let [before, after] = [&old, &new]
            .map(|side| side.as_deref().map(|it| self.entries(&self.indexes, it)).unwrap_or_default());
        for entry in before.iter().filter(|entry| after.binary_search(entry).is_err()) {
            if self.buckets.get_mut(entry).is_some_and(|bucket| bucket.remove(&slot) && bucket.is_empty()) {
                self.buckets.remove(entry);
            }
            changes.topics.insert(*entry);
        }
        for entry in after.iter().filter(|entry| before.binary_search(entry).is_err()) {
            self.buckets.entry(*entry).or_default().insert(slot);
        }
        changes.topics.extend(after);
        changes.topics.extend([name, self.everything_topic()]);
        let same_lifecycle =
            matches!((&old, &new), (Some(old), Some(new)) if old.meta().same_lifecycle(new.meta()));
        if let Some(object) = new.as_ref().or(old.as_ref()).filter(|_| !same_lifecycle) {
            changes.topics.insert(self.lifecycle_topic(&object.meta().namespace, &object.meta().name));
        }
        changes.objects.push(Change { store: self.id, old, new });
    }
}
