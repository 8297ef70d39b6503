//! The cluster at one step of a history, with everything that came before.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::history::Step;
use crate::object::Object;

#[derive(Default)]
pub struct World {
    /// By UID.
    lives: BTreeMap<String, Life>,
}

/// The steps of one object so far. Never empty.
pub struct Life(Vec<Step>);

/// What the newest step did.
pub struct Transition {
    pub before: Option<Arc<Object>>,
    pub object: Arc<Object>,
    pub gone: bool,
    /// The workload deletes this object itself, at some time.
    pub doomed_by_user: bool,
}

impl Transition {
    pub fn begins_deletion(&self) -> bool {
        self.before.as_ref().is_some_and(|before| !before.is_deleting())
            && (self.gone || self.object.is_deleting())
    }

    pub fn removes_finalizer(&self, name: &str) -> bool {
        self.before.as_ref().is_some_and(|before| before.has_finalizer(name))
            && (self.gone || !self.object.has_finalizer(name))
    }
}

impl Life {
    fn last(&self) -> &Step {
        &self.0[self.0.len() - 1]
    }

    pub fn latest(&self) -> &Object {
        &self.last().object
    }

    pub fn versions(&self) -> impl Iterator<Item = &Object> + Clone {
        self.0.iter().map(|step| &*step.object)
    }

    /// The version at which something first held.
    pub fn first(&self, holds: impl Fn(&Object) -> bool) -> Option<u64> {
        self.0.iter().find(|step| holds(&step.object)).map(|step| step.version)
    }

    /// The specs that a controller may still be acting on: from the last one that it acknowledged.
    pub fn specs_in_force(&self) -> impl Iterator<Item = &Object> {
        let acknowledged = self.latest().status.observed_generation;
        self.versions().filter(move |version| version.meta.generation >= acknowledged)
    }
}

impl World {
    pub fn advance(&mut self, step: &Step, doomed_by_user: bool) -> Transition {
        let Life(steps) = self.lives.entry(step.object.meta.uid.clone()).or_insert(Life(Vec::new()));
        let before = steps.last().map(|before| before.object.clone());
        steps.push(step.clone());
        Transition { before, object: step.object.clone(), gone: step.gone, doomed_by_user }
    }

    pub fn life_of(&self, object: &Object) -> &Life {
        &self.lives[&object.meta.uid]
    }

    /// Those that are gone too.
    pub fn lives(&self) -> impl Iterator<Item = &Life> {
        self.lives.values()
    }

    pub fn get(&self, uid: &str) -> Option<&Object> {
        self.lives.get(uid).filter(|life| !life.last().gone).map(Life::latest)
    }

    pub fn existing(&self) -> impl Iterator<Item = &Object> {
        self.lives().filter(|life| !life.last().gone).map(Life::latest)
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Object> {
        self.existing().filter(move |object| object.kind == kind)
    }

    pub fn dependents(&self, owner: &Object) -> impl Iterator<Item = &Object> {
        self.existing().filter(|object| object.reference_to(owner).is_some())
    }

    /// Every object that this one has ever owned.
    pub fn offspring(&self, owner: &Object) -> impl Iterator<Item = &Life> {
        self.lives().filter(|life| life.first(|version| version.reference_to(owner).is_some()).is_some())
    }

    pub fn owner(&self, object: &Object, kind: &str) -> Option<&Object> {
        object
            .meta
            .owner_references
            .iter()
            .filter_map(|owner| self.get(&owner.uid))
            .find(|owner| owner.kind == kind)
    }

    /// Whether the object's namespace is being deleted, or has been.
    pub fn is_being_emptied(&self, object: &Object) -> bool {
        let is_its = |found: &Object| found.kind == "Namespace" && found.meta.name == object.meta.namespace;
        self.lives().map(Life::latest).any(|found| is_its(found) && found.is_deleting())
    }
}
