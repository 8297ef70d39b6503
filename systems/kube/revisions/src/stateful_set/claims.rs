//! A StatefulSet's claims. It never deletes one: it gives it an owner, and the collector does the rest.

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, OwnerReference, Plan, Stored, StringMap, View};
use serde_json::json;

use super::members::Members;
use super::view::ClaimTemplate;

fn names(owner: &OwnerReference, object: &dyn Stored) -> bool {
    owner.is(object.kind()) && owner.name == object.meta().name
}

impl<'c> Members<'_, 'c> {
    pub fn claim_names(&self, ordinal: i64) -> impl Iterator<Item = (&'c ClaimTemplate, String)> {
        let templates = self.set.view.spec.volume_claim_templates.iter();
        templates
            .map(move |template| (template, format!("{}-{}", template.metadata.name, self.pod_name(ordinal))))
    }

    fn claim(&self, name: &str) -> Option<&'c Object<Claim>> {
        self.world.get(&self.set.meta.namespace, name)
    }

    fn claims(&self, ordinal: i64) -> impl Iterator<Item = &'c Object<Claim>> {
        self.claim_names(ordinal).filter_map(|(_, name)| self.claim(&name))
    }

    pub fn lacks_claims(&self, ordinal: i64) -> bool {
        self.claims(ordinal).count() < self.set.spec.volume_claim_templates.len()
    }

    /// A new pod must not start on a claim that is about to be deleted.
    pub fn are_claims_usable(&self, plan: &mut Plan, ordinal: i64) -> bool {
        let pod = self.pod_name(ordinal);
        let is_doomed = |claim: &&Object<Claim>| {
            claim.meta.is_deleting()
                || (self.set.spec.retention.deletes_when_scaled()
                    && claim.meta.owners.iter().any(|owner| owner.is(Pod::KIND) && owner.name == pod))
        };
        let Some(doomed) = self.claims(ordinal).find(is_doomed) else { return true };
        plan.wait_for(
            doomed.key(),
            format!("the old claim {} has to go before {pod} is made", doomed.meta.name),
        );
        false
    }

    pub fn create_claims(&self, plan: &mut Plan, ordinal: i64) {
        let (set, pod) = (self.set, self.pod_name(ordinal));
        for (template, name) in self.claim_names(ordinal).filter(|(_, name)| self.claim(name).is_none()) {
            let given = &template.metadata;
            let labels: StringMap =
                given.labels.iter().chain(set.spec.selector.match_labels.iter()).collect();
            let mut owners = given.owners.to_vec();
            if set.spec.retention.deletes_with_set() && given.controller().is_none() {
                owners.push(set.as_controller());
            }
            let metadata = json!({
                "labels": labels,
                "annotations": given.annotations,
                "finalizers": given.finalizers,
                "ownerReferences": owners,
            });
            let place = format!("Pod {pod} in StatefulSet {}", set.meta.name);
            plan.create::<Claim>(
                &set.meta.namespace,
                &name,
                json!({"metadata": metadata, "spec": template.spec}),
            )
            .event(set, "SuccessfulCreate", format!("create Claim {name} {place} success"))
            .failure_event(
                set,
                "FailedCreate",
                format!("create Claim {name} for {place} failed error: "),
            );
        }
    }

    /// Gives the pod's claims the owner that the retention policy asks for.
    pub fn assign_claims(&self, plan: &mut Plan, ordinal: i64, pod: &Object<Pod>) {
        let (set, retention) = (self.set, &self.set.spec.retention);
        let wanted = if retention.deletes_when_scaled() && !set.spec.wanted().contains(&ordinal) {
            Some(pod.as_controller())
        } else {
            retention.deletes_with_set().then(|| set.as_controller())
        };
        for claim in self.claims(ordinal) {
            let (ours, mut owners): (Vec<_>, Vec<_>) =
                claim.meta.owners.iter().partition(|owner| names(owner, set) || names(owner, pod));
            // It belongs to an earlier set or pod of the same name, and shares that one's fate.
            if ours.iter().any(|owner| owner.uid != set.meta.uid && owner.uid != pod.meta.uid) {
                continue;
            }
            let is_contested = owners.iter().any(|owner| owner.controller == Some(true));
            if is_contested && wanted.is_some() {
                let message = format!(
                    "PersistentVolumeClaim {} has another controller, so the retention policy is ignored for it",
                    claim.meta.name
                );
                plan.warn(set, "ConflictingController", message);
            }
            let wanted = wanted.as_ref().filter(|_| !is_contested);
            let as_held = ours.iter().map(|owner| (&owner.uid, owner.controller));
            if !as_held.eq(wanted.map(|owner| (&owner.uid, owner.controller))) {
                owners.extend(wanted);
                plan.update(claim, json!({"metadata": {"ownerReferences": owners}}));
            }
        }
    }
}
