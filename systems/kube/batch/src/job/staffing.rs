//! Brings the number of a Job's running pods to what it should be.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use evenkeel_kube_api::admission::explain_last_refusal;
use evenkeel_kube_api::pod::{Pod, create_pods, delete_pod};
use evenkeel_kube_api::template::{PodTemplate, name_prefix};
use evenkeel_model::{Object, Plan, Time, World};
use serde_json::{Map, Value, json};

use super::backoff::{Streak, index_retry_at};
use super::census::Census;
use super::policies::Judgement;
use super::tracking::{
    FAILURES_ANNOTATION, FINALIZER, IGNORED_FAILURES_ANNOTATION, INDEX_KEY, earlier_failures, is_tracked,
    release,
};

pub const MOST_PODS_PER_PLAN: usize = 500;
/// What a name of 63 characters leaves beside the five random ones.
const LONGEST_PREFIX: usize = 58;
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

pub enum Staffing<'c> {
    Steady,
    Dismiss(Vec<&'c Object<Pod>>),
    Start(usize),
    StartIndexes(Vec<usize>),
    BackOff(Time),
}

impl<'c> Staffing<'c> {
    pub fn decide(census: &Census<'c>, streak: &Streak, now: Time) -> Self {
        let spec = &census.job.spec;
        let wanted = match spec.completions {
            _ if spec.suspend => 0,
            Some(completions) => completions.saturating_sub(census.succeeded).min(spec.parallelism),
            // One success says that the work queue is empty. The other pods may finish their items.
            None if census.succeeded > 0 => census.active.len(),
            None => spec.parallelism,
        };
        let surplus = surplus(census, wanted);
        if !surplus.is_empty() {
            return Self::Dismiss(surplus);
        }
        let lingering = if spec.awaits_termination() { census.terminating.as_slice() } else { &[] };
        let lacking = wanted.saturating_sub(census.active.len() + lingering.len()).min(MOST_PODS_PER_PLAN);
        let retry_at = streak.retry_at().filter(|at| *at > now && spec.backoff_limit_per_index.is_none());
        match retry_at {
            _ if lacking == 0 => return Self::Steady,
            Some(time) => return Self::BackOff(time),
            None if !spec.is_indexed() => return Self::Start(lacking),
            None => {}
        }
        let running = census.active.iter().chain(lingering).filter_map(|pod| census.index_of(pod));
        let taken = census.completed_indexes.union(&census.failed_indexes).with(running);
        let retry_at = |index: &usize| {
            census.forerunners.get(index).map(|pod| index_retry_at(pod)).filter(|at| *at > now)
        };
        let pending = taken.missing(spec.completions.unwrap_or(0)).take(lacking);
        let (due, resting): (Vec<_>, Vec<_>) = pending.partition(|index| retry_at(index).is_none());
        if due.is_empty() {
            return resting.iter().filter_map(retry_at).min().map_or(Self::Steady, Self::BackOff);
        }
        Self::StartIndexes(due)
    }

    pub fn carry_out(&self, world: &World, plan: &mut Plan, census: &Census) {
        let job = census.job;
        match self {
            Self::Steady => {}
            Self::BackOff(until) => plan.wake_at(*until),
            Self::Dismiss(pods) => {
                // Untracked first, or the deletion would count as a failure. One that has just
                // ended must keep its finalizer and be counted.
                for pod in pods.iter().filter(|pod| is_tracked(pod)) {
                    release(plan, pod).if_unchanged();
                }
                pods.iter().for_each(|pod| delete_pod(plan, job, pod));
            }
            Self::Start(count) => {
                let pod = tracked_template(census).into_pod(job);
                create_pods(plan, job, &name_prefix(&job.meta.name), *count as u32, pod);
                explain_last_refusal(world, plan, job);
            }
            Self::StartIndexes(indexes) => {
                let mut template = tracked_template(census);
                expose_index(&mut template.spec);
                for &index in indexes {
                    let suffix = format!("-{index}-");
                    let stem = job.meta.name.get(..LONGEST_PREFIX - suffix.len()).unwrap_or(&job.meta.name);
                    let pod = for_index(census, template.clone(), index).into_pod(job);
                    create_pods(plan, job, &format!("{stem}{suffix}"), 1, pod);
                }
                explain_last_refusal(world, plan, job);
            }
        }
    }
}

/// Pods without an index of their own, then those that have done the least.
fn surplus<'c>(census: &Census<'c>, wanted: usize) -> Vec<&'c Object<Pod>> {
    let is_indexed = census.job.spec.is_indexed();
    if !is_indexed && census.active.len() <= wanted {
        return Vec::new();
    }
    let mut best_first = census.active.clone();
    best_first.sort_by_cached_key(|pod| Reverse(worth(pod)));
    let mut indexes = BTreeSet::new();
    let (kept, mut surplus): (Vec<_>, Vec<_>) = best_first
        .into_iter()
        .partition(|pod| !is_indexed || census.index_of(pod).is_some_and(|index| indexes.insert(index)));
    surplus.extend(kept.into_iter().skip(wanted));
    surplus.truncate(MOST_PODS_PER_PLAN);
    surplus
}

fn worth(pod: &Object<Pod>) -> impl Ord + use<> {
    let progress = ["Pending", "Unknown", "Running"].iter().position(|phase| *phase == pod.status.phase);
    let restarts = pod.status.container_statuses.iter().map(|container| container.restart_count).max();
    // An untracked pod is one whose dismissal was interrupted.
    let standing = (is_tracked(pod), !pod.node_name.is_empty(), progress);
    (standing, pod.ready_since().map(Reverse), Reverse(restarts), Reverse(pod.meta.created))
}

fn list<'a>(fields: &'a mut Map<String, Value>, name: &str) -> Option<&'a mut Vec<Value>> {
    fields.entry(name).or_insert_with(|| json!([])).as_array_mut()
}

fn tracked_template(census: &Census) -> PodTemplate {
    let mut template = PodTemplate::of(census.job);
    if let Some(finalizers) = list(&mut template.metadata, "finalizers")
        && !finalizers.iter().any(|held| held == FINALIZER)
    {
        finalizers.push(FINALIZER.into());
    }
    template
}

fn expose_index(spec: &mut Map<String, Value>) {
    let groups =
        spec.iter_mut().filter(|(name, _)| ["initContainers", "containers"].contains(&name.as_str()));
    let containers = groups.filter_map(|(_, group)| group.as_array_mut()).flatten();
    for variables in containers.filter_map(|container| list(container.as_object_mut()?, "env")) {
        if !variables.iter().any(|variable| variable["name"] == INDEX_VARIABLE) {
            let field = json!({"fieldPath": format!("metadata.labels['{INDEX_KEY}']")});
            variables.push(json!({"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": field}}));
        }
    }
}

fn for_index(census: &Census, mut template: PodTemplate, index: usize) -> PodTemplate {
    template.set_annotation(INDEX_KEY, &index.to_string());
    template.set_label(INDEX_KEY, &index.to_string());
    template.spec.insert("hostname".into(), format!("{}-{index}", census.job.meta.name).into());
    if census.job.spec.backoff_limit_per_index.is_some() {
        let (counted, ignored) = census.forerunners.get(&index).map_or((0, 0), |pod| {
            let (counted, ignored) = earlier_failures(pod);
            if census.judge(pod) == Judgement::Ignore {
                (counted, ignored + 1)
            } else {
                (counted + 1, ignored)
            }
        });
        template.set_annotation(FAILURES_ANNOTATION, &counted.to_string());
        if ignored > 0 {
            template.set_annotation(IGNORED_FAILURES_ANNOTATION, &ignored.to_string());
        }
    }
    template
}
