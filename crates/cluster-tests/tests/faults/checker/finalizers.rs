//! No finalizer leaves before what it waits for.
//!
//! Kubernetes has no transactions, so a finalizer answers only for what it could have seen: what was
//! there when the deletion began. A namespace's answers for everything.

use super::Verdict;
use super::world::{Transition, World};
use crate::object::Object;

/// Finds the object for whose sake the finalizer must stay.
type Holder = for<'a> fn(&'a World, &'a Object) -> Option<&'a Object>;

const FINALIZERS: [(&str, Holder); 6] = [
    ("orphan", |world, owner| holder(world, owner, |other| other.reference_to(owner).is_some())),
    ("foregroundDeletion", |world, owner| {
        holder(world, owner, |other| other.reference_to(owner).is_some_and(|link| link.block_owner_deletion))
    }),
    ("kubernetes.io/pvc-protection", |world, claim| holder(world, claim, |pod| mounts(pod, claim))),
    ("kubernetes.io/pv-protection", |world, volume| {
        holder(world, volume, |claim| {
            claim.spec.volume_name == volume.meta.name && claim.status.phase == "Bound"
        })
    }),
    ("batch.kubernetes.io/job-tracking", job_that_has_not_counted),
    ("kubernetes", |world, namespace| {
        world.existing().find(|other| other.meta.namespace == namespace.meta.name)
    }),
];

pub fn check(world: &World, change: &Transition) -> Verdict {
    let object = &change.object;
    for (name, find_holder) in FINALIZERS {
        // Emptying a namespace deletes in the background, which lifts the other two policies.
        let lifted = || matches!(name, "orphan" | "foregroundDeletion") && world.is_being_emptied(object);
        if change.removes_finalizer(name)
            && !lifted()
            && let Some(holder) = find_holder(world, object)
        {
            return Err(format!("{} lost {name} while {} needs it", object.id(), holder.id()));
        }
    }
    Ok(())
}

/// An object that holds `held` now, and did before its deletion began.
fn holder<'a>(world: &'a World, held: &Object, holds: impl Fn(&Object) -> bool) -> Option<&'a Object> {
    let began = world.life_of(held).first(Object::is_deleting).unwrap_or(u64::MAX);
    world.existing().find(|other| holds(other) && world.life_of(other).first(&holds) < Some(began))
}

fn mounts(pod: &Object, claim: &Object) -> bool {
    pod.meta.namespace == claim.meta.namespace
        && !pod.spec.node_name.is_empty()
        && !pod.is_deleting()
        && pod.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.claim_name == claim.meta.name)
}

fn job_that_has_not_counted<'a>(world: &'a World, pod: &'a Object) -> Option<&'a Object> {
    let job = world.owner(pod, "Job").filter(|job| !job.is_deleting() && !world.is_being_emptied(job))?;
    let has_noted = |job: &Object| {
        job.status.uncounted_terminated_pods.values().any(|uids| uids.contains(&pod.meta.uid))
            || pod.completion_index().is_some_and(|index| includes(&job.status.completed_indexes, index))
    };
    world.life_of(job).first(has_noted).is_none().then_some(job)
}

/// Reads ranges such as `1,3-5`.
fn includes(ranges: &str, index: usize) -> bool {
    ranges.split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&index))
    })
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::{json, merged};

    use crate::checker::script::*;

    #[test]
    fn an_owner_waits_for_the_dependents_that_it_had() {
        let (owner, child) = ("ConfigMap/owner", "Pod/child");
        for finalizer in ["orphan", "foregroundDeletion"] {
            let alone = Script::default().put(owner, json!({}));
            let waiting = alone.put(child, owned_by(owner)).delete_held(owner, &[finalizer]);
            waiting.remove(owner).violates(&format!("lost {finalizer} while Pod/child"));
            waiting.remove(child).remove(owner).passes();
            alone.delete_held(owner, &[finalizer]).put(child, owned_by(owner)).remove(owner).passes();
        }
    }

    #[test]
    fn a_claim_waits_for_its_pod_and_a_volume_for_its_claim() {
        let (volume, claim) = ("PersistentVolume/disk", "PersistentVolumeClaim/data");
        let mounted =
            json!({"spec": {"nodeName": "n", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}});
        let waiting = Script::default()
            .put(volume, json!({"spec": {"claimRef": {"uid": claim}}}))
            .put(claim, merged(phase("Bound"), json!({"spec": {"volumeName": "disk"}})))
            .put("Pod/user", mounted)
            .delete_held(claim, &["kubernetes.io/pvc-protection"])
            .delete_held(volume, &["kubernetes.io/pv-protection"]);
        waiting.remove(claim).violates("pvc-protection while Pod/user");
        waiting.remove(volume).violates("pv-protection while PersistentVolumeClaim/data");
        waiting.remove("Pod/user").remove(claim).remove(volume).passes();
    }

    #[test]
    fn a_pod_waits_until_its_job_has_noted_it() {
        let labels = json!({"metadata": {"labels": {"batch.kubernetes.io/job-completion-index": "4"}}});
        let ended = Script::default()
            .put("Job/work", json!({"spec": {"parallelism": 1, "completions": 1}}))
            .put("Pod/a", merged(owned_by("Job/work"), labels))
            .put("Pod/a", finalizers(&["batch.kubernetes.io/job-tracking"]));
        let freed_after =
            |status| ended.put("Job/work", json!({"status": status})).put("Pod/a", finalizers(&[]));
        freed_after(json!({"completedIndexes": "1,5-6"})).violates("job-tracking while Job/work");
        freed_after(json!({"completedIndexes": "1,3-5"})).passes();
        freed_after(json!({"uncountedTerminatedPods": {"failed": ["Pod/a"]}})).passes();
    }

    #[test]
    fn a_namespace_waits_for_its_content() {
        let spec = json!({"metadata": {"namespace": null}, "spec": {"finalizers": ["kubernetes"]}});
        let ending = Script::default()
            .put("Namespace/here", spec)
            .put("Pod/a", json!({}))
            .delete_held("Namespace/here", &[]);
        ending.remove("Namespace/here").violates("lost kubernetes while Pod/a");
        ending.remove("Pod/a").remove("Namespace/here").passes();
    }
}
