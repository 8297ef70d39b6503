//! Plans the writes that keep one key's objects as they should be.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_model::{Key, Kind, Plan, Propagation, Stored, Topic, Unavailable, World};
use serde_json::Value;

use crate::{Desired, Manager, is_current, ownership};

#[derive(Debug)]
pub enum Standing<'c> {
    Current(&'c dyn Stored),
    /// A write was planned, and is the plan's last action.
    Changing,
    /// It cannot be written now: its kind is absent or unreadable, or it is being deleted.
    Blocked(String),
}

impl Standing<'_> {
    pub fn is_current(&self) -> bool {
        matches!(self, Self::Current(_))
    }
}

/// For each object found to be current, its version and what was desired of it. Hand it to
/// `Plan::remember`, alone or inside the planner's own memory, so that the objects need be neither
/// kept nor fetched again.
#[derive(Clone, Debug, Default)]
pub struct Verified(BTreeMap<Topic, Topic>);

pub struct Keeper<'w, 'c> {
    world: &'w World<'c>,
    manager: Manager,
    earlier: Option<&'c Verified>,
    verified: Verified,
    wanted: BTreeSet<Key>,
}

impl<'w, 'c> Keeper<'w, 'c> {
    pub fn new(world: &'w World<'c>, manager: Manager, earlier: Option<&'c Verified>) -> Self {
        Self { world, manager, earlier, verified: Verified::default(), wanted: BTreeSet::new() }
    }

    /// Creates the object, or repairs the fields that `desired` names.
    pub fn ensure(&mut self, plan: &mut Plan, desired: &Desired) -> Standing<'c> {
        self.stand(desired, |keeper, cached| {
            if let Some(cached) = cached {
                let place = Topic::of(&desired.key);
                let proof = Topic::of((&cached.meta().resource_version, desired.digest()));
                let known = keeper.earlier.is_some_and(|earlier| earlier.0.get(&place) == Some(&proof));
                let live: Option<Value> = if known { None } else { keeper.world.document(&desired.key)? };
                if known || live.as_ref().is_some_and(|live| is_current(keeper.manager, live, desired.body()))
                {
                    keeper.verified.0.insert(place, proof);
                    return Ok(Standing::Current(cached));
                }
                if let Some(patch) = live.and_then(|live| ownership::inheritance(keeper.manager, &live)) {
                    plan.merge_patch(cached, patch);
                    return Ok(Standing::Changing);
                }
                // The server made nothing of our last apply, so the difference is one of spelling.
                let write =
                    plan.apply_at(keeper.world, &desired.key, keeper.manager.name, desired.body().clone());
                if keeper.world.is_futile(write, cached) {
                    plan.actions.pop();
                    keeper.verified.0.insert(place, proof);
                    return Ok(Standing::Current(cached));
                }
            } else {
                plan.apply_at(keeper.world, &desired.key, keeper.manager.name, desired.body().clone());
            }
            Ok(Standing::Changing)
        })
    }

    /// Creates the object if it is missing, and never changes it.
    pub fn ensure_exists(&mut self, plan: &mut Plan, desired: &Desired) -> Standing<'c> {
        self.stand(desired, |_, cached| {
            Ok(cached.map_or_else(
                || {
                    plan.create_at(&desired.key, desired.body().clone());
                    Standing::Changing
                },
                Standing::Current,
            ))
        })
    }

    fn stand(
        &mut self,
        desired: &Desired,
        decide: impl FnOnce(&mut Self, Option<&'c dyn Stored>) -> Result<Standing<'c>, Unavailable>,
    ) -> Standing<'c> {
        let key = &desired.key;
        self.keep(key.clone());
        if self.world.catalog().served(key.kind).is_none() {
            return Standing::Blocked(format!(
                "the server does not serve {} in {}",
                key.kind.name,
                key.kind.api_version()
            ));
        }
        let standing = self.world.versioned(key).and_then(|cached| match cached {
            Some(cached) if cached.meta().is_deleting() => {
                Ok(Standing::Blocked(format!("{key} is being deleted")))
            }
            cached => decide(self, cached),
        });
        standing.unwrap_or_else(|Unavailable(why)| Standing::Blocked(why))
    }

    /// Spares an object from [`Self::prune`] without looking at it.
    pub fn keep(&mut self, key: Key) {
        self.wanted.insert(key);
    }

    /// Deletes what `owner` controls among `kinds` and was not asked for through this keeper.
    pub fn prune(&self, plan: &mut Plan, owner: &dyn Stored, kinds: &[Kind]) {
        let served = kinds.iter().filter_map(|kind| self.world.catalog().find(kind.group, kind.name));
        for object in served.flat_map(|resource| self.world.dependents(resource.kind, owner.meta())).flatten()
        {
            let meta = object.meta();
            if meta.is_controlled_by(owner.meta())
                && !meta.is_deleting()
                && !self.wanted.contains(&object.key())
            {
                // The owner may have changed its mind since the version that we have.
                plan.confirm_object(owner);
                plan.delete(object).propagation(Propagation::Background);
            }
        }
    }

    pub fn finish(self) -> Verified {
        self.verified
    }
}
