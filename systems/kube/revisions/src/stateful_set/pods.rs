//! The writes to a StatefulSet's pods.

use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::template::{PodTemplate, name_prefix};
use evenkeel_model::{Object, Plan, Stored, Write};
use serde_json::{Value, json};

use super::members::Members;
use crate::history::{REVISION_LABEL, template_of};

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

impl Members<'_, '_> {
    pub fn is_name_free(&self, plan: &mut Plan, ordinal: i64) -> bool {
        let (namespace, name) = (&self.set.meta.namespace, self.pod_name(ordinal));
        let Some(holder) = self.world.get::<Pod>(namespace, &name) else { return true };
        if holder.meta.is_deleting() {
            plan.wait_for(holder.key(), format!("an earlier pod named {name} has yet to go"));
        } else {
            plan.blocked(
                "PodNameTaken",
                holder.key(),
                format!("a pod named {name} exists, but has another owner or lacks the set's labels"),
                format!("Correct its labels, or delete it: kubectl delete pod {name} -n {namespace}"),
            );
        }
        false
    }

    pub fn create_pods(&self, plan: &mut Plan, ordinals: &[i64]) {
        for &ordinal in ordinals {
            let (name, revision) = (self.pod_name(ordinal), self.revision_for(ordinal));
            let is_latest = revision.meta.uid == self.update.meta.uid;
            let template = if is_latest { Some(PodTemplate::of(self.set)) } else { template_of(revision) };
            let Some(mut template) = template else {
                let message = format!("revision {} holds no pod template for {name}", revision.meta.name);
                plan.blocked(
                    "RevisionUnreadable",
                    revision.key(),
                    message,
                    "Delete that ControllerRevision.",
                );
                continue;
            };
            template.set_label(NAME_LABEL, &name);
            template.set_label(INDEX_LABEL, &ordinal.to_string());
            template.set_label(REVISION_LABEL, &revision.meta.name);
            template.spec.insert("hostname".into(), name.as_str().into());
            template.spec.insert("subdomain".into(), self.set.spec.service_name.as_str().into());
            self.mount_claims(&mut template, ordinal);
            let mut body = template.into_pod(self.set);
            body["metadata"]["generateName"] = name_prefix(&self.set.meta.name).into();
            let write = plan.create::<Pod>(&self.set.meta.namespace, &name, body);
            self.announce(write, ("SuccessfulCreate", "FailedCreate"), "create", &name);
        }
    }

    fn mount_claims(&self, template: &mut PodTemplate, ordinal: i64) {
        let claims = &self.set.spec.volume_claim_templates;
        let mut volumes: Vec<Value> = self
            .claim_names(ordinal)
            .map(|(claim, name)| json!({"name": claim.metadata.name, "persistentVolumeClaim": {"claimName": name}}))
            .collect();
        if let Some(Value::Array(own)) = template.spec.remove("volumes") {
            let is_replaced =
                |volume: &Value| claims.iter().any(|claim| volume["name"] == claim.metadata.name);
            volumes.extend(own.into_iter().filter(|volume| !is_replaced(volume)));
        }
        template.spec.insert("volumes".into(), volumes.into());
    }

    pub fn delete_pod(&self, plan: &mut Plan, pod: &Object<Pod>) {
        self.announce(plan.delete(pod), ("SuccessfulDelete", "FailedDelete"), "delete", &pod.meta.name);
    }

    /// Restores the pod's identity. False if it lacks one of its claims, which no update can mend.
    pub fn repair(&self, plan: &mut Plan, ordinal: i64, pod: &Object<Pod>) -> bool {
        let (namespace, name) = (&pod.meta.namespace, pod.meta.name.as_str());
        if pod.meta.labels.get(NAME_LABEL) != Some(name) {
            let patch = json!({"metadata": {"labels": {NAME_LABEL: name, INDEX_LABEL: ordinal.to_string()}}});
            self.announce(plan.patch(pod, patch), ("SuccessfulUpdate", "FailedUpdate"), "update", name);
        }
        let mounts = |volume_name: &str, claim: &str| {
            let volume = pod.spec.volumes.iter().find(|volume| volume.name == volume_name);
            volume
                .and_then(|it| it.source.persistent_volume_claim.as_ref())
                .is_some_and(|it| it.claim_name == claim)
        };
        let lacking =
            self.claim_names(ordinal).find(|(template, claim)| !mounts(&template.metadata.name, claim));
        let Some((_, claim)) = lacking else { return true };
        let message = format!("pod {name} does not use claim {claim}, and a pod's volumes cannot be changed");
        plan.warn(self.set, "FailedUpdate", &message);
        let advice = format!("Have it made anew: kubectl delete pod {name} -n {namespace}");
        plan.blocked("PodLacksClaim", pod.key(), message, advice);
        false
    }

    fn announce(&self, write: &mut Write, reasons: (&'static str, &'static str), verb: &str, pod: &str) {
        let deed = format!("{verb} Pod {pod} in StatefulSet {}", self.set.meta.name);
        write.event(self.set, reasons.0, format!("{deed} successful"));
        write.failure_event(self.set, reasons.1, format!("{deed} failed error: "));
    }
}
