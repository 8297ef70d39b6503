//! The DaemonSet controller: one pod on each node that suits, replaced within the rollout's bounds.

mod fit;
mod fleet;
mod pods;
mod projects;
mod steps;
#[cfg(test)]
mod tests;
mod view;
mod waits;

use std::collections::BTreeSet;

use evenkeel_kube_api::adoption;
use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Time, Trigger, World};
use serde_json::json;

use self::fit::Needs;
use self::fleet::Fleet;
pub use self::projects::ProjectSelectors;
pub use self::view::DaemonSet;
use crate::backoff::FailedPods;
use crate::history::{ControllerRevision, History, REVISION_LABEL, Revision};

const LONGEST_BACKOFF_SECONDS: i64 = 15 * 60;

pub struct DaemonSets {
    /// Set on OpenShift.
    pub projects: Option<ProjectSelectors>,
}

impl Controller for DaemonSets {
    fn identity(&self) -> Identity {
        Identity::new("daemonset-controller").account("daemon-set-controller").queue("daemonset")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<DaemonSet>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>(), Source::of::<Node>(), Source::of::<ControllerRevision>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(set) = world.at::<DaemonSet>(key).filter(|set| !set.meta.is_deleting()) else { return };
        if set.spec.selector.is_empty() {
            let message = "This daemon set is selecting all pods. A non-empty selector is required.";
            return plan.warn(set, "SelectingAll", message);
        }
        let project_selector = match &self.projects {
            Some(projects) => projects.of_namespace(world, &key.namespace),
            None => Some(Default::default()),
        };
        let Some(project_selector) = project_selector else { return };
        let Some(history) = History::settle(world, plan, set) else { return };
        let claimed = adoption::claim::<Pod>(world, plan, set, &set.spec.selector, |_| true, &[]);
        if claimed.unsettled || merge_twins(world.now(), plan, &history, &claimed.owned) {
            return;
        }
        let needs = Needs::new(&set.spec.template.spec, project_selector);
        let fleet = Fleet::new(world, set, &needs, hash_of(history.latest), &claimed.owned);
        let mut failed = FailedPods::recall(world, &set.meta, LONGEST_BACKOFF_SECONDS);
        let mut steps = fleet.populate(plan, &mut failed);
        failed.keep(plan);
        if steps.is_empty() {
            steps = fleet.roll();
        }
        fleet.carry_out(world, plan, &steps);
        prune(plan, set, &history, &claimed.owned);
        fleet.report(plan);
        if world.is_explaining() {
            fleet.explain(plan);
        }
    }
}

/// Whoever makes a duplicate may be about to delete the original, as a conformance test does.
const TWIN_GRACE_SECONDS: i64 = 5;

fn hash_of(revision: &Revision) -> &str {
    revision.meta.labels.get(REVISION_LABEL).unwrap_or(&revision.meta.name)
}

/// Moves pods to the latest of several equal revisions, and deletes the others. True if it writes.
fn merge_twins(now: Time, plan: &mut Plan, history: &History, pods: &[&Object<Pod>]) -> bool {
    let (hash, planned) = (hash_of(history.latest), plan.actions.len());
    for twin in history.twins() {
        let moves = |pod: &&&Object<Pod>| pod.meta.labels.get(REVISION_LABEL) == Some(hash_of(twin));
        for pod in pods.iter().filter(moves).filter(|_| hash_of(twin) != hash) {
            plan.patch(*pod, json!({"metadata": {"labels": {REVISION_LABEL: hash}}}));
        }
        let due = twin.meta.created.max(history.latest.meta.created).plus_seconds(TWIN_GRACE_SECONDS);
        if due <= now {
            plan.delete(twin);
        } else {
            plan.wake_at(due);
        }
    }
    plan.actions.len() > planned
}

/// Unlike a StatefulSet's, revisions that are in use count towards the limit.
fn prune(plan: &mut Plan, set: &DaemonSet, history: &History, pods: &[&Object<Pod>]) {
    let limit = usize::try_from(set.spec.revision_history_limit.unwrap_or(10)).unwrap_or(usize::MAX);
    let excess = history.kept().count().saturating_sub(limit);
    if excess > 0 {
        let in_use: BTreeSet<_> = pods.iter().filter_map(|pod| pod.meta.labels.get(REVISION_LABEL)).collect();
        for revision in history.kept().filter(|revision| !in_use.contains(hash_of(revision))).take(excess) {
            plan.delete(revision);
        }
    }
}
