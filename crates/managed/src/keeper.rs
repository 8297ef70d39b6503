//! Plans the writes that keep one key's objects as they should be.

use std::collections::{HashMap, HashSet};

use evenkeel_model::{Key, Kind, Plan, Propagation, Refusal, Stored, Time, Topic, Unavailable, World};
use serde_json::{Value, json};

use crate::compare::is_current;
use crate::setback::{Setback, remove_field};
use crate::{APPLIED, Desired, Manager, ownership};

const NAMESPACE: Kind = Kind::cluster_scoped("", "v1", "Namespace", "namespaces");
const DEFINITION: Kind = Kind::cluster_scoped(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
/// A server needs a moment to learn a definition's new fields.
const REFUSALS_BEFORE_DOUBTING_A_CUSTOM_FIELD: u32 = 4;

#[derive(Debug)]
pub enum Standing<'c> {
    Current(&'c dyn Stored),
    /// It is being fetched, to be compared. The key is planned again when it is there.
    Checking,
    /// A write is due. It is in the plan, or will be in the next.
    Changing,
    Blocked(Obstacle),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the server does not serve {} in {}", .0.name, .0.api_version())]
    Unserved(Kind),
    #[error("the namespace {0} does not exist")]
    NoNamespace(String),
    #[error("it is being deleted")]
    Deleting,
    #[error(transparent)]
    Unreadable(Unavailable),
    /// The last write was refused. It is tried again with backoff.
    #[error(transparent)]
    Refused(Refusal),
}

impl Standing<'_> {
    pub fn is_current(&self) -> bool {
        matches!(self, Self::Current(_))
    }
}

/// What a keeper has learnt. Hand it to `Plan::remember`, alone or inside the planner's own memory,
/// so that the objects need be neither kept nor fetched again.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// By object: the state in which it was last found current, and what was desired of it.
    verified: HashMap<Topic, (Topic, u64)>,
    setbacks: HashMap<Key, Setback>,
    /// By object: the fields that its kind lacks, and the body and definition which that is true of.
    undeclared: HashMap<Key, (Topic, Vec<String>)>,
    last_failure: Option<Time>,
}

pub struct Keeper<'w, 'c> {
    world: &'w World<'c>,
    manager: Manager,
    ledger: Ledger,
    wanted: HashSet<Topic>,
    adopts: bool,
    just_failed: bool,
}

impl<'w, 'c> Keeper<'w, 'c> {
    pub fn new(world: &'w World<'c>, manager: Manager, earlier: Option<&Ledger>) -> Self {
        let mut ledger = earlier.cloned().unwrap_or_default();
        let failure = world.failure().filter(|failure| ledger.last_failure != Some(failure.at));
        if let Some(failure) = failure {
            let setback = Setback::after(ledger.setbacks.get(&failure.target), failure);
            ledger.setbacks.insert(failure.target.clone(), setback);
            ledger.last_failure = Some(failure.at);
        }
        Self { world, manager, ledger, wanted: HashSet::new(), adopts: false, just_failed: failure.is_some() }
    }

    /// Leaves alone an object that we never applied, if it has every desired value. For taking
    /// over from a program that is known to have written the same manifests.
    #[must_use]
    pub fn adopting(self, adopts: bool) -> Self {
        Self { adopts, ..self }
    }

    /// Creates the object, or repairs the fields that `desired` names.
    pub fn ensure(&mut self, plan: &mut Plan, desired: &Desired) -> Standing<'c> {
        self.stand(desired, |keeper, cached| keeper.converge(plan, desired, cached))
    }

    /// Creates the object if it is missing, and never changes it.
    pub fn ensure_exists(&mut self, plan: &mut Plan, desired: &Desired) -> Standing<'c> {
        self.stand(desired, |keeper, cached| {
            Ok(cached.map(Standing::Current).unwrap_or_else(|| {
                keeper.write(plan, &desired.key, desired.digest(), |plan| {
                    plan.create_at(&desired.key, desired.body());
                })
            }))
        })
    }

    /// Deletes the object. `None` once it is gone, and `Current` while finalizers hold it.
    pub fn ensure_absent(&mut self, plan: &mut Plan, key: &Key) -> Option<Standing<'c>> {
        self.keep(key);
        let Some(found) = self.world.lifecycle(key).transpose() else {
            self.ledger.setbacks.remove(key);
            return None;
        };
        Some(match found {
            Err(why) => Standing::Blocked(Obstacle::Unreadable(why)),
            Ok(object) if object.meta().is_deleting() => Standing::Current(object),
            Ok(object) => self.write(plan, key, 0, |plan| {
                plan.delete(object).propagation(Propagation::Background);
            }),
        })
    }

    fn stand(
        &mut self,
        desired: &Desired,
        decide: impl FnOnce(&mut Self, Option<&'c dyn Stored>) -> Result<Standing<'c>, Unavailable>,
    ) -> Standing<'c> {
        let (key, world) = (&desired.key, self.world);
        self.keep(key);
        if world.catalog().served(key.kind).is_none() {
            return Standing::Blocked(Obstacle::Unserved(key.kind));
        }
        let lacks_namespace = || {
            key.kind.namespaced
                && world.catalog().served(NAMESPACE).is_some()
                && matches!(world.lifecycle(&Key::new(NAMESPACE, "", &key.namespace)), Ok(None))
        };
        let standing = world.versioned(key).and_then(|cached| match cached {
            // The plan is void. Saying no more than this lets the caller name its other kinds too.
            None if world.is_incomplete() => Ok(Standing::Checking),
            None if lacks_namespace() => Ok(Standing::Blocked(Obstacle::NoNamespace(key.namespace.clone()))),
            Some(cached) if cached.meta().is_deleting() => Ok(Standing::Blocked(Obstacle::Deleting)),
            cached => decide(self, cached),
        });
        if matches!(standing, Ok(Standing::Current(_))) {
            self.ledger.setbacks.remove(key);
        }
        standing.unwrap_or_else(|why| Standing::Blocked(Obstacle::Unreadable(why)))
    }

    fn converge(
        &mut self,
        plan: &mut Plan,
        desired: &Desired,
        cached: Option<&'c dyn Stored>,
    ) -> Result<Standing<'c>, Unavailable> {
        let (key, digest, world, manager) = (&desired.key, desired.digest(), self.world, self.manager);
        let Some(cached) = cached else {
            let body = self.body_of(desired);
            return Ok(self.write(plan, key, digest, |plan| apply(plan, world, manager, desired, body)));
        };
        let (place, proof) = (Topic::of(key), (self.state_of(cached, key), digest));
        let earlier = self.ledger.verified.get(&place).copied();
        if earlier == Some(proof) {
            return Ok(Standing::Current(cached));
        }
        let Some(live) = world.poll_document::<Value>(key).transpose()?.flatten() else {
            return Ok(Standing::Checking);
        };
        let mut body = self.body_of(desired);
        let is_ours = match live["metadata"]["annotations"][APPLIED].as_str() {
            Some(mark) => {
                set_mark(&mut body, desired);
                mark == desired.mark()
            }
            None => self.adopts && earlier.is_none_or(|(_, was)| was == digest),
        };
        let is_intruded = |path| ownership::is_intruded(manager, &live, path, &body);
        if !(is_ours && is_current(manager, &live, &body)) || desired.exclusive.is_some_and(is_intruded) {
            let mut due = Plan::default();
            match ownership::takeover(manager, &live, desired.exclusive, &body) {
                // The fields are spelt in the manifest's version.
                Some(patch) => due.merge_patch(cached, patch).target = key.clone(),
                None => apply(&mut due, world, manager, desired, body),
            }
            // If the server made nothing of this before, the difference is one of spelling.
            if !due.actions.iter().any(|write| world.is_futile(write, cached)) {
                return Ok(self.write(plan, key, digest, |plan| plan.actions.append(&mut due.actions)));
            }
        }
        self.ledger.verified.insert(place, proof);
        Ok(Standing::Current(cached))
    }

    /// Changes whenever the object may have drifted. Where the generation counts every change
    /// outside metadata and status, a new status does not change it.
    fn state_of(&self, cached: &dyn Stored, key: &Key) -> Topic {
        let (meta, group) = (cached.meta(), key.kind.group);
        let is_custom = || {
            group.contains('.')
                && !group.ends_with(".k8s.io")
                && self.world.catalog().served(key.kind).is_some_and(|resource| !resource.aggregated)
        };
        if meta.generation > 0 && (["apps", "batch", DEFINITION.group].contains(&group) || is_custom()) {
            Topic::of((
                &meta.uid,
                meta.generation,
                &meta.labels,
                &meta.annotations,
                &*meta.owners,
                &meta.finalizers,
            ))
        } else {
            Topic::of((&meta.uid, &meta.resource_version))
        }
    }

    /// The desired body, less the fields that the server has said that its kind lacks.
    fn body_of(&mut self, desired: &Desired) -> Value {
        let (key, mut body) = (&desired.key, desired.body());
        let setback = self.ledger.setbacks.get(key);
        let named: Vec<String> =
            setback.iter().flat_map(|it| it.undeclared_fields()).map(Into::into).collect();
        if named.is_empty() && !self.ledger.undeclared.contains_key(key) {
            return body;
        }
        let definition = self.world.metadata(&Key::new(DEFINITION, "", &key.kind.to_string())).ok().flatten();
        let basis = Topic::of((desired.digest(), definition.map(|it| it.meta().generation)));
        let is_sure = definition.is_none()
            || setback.is_some_and(|it| it.count >= REFUSALS_BEFORE_DOUBTING_A_CUSTOM_FIELD);
        let (known_for, fields) = self.ledger.undeclared.entry(key.clone()).or_insert((basis, Vec::new()));
        if std::mem::replace(known_for, basis) != basis {
            fields.clear();
        }
        let news: Vec<_> = named.into_iter().filter(|field| is_sure && !fields.contains(field)).collect();
        if !news.is_empty() {
            fields.extend(news);
            self.ledger.setbacks.remove(key);
        }
        fields.iter().for_each(|field| remove_field(&mut body, field));
        body
    }

    /// The engine holds back all that follows a refused write, and names one refusal at a time. So
    /// a refusal is followed by an empty plan, which clears its backoff, and a kind with refusals
    /// is written one object at a time.
    fn write(
        &mut self,
        plan: &mut Plan,
        key: &Key,
        digest: u64,
        add: impl FnOnce(&mut Plan),
    ) -> Standing<'c> {
        let (now, setbacks) = (self.world.now(), &mut self.ledger.setbacks);
        if setbacks.get_mut(key).is_some_and(|setback| *setback.digest.get_or_insert(digest) != digest) {
            setbacks.remove(key);
        }
        let setback = setbacks.get(key);
        let is_crowded = setbacks.keys().any(|other| other.kind == key.kind)
            && plan.actions.iter().any(|write| write.target.kind == key.kind);
        match setback.map(|setback| setback.retry_at).filter(|at| *at > now) {
            Some(later) => plan.wake_at(later),
            None if self.just_failed => plan.wake_at(now),
            None if is_crowded => {}
            None => add(plan),
        }
        match setback.filter(|setback| {
            setback.undeclared_fields().next().is_none()
                || setback.count > REFUSALS_BEFORE_DOUBTING_A_CUSTOM_FIELD
        }) {
            Some(setback) => Standing::Blocked(Obstacle::Refused(setback.refusal.clone())),
            None => Standing::Changing,
        }
    }

    /// The object, if this very body has been applied to it, whatever has happened to it since.
    pub fn applied(&self, desired: &Desired) -> Option<&'c dyn Stored> {
        let cached = self.world.versioned(&desired.key).ok()??;
        (cached.meta().annotations.get(APPLIED) == Some(&desired.mark())).then_some(cached)
    }

    /// Starts to fetch an object whose turn comes next, if it has another body.
    pub fn read_ahead(&self, desired: &Desired) {
        if self.applied(desired).is_none() {
            self.world.poll_document::<serde::de::IgnoredAny>(&desired.key);
        }
    }

    /// Spares an object from [`Self::prune`] without looking at it.
    pub fn keep(&mut self, key: &Key) {
        self.wanted.insert(Topic::of(key));
    }

    /// Deletes what `owner` controls among `kinds` and was not asked for through this keeper.
    pub fn prune(&self, plan: &mut Plan, owner: &dyn Stored, kinds: &[Kind]) {
        let served = kinds.iter().filter_map(|kind| self.world.catalog().find(kind.group, kind.name));
        for object in served.flat_map(|resource| self.world.dependents(resource.kind, owner.meta())).flatten()
        {
            let meta = object.meta();
            if meta.is_controlled_by(owner.meta())
                && !meta.is_deleting()
                && !self.wanted.contains(&Topic::of(object.key()))
            {
                // The owner may have changed its mind since the version that we have.
                plan.confirm_object(owner);
                plan.delete(object).propagation(Propagation::Background);
            }
        }
    }

    /// Forgets the objects that were not asked for.
    pub fn finish(self) -> Ledger {
        let Self { mut ledger, wanted, .. } = self;
        ledger.verified.retain(|place, _| wanted.contains(place));
        ledger.setbacks.retain(|key, _| wanted.contains(&Topic::of(key)));
        ledger.undeclared.retain(|key, _| wanted.contains(&Topic::of(key)));
        ledger
    }
}

fn set_mark(body: &mut Value, desired: &Desired) {
    json_patch::merge(body, &json!({"metadata": {"annotations": {APPLIED: desired.mark()}}}));
}

fn apply(plan: &mut Plan, world: &World, manager: Manager, desired: &Desired, mut body: Value) {
    set_mark(&mut body, desired);
    plan.apply_at(world, &desired.key, manager.name, body);
}
