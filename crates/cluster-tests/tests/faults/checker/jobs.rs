//! No Job counts a pod twice, or misses one.

use super::world::{Transition, World};
use super::{Verdict, require};

pub fn check(world: &World, change: &Transition) -> Verdict {
    let job = &change.object;
    if job.kind != "Job" {
        return Ok(());
    }
    let (succeeded, failed) = (job.status.succeeded, job.status.failed);
    let made = world.offspring(job).count();
    let did_succeed = world.offspring(job).filter(|pod| pod.latest().status.phase == "Succeeded").count();
    let plausible = succeeded <= did_succeed && succeeded + failed <= made;
    let has_just_finished =
        job.job_has_finished() && !change.before.as_ref().is_some_and(|job| job.job_has_finished());
    // Pods that are being swept away with their Job or namespace need no counting.
    let is_final = has_just_finished && !job.is_deleting() && !world.is_being_emptied(job);
    let whole = succeeded + failed == made && (job.is("Failed") || succeeded == job.spec.completions);
    require(plausible && (whole || !is_final), || {
        format!(
            "{} counts {succeeded} succeeded and {failed} failed; {did_succeed} of {made} pods succeeded",
            job.id()
        )
    })
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::{json, merged};

    use crate::checker::script::*;

    #[test]
    fn each_pod_is_counted_once() {
        let job = "Job/work";
        let counts =
            |succeeded: u32, failed: u32| json!({"status": {"succeeded": succeeded, "failed": failed}});
        let ran = Script::default()
            .put(job, json!({"spec": {"parallelism": 1, "completions": 1}}))
            .put("Pod/a", merged(owned_by(job), phase("Failed")))
            .put("Pod/b", merged(owned_by(job), phase("Succeeded")));
        ran.put(job, merged(counts(1, 1), becomes("Complete"))).passes();
        ran.put(job, counts(2, 0)).violates("counts 2 succeeded");
        ran.put(job, counts(1, 2)).violates("and 2 failed");
        ran.put(job, counts(1, 0)).passes().put(job, becomes("Complete")).violates("and 0 failed");
    }
}
