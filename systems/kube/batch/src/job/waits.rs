//! Why a Job is not getting done.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan, Stored, World};

use super::census::Census;
use super::staffing::Staffing;
use super::tracking::ended_at;
use super::verdict::Verdict;
use super::view::Job;

const MOST_PODS_NAMED: usize = 20;

pub fn explain_finished(world: &World, plan: &mut Plan, job: &Object<Job>) {
    if let Some(failed) = job.status.holding("Failed").filter(|_| world.is_explaining()) {
        let pods = world.controlled_by::<Pod>(&job.meta);
        let advice =
            format!("{} A Job that has failed stays so: create a new one.", where_to_look(job, &pods));
        plan.blocked(
            "JobFailed",
            job.key(),
            format!("it failed ({}): {}", failed.reason, failed.message),
            advice,
        );
    }
}

pub fn explain_managed(plan: &mut Plan, job: &Object<Job>, manager: &str) {
    if job.status.start_time.is_none() {
        let message = format!("spec.managedBy leaves it to {manager}, which has not started it");
        plan.blocked("JobManagedElsewhere", job.key(), message, format!("Check that {manager} is running."));
    }
}

pub fn explain(plan: &mut Plan, census: &Census, verdict: Option<&Verdict>, staffing: &Staffing) {
    let (job, spec) = (census.job, &census.job.spec);
    let patch = |change: &str| {
        format!(
            "kubectl patch job {} -n {} -p '{{\"spec\":{{{change}}}}}'",
            job.meta.name, job.meta.namespace
        )
    };
    if let Staffing::BackOff(until) = staffing {
        let limit = match spec.backoff_limit_per_index {
            Some(limit) => format!("{limit} retries for each index"),
            None => format!("{} retries", spec.backoff_limit),
        };
        let message = format!(
            "its pods fail ({} so far, with {limit} allowed); the next starts at {until}",
            census.failed
        );
        plan.blocked("JobBackingOff", job.key(), message, where_to_look(job, &census.pods));
    } else if verdict.is_none() && spec.suspend {
        let advice =
            format!("Unless a queue such as Kueue holds it, resume it: {}", patch("\"suspend\":false"));
        plan.blocked("JobSuspended", job.key(), "it is suspended", advice);
    } else if verdict.is_none() && spec.parallelism == 0 {
        let advice = format!("Raise it: {}", patch("\"parallelism\":1"));
        plan.blocked("JobWithoutParallelism", job.key(), "its parallelism is 0, so it starts no pod", advice);
    }
    for pod in census.active.iter().filter(|pod| !pod.is_ready()).take(MOST_PODS_NAMED) {
        plan.wait_for(pod.key(), format!("pod {} is not ready", pod.meta.name));
    }
    if verdict.is_some() || spec.awaits_termination() {
        let next = if verdict.is_some() { "the Job can finish" } else { "it is replaced" };
        for pod in census.terminating.iter().take(MOST_PODS_NAMED) {
            plan.wait_for(pod.key(), format!("pod {} has to terminate before {next}", pod.meta.name));
        }
    }
}

fn where_to_look(job: &Object<Job>, pods: &[&Object<Pod>]) -> String {
    let namespace = &job.meta.namespace;
    let Some(pod) = pods.iter().filter(|pod| pod.has_failed()).max_by_key(|pod| ended_at(pod)) else {
        return format!("No failed pod is left; see kubectl describe job {} -n {namespace}.", job.meta.name);
    };
    let containers = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let mut ends = containers.filter_map(|it| Some((&it.name, it.state.terminated.as_ref()?.exit_code)));
    let name = &pod.meta.name;
    match ends.find(|(_, code)| *code != 0) {
        Some((container, code)) => {
            format!(
                "See why {container} exited with code {code} (kubectl logs {name} -c {container} -n {namespace})."
            )
        }
        None => format!("See why its last pod failed (kubectl describe pod {name} -n {namespace})."),
    }
}
