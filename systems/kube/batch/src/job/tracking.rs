//! What a Job reads from, and keeps on, its pods.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan, Time, Write};
use serde_json::json;

/// Keeps a pod from going before its end is on record in the Job's status.
pub const FINALIZER: &str = "batch.kubernetes.io/job-tracking";
/// Both an annotation and a label.
pub const INDEX_KEY: &str = "batch.kubernetes.io/job-completion-index";
pub const FAILURES_ANNOTATION: &str = "batch.kubernetes.io/job-index-failure-count";
pub const IGNORED_FAILURES_ANNOTATION: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

pub fn is_tracked(pod: &Object<Pod>) -> bool {
    pod.meta.has_finalizer(FINALIZER)
}

pub fn release<'p>(plan: &'p mut Plan, pod: &Object<Pod>) -> &'p mut Write {
    plan.patch(pod, json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}}))
}

pub fn number(pod: &Object<Pod>, annotation: &str) -> Option<usize> {
    pod.meta.annotations.get(annotation)?.parse::<i32>().ok()?.try_into().ok()
}

/// How many pods of the same index failed before this one: those that count, and those ignored.
pub fn earlier_failures(pod: &Object<Pod>) -> (usize, usize) {
    (number(pod, FAILURES_ANNOTATION).unwrap_or(0), number(pod, IGNORED_FAILURES_ANNOTATION).unwrap_or(0))
}

/// The best stored evidence of when a pod ended, so that a new leader comes to the same time.
pub fn ended_at(pod: &Object<Pod>) -> Time {
    let known = |time: &Time| *time != Time::default();
    let is_sidecar =
        |name: &str| pod.spec.init_containers.iter().any(|it| it.name == name && it.is_sidecar());
    let sidecars = pod.status.init_container_statuses.iter().filter(|container| is_sidecar(&container.name));
    let containers = pod.status.container_statuses.iter().chain(sidecars);
    let ends: Option<Vec<_>> =
        containers.map(|it| it.state.terminated.as_ref().map(|end| end.finished_at).filter(known)).collect();
    let unready = pod.condition("Ready").filter(|ready| ready.status == "False");
    let grace_seconds = pod.meta.deletion_grace_period_seconds.unwrap_or(0);
    ends.and_then(|ends| ends.into_iter().max())
        .or(unready.map(|ready| ready.last_transition_time).filter(known))
        .or(pod.meta.deleted.map(|due| due.plus_seconds(grace_seconds.saturating_neg())))
        .unwrap_or(pod.meta.created)
}
