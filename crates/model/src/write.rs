//! One write of a plan.

use serde::Serialize;
use serde_json::Value;

use crate::{AnyEffect, Key, Probe, Query, Source, Stored, Subject, Topic};

/// The order in which waiting plans are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Change,
    /// Stops traffic to an endpoint.
    Withdrawal,
    /// Any other change to endpoints.
    Announcement,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PatchType {
    /// Built-in kinds only.
    Strategic,
    Merge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Update,
    Patch,
    Delete,
    /// An effect outside the API server.
    Perform,
    /// A live read that the plan depends on.
    Read,
}

impl std::fmt::Display for Verb {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Action {
    /// With `generated`, the target's name is a prefix and the executor draws the rest.
    Create {
        body: Value,
        generated: bool,
    },
    /// A merge patch that the executor applies to the whole object, and sends as a PUT.
    Update(Value),
    Patch(PatchType, Value),
    /// A forced server-side apply under this field manager.
    Apply {
        manager: &'static str,
        body: Value,
    },
    /// A PUT of exactly this body, for a subresource that is a kind of its own.
    Replace(Value),
    Delete {
        propagation: Option<Propagation>,
        grace_seconds: Option<i64>,
    },
    /// Deletes every object of the kind in the target's namespace.
    DeleteAll,
    /// Something outside the API server, done for the target.
    Outside(AnyEffect),
}

/// An Event that follows a write. The names written, or the error, may be added to `text`.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub subject: Subject,
    pub reason: &'static str,
    pub text: String,
    pub appends_detail: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// The store that gets the reply.
    pub source: Source,
    pub target: Key,
    /// Empty for a create. Otherwise the write fails on any other object of the same name.
    pub uid: String,
    pub action: Action,
    pub subresource: Option<&'static str>,
    /// How many copies of a generated name to create.
    pub count: u32,
    /// Whether the write fails if the object has changed. Updates always do.
    pub pins_version: bool,
    pub urgency: Urgency,
    pub mergeable: bool,
    /// Replaces the controller's account.
    pub account: Option<&'static str>,
    /// The user to impersonate, so that the write has that user's rights and no more.
    pub user: Option<String>,
    pub on_success: Option<Note>,
    pub on_failure: Option<Note>,
    /// A Warning Event, with the server's words, if it accepts the write but warns.
    pub on_warning: Option<Note>,
    /// Facts that this outdates.
    pub outdates: Vec<Topic>,
}

impl Write {
    pub(crate) fn new(source: Source, target: Key, uid: &str, action: Action) -> Self {
        Self {
            source,
            target,
            uid: uid.to_owned(),
            pins_version: matches!(action, Action::Update(_)),
            action,
            subresource: None,
            count: 1,
            urgency: Urgency::Change,
            mergeable: false,
            account: None,
            user: None,
            on_success: None,
            on_failure: None,
            on_warning: None,
            outdates: Vec::new(),
        }
    }

    pub fn verb(&self) -> Verb {
        match self.action {
            Action::Create { .. } => Verb::Create,
            Action::Update(_) | Action::Replace(_) => Verb::Update,
            Action::Patch(..) | Action::Apply { .. } => Verb::Patch,
            Action::Delete { .. } | Action::DeleteAll => Verb::Delete,
            Action::Outside(_) => Verb::Perform,
        }
    }

    /// The object to create, or the change to make. Null for a delete.
    pub fn body(&self) -> &Value {
        match &self.action {
            Action::Create { body, .. } | Action::Apply { body, .. } => body,
            Action::Update(body) | Action::Patch(_, body) | Action::Replace(body) => body,
            Action::Delete { .. } | Action::DeleteAll => &Value::Null,
            Action::Outside(effect) => &effect.description,
        }
    }

    pub fn has_generated_name(&self) -> bool {
        matches!(self.action, Action::Create { generated: true, .. })
    }

    /// Equal for writes that ask the same of the same object.
    pub fn fingerprint(&self) -> Topic {
        Topic::of((&self.target, &self.uid, self.subresource, &self.action))
    }

    /// Stands for this write to one version of its object.
    pub fn attempt(&self, object: &dyn Stored) -> Topic {
        Topic::of((self.fingerprint(), &object.meta().resource_version))
    }

    pub fn subresource(&mut self, name: &'static str) -> &mut Self {
        self.subresource = Some(name);
        self
    }

    pub fn status(&mut self) -> &mut Self {
        self.subresource("status")
    }

    /// Makes a patch or a delete fail, and be planned again, if the object has changed at all.
    pub fn if_unchanged(&mut self) -> &mut Self {
        self.pins_version = true;
        self
    }

    pub fn propagation(&mut self, policy: Propagation) -> &mut Self {
        if let Action::Delete { propagation, .. } = &mut self.action {
            *propagation = Some(policy);
        }
        self
    }

    pub fn grace_seconds(&mut self, seconds: i64) -> &mut Self {
        if let Action::Delete { grace_seconds, .. } = &mut self.action {
            *grace_seconds = Some(seconds);
        }
        self
    }

    pub fn urgency(&mut self, urgency: Urgency) -> &mut Self {
        self.urgency = urgency;
        self
    }

    /// Marks a state on the way to another. Under load it waits a bounded time for a later plan to
    /// replace it; on a quiet cluster it goes at once.
    pub fn mergeable(&mut self, intermediate: bool) -> &mut Self {
        self.mergeable = intermediate;
        self
    }

    /// Has the probe run again after this, whatever the outcome, before its answer is used.
    pub fn outdates(&mut self, probe: impl Probe) -> &mut Self {
        self.outdates.push(Topic::of(Query::probing(probe)));
        self
    }

    pub fn as_account(&mut self, account: &'static str) -> &mut Self {
        self.account = Some(account);
        self
    }

    /// A Normal Event on `about` once this has succeeded.
    pub fn event(
        &mut self,
        about: &dyn Stored,
        reason: &'static str,
        message: impl Into<String>,
    ) -> &mut Self {
        self.on_success =
            Some(Note { subject: about.into(), reason, text: message.into(), appends_detail: false });
        self
    }

    /// One Normal Event for a whole batch: `prefix`, then the names written.
    pub fn event_naming(
        &mut self,
        about: &dyn Stored,
        reason: &'static str,
        prefix: impl Into<String>,
    ) -> &mut Self {
        self.on_success =
            Some(Note { subject: about.into(), reason, text: prefix.into(), appends_detail: true });
        self
    }

    /// A Warning Event if this is refused: `prefix`, then the server's message.
    pub fn failure_event(
        &mut self,
        about: &dyn Stored,
        reason: &'static str,
        prefix: impl Into<String>,
    ) -> &mut Self {
        self.on_failure =
            Some(Note { subject: about.into(), reason, text: prefix.into(), appends_detail: true });
        self
    }
}
