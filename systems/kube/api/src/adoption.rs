//! Which objects belong to a controller: it adopts matching orphans and releases what stops matching.

use evenkeel_model::{Object, Plan, Selector, Stored, View, World};
use serde_json::json;

pub struct Claimed<'c, T> {
    /// What the owner controls and still selects, sorted by name.
    pub owned: Vec<&'c Object<T>>,
    /// Whether an adoption or a release was planned. Counts are about to change, so the planner
    /// should plan no other action.
    pub unsettled: bool,
}

/// `belongs` narrows the selector. An adopted object gains `finalizers`, and a released one loses them.
pub fn claim<'c, T: View>(
    world: &World<'c>,
    plan: &mut Plan,
    owner: &dyn Stored,
    selector: &Selector,
    belongs: impl Fn(&Object<T>) -> bool,
    finalizers: &[&str],
) -> Claimed<'c, T> {
    claim_among(world, plan, owner, selector, |_| true, belongs, finalizers)
}

/// [`claim`] that adopts and releases only the objects that are `movable`.
pub fn claim_among<'c, T: View>(
    world: &World<'c>,
    plan: &mut Plan,
    owner: &dyn Stored,
    selector: &Selector,
    movable: impl Fn(&Object<T>) -> bool,
    belongs: impl Fn(&Object<T>) -> bool,
    finalizers: &[&str],
) -> Claimed<'c, T> {
    let meta = owner.meta();
    let (owned, strays): (Vec<_>, Vec<_>) = world
        .controlled_by::<T>(meta)
        .into_iter()
        .partition(|object| selector.matches(&object.meta.labels) && belongs(object));
    if meta.is_deleting() {
        return Claimed { owned, unsettled: false };
    }
    let planned_before = plan.actions.len();
    for stray in strays.into_iter().filter(|stray| movable(stray)) {
        let mut patch = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": meta.uid}]}});
        if !finalizers.is_empty() {
            patch["metadata"]["$deleteFromPrimitiveList/finalizers"] = finalizers.into();
        }
        plan.patch(stray, patch);
    }
    let orphans = world.select::<T>(&meta.namespace, selector).into_iter();
    let mut orphans = orphans
        .filter(|it| it.meta.controller().is_none() && !it.meta.is_deleting() && movable(it) && belongs(it))
        .peekable();
    if orphans.peek().is_some() {
        // An owner that is being deleted would take back what the collector has just orphaned.
        plan.confirm_object(owner);
    }
    for orphan in orphans {
        let mut patch = json!({"metadata": {"ownerReferences": [owner.as_controller()]}});
        if !finalizers.is_empty() {
            patch["metadata"]["finalizers"] = finalizers.into();
        }
        plan.patch(orphan, patch);
    }
    Claimed { owned, unsettled: plan.actions.len() > planned_before }
}
