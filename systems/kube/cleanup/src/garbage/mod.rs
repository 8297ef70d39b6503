//! The garbage collector.
//!
//! Each object decides its own fate from its owners ([`dependent`]), and an owner that is being
//! deleted decides when to let go ([`owner`]). The cache's indexes are the only graph.

mod dependent;
mod finalizers;
mod owner;
mod reference;
#[cfg(test)]
mod tests;

use evenkeel_model::{Controller, Identity, Key, Meta, Plan, Stored, Trigger, World};
use serde_json::{Value, json};

use crate::kinds::is_worth_watching;

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

pub struct GarbageCollector;

impl Controller for GarbageCollector {
    fn identity(&self) -> Identity {
        Identity::new("garbage-collector-controller")
            .account("generic-garbage-collector")
            .rate_factor(2)
            .queue("garbage_collector_attempt_to_delete")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::of_kinds(is_worth_watching, |object| {
            let meta = object.meta();
            let has_work =
                if meta.is_deleting() { !meta.finalizers.is_empty() } else { !meta.owners.is_empty() };
            has_work.then(|| object.key())
        })]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let key = Key { kind: world.catalog().best_version(key.kind), ..key.clone() };
        // Writes pin the version, so a change that does not wake us is met as a conflict.
        let Ok(Some(object)) = world.lifecycle(&key) else { return };
        let meta = object.meta();
        if !meta.is_deleting() {
            return dependent::plan(world, object, plan);
        }
        if meta.has_finalizer(ORPHAN) {
            owner::orphan_dependents(world, object, plan);
        } else if meta.has_finalizer(FOREGROUND) {
            owner::await_dependents(world, object, plan);
        }
        if world.is_explaining() {
            finalizers::explain(world, object, plan);
        }
    }
}

fn awaits_dependents(meta: &Meta) -> bool {
    meta.is_deleting() && meta.has_finalizer(FOREGROUND)
}

/// The merge patch that keeps only the owners whose UID passes the test.
fn keeping_owners(object: &dyn Stored, keep: impl Fn(&str) -> bool) -> Value {
    let kept: Vec<_> = object.meta().owners.iter().filter(|owner| keep(&owner.uid)).collect();
    json!({"metadata": {"ownerReferences": kept}})
}
