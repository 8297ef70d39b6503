//! Takes a claim through the steps of a bind.

use evenkeel_kube_api::claim::{Claim, storage_class};
use evenkeel_kube_api::quantity::{Quantity, ResourceList};
use evenkeel_model::{
    Controller, Identity, Key, Object, Plan, Scope, Source, Stored, Trigger, World, changes_at,
};
use serde_json::json;

use super::matching::{best_free_volume, misfits, reserved_volume};
use super::{
    BETA_PROVISIONER, BIND_COMPLETED, BOUND_BY_CONTROLLER, IDENTITY, PROVISIONER, set_phase, unmatched,
    with_migration,
};
use crate::expander::PRE_RESIZE_CAPACITY;
use crate::views::{StorageClass, Volume, size};

pub struct Claims {
    pub provisions: bool,
}

impl Controller for Claims {
    fn identity(&self) -> Identity {
        IDENTITY.queue("claims")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Claim>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<StorageClass>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(claim) = world.at::<Claim>(key) else { return };
        let old = &claim.meta.annotations;
        let new = with_migration(&claim.meta, old.get(PROVISIONER).or(old.get(BETA_PROVISIONER)));
        if new != *old {
            plan.update(claim, changes_at(&["metadata", "annotations"], old, &new));
        } else if old.contains(BIND_COMPLETED) {
            keep_bound(world, claim, plan);
        } else if claim.spec.volume_name.is_empty() {
            self.find_volume(world, claim, plan);
        } else {
            bind_named(world, claim, plan);
        }
    }
}

impl Claims {
    fn find_volume(&self, world: &World, claim: &Object<Claim>, plan: &mut Plan) {
        let class = world.get::<StorageClass>("", storage_class(claim));
        // For such a class the scheduler chooses, and reserves the volume.
        let delayed = class.is_some_and(|class| class.volume_binding_mode == "WaitForFirstConsumer");
        let free = || if delayed { None } else { best_free_volume(world, claim) };
        match reserved_volume(world, claim).or_else(free) {
            Some(volume) => {
                if class.is_none() && volume.spec.claim_ref.is_none() && !storage_class(claim).is_empty() {
                    // A class that came with the claim may leave the choice to the scheduler.
                    plan.confirm::<StorageClass>(Scope::object("", storage_class(claim)));
                }
                bind(claim, volume, plan);
            }
            None => {
                unmatched::Unmatched { claim, class, delayed, provisions: self.provisions }.plan(world, plan)
            }
        }
    }
}

fn bind_named(world: &World, claim: &Object<Claim>, plan: &mut Plan) {
    let name = &claim.spec.volume_name;
    let culprit = Key::of::<Volume>("", name);
    match world.at::<Volume>(&culprit) {
        None => {
            let message = format!("it names PersistentVolume {name}, which does not exist");
            plan.blocked(
                "VolumeMissing",
                culprit,
                message,
                "Create that volume, or the claim again without it.",
            );
        }
        Some(volume) if volume.is_meant_for(&claim.meta) => return bind(claim, volume, plan),
        Some(volume) if volume.spec.claim_ref.is_some() => {
            plan.warn(claim, "FailedBinding", format!("volume {name:?} already bound to a different claim."));
            let message =
                format!("its volume {name} {}", super::matching::Misfit::NotFree.describe(volume, claim));
            let advice = format!(
                "Name another volume. If the data may go to this claim, remove spec.claimRef (kubectl edit pv {name})."
            );
            plan.blocked("VolumeTaken", culprit, message, advice);
        }
        Some(volume) => {
            let misfit = misfits(volume, claim).find_map(|misfit| Some((misfit, misfit.bars_named(name)?)));
            let Some((misfit, words)) = misfit else { return bind(claim, volume, plan) };
            plan.warn(claim, "VolumeMismatch", format!("Cannot bind to requested volume {name:?}: {words}"));
            let message = format!("its volume {name} {}", misfit.describe(volume, claim));
            plan.blocked(
                "VolumeMismatch",
                culprit,
                message,
                "Change the volume, or create the claim again to fit.",
            );
        }
    }
    set_unbound(claim, "Pending", plan);
}

fn keep_bound(world: &World, claim: &Object<Claim>, plan: &mut Plan) {
    let name = &claim.spec.volume_name;
    let (reason, message) = match world.get::<Volume>("", name) {
        Some(volume) if volume.spec.claim_ref.is_none() || volume.is_bound_to(&claim.meta) => {
            return bind(claim, volume, plan);
        }
        Some(_) => {
            ("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
        }
        None if name.is_empty() => {
            ("ClaimLost", "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
        }
        None => ("ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"),
    };
    let culprit = if name.is_empty() { claim.key() } else { Key::of::<Volume>("", name) };
    let advice = "Restore the PersistentVolume without spec.claimRef, or delete the claim.";
    plan.blocked(reason, culprit, message, advice);
    if claim.status.phase == "Lost" {
        return plan.warn(claim, reason, message);
    }
    if !name.is_empty() {
        plan.confirm::<Volume>(Scope::object("", name));
    }
    set_unbound(claim, "Lost", plan);
}

pub fn set_unbound(claim: &Object<Claim>, phase: &str, plan: &mut Plan) {
    let status = &claim.status;
    let describes_a_volume = !status.access_modes.is_empty()
        || !status.capacity.is_empty()
        || status.current_volume_attributes_class_name.is_some();
    if status.phase != phase || describes_a_volume {
        let status = json!({
            "phase": phase, "accessModes": null, "capacity": null, "currentVolumeAttributesClassName": null,
        });
        plan.update(claim, json!({"status": status})).status();
    }
}

/// Plans the first step of the bind that is still to do.
fn bind(claim: &Object<Claim>, volume: &Object<Volume>, plan: &mut Plan) {
    let names_volume = claim.spec.volume_name == volume.meta.name;
    if !(volume.is_bound_to(&claim.meta) && volume.is_meant_for(&claim.meta)) {
        let mut change = json!({"spec": {"claimRef": {
            "apiVersion": "v1", "kind": claim.kind().name, "namespace": claim.meta.namespace,
            "name": claim.meta.name, "uid": claim.meta.uid, "resourceVersion": claim.meta.resource_version,
        }}});
        if !volume.is_meant_for(&claim.meta) {
            change["metadata"] = json!({"annotations": {BOUND_BY_CONTROLLER: "yes"}});
        }
        // A volume bound to a claim that has just gone would be released, and perhaps deleted.
        plan.confirm_object(claim);
        plan.update(volume, change);
    } else if volume.status.phase != "Bound" {
        if volume.is_released() {
            // The volume's own plan may know of a deletion that this cache has not seen yet.
            plan.confirm_object(claim);
        }
        set_phase(plan, volume, "Bound", None);
    } else if !names_volume || !claim.meta.annotations.contains(BIND_COMPLETED) {
        let mut annotations = json!({BIND_COMPLETED: "yes"});
        if !names_volume {
            annotations[BOUND_BY_CONTROLLER] = "yes".into();
        }
        plan.update(
            claim,
            json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume.meta.name}}),
        );
    } else {
        let mut status = claim.status.clone();
        status.access_modes.clone_from(&volume.spec.access_modes);
        // Later changes of size and attributes are for the resizer to report.
        if status.phase != "Bound" {
            status.capacity = initial_capacity(volume);
        }
        if status.phase == "Pending" {
            status.current_volume_attributes_class_name.clone_from(&volume.spec.volume_attributes_class_name);
        }
        status.phase = "Bound".into();
        plan.update(claim, changes_at(&["status"], &claim.status, &status)).status();
    }
}

/// A volume that has grown without its file system still offers the old size.
fn initial_capacity(volume: &Object<Volume>) -> ResourceList {
    let before = volume.meta.annotations.get(PRE_RESIZE_CAPACITY).and_then(|it| it.parse::<Quantity>().ok());
    [("storage".to_owned(), before.unwrap_or(size(&volume.spec.capacity)))].into()
}
