//! No pod is made beyond those asked for, and no second ReplicaSet for one template.

use super::world::{Transition, World};
use super::{Verdict, require};
use crate::object::Object;

pub fn check(world: &World, change: &Transition) -> Verdict {
    let new = &change.object;
    if change.before.is_some() {
        return Ok(());
    }
    if let Some(set) = world.owner(new, "ReplicaSet") {
        let active = world.dependents(set).filter(|pod| pod.is_active_pod()).count();
        let wanted =
            world.life_of(set).specs_in_force().map(|version| version.spec.replicas).max().unwrap_or(0);
        require(active <= wanted, || format!("{} is pod {active} of a ReplicaSet of {wanted}", new.id()))?;
    }
    if let Some(deployment) = world.owner(new, "Deployment") {
        let alike = world.dependents(deployment).filter(|set| set.image() == new.image()).count();
        require(alike == 1, || format!("{} has the template of another ReplicaSet", new.id()))?;
    }
    world.owner(new, "Job").map_or(Ok(()), |job| check_job_pod(world, job, new))
}

fn check_job_pod(world: &World, job: &Object, new: &Object) -> Verdict {
    let active = world.dependents(job).filter(|pod| pod.is_active_pod()).count();
    let parallelism = job.spec.parallelism;
    require(active <= parallelism, || format!("{} is pod {active} of {parallelism} at a time", new.id()))?;
    // A pod that was deleted before its end has failed, whatever its phase.
    let counts = |pod: &&Object| !pod.is_deleting() && pod.status.phase != "Failed";
    let useful: Vec<_> = world.dependents(job).filter(counts).collect();
    let completions = job.spec.completions;
    require(useful.len() <= completions, || format!("{} is beyond {completions} completions", new.id()))?;
    let Some(index) = new.completion_index() else { return Ok(()) };
    let at_index = useful.iter().filter(|pod| pod.completion_index() == Some(index)).count();
    require(at_index == 1, || format!("{} repeats index {index}", new.id()))
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::{json, merged};

    use crate::checker::script::*;

    #[test]
    fn a_replica_set_gets_no_more_pods_than_it_may_still_want() {
        let pod = || owned_by("ReplicaSet/web");
        let spec = |generation: u64, replicas: u64| json!({"metadata": {"generation": generation}, "spec": {"replicas": replicas}});
        let shrunk = Script::default()
            .put("ReplicaSet/web", spec(1, 2))
            .put("Pod/a", pod())
            .put("ReplicaSet/web", spec(2, 1));
        shrunk.put("Pod/b", pod()).passes().put("Pod/c", pod()).violates("pod 3 of a ReplicaSet of 2");
        let acknowledged = shrunk.put("ReplicaSet/web", json!({"status": {"observedGeneration": 2}}));
        acknowledged.put("Pod/b", pod()).violates("pod 2 of a ReplicaSet of 1");
    }

    #[test]
    fn a_template_gets_one_replica_set() {
        let set = || owned_by("Deployment/web");
        let one = Script::default().put("Deployment/web", json!({})).put("ReplicaSet/a", set());
        one.passes().put("ReplicaSet/b", set()).violates("template of another");
    }

    #[test]
    fn a_job_keeps_to_its_parallelism_completions_and_indexes() {
        let labels = |index: &str| json!({"batch.kubernetes.io/job-completion-index": index});
        let pod = |index| merged(owned_by("Job/work"), json!({"metadata": {"labels": labels(index)}}));
        let started = Script::default()
            .put("Job/work", json!({"spec": {"parallelism": 1, "completions": 2}}))
            .put("Pod/a", pod("0"));
        started.put("Pod/b", pod("1")).violates("2 of 1 at a time");
        let half_done = started.put("Pod/a", phase("Succeeded"));
        half_done.put("Pod/b", pod("0")).violates("repeats index 0");
        let done = half_done.put("Pod/b", pod("1")).put("Pod/b", phase("Succeeded"));
        done.passes().put("Pod/c", pod("2")).violates("beyond 2 completions");
    }
}
