//! Explains an object that finalizers keep from going.

use evenkeel_model::{Plan, Stored, World};

use super::{FOREGROUND, ORPHAN};
use crate::NAMED_IN_WAITS;
use crate::kinds::{DEFINITIONS, blame_unreadable_kind};

/// The planners that remove these say what they wait for.
const EXPLAINED_ELSEWHERE: [&str; 6] = [
    ORPHAN,
    FOREGROUND,
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "kubernetes.io/vac-protection",
    "networking.k8s.io/service-cidr-finalizer",
];
const DEFINITION_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

/// By the start of the finalizer's name.
const REMOVERS: [(&str, &str); 8] = [
    ("batch.kubernetes.io/job-tracking", "the Job controller, once it has counted the pod"),
    ("service.kubernetes.io/load-balancer-cleanup", "the cloud controller manager, with the load balancer"),
    ("resource.kubernetes.io/delete-protection", "the resource claim controller, once no pod uses the claim"),
    ("kubernetes.io/pv-controller", "the volume controller, once the storage is deleted"),
    (
        "external-provisioner.volume.kubernetes.io/",
        "the CSI driver's provisioner, once the storage is deleted",
    ),
    ("external-attacher/", "the CSI driver's attacher, once the volume is detached"),
    ("snapshot.storage.kubernetes.io/", "the snapshot controller, once no snapshot needs the object"),
    (DEFINITION_CLEANUP, "the API server, once the kind has no objects"),
];

pub fn explain(world: &World, object: &dyn Stored, plan: &mut Plan) {
    let Some(due) = object.meta().deleted else { return };
    if due > world.now() {
        return plan.wake_at(due);
    }
    for finalizer in &object.meta().finalizers {
        let explained = EXPLAINED_ELSEWHERE.contains(&finalizer.as_str())
            || finalizer == DEFINITION_CLEANUP && explain_instances(world, object, plan);
        if !explained {
            let key = object.key();
            let place =
                if key.namespace.is_empty() { String::new() } else { format!(" -n {}", key.namespace) };
            let advice = format!(
                "It is removed by {}: see that it runs, and read its log. If it is gone for good, remove the \
                 finalizer, which skips its cleanup: kubectl edit {}/{}{place}",
                remover(finalizer),
                key.kind,
                key.name
            );
            plan.blocked(
                "Finalizer",
                key,
                format!("the finalizer {finalizer} has held it since {due}"),
                advice,
            );
        }
    }
}

fn remover(finalizer: &str) -> String {
    match (REMOVERS.iter().find(|(start, _)| finalizer.starts_with(start)), finalizer.split_once('/')) {
        (Some((_, remover)), _) => (*remover).to_owned(),
        (None, Some((domain, _))) => format!("the operator behind {domain}"),
        (None, None) => "the program that added it".to_owned(),
    }
}

/// Whether the objects of a definition's kind account for its delay.
fn explain_instances(world: &World, definition: &dyn Stored, plan: &mut Plan) -> bool {
    let resource =
        world.catalog().named(&definition.meta().name).filter(|_| definition.kind() == DEFINITIONS);
    let Some(kind) = resource.map(|resource| resource.kind) else { return false };
    match world.metadata_in(kind, "") {
        Ok(instances) => {
            for instance in instances.iter().take(NAMED_IN_WAITS) {
                plan.wait_for(instance.key(), format!("{} {kind} have to go first", instances.len()));
            }
            !instances.is_empty()
        }
        Err(reason) => {
            blame_unreadable_kind(plan, kind, &reason.0, "they cannot be deleted");
            true
        }
    }
}
