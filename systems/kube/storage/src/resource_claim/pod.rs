//! Gives a pod the claims that it asks for by template, and reserves those that it runs with.

use evenkeel_kube_api::admission::{explain_refusal, refused_create};
use evenkeel_kube_api::pod::{Pod, is_active};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Stored, Trigger, World};
use serde::Deserialize;
use serde_json::json;

use super::{Consumer, IDENTITY, ResourceClaim, ResourceClaimTemplate};
use crate::ephemeral::ClaimTemplate;

/// On a generated claim: the entry of the pod's `resourceClaims` that it is for.
const ENTRY: &str = "resource.kubernetes.io/pod-claim-name";
const FAILED: &str = "FailedResourceClaimCreation";

pub struct PodClaims;

/// A finished pod's claims are deleted, and must not be made again.
fn needs_claims(pod: &Object<Pod>) -> bool {
    !pod.spec.resource_claims.is_empty() && is_active(pod)
}

impl Controller for PodClaims {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(needs_claims)]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<ResourceClaimTemplate>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(pod) = world.at::<Pod>(key).filter(|pod| needs_claims(pod)) else { return };
        let (mut claims, mut unrecorded) = (Vec::new(), Vec::new());
        let owned = world.controlled_by::<ResourceClaim>(&pod.meta);
        for entry in &pod.spec.resource_claims {
            if let Some(name) = &entry.resource_claim_name {
                claims.extend(named_claim(world, pod, name, plan));
            }
            let Some(template) = &entry.resource_claim_template_name else { continue };
            let status = pod.status.resource_claim_statuses.iter().find(|status| status.name == entry.name);
            let recorded = match status.map(|status| &status.resource_claim_name) {
                // Says that the entry needs no claim.
                Some(None) => continue,
                Some(Some(name)) => owned.iter().find(|claim| claim.meta.name == *name),
                None => None,
            };
            if let Some(claim) = recorded {
                claims.push(claim);
            } else if let Some(claim) =
                owned.iter().find(|it| it.meta.annotations.get(ENTRY) == Some(&entry.name))
            {
                unrecorded.push(json!({"name": entry.name, "resourceClaimName": claim.meta.name}));
            } else {
                create(world, pod, &entry.name, template, plan);
            }
        }
        if !unrecorded.is_empty() {
            plan.patch(pod, json!({"status": {"resourceClaimStatuses": unrecorded}})).status();
        }
        if !pod.node_name.is_empty() {
            claims.sort_by_key(|claim| &claim.meta.name);
            claims.dedup_by_key(|claim| &claim.meta.name);
            claims.into_iter().for_each(|claim| reserve(pod, claim, plan));
        }
        if let Some(message) = refused_create(world) {
            explain_refusal(plan, key, message);
        }
    }
}

fn named_claim<'c>(
    world: &World<'c>,
    pod: &Object<Pod>,
    name: &str,
    plan: &mut Plan,
) -> Option<&'c Object<ResourceClaim>> {
    let key = Key::of::<ResourceClaim>(&pod.meta.namespace, name);
    let claim = world.at(&key);
    if claim.is_none() {
        let message = format!("ResourceClaim {name} does not exist");
        plan.blocked("ResourceClaimMissing", key, message, "Create it, or name another in the pod.");
    }
    claim
}

fn create(world: &World, pod: &Object<Pod>, entry: &str, template: &str, plan: &mut Plan) {
    #[derive(Deserialize)]
    struct Whole {
        spec: ClaimTemplate,
    }
    let key = Key::of::<ResourceClaimTemplate>(&pod.meta.namespace, template);
    let Some(Whole { spec: mut template }) = world.at::<ResourceClaimTemplate>(&key).and_then(Object::read)
    else {
        let message = format!(
            "PodResourceClaim {entry}: resource claim template {template:?}: \
             resourceclaimtemplate.resource.k8s.io {template:?} not found"
        );
        plan.warn(pod, FAILED, message);
        let message = format!("ResourceClaimTemplate {template} does not exist");
        return plan.blocked(
            "ResourceClaimTemplateMissing",
            key,
            message,
            "Create it, or name another in the pod.",
        );
    };
    template.metadata.annotations = template.metadata.annotations.with(ENTRY, entry);
    // The claim may be missing because the pod has ended, which this cache may not know yet.
    plan.confirm_object(pod);
    let prefix = name_prefix(&pod.meta.name, entry);
    plan.create_generated::<ResourceClaim>(&key.namespace, &prefix, 1, template.claim_for(pod))
        .failure_event(pod, FAILED, format!("PodResourceClaim {entry}: create ResourceClaim : "));
}

/// Shortens both names in proportion, so that the result shows some of each.
pub fn name_prefix(pod: &str, entry: &str) -> String {
    const ROOM: usize = 57;
    let whole = format!("{pod}-{entry}-");
    if whole.len() <= ROOM {
        return whole;
    }
    let share = |name: &str| name.chars().take(name.len() * ROOM / whole.len()).collect::<String>();
    format!("{}-{}", share(pod).trim_end_matches('.'), share(entry))
}

/// The scheduler does this, except for a pod that was created with its node.
fn reserve(pod: &Object<Pod>, claim: &Object<ResourceClaim>, plan: &mut Plan) {
    let mut consumers = claim.status.reserved_for.clone();
    if claim.status.allocation.is_none() {
        let message =
            format!("ResourceClaim {} is not allocated, which only the scheduler does", claim.meta.name);
        plan.blocked(
            "ResourceClaimUnallocated",
            claim.key(),
            message,
            "Use a nodeSelector instead of nodeName.",
        );
    } else if !consumers.iter().any(|consumer| consumer.uid == pod.meta.uid) {
        let (name, uid) = (pod.meta.name.clone(), pod.meta.uid.clone());
        consumers.push(Consumer { api_group: String::new(), resource: "pods".into(), name, uid });
        plan.update(claim, json!({"status": {"reservedFor": consumers}})).status();
    }
}
