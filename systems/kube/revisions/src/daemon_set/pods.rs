//! The writes to a DaemonSet's pods.

use evenkeel_kube_api::admission::explain_last_refusal;
use evenkeel_kube_api::pod::{create_pods, delete_pod};
use evenkeel_kube_api::template::{PodTemplate, name_prefix};
use evenkeel_model::{Plan, World};
use serde_json::{Value, json};

use super::fit::implied_tolerations;
use super::fleet::{Fleet, GENERATION_LABEL};
use super::steps::Steps;
use crate::history::REVISION_LABEL;

const MOST_PODS_PER_PLAN: usize = 250;

impl Fleet<'_> {
    pub fn carry_out(&self, world: &World, plan: &mut Plan, steps: &Steps) {
        let independent = plan.actions.len();
        for pod in steps.delete.iter().take(MOST_PODS_PER_PLAN) {
            delete_pod(plan, self.set, pod);
        }
        if steps.create_on.is_empty() {
            return;
        }
        let (pod, prefix) = (self.template().into_pod(self.set), name_prefix(&self.set.meta.name));
        for node in steps.create_on.iter().take(MOST_PODS_PER_PLAN) {
            // Affinity and not `nodeName`, so that the scheduler checks for room and may preempt.
            let terms =
                json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
            let mut pod = pod.clone();
            pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] =
                terms;
            create_pods(plan, self.set, &prefix, 1, pod);
        }
        plan.put_refused_last(world, independent);
        explain_last_refusal(world, plan, self.set);
    }

    fn template(&self) -> PodTemplate {
        let mut template = PodTemplate::of(self.set);
        template.set_label(REVISION_LABEL, self.hash);
        if let Some(generation) = self.template_generation {
            template.set_label(GENERATION_LABEL, generation);
        }
        let mut tolerations = match template.spec.remove("tolerations") {
            Some(Value::Array(own)) => own,
            _ => Vec::new(),
        };
        for implied in implied_tolerations(&self.set.spec.template.spec) {
            let implied = json!({"key": implied.key, "operator": implied.operator, "effect": implied.effect});
            // The template's own is overwritten, so that no time limit is left on it.
            let is_same =
                |own: &&mut Value| ["key", "operator", "effect"].iter().all(|it| own[it] == implied[it]);
            if tolerations.iter_mut().filter(is_same).map(|own| own.clone_from(&implied)).count() == 0 {
                tolerations.push(implied);
            }
        }
        template.spec.insert("tolerations".into(), tolerations.into());
        template
    }
}
