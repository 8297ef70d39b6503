//! What a planner wants done, and what it is waiting for.
//!
//! The engine carries out `actions` in order and stops at the first that fails. Neighbours with
//! the same verb and kind go together, creates in batches of 1, 2, 4 and so on. Each reply enters
//! the cache, and the key is planned again. `reports` go once no action is left to do, or while
//! the actions are backing off, so a report must be true of the world as it is.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::change::is_empty;
use crate::{
    Action, AnyEffect, Effect, Key, Kind, PatchType, Scope, Source, Stored, Time, Urgency, View, World,
    Write, changes_at,
};

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Write>,
    pub reports: Vec<Write>,
    pub confirmations: Vec<Confirmation>,
    pub events: Vec<Event>,
    pub waits: Vec<Wait>,
    pub wake: Option<Time>,
    pub memory: Option<Arc<dyn Any + Send + Sync>>,
    pub retry_triggers: Vec<(Source, Scope)>,
}

/// A live read that must come before a plan's actions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Confirmation {
    Objects(Source, Scope),
    Catalog,
}

/// The object that an Event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub key: Key,
    pub uid: String,
}

impl From<&dyn Stored> for Subject {
    fn from(object: &dyn Stored) -> Self {
        Self { key: object.key(), uid: object.meta().uid.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub subject: Subject,
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
}

/// Why the object that a key names is not settled. `why` prints these.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// Another object has to move first, and its own plans say why it has not.
    For { object: Key, message: String },
    /// A root cause. Objects that share a `reason` and a `culprit` are stuck for the same cause.
    Cause { reason: &'static str, culprit: Key, message: String, advice: String },
}

impl Plan {
    fn act(&mut self, write: Write) -> &mut Write {
        self.actions.push_mut(write)
    }

    fn act_on(&mut self, object: &dyn Stored, action: Action) -> &mut Write {
        self.act(Write::new(object.source(), object.key(), &object.meta().uid, action))
    }

    /// Creates an object. `apiVersion`, `kind`, the name and the namespace are filled in.
    pub fn create<T: View>(&mut self, namespace: &str, name: &str, body: Value) -> &mut Write {
        let action = Action::Create { body, generated: false };
        self.act(Write::new(Source::of::<T>(), Key::of::<T>(namespace, name), "", action))
    }

    /// Creates `count` objects whose names start with `prefix`, which becomes their `generateName`.
    pub fn create_generated<T: View>(
        &mut self,
        namespace: &str,
        prefix: &str,
        count: u32,
        body: Value,
    ) -> &mut Write {
        let action = Action::Create { body, generated: true };
        self.act(Write {
            count,
            ..Write::new(Source::of::<T>(), Key::of::<T>(namespace, prefix), "", action)
        })
    }

    /// Applies a merge patch to the whole object and sends the result, so it needs the right to
    /// update and loses no field. See [`crate::changes`]. An empty change is dropped.
    pub fn update(&mut self, object: &dyn Stored, change: Value) -> &mut Write {
        self.act_on(object, Action::Update(change))
    }

    /// A strategic merge patch.
    pub fn patch(&mut self, object: &dyn Stored, patch: Value) -> &mut Write {
        self.act_on(object, Action::Patch(PatchType::Strategic, patch))
    }

    /// A JSON merge patch, which replaces whole lists and so fails if the object has changed.
    pub fn merge_patch(&mut self, object: &dyn Stored, patch: Value) -> &mut Write {
        self.act_on(object, Action::Patch(PatchType::Merge, patch)).if_unchanged()
    }

    pub fn apply(&mut self, object: &dyn Stored, manager: &'static str, body: Value) -> &mut Write {
        self.act_on(object, Action::Apply { manager, body })
    }

    /// [`Self::create`] for a kind without a view.
    pub fn create_at(&mut self, key: &Key, body: Value) -> &mut Write {
        self.act(Write::new(
            Source::metadata(key.kind),
            key.clone(),
            "",
            Action::Create { body, generated: false },
        ))
    }

    /// [`Self::apply`] for an object that need not exist yet, in the key's version of its kind.
    pub fn apply_at(&mut self, world: &World, key: &Key, manager: &'static str, body: Value) -> &mut Write {
        let kind = world.catalog().best_version(key.kind);
        let uid = world.versioned(key).ok().flatten().map_or("", |object| &object.meta().uid);
        self.act(Write::new(Source::metadata(kind), key.clone(), uid, Action::Apply { manager, body }))
    }

    /// Does something outside the API server on behalf of `object`, if that still exists.
    pub fn perform(&mut self, object: &dyn Stored, effect: impl Effect) -> &mut Write {
        self.act_on(
            object,
            Action::Outside(AnyEffect { description: effect.describe(), effect: Arc::new(effect) }),
        )
    }

    /// Sends `body` as it is to a subresource such as `scale`, then reads the object again.
    pub fn replace(&mut self, object: &dyn Stored, subresource: &'static str, body: Value) -> &mut Write {
        self.act_on(object, Action::Replace(body)).subresource(subresource)
    }

    pub fn delete(&mut self, object: &dyn Stored) -> &mut Write {
        self.act_on(object, Action::Delete { propagation: None, grace_seconds: None })
    }

    /// Deletes a kind's objects in a namespace, then reads them again if the kind is cached.
    pub fn delete_all(&mut self, kind: Kind, namespace: &str) -> &mut Write {
        self.act(Write::new(Source::metadata(kind), Key::new(kind, namespace, ""), "", Action::DeleteAll))
    }

    /// The change that takes a finalizer off an object, for `update` or `merge_patch`.
    pub fn without_finalizer(object: &dyn Stored, finalizer: &str) -> Value {
        let kept: Vec<_> = object.meta().finalizers.iter().filter(|held| *held != finalizer).collect();
        json!({"metadata": {"finalizers": kept}})
    }

    /// Updates the status if `new` differs from `old`. For a status that later actions depend on,
    /// or that says that earlier ones were done, use `update(..).status()`.
    pub fn report<S: Serialize + PartialEq>(&mut self, object: &dyn Stored, old: &S, new: &S) -> &mut Write {
        let change = if old == new { json!({}) } else { changes_at(&["status"], old, new) };
        let write = Write::new(object.source(), object.key(), &object.meta().uid, Action::Update(change));
        self.reports.push_mut(write).status().urgency(Urgency::Status)
    }

    /// Has `scope` read live into the cache, and the key planned again, before any action. Use it
    /// when an irreversible step rests on something being absent or unchanged.
    pub fn confirm<T: View>(&mut self, scope: Scope) {
        self.confirmations.push(Confirmation::Objects(Source::of::<T>(), scope));
    }

    /// [`Self::confirm`] for a kind that is read through the world's metadata methods.
    pub fn confirm_metadata(&mut self, kind: Kind, scope: Scope) {
        let scope = if kind.namespaced { scope } else { Scope::object("", &scope.name) };
        self.confirmations.push(Confirmation::Objects(Source::metadata(kind), scope));
    }

    /// [`Self::confirm`] for one object.
    pub fn confirm_object(&mut self, object: &dyn Stored) {
        let scope = Scope::object(&object.meta().namespace, &object.meta().name);
        self.confirmations.push(Confirmation::Objects(object.source(), scope));
    }

    /// [`Self::confirm`] for the list of kinds.
    pub fn confirm_catalog(&mut self) {
        self.confirmations.push(Confirmation::Catalog);
    }

    /// For actions from position `first` on that do not depend on each other: puts last those whose
    /// verb is being refused, so that they hold up no other.
    pub fn put_refused_last(&mut self, world: &World, first: usize) {
        if let (Some(failure), Some(actions)) = (world.failure(), self.actions.get_mut(first..)) {
            actions.sort_by_key(|write| write.verb() == failure.verb);
        }
    }

    /// Ends the key's backoff as soon as anything in `scope` changes.
    pub fn retry_on_change<T: View>(&mut self, scope: Scope) {
        self.retry_triggers.push((Source::of::<T>(), scope));
    }

    /// A Normal Event, sent when it first appears in the key's plans.
    pub fn event(&mut self, about: &dyn Stored, reason: &'static str, message: impl Into<String>) {
        self.events.push(Event {
            subject: about.into(),
            severity: Severity::Normal,
            reason,
            message: message.into(),
        });
    }

    /// A Warning Event, sent when it first appears in the key's plans.
    pub fn warn(&mut self, about: &dyn Stored, reason: &'static str, message: impl Into<String>) {
        self.events.push(Event {
            subject: about.into(),
            severity: Severity::Warning,
            reason,
            message: message.into(),
        });
    }

    pub fn wait_for(&mut self, object: Key, message: impl Into<String>) {
        self.waits.push(Wait::For { object, message: message.into() });
    }

    /// `culprit` is the object to look at, which may be missing; `advice` says what to do.
    pub fn blocked(
        &mut self,
        reason: &'static str,
        culprit: Key,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) {
        self.waits.push(Wait::Cause { reason, culprit, message: message.into(), advice: advice.into() });
    }

    /// Plans the key again at `time` at the latest. The earliest call wins.
    pub fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    /// Hands a value to the key's next plan, whether or not this one is carried out. It is lost on
    /// a restart, and forgotten by a plan that does not remember it again.
    pub fn remember<T: Any + Send + Sync>(&mut self, value: T) {
        self.memory = Some(Arc::new(value));
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.actions.iter().chain(&self.reports)
    }

    pub fn is_quiet(&self) -> bool {
        self.writes().next().is_none()
    }

    pub(crate) fn drop_empty_writes(&mut self) {
        let has_effect = |write: &Write| match &write.action {
            Action::Update(change) | Action::Patch(_, change) => !is_empty(change),
            _ => write.count > 0,
        };
        self.actions.retain(has_effect);
        self.reports.retain(has_effect);
    }
}
