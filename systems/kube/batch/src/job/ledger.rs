//! Counts each pod exactly once, in three writes that can stop and resume anywhere.
//!
//! 1. The pod's UID goes into `uncountedTerminatedPods`.
//! 2. The pod loses its finalizer, and may vanish.
//! 3. The UID leaves the list and the counter goes up, in one write.
//!
//! A completed index needs no list, since recording it twice changes nothing.

use std::collections::BTreeSet;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::Object;

use super::census::Census;
use super::tracking::is_tracked;
use super::verdict::Verdict;
use super::view::Status;

/// Keeps the list, and so the Job, small.
const MOST_UNCOUNTED: usize = 500;

pub struct Entries<'c> {
    /// Pods that may lose their finalizer once the status is stored.
    pub to_release: Vec<&'c Object<Pod>>,
    /// Whether the status says something that only those pods knew.
    pub must_be_stored: bool,
}

pub fn enter<'c>(census: &Census<'c>, verdict: Option<&Verdict>, status: &mut Status) -> Entries<'c> {
    let job = census.job;
    let mut uncounted = status.uncounted.take().unwrap_or_default();
    let tracked: BTreeSet<_> =
        census.pods.iter().filter(|pod| is_tracked(pod)).map(|pod| &pod.meta.uid).collect();
    status.succeeded += uncounted.succeeded.extract_if(.., |uid| !tracked.contains(uid)).count();
    status.failed += uncounted.failed.extract_if(.., |uid| !tracked.contains(uid)).count();

    let is_closing = verdict.is_some() || job.meta.is_deleting();
    let is_kept = |pod: &Object<Pod>| !is_closing && census.is_forerunner(pod);
    let listed: BTreeSet<_> = uncounted.succeeded.iter().chain(&uncounted.failed).collect();
    let mut to_release: Vec<_> =
        census.pods.iter().copied().filter(|pod| listed.contains(&pod.meta.uid) && !is_kept(pod)).collect();

    let mut must_be_stored = false;
    let has_ended = |pod: &Object<Pod>| pod.has_succeeded() || census.has_failed(pod);
    let due = census.unrecorded.iter().filter(|pod| is_closing || (has_ended(pod) && !is_kept(pod)));
    for &pod in due.take(MOST_UNCOUNTED.saturating_sub(to_release.len())) {
        // A failing Job takes the pods that still run down with it.
        let has_failed = census.has_failed(pod) || verdict.is_some_and(|verdict| !verdict.is_success);
        let list = match pod.has_succeeded() {
            true => (!job.spec.is_indexed()).then_some(&mut uncounted.succeeded),
            false => (has_failed && census.counts(pod)).then_some(&mut uncounted.failed),
        };
        if let Some(list) = list {
            list.push(pod.meta.uid.clone());
            must_be_stored = true;
        }
        to_release.push(pod);
    }
    status.uncounted = Some(uncounted);

    if job.spec.is_indexed() {
        status.succeeded = census.succeeded;
        status.completed_indexes = census.completed_indexes.to_string();
        status.failed_indexes = job.spec.backoff_limit_per_index.map(|_| census.failed_indexes.to_string());
        must_be_stored |= status.completed_indexes != job.status.completed_indexes
            || status.failed_indexes.as_deref().unwrap_or("")
                != job.status.failed_indexes.as_deref().unwrap_or("");
    }
    Entries { to_release, must_be_stored }
}
