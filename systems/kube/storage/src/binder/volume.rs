//! A volume's phase, and what happens to it once its claim has gone.

use evenkeel_kube_api::claim::Claim;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Scope, Stored, Trigger, World, changes};
use serde_json::json;

use super::matching::{Misfit, misfits};
use super::{IDENTITY, MIGRATED_TO, PROVISIONED_BY, Recycler, fail, set_phase, unbind, with_migration};
use crate::migration::{Migration, is_in_tree};
use crate::views::{ClaimRef, Volume};

const IN_TREE_FINALIZER: &str = "kubernetes.io/pv-controller";
const EXTERNAL_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

pub struct Volumes {
    pub recycler: Recycler,
}

impl Controller for Volumes {
    fn identity(&self) -> Identity {
        IDENTITY.queue("volumes")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Volume>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let volume = world.at::<Volume>(key);
        if !volume.is_some_and(is_being_recycled) && self.recycler.stop(world, &key.name, plan) {
            return;
        }
        let Some(volume) = volume else { return };
        if hand_to_deleter(volume, plan) {
            return;
        }
        let Some(holder) = volume.spec.claim_ref.as_ref().filter(|holder| !holder.uid.is_empty()) else {
            set_phase(plan, volume, "Available", None);
            return;
        };
        let Some(claim) = world.at::<Claim>(&holder.key()).filter(|claim| claim.meta.uid == holder.uid)
        else {
            return self.release(world, volume, holder, plan);
        };
        if claim.spec.volume_name.is_empty() {
            warn_of_mode(volume, claim, plan);
        } else if claim.spec.volume_name != volume.meta.name {
            if volume.meta.annotations.contains(PROVISIONED_BY) && volume.spec.reclaim_policy == "Delete" {
                self.release(world, volume, holder, plan);
            } else {
                unbind(plan, volume);
            }
        }
    }
}

fn is_being_recycled(volume: &Object<Volume>) -> bool {
    volume.spec.reclaim_policy == "Recycle"
        && volume.is_released()
        && volume.spec.claim_ref.as_ref().is_some_and(|holder| !holder.uid.is_empty())
}

impl Volumes {
    fn release(&self, world: &World, volume: &Object<Volume>, holder: &ClaimRef, plan: &mut Plan) {
        let migrated = volume.meta.annotations.get(MIGRATED_TO).filter(|driver| !driver.is_empty());
        match volume.spec.reclaim_policy.as_str() {
            // An external provisioner deletes the data as soon as it sees this phase.
            _ if !volume.is_released() => _ = set_phase(plan, volume, "Released", None),
            "Retain" => {}
            "Delete" => await_deletion(volume, migrated, plan),
            _ if migrated.is_some() => {}
            "Recycle" => self.recycler.recycle(world, volume, holder, plan),
            _ => {
                let message = "Volume has unrecognized PersistentVolumeReclaimPolicy";
                fail(plan, volume, "VolumeUnknownReclaimPolicy", message);
            }
        }
        if !plan.is_quiet() {
            plan.confirm::<Claim>(Scope::object(&holder.namespace, &holder.name));
        }
    }
}

/// Marks a provisioned volume for whoever has to delete its data. Says whether that takes a write.
fn hand_to_deleter(volume: &Object<Volume>, plan: &mut Plan) -> bool {
    let meta = &volume.meta;
    let Some(provisioner) = meta.annotations.get(PROVISIONED_BY) else { return false };
    let mut finalizers = meta.finalizers.clone();
    if Migration::of_plugin(provisioner).is_some() {
        finalizers.retain(|held| held != IN_TREE_FINALIZER);
    } else if is_in_tree(provisioner) {
        let deletes = volume.spec.reclaim_policy == "Delete";
        finalizers.retain(|held| held != EXTERNAL_FINALIZER && (deletes || held != IN_TREE_FINALIZER));
        if deletes && !meta.is_deleting() && !meta.has_finalizer(IN_TREE_FINALIZER) {
            finalizers.push(IN_TREE_FINALIZER.to_owned());
        }
    }
    let annotations = with_migration(meta, Some(provisioner));
    let differs = annotations != meta.annotations || finalizers != meta.finalizers;
    if differs {
        let old = json!({"metadata": {"annotations": meta.annotations, "finalizers": meta.finalizers}});
        let new = json!({"metadata": {"annotations": annotations, "finalizers": finalizers}});
        plan.update(volume, changes(&old, &new));
    }
    differs
}

fn warn_of_mode(volume: &Object<Volume>, claim: &Object<Claim>, plan: &mut Plan) {
    if misfits(volume, claim).any(|misfit| misfit == Misfit::VolumeMode) {
        let cause = "due to incompatible volumeMode.";
        let (volume_name, claim_name) = (&volume.meta.name, &claim.meta.name);
        let message =
            format!("Cannot bind PersistentVolume to requested PersistentVolumeClaim {claim_name:?} {cause}");
        plan.warn(volume, "VolumeMismatch", message);
        let message = format!(
            "Cannot bind PersistentVolume {volume_name:?} to requested PersistentVolumeClaim {cause}"
        );
        plan.warn(claim, "VolumeMismatch", message);
        plan.wait_for(claim.key(), "its claim asks for another volume mode");
    }
}

/// Only provisioners delete data. A volume that has none fails, and stays.
fn await_deletion(volume: &Object<Volume>, migrated: Option<&str>, plan: &mut Plan) {
    let name = &volume.meta.name;
    let provisioner = volume.meta.annotations.get(PROVISIONED_BY).filter(|it| !it.is_empty());
    let driver = volume.spec.csi.as_ref().map(|csi| csi.driver.as_str());
    if let Some(deleter) = migrated.or(provisioner).or(driver).filter(|deleter| !is_in_tree(deleter)) {
        let message = format!("its claim is gone, and {deleter} has not deleted it");
        let advice =
            format!("Check that {deleter} runs, and read its Events: kubectl events --for pv/{name}");
        return plan.blocked("AwaitingDeletion", volume.key(), message, advice);
    }
    let message = match (provisioner, &volume.spec.host_path) {
        (_, Some(folder)) if folder.path.contains("/tmp/") => {
            format!("Evenkeel does not delete hostPath volumes: remove {} on its node", folder.path)
        }
        (_, Some(folder)) => {
            format!("host_path deleter only supports /tmp/.+ but received provided {}", folder.path)
        }
        (Some(plugin), None) => format!("no volume plugin matched name: {plugin}"),
        (None, None) => {
            let kind = if volume.spec.nfs.is_some() { "deletable volume" } else { "volume" };
            format!("error getting deleter volume plugin for volume {name:?}: no {kind} plugin matched")
        }
    };
    fail(plan, volume, "VolumeFailedDelete", &message);
    let advice = format!(
        "Remove the data yourself, set the reclaim policy to Retain (kubectl edit pv {name}), and delete the volume."
    );
    plan.blocked(
        "VolumeFailedDelete",
        volume.key(),
        format!("nothing can delete its data: {message}"),
        advice,
    );
}
