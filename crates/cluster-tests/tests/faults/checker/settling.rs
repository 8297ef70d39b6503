//! Everything settles once the faults stop.

use std::collections::BTreeSet;

use super::world::World;
use super::{Verdict, require};
use crate::history::Step;
use crate::object::Object;

/// What a manager still has to do at the end of this history.
pub fn unsettled(history: &[Step]) -> Vec<String> {
    let mut world = World::default();
    history.iter().for_each(|step| drop(world.advance(step, false)));
    let complaint = |object: &Object| check(&world, object).err().map(|why| format!("{} {why}", object.id()));
    world.existing().filter_map(complaint).collect()
}

fn check(world: &World, object: &Object) -> Verdict {
    let need = |holds: bool, complaint: &str| require(holds, || complaint.into());
    // A volume may wait for its claim for ever.
    let is_claimed = object.spec.claim_ref.as_ref().is_some_and(|claim| world.get(&claim.uid).is_some());
    need(!object.is_deleting() || is_claimed, "is still being deleted")?;
    let mut owners = object.meta.owner_references.iter();
    need(owners.all(|owner| world.get(&owner.uid).is_some()), "refers to an owner that is gone")?;
    let (spec, phase) = (&object.spec, &*object.status.phase);
    match &*object.kind {
        "Deployment" => check_pods(object, world.dependents(object).flat_map(|set| world.dependents(set))),
        "ReplicaSet" | "StatefulSet" => check_pods(object, world.dependents(object)),
        "Job" => need(object.job_has_finished(), "has not finished"),
        "Pod" => need(object.meta.finalizers.is_empty(), "keeps a finalizer"),
        "EndpointSlice" => check_endpoints(world, object),
        "PersistentVolumeClaim" if phase != "Bound" => {
            let mut volumes = world.of_kind("PersistentVolume");
            let is_free = |volume: &Object| {
                volume.spec.storage_class_name == spec.storage_class_name && volume.spec.claim_ref.is_none()
            };
            need(phase == "Pending" && spec.volume_name.is_empty() && !volumes.any(is_free), "could be bound")
        }
        "PersistentVolume" => match spec.claim_ref.as_ref().map(|claim| world.get(&claim.uid)) {
            None => need(phase == "Available", "is not Available"),
            Some(None) => need(phase == "Released", "is not Released"),
            Some(Some(_)) if object.is_deleting() => Ok(()),
            Some(Some(claim)) => {
                need(phase == "Bound" && claim.spec.volume_name == object.meta.name, "is half bound")
            }
        },
        _ => Ok(()),
    }
}

fn check_pods<'a>(workload: &Object, dependents: impl Iterator<Item = &'a Object>) -> Verdict {
    let pods: Vec<_> = dependents.filter(|dependent| dependent.kind == "Pod").collect();
    let right = pods.iter().filter(|pod| pod.is_ready_pod() && pod.image() == workload.image()).count();
    let wanted = workload.spec.replicas;
    require([pods.len(), right] == [wanted; 2], || {
        format!("wants {wanted} pods and has {}, of which {right} are ready and current", pods.len())
    })?;
    let is_updated = workload.kind == "ReplicaSet" || workload.status.updated_replicas == wanted;
    require(workload.reports_all_available() && is_updated, || "has a stale status".into())
}

/// The workload's Services select the pods whose `app` label is their name, and fit in one slice.
fn check_endpoints(world: &World, slice: &Object) -> Verdict {
    let service = slice.label("kubernetes.io/service-name");
    let pods = world
        .of_kind("Pod")
        .filter(|pod| pod.label("app") == service && pod.meta.namespace == slice.meta.namespace);
    let expected: BTreeSet<_> = pods.map(|pod| &pod.meta.name).collect();
    let listed: BTreeSet<_> = slice.endpoints.iter().flatten().map(|entry| &entry.target_ref.name).collect();
    require(listed == expected, || format!("lists {listed:?}, not {expected:?}"))
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::{json, merged};

    use super::*;
    use crate::checker::script::*;

    #[test]
    fn work_that_is_left_is_named() {
        let set = "ReplicaSet/web";
        let settled = Script::default()
            .put(set, json!({"spec": {"replicas": 1}, "status": {"replicas": 1, "availableReplicas": 1}}))
            .put("Pod/a", merged(owned_by(set), becomes("Ready")))
            .put("Pod/a", json!({"metadata": {"labels": {"app": "web"}}}))
            .put("PersistentVolume/disk", phase("Available"));
        assert_eq!(unsettled(&settled.steps), [""; 0]);
        let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": "web"}}});
        for (script, complaint) in [
            (settled.remove("Pod/a"), "wants 1 pods and has 0"),
            (settled.remove(set), "Pod/a refers to an owner that is gone"),
            (settled.put(set, json!({"metadata": {"generation": 2}})), "has a stale status"),
            (settled.delete_held(set, &["orphan"]), "is still being deleted"),
            (settled.put("Job/work", json!({})), "has not finished"),
            (settled.put("PersistentVolumeClaim/data", phase("Pending")), "could be bound"),
            (settled.put("PersistentVolume/disk", json!({"spec": {"claimRef": {}}})), "is not Released"),
            (settled.put("EndpointSlice/web", slice), "lists {}"),
        ] {
            let left = unsettled(&script.steps);
            assert!(left.len() == 1 && left[0].contains(complaint), "{left:?}");
        }
    }
}
