//! The rollback that old clients ask for with an annotation. `kubectl rollout undo` does its own.

use evenkeel_kube_api::template::PodTemplate;
use evenkeel_model::{Plan, StringMap, changes};
use serde_json::{Value, json};

use super::annotations::{self, ROLLBACK_TO, is_copied};
use super::family::Family;
use crate::template::HASH_LABEL;

/// Revision 0 stands for the one before the current.
pub fn roll_back(plan: &mut Plan, family: &Family, revision: i64) {
    let deployment = family.deployment;
    let wanted = if revision == 0 { family.highest_old_revision() } else { revision };
    let target =
        family.members().find(|member| wanted != 0 && annotations::revision(&member.set.meta) == wanted);
    let (reason, message) = match target {
        Some(target) if target.set.spec.template.digest != deployment.spec.template.digest => {
            let kept =
                deployment.meta.annotations.iter().filter(|(key, _)| !is_copied(key) && *key != ROLLBACK_TO);
            let restored = target.set.meta.annotations.iter().filter(|(key, _)| is_copied(key));
            let mut template = PodTemplate::of(target.set);
            template
                .metadata
                .insert("labels".into(), json!(target.set.spec.template.labels.without(HASH_LABEL)));
            let before = parts(&deployment.meta.annotations, PodTemplate::of(deployment));
            let after = parts(&kept.chain(restored).collect(), template);
            let message = format!("Rolled back deployment \"{}\" to revision {wanted}", deployment.meta.name);
            plan.update(deployment, changes(&before, &after)).event(
                deployment,
                "DeploymentRollback",
                message,
            );
            return;
        }
        Some(_) => (
            "DeploymentRollbackTemplateUnchanged",
            format!(
                "The rollback revision contains the same template as current deployment \"{}\"",
                deployment.meta.name
            ),
        ),
        None if revision == 0 => {
            ("DeploymentRollbackRevisionNotFound", "Unable to find last revision.".into())
        }
        None => ("DeploymentRollbackRevisionNotFound", "Unable to find the revision to rollback to.".into()),
    };
    plan.warn(deployment, reason, message);
    plan.update(deployment, json!({"metadata": {"annotations": {ROLLBACK_TO: null}}}));
}

fn parts(annotations: &StringMap, template: PodTemplate) -> Value {
    json!({
        "metadata": {"annotations": annotations},
        "spec": {"template": {"metadata": template.metadata, "spec": template.spec}},
    })
}
