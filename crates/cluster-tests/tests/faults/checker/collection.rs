//! Nothing with a live owner is collected, and nothing without an owner.

use super::world::{Transition, World};
use super::{Verdict, require};

/// Their own controllers delete these too, under other invariants or none.
const ALSO_DELETED_BY_CONTROLLERS: [&str; 4] =
    ["Pod", "EndpointSlice", "PersistentVolume", "ControllerRevision"];

pub fn check(world: &World, change: &Transition) -> Verdict {
    let object = &change.object;
    if !change.begins_deletion()
        || change.doomed_by_user
        || ALSO_DELETED_BY_CONTROLLERS.contains(&&*object.kind)
        || world.is_being_emptied(object)
    {
        return Ok(());
    }
    let references = &object.meta.owner_references;
    require(!references.is_empty(), || format!("{} was deleted, though it has no owner", object.id()))?;
    let mut owners = references.iter().filter_map(|reference| world.get(&reference.uid));
    // An owner that has asked for its dependents to go may outlast them, held by another finalizer.
    let asked = |owner| world.life_of(owner).first(|version| version.has_finalizer("foregroundDeletion"));
    match owners.find(|&owner| asked(owner).is_none()) {
        Some(owner) => Err(format!("{} was deleted while its owner {} lives", object.id(), owner.id())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::json;

    use crate::checker::script::*;

    #[test]
    fn a_dependent_may_go_only_after_its_owner() {
        let (owner, child) = ("ConfigMap/owner", "ConfigMap/child");
        let family = Script::default().put(owner, json!({})).put(child, owned_by(owner));
        family.remove(child).violates("while its owner ConfigMap/owner lives");
        family.delete_held(owner, &["example.com/hold"]).remove(child).violates("lives");
        family.delete_held(owner, &[]).remove(owner).remove(child).passes();
        family.delete_held(owner, &["foregroundDeletion"]).remove(child).passes();
        family
            .put(child, json!({"metadata": {"ownerReferences": []}}))
            .remove(child)
            .violates("has no owner");
    }
}
