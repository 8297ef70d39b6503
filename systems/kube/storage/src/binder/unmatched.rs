//! What becomes of a claim that no volume fits: a default class, a wait, or a provisioner.

use std::cmp::Reverse;

use evenkeel_kube_api::claim::{CLASS_ANNOTATION, Claim, storage_class};
use evenkeel_model::{Key, Object, Plan, Stored, World};
use serde_json::json;

use super::claim::set_unbound;
use super::matching::nearest_miss;
use super::{BETA_PROVISIONER, PROVISIONER};
use crate::migration::{Migration, is_in_tree};
use crate::pods::users_of_claim;
use crate::views::StorageClass;

pub struct Unmatched<'c> {
    pub claim: &'c Object<Claim>,
    pub class: Option<&'c Object<StorageClass>>,
    pub delayed: bool,
    pub provisions: bool,
}

/// The newest of the classes that are marked as the default.
fn default_class<'c>(world: &World<'c>) -> Option<&'c Object<StorageClass>> {
    const MARKS: [&str; 2] =
        ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
    let classes = world.list_all::<StorageClass>().into_iter();
    classes
        .filter(|class| MARKS.iter().any(|mark| class.meta.annotations.get(mark) == Some("true")))
        .min_by_key(|class| Reverse(class.meta.created))
}

impl Unmatched<'_> {
    pub fn plan(&self, world: &World, plan: &mut Plan) {
        let claim = self.claim;
        let chose =
            claim.spec.storage_class_name.is_some() || claim.meta.annotations.contains(CLASS_ANNOTATION);
        if !chose && let Some(class) = default_class(world) {
            plan.update(claim, json!({"spec": {"storageClassName": class.meta.name}}));
        } else if self.delayed && !claim.meta.annotations.contains("volume.kubernetes.io/selected-node") {
            self.await_consumer(world, plan);
            set_unbound(claim, "Pending", plan);
        } else if storage_class(claim).is_empty() {
            let message = "no persistent volumes available for this claim and no storage class is set";
            plan.event(claim, "FailedBinding", message);
            let (cause, advice) = if chose {
                ("it asks for no StorageClass", "Create a PersistentVolume that fits.")
            } else {
                (
                    "it names no StorageClass, the cluster has no default one",
                    "Create a PersistentVolume that fits, or make a class the default: kubectl annotate \
                     storageclass NAME storageclass.kubernetes.io/is-default-class=true",
                )
            };
            self.no_volume(world, "NoVolumeFits", claim.key(), cause, advice, plan);
            set_unbound(claim, "Pending", plan);
        } else {
            self.provision(world, plan);
        }
    }

    fn no_volume(
        &self,
        world: &World,
        reason: &'static str,
        culprit: Key,
        cause: &str,
        advice: &str,
        plan: &mut Plan,
    ) {
        if world.is_explaining() {
            plan.blocked(
                reason,
                culprit,
                format!("{cause}, and {}", nearest_miss(world, self.claim)),
                advice,
            );
        }
    }

    fn await_consumer(&self, world: &World, plan: &mut Plan) {
        let claim = self.claim;
        let users = users_of_claim(world, &claim.meta.namespace, &claim.meta.name);
        let (unscheduled, placed): (Vec<_>, Vec<_>) =
            users.into_iter().partition(|pod| pod.node_name.is_empty());
        let names: Vec<_> = unscheduled.iter().map(|pod| pod.meta.name.as_str()).collect();
        if let Some(first) = unscheduled.first() {
            let noun = if names.len() == 1 { "pod" } else { "pods" };
            let message = format!("waiting for {noun} {} to be scheduled", names.join(","));
            plan.event(claim, "WaitForPodScheduled", &message);
            return plan.wait_for(first.key(), message);
        }
        plan.event(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding");
        let rule = format!("StorageClass {} binds when the scheduler places a pod", storage_class(claim));
        if let Some(pod) = placed.first() {
            let message = format!("{rule}, but pod {} went past it by setting nodeName", pod.meta.name);
            plan.blocked(
                "ConsumerNotScheduled",
                pod.key(),
                message,
                "Use a nodeSelector instead of nodeName.",
            );
        } else {
            let message = format!("{rule}, and no pod uses this claim");
            plan.blocked("WaitForFirstConsumer", claim.key(), message, "Create a pod that uses the claim.");
        }
    }

    fn provision(&self, world: &World, plan: &mut Plan) {
        let (claim, name) = (self.claim, storage_class(self.claim));
        let culprit = Key::of::<StorageClass>("", name);
        let by_hand = "Create a PersistentVolume that fits, or use a class that has a CSI driver.";
        if !self.provisions {
            return self.no_volume(world, "NoVolumeFits", claim.key(), "provisioning is off", by_hand, plan);
        }
        let Some(class) = self.class else {
            plan.warn(claim, "ProvisioningFailed", format!("storageclass.storage.k8s.io {name:?} not found"));
            let cause = format!("StorageClass {name} does not exist");
            let advice = "Create that class, or the claim again with one from kubectl get storageclass.";
            return self.no_volume(world, "StorageClassMissing", culprit, &cause, advice, plan);
        };
        let provisioner =
            Migration::of_plugin(&class.provisioner).map_or(&*class.provisioner, |it| it.driver);
        if is_in_tree(provisioner) {
            let message = match provisioner {
                "kubernetes.io/host-path" => "Evenkeel does not provision hostPath volumes".to_owned(),
                "kubernetes.io/nfs" => "no provisionable volume plugin matched".to_owned(),
                other => format!("no volume plugin matched name: {other}"),
            };
            plan.warn(claim, "ProvisioningFailed", message);
            let cause = format!("StorageClass {name} cannot create volumes with {provisioner}");
            return self.no_volume(world, "NoVolumeFits", culprit, &cause, by_hand, plan);
        }
        if claim.meta.annotations.get(PROVISIONER) != Some(provisioner) {
            let annotations = json!({PROVISIONER: provisioner, BETA_PROVISIONER: provisioner});
            plan.update(claim, json!({"metadata": {"annotations": annotations}})).failure_event(
                claim,
                "ProvisioningFailed",
                "Error saving claim: ",
            );
        }
        let message = format!(
            "Waiting for a volume to be created either by the external provisioner '{provisioner}' or manually \
             by the system administrator. If volume creation is delayed, please verify that the provisioner is \
             running and correctly registered."
        );
        plan.event(claim, "ExternalProvisioning", message);
        let advice = format!(
            "Check that {provisioner} runs, and read its Events: kubectl events --for pvc/{} -n {}",
            claim.meta.name, claim.meta.namespace
        );
        plan.blocked(
            "AwaitingProvisioner",
            culprit,
            format!("{provisioner} has not created its volume"),
            advice,
        );
    }
}
