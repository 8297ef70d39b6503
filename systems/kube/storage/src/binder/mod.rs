//! Binding claims to volumes, and reclaiming the volumes whose claims have gone.
//!
//! A bind is four writes, each of which follows from what the earlier ones stored. The first sets
//! the volume's `claimRef` and fails if the volume has changed, so only one claim can win it.

mod claim;
mod matching;
mod recycler;
#[cfg(test)]
mod tests;
mod unmatched;
mod volume;

pub use claim::Claims;
use evenkeel_model::{Identity, Meta, Object, Plan, StringMap, Write};
pub use recycler::{Recycler, RecyclerFlags};
use serde_json::json;
pub use volume::Volumes;

use crate::migration::Migration;
use crate::views::Volume;

const IDENTITY: Identity = Identity::new("persistentvolume-binder-controller")
    .account("persistent-volume-binder")
    .component("persistentvolume-controller");

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// Marks a side of a bind that the user did not set.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";

fn set_phase<'p>(
    plan: &'p mut Plan,
    volume: &Object<Volume>,
    phase: &str,
    message: Option<&str>,
) -> &'p mut Write {
    let change = json!({"status": {"phase": phase, "message": message}});
    plan.update(volume, if volume.status.phase == phase { json!({}) } else { change }).status()
}

fn fail(plan: &mut Plan, volume: &Object<Volume>, reason: &'static str, message: &str) {
    if volume.status.phase != "Failed" {
        set_phase(plan, volume, "Failed", Some(message));
        plan.warn(volume, reason, message);
    }
}

/// Frees a volume, but keeps it for a claim of the same name if the user chose that.
fn unbind<'p>(plan: &'p mut Plan, volume: &Object<Volume>) -> &'p mut Write {
    let change = if volume.meta.annotations.contains(BOUND_BY_CONTROLLER) {
        json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}, "spec": {"claimRef": null}})
    } else {
        json!({"spec": {"claimRef": {"uid": null}}})
    };
    plan.update(volume, change)
}

/// The annotations with `migrated-to` naming the CSI driver that stands in for `provisioner`.
fn with_migration(meta: &Meta, provisioner: Option<&str>) -> StringMap {
    match provisioner.map(Migration::of_plugin) {
        Some(Some(migration)) => meta.annotations.with(MIGRATED_TO, migration.driver),
        Some(None) => meta.annotations.without(MIGRATED_TO),
        None => meta.annotations.clone(),
    }
}
