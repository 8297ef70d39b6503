//! Made-up histories, for testing the checker.

use std::collections::{HashMap, HashSet};

use evenkeel_harness::{Value, json, merged};

use crate::history::Step;

/// Objects are named `Kind/name`, which is also their UID.
#[derive(Clone, Default)]
pub struct Script {
    pub steps: Vec<Step>,
    objects: HashMap<String, Value>,
    deleted_by_user: HashSet<String>,
}

pub fn owned_by(owner: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"uid": owner, "blockOwnerDeletion": true}]}})
}

pub fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

pub fn phase(name: &str) -> Value {
    json!({"status": {"phase": name}})
}

pub fn becomes(condition: &str) -> Value {
    json!({"status": {"conditions": [{"type": condition, "status": "True"}]}})
}

impl Script {
    fn step(&self, id: &str, patch: Value, gone: bool) -> Self {
        let mut next = self.clone();
        let (kind, name) = id.split_once('/').unwrap();
        let new = json!({"kind": kind, "metadata": {"name": name, "uid": id, "namespace": "here"}});
        let object = merged(next.objects.remove(id).unwrap_or(new), patch);
        next.objects.insert(id.into(), object.clone());
        let object = std::sync::Arc::new(serde_json::from_value(object).unwrap());
        next.steps.push(Step { version: self.steps.len() as u64, seen: Default::default(), object, gone });
        next
    }

    /// Creates the object, or merges into it.
    pub fn put(&self, id: &str, patch: Value) -> Self {
        self.step(id, patch, false)
    }

    pub fn remove(&self, id: &str) -> Self {
        self.step(id, json!({}), true)
    }

    /// The user deletes an object that these finalizers hold.
    pub fn delete_held(&self, id: &str, held_by: &[&str]) -> Self {
        let mut next = self.put(id, json!({"metadata": {"deletionTimestamp": "now", "finalizers": held_by}}));
        next.deleted_by_user.insert(id.into());
        next
    }

    #[track_caller]
    pub fn passes(&self) -> &Self {
        assert_eq!(super::violations(&self.steps, &self.deleted_by_user), [""; 0]);
        self
    }

    #[track_caller]
    pub fn violates(&self, words: &str) {
        let found = super::violations(&self.steps, &self.deleted_by_user);
        assert!(found.iter().any(|violation| violation.contains(words)), "{found:?}");
    }
}
