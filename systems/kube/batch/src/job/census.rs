//! Where a Job stands, going by its stored status and its pods together.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_kube_api::pod::{Pod, is_active, is_terminating};
use evenkeel_model::Object;

use super::indexes::Indexes;
use super::policies::Judgement;
use super::tracking::{INDEX_KEY, earlier_failures, ended_at, is_tracked, number};
use super::view::Job;

pub struct Census<'c> {
    pub job: &'c Object<Job>,
    pub pods: Vec<&'c Object<Pod>>,
    pub active: Vec<&'c Object<Pod>>,
    pub terminating: Vec<&'c Object<Pod>>,
    /// Pods with the finalizer whose end is not yet on record.
    pub unrecorded: Vec<&'c Object<Pod>>,
    /// With those that have yet to reach the status.
    pub succeeded: usize,
    pub failed: usize,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// By index, the failed pod that keeps its finalizer until its successor exists, since it alone
    /// knows how often the index has failed.
    pub forerunners: BTreeMap<usize, &'c Object<Pod>>,
}

impl<'c> Census<'c> {
    pub fn take(job: &'c Object<Job>, pods: Vec<&'c Object<Pod>>) -> Self {
        let (status, completions) = (&job.status, job.spec.completions.unwrap_or(0));
        let uncounted = status.uncounted.iter();
        let recorded: BTreeSet<_> = uncounted.flat_map(|it| it.succeeded.iter().chain(&it.failed)).collect();
        let those =
            |test: &dyn Fn(&Object<Pod>) -> bool| pods.iter().copied().filter(|pod| test(pod)).collect();
        let mut census = Self {
            job,
            active: those(&is_active),
            terminating: those(&is_terminating),
            unrecorded: those(&|pod| is_tracked(pod) && !recorded.contains(&pod.meta.uid)),
            succeeded: status.succeeded + status.uncounted.as_ref().map_or(0, |it| it.succeeded.len()),
            failed: status.failed + status.uncounted.as_ref().map_or(0, |it| it.failed.len()),
            completed_indexes: Indexes::parse(&status.completed_indexes, completions),
            failed_indexes: Indexes::parse(status.failed_indexes.as_deref().unwrap_or(""), completions),
            forerunners: BTreeMap::new(),
            pods,
        };
        let failures = census.unrecorded.iter().filter(|pod| census.has_failed(pod) && census.counts(pod));
        census.failed += failures.count();
        if job.spec.is_indexed() {
            census.count_indexes();
        } else {
            census.succeeded += census.unrecorded.iter().filter(|pod| pod.has_succeeded()).count();
        }
        census
    }

    /// An index ends once and in one way: the server refuses a status that lists it as both.
    fn count_indexes(&mut self) {
        let succeeded =
            self.unrecorded.iter().filter(|pod| pod.has_succeeded()).filter_map(|pod| self.index_of(pod));
        self.completed_indexes =
            self.completed_indexes.with(succeeded.filter(|index| !self.failed_indexes.contains(*index)));
        self.succeeded = self.completed_indexes.count();

        let Some(limit) = self.job.spec.backoff_limit_per_index else { return };
        let failures = self.pods.iter().filter(|pod| is_tracked(pod) && self.has_failed(pod));
        let mut failures: Vec<_> = failures.filter_map(|pod| Some((self.index_of(pod)?, *pod))).collect();
        failures.retain(|(index, _)| !self.completed_indexes.contains(*index));
        let is_fatal = |pod: &Object<Pod>| match self.judge(pod) {
            Judgement::FailIndex => true,
            Judgement::Ignore => false,
            _ => earlier_failures(pod).0 >= limit,
        };
        self.failed_indexes = self
            .failed_indexes
            .with(failures.iter().filter(|(_, pod)| is_fatal(pod)).map(|(index, _)| *index));

        let taken = self.failed_indexes.with(self.active.iter().filter_map(|pod| self.index_of(pod)));
        failures.retain(|(index, _)| !taken.contains(*index));
        failures.sort_by_cached_key(|(_, pod)| {
            (earlier_failures(pod).0 + earlier_failures(pod).1, ended_at(pod))
        });
        self.forerunners.extend(failures);
    }

    /// `None` also for an index that the Job no longer has.
    pub fn index_of(&self, pod: &Object<Pod>) -> Option<usize> {
        number(pod, INDEX_KEY).filter(|index| Some(*index) < self.job.spec.completions)
    }

    pub fn has_failed(&self, pod: &Object<Pod>) -> bool {
        pod.has_failed() || (is_terminating(pod) && !self.job.spec.awaits_termination())
    }

    pub fn judge(&self, pod: &Object<Pod>) -> Judgement {
        self.job.spec.pod_failure_policy.as_ref().map_or(Judgement::Count, |policy| policy.judge(pod))
    }

    /// Whether this pod's failure belongs in `status.failed`.
    pub fn counts(&self, pod: &Object<Pod>) -> bool {
        (!self.job.spec.is_indexed() || self.index_of(pod).is_some()) && self.judge(pod) != Judgement::Ignore
    }

    pub fn is_forerunner(&self, pod: &Object<Pod>) -> bool {
        self.index_of(pod)
            .and_then(|index| self.forerunners.get(&index))
            .is_some_and(|it| it.meta.uid == pod.meta.uid)
    }
}
