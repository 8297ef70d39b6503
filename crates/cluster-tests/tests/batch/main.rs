//! Jobs, CronJobs and their expiry on real servers.

mod cron_jobs;
mod jobs;
mod policies;
mod why;

use evenkeel_harness::*;

const SIMULATE: &str = "evenkeel.dev/simulate";

/// The spec of a Job whose pods behave as `simulation` says.
fn job_spec(name: &str, simulation: &str, spec: Value) -> Value {
    let changes =
        json!({"metadata": {"annotations": {SIMULATE: simulation}}, "spec": {"restartPolicy": "Never"}});
    merged(json!({"template": merged(pod_template(name), changes)}), spec)
}

fn job(name: &str, simulation: &str, spec: Value) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": job_spec(name, simulation, spec)})
}

/// A Job whose indexes all run at once, until the test ends them.
fn indexed(name: &str, count: usize, spec: Value) -> Value {
    job(
        name,
        "run",
        merged(json!({"completionMode": "Indexed", "completions": count, "parallelism": count}), spec),
    )
}

fn cron_job(name: &str, simulation: &str, spec: Value) -> Value {
    let metadata = json!({"labels": {"app": name}, "annotations": {"note": "<größe & co>"}});
    let template =
        json!({"metadata": metadata, "spec": job_spec(name, simulation, json!({"backoffLimit": 0}))});
    let spec = merged(json!({"timeZone": "UTC", "jobTemplate": template}), spec);
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec})
}

fn of_index(job: &str, index: usize) -> String {
    format!("app={job},batch.kubernetes.io/job-completion-index={index}")
}

/// Waits for a selected pod that runs and is not being deleted.
#[track_caller]
fn running_pod(ns: &Namespace, selector: &str) -> Value {
    let runs =
        |pod: &Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
    ns.wait_for_list("pods", selector, |pods| pods.iter().any(runs)).into_iter().find(runs).unwrap()
}

/// Has a running pod exit as `simulation` says, and returns when it has.
#[track_caller]
fn end_pod(ns: &Namespace, selector: &str, simulation: &str) {
    let pod = running_pod(ns, selector);
    ns.patch("pods", name_of(&pod), json!({"metadata": {"annotations": {SIMULATE: simulation}}}));
    ns.wait_for("pods", name_of(&pod), |pod| pod["status"]["phase"] != "Running");
}

#[track_caller]
fn wait_for_status(ns: &Namespace, job: &str, fields: Value) -> Value {
    ns.wait_for("jobs", job, |job| merged(job["status"].clone(), fields.clone()) == job["status"])
}

/// Waits for the Job to be `Complete` or `Failed` for this reason.
#[track_caller]
fn ends(ns: &Namespace, job: &str, ending: &str, reason: &str) -> Value {
    let ended = ns.wait_for_condition("jobs", job, ending, "True");
    assert_eq!(condition(&ended, ending)["reason"], reason);
    ended
}

fn jobs_and_pods(ns: &Namespace) -> Snapshot {
    ns.snapshot(&["jobs", "pods"])
}
