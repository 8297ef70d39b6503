//! An object with owners: it goes when none of them wants it, and loses those that do not.

use evenkeel_model::{Key, Kind, OwnerReference, Plan, Propagation, Scope, Stored, World};

use super::owner::Dependents;
use super::reference::{Owner, look_up};
use super::{FOREGROUND, ORPHAN, awaits_dependents, keeping_owners};
use crate::kinds::{blame_unreadable_kind, definition_of, is_surely_built_in};

/// Remembered once every owner has been seen where its reference says.
///
/// It holds the UIDs and kinds of the custom owners. Deleting a definition deletes its objects and
/// then withdraws the kind, often too fast to confirm in between that they are gone.
struct OwnersSeen(Box<[(String, Kind)]>);

enum Standing {
    Holds,
    /// Gone or going. The key, if any, is the object whose live state proves it.
    Released {
        proof: Option<Key>,
        awaits_dependents: bool,
    },
    Unknown,
}

pub fn plan(world: &World, object: &dyn Stored, plan: &mut Plan) {
    let references = &object.meta().owners;
    let owners: Vec<_> = references.iter().map(|each| (each, look_up(world, object.meta(), each))).collect();
    remember_owners(world, &owners, plan);

    let (mut kept, mut proofs, mut awaited, mut unknown) = (Vec::new(), Vec::new(), false, false);
    for (reference, owner) in &owners {
        match standing(world, object, reference, owner, plan) {
            Standing::Holds => kept.push(reference.uid.as_str()),
            Standing::Released { proof, awaits_dependents } => {
                proofs.extend(proof);
                awaited |= awaits_dependents;
            }
            Standing::Unknown => unknown = true,
        }
    }
    if unknown || references.iter().all(|reference| kept.contains(&reference.uid.as_str())) {
        return;
    }
    for proof in proofs {
        plan.confirm_metadata(proof.kind, Scope::object(&proof.namespace, &proof.name));
    }
    if kept.is_empty() {
        // It may have been orphaned or adopted since we saw it.
        plan.delete(object).if_unchanged().propagation(propagation(world, object, awaited));
    } else {
        plan.merge_patch(object, keeping_owners(object, |uid| kept.contains(&uid)));
    }
}

fn propagation(world: &World, object: &dyn Stored, awaited: bool) -> Propagation {
    let meta = object.meta();
    if meta.has_finalizer(FOREGROUND) || awaited && !Dependents::of(world, meta).found.is_empty() {
        Propagation::Foreground
    } else if meta.has_finalizer(ORPHAN) {
        Propagation::Orphan
    } else {
        Propagation::Background
    }
}

fn standing(
    world: &World,
    object: &dyn Stored,
    reference: &OwnerReference,
    owner: &Owner,
    plan: &mut Plan,
) -> Standing {
    let gone = |proof| Standing::Released { proof, awaits_dependents: false };
    match owner {
        Owner::Cached(owner) if awaits_dependents(owner.meta()) => {
            Standing::Released { proof: Some(owner.key()), awaits_dependents: true }
        }
        Owner::Cached(_) | Owner::Asked { exists: true } => Standing::Holds,
        Owner::Asked { exists: false } => gone(None),
        Owner::Missing(key) => {
            if world.memory::<OwnersSeen>().is_none() && exists_elsewhere(world, key.kind, &reference.uid) {
                warn_of_namespace(object, reference, plan);
            }
            gone(Some(key.clone()))
        }
        Owner::UnknownKind => match remembered_kind(world, reference).map(definition_of) {
            Some(definition) if matches!(world.lifecycle(&definition), Ok(None)) => gone(Some(definition)),
            _ => {
                let problem =
                    format!("the server does not serve {} {}", reference.api_version, reference.kind);
                explain_unusable(world, object, reference, &problem, plan);
                Standing::Unknown
            }
        },
        Owner::OutOfReach => {
            warn_of_namespace(object, reference, plan);
            explain_unusable(
                world,
                object,
                reference,
                "a namespaced object cannot own a cluster-scoped one",
                plan,
            );
            Standing::Unknown
        }
        Owner::Unreadable(kind, reason) => {
            blame_unreadable_kind(plan, *kind, reason, "nobody can tell whether this object's owner exists");
            Standing::Unknown
        }
    }
}

fn remembered_kind(world: &World, reference: &OwnerReference) -> Option<Kind> {
    let OwnersSeen(custom) = world.memory()?;
    custom.iter().find(|(uid, _)| *uid == reference.uid).map(|(_, kind)| *kind)
}

fn remember_owners(world: &World, owners: &[(&OwnerReference, Owner)], plan: &mut Plan) {
    let all_cached = owners.iter().all(|(_, owner)| matches!(owner, Owner::Cached(_)));
    let is_custom =
        |kind| !is_surely_built_in(kind) && matches!(world.lifecycle(&definition_of(kind)), Ok(Some(_)));
    let custom = owners.iter().filter_map(|(reference, owner)| {
        let kind = match owner {
            // One that finalizers hold can outlive a definition that is removed by force.
            Owner::Cached(owner) if owner.meta().is_deleting() => None,
            Owner::Cached(owner) => Some(owner.kind()).filter(|kind| is_custom(*kind)),
            Owner::Missing(key) if is_custom(key.kind) => Some(key.kind),
            _ => remembered_kind(world, reference),
        };
        Some((reference.uid.clone(), kind?))
    });
    if all_cached || world.memory::<OwnersSeen>().is_some() {
        plan.remember(OwnersSeen(custom.collect()));
    }
}

/// This has the kind indexed by UID, so it is kept for owners that were never seen in their place.
fn exists_elsewhere(world: &World, kind: Kind, uid: &str) -> bool {
    kind.namespaced && world.has_uid(kind, uid) == Ok(true)
}

fn warn_of_namespace(object: &dyn Stored, reference: &OwnerReference, plan: &mut Plan) {
    let OwnerReference { api_version, kind, name, uid, .. } = reference;
    let namespace = &object.meta().namespace;
    let owner = format!("[{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}]");
    let message = format!("ownerRef {owner} does not exist in namespace {namespace:?}");
    plan.warn(object, "OwnerRefInvalidNamespace", message);
}

fn explain_unusable(
    world: &World,
    object: &dyn Stored,
    owner: &OwnerReference,
    problem: &str,
    plan: &mut Plan,
) {
    if world.is_explaining() {
        plan.blocked(
            "UnusableOwnerReference",
            object.key(),
            format!("it cannot be collected, since its owner {} cannot be looked up: {problem}", owner.name),
            "Correct or remove that entry of metadata.ownerReferences, or delete the object yourself",
        );
    }
}
