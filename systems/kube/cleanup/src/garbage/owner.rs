//! An owner that is being deleted under the orphan or the foreground policy.

use std::collections::BTreeSet;

use evenkeel_model::{Kind, Meta, OwnerReference, Plan, Scope, Stored, Time, Verb, World};
use serde_json::json;

use super::reference::{Owner, look_up};
use super::{FOREGROUND, ORPHAN, awaits_dependents, keeping_owners};
use crate::NAMED_IN_WAITS;
use crate::kinds::{blame_unavailable_group, blame_unreadable_kind, is_surely_built_in, is_watched};

/// Aggregated APIs that store nothing, so their outage hides no dependent.
const COMPUTED_GROUPS: [&str; 4] =
    ["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io", "packages.operators.coreos.com"];
const JOBS: Kind = Kind::namespaced("batch", "v1", "Job", "jobs");
/// Longer than the first list of a large cluster's pods.
const PATIENCE_SECONDS: i64 = 120;

#[derive(Default)]
pub struct Dependents<'c> {
    pub found: Vec<&'c dyn Stored>,
    searched: Vec<Kind>,
    unreadable: Vec<(Kind, String)>,
}

impl<'c> Dependents<'c> {
    pub fn of(world: &World<'c>, owner: &Meta) -> Self {
        let mut dependents = Self::default();
        let kinds = world.catalog().preferred().filter(|each| is_watched(each)).map(|each| each.kind);
        for kind in kinds.filter(|kind| kind.namespaced || owner.namespace.is_empty()) {
            match world.dependents(kind, owner) {
                Ok(found) => {
                    dependents.found.extend(found);
                    dependents.searched.push(kind);
                }
                Err(reason) => dependents.unreadable.push((kind, reason.0)),
            }
        }
        dependents
    }
}

/// A dependent that this misses would be deleted, so any kind that cannot be read holds it up.
pub fn orphan_dependents(world: &World, owner: &dyn Stored, plan: &mut Plan) {
    const RISK: &str = "it may hide dependents that have to be orphaned first";
    let uid = &owner.meta().uid;
    let dependents = Dependents::of(world, owner.meta());
    for dependent in &dependents.found {
        if is_surely_built_in(dependent.kind()) {
            // This form cannot conflict with the writes of a busy pod's kubelet.
            plan.patch(
                *dependent,
                json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": uid}]}}),
            );
        } else {
            plan.merge_patch(*dependent, keeping_owners(*dependent, |other| other != uid));
        }
    }
    if let Some(first) = dependents.found.first() {
        plan.blocked(
            "DependentsNotOrphaned",
            first.key(),
            format!(
                "{} dependents still name it as their owner, such as {}",
                dependents.found.len(),
                first.key()
            ),
            "If this lasts, see that the controller manager runs and that no webhook refuses changes to them",
        );
    }
    for (kind, reason) in &dependents.unreadable {
        blame_unreadable_kind(plan, *kind, reason, RISK);
    }
    let stores_objects =
        |api: &&String| !COMPUTED_GROUPS.contains(&api.split('/').next().unwrap_or_default());
    let silent: Vec<_> = world.catalog().unavailable.iter().filter(stores_objects).collect();
    for api in &silent {
        blame_unavailable_group(plan, api, RISK);
    }
    if dependents.found.is_empty() && dependents.unreadable.is_empty() && silent.is_empty() {
        let_go(owner, ORPHAN, dependents.searched, plan);
    }
}

#[derive(Clone, Default)]
struct Memory {
    /// Kinds whose live list has failed for this owner.
    given_up: BTreeSet<Kind>,
    /// When to stop waiting for a built-in kind that cannot be listed.
    patience_ends: Option<Time>,
}

/// A dependent that this misses is still collected afterwards, so no outage holds it up for long.
pub fn await_dependents(world: &World, owner: &dyn Stored, plan: &mut Plan) {
    let meta = owner.meta();
    let Dependents { found: mut blockers, mut searched, unreadable } = Dependents::of(world, meta);
    blockers.extend(unreadable.iter().flat_map(|(kind, _)| world.last_seen_dependents(*kind, meta)));
    let waiting_for_us = waiting_for(world, meta);
    blockers.retain(|dependent| {
        let dependent = dependent.meta();
        blocking_references(dependent).any(|reference| reference.uid == meta.uid)
            && !waiting_for_us.contains(dependent.uid.as_str())
    });
    for blocker in blockers.iter().take(NAMED_IN_WAITS) {
        plan.wait_for(blocker.key(), format!("foreground deletion waits for {} dependents", blockers.len()));
    }
    if !blockers.is_empty() {
        return;
    }
    let mut memory = world.memory::<Memory>().cloned().unwrap_or_default();
    if let Some((kind, reason)) = unreadable.iter().find(|(kind, _)| is_surely_built_in(*kind)) {
        let end = *memory.patience_ends.get_or_insert(world.now().plus_seconds(PATIENCE_SECONDS));
        if world.now() < end {
            blame_unreadable_kind(plan, *kind, reason, "it may hide dependents that have to go first");
            plan.wake_at(end);
            return plan.remember(memory);
        }
    }
    let failed_read = world.failure().filter(|failure| failure.verb == Verb::Read);
    memory.given_up.extend(failed_read.map(|failure| failure.target.kind));
    // For a cluster-scoped owner, listing every namespace would cost more than the order is worth.
    searched.retain(|kind| kind.namespaced == owner.kind().namespaced && !memory.given_up.contains(kind));
    // Jobs expire by the thousand, and the cache has their pods from the replies to our own creates.
    if owner.kind() == JOBS {
        plan.merge_patch(owner, Plan::without_finalizer(owner, FOREGROUND));
    } else {
        let_go(owner, FOREGROUND, searched, plan);
    }
    plan.remember(memory);
}

/// Drops the finalizer, once live lists show no dependent that the watches have yet to bring.
fn let_go(owner: &dyn Stored, finalizer: &str, kinds: impl IntoIterator<Item = Kind>, plan: &mut Plan) {
    plan.confirm_catalog();
    for kind in kinds {
        plan.confirm_metadata(kind, Scope::namespace(&owner.meta().namespace));
    }
    plan.merge_patch(owner, Plan::without_finalizer(owner, finalizer));
}

fn blocking_references(meta: &Meta) -> impl Iterator<Item = &OwnerReference> {
    meta.owners.iter().filter(|reference| reference.block_owner_deletion == Some(true))
}

/// The UIDs of all that cannot go before `object` does. Waiting for one of them would never end.
fn waiting_for<'a>(world: &World<'a>, object: &'a Meta) -> BTreeSet<&'a str> {
    let (mut waiting, mut unvisited) = (BTreeSet::new(), vec![object]);
    while let Some(meta) = unvisited.pop() {
        for reference in blocking_references(meta) {
            if let Owner::Cached(owner) = look_up(world, meta, reference)
                && awaits_dependents(owner.meta())
                && waiting.insert(owner.meta().uid.as_str())
            {
                unvisited.push(owner.meta());
            }
        }
    }
    waiting
}
