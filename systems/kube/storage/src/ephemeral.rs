//! Creates the claims of a pod's ephemeral volumes.

use evenkeel_kube_api::admission::{explain_refusal, refused_create};
use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Stored, StringMap, Trigger, World};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pods::fetch_spec;

/// The metadata and spec of a claim to be made for a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    pub metadata: TemplateMeta,
    pub spec: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateMeta {
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl ClaimTemplate {
    pub fn claim_for(&self, pod: &Object<Pod>) -> Value {
        let TemplateMeta { labels, annotations } = &self.metadata;
        let metadata =
            json!({"labels": labels, "annotations": annotations, "ownerReferences": [pod.as_controller()]});
        json!({"metadata": metadata, "spec": self.spec})
    }
}

#[derive(Deserialize)]
struct Spec {
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
struct Volume {
    name: String,
    ephemeral: Option<Ephemeral>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: ClaimTemplate,
}

pub struct EphemeralVolumes;

fn needs_claims(pod: &Object<Pod>) -> bool {
    !pod.meta.is_deleting() && pod.spec.volumes.iter().any(|volume| volume.source.ephemeral.is_some())
}

impl Controller for EphemeralVolumes {
    fn identity(&self) -> Identity {
        Identity::new("ephemeral-volume-controller").component("ephemeral_volume").queue("ephemeral_volume")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(needs_claims)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(pod) = world.at::<Pod>(key).filter(|pod| needs_claims(pod)) else { return };
        for volume in pod.spec.volumes.iter().filter(|volume| volume.source.ephemeral.is_some()) {
            let Some(name) = volume.claim_name(&key.name) else { continue };
            match world.get::<Claim>(&key.namespace, &name) {
                None => create(world, pod, &volume.name, &name, plan),
                Some(claim) if claim.meta.is_controlled_by(&pod.meta) => {}
                Some(claim) => {
                    let Key { namespace, name: pod_name, .. } = key;
                    let message = format!(
                        "ephemeral volume {}: PVC {namespace}/{name} was not created for pod {namespace}/{pod_name} \
                         (pod is not owner)",
                        volume.name
                    );
                    plan.warn(pod, "FailedBinding", &message);
                    let advice = "Rename the pod or its volume, or delete that claim if nothing needs it.";
                    plan.blocked("ClaimNameTaken", claim.key(), message, advice);
                }
            }
        }
        if let Some(message) = refused_create(world) {
            explain_refusal(plan, key, message);
        }
    }
}

fn create(world: &World, pod: &Object<Pod>, volume: &str, claim: &str, plan: &mut Plan) {
    match fetch_spec::<Spec>(world, pod) {
        None => {}
        Some(Err(cause)) => plan.warn(pod, "FailedBinding", format!("ephemeral volume {volume}: {cause}")),
        Some(Ok(spec)) => {
            let declared = spec.volumes.into_iter().find(|declared| declared.name == volume);
            let Some(ephemeral) = declared.and_then(|declared| declared.ephemeral) else { return };
            // The collector takes a claim as soon as its pod has gone, which this cache may not know yet.
            plan.confirm_object(pod);
            plan.create::<Claim>(&pod.meta.namespace, claim, ephemeral.volume_claim_template.claim_for(pod))
                .failure_event(
                    pod,
                    "FailedBinding",
                    format!("ephemeral volume {volume}: create PVC {claim}: "),
                );
        }
    }
}
