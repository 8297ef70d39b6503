//! The StatefulSet controller: create upwards, then delete downwards, then update downwards.

mod claims;
mod members;
mod pods;
mod steps;
#[cfg(test)]
mod tests;
mod view;
mod waits;

use std::collections::BTreeSet;

use evenkeel_kube_api::adoption;
use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Plan, Source, Trigger, World};

use self::members::{Members, ordinal_of, revision_of};
pub use self::view::StatefulSet;
use crate::backoff::FailedPods;
use crate::history::{ControllerRevision, History};

/// Short, because a member that is down may be holding up all the others.
const LONGEST_BACKOFF_SECONDS: i64 = 60;

pub struct StatefulSets {
    pub honours_max_unavailable: bool,
}

impl Controller for StatefulSets {
    fn identity(&self) -> Identity {
        Identity::new("statefulset-controller").queue("statefulset")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<StatefulSet>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>(), Source::of::<Claim>(), Source::of::<ControllerRevision>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(set) = world.at::<StatefulSet>(key) else { return };
        let Some(history) = History::settle(world, plan, set) else { return };
        let claimed = adoption::claim::<Pod>(
            world,
            plan,
            set,
            &set.spec.selector,
            |pod| ordinal_of(set, pod).is_some(),
            &[],
        );
        if claimed.unsettled {
            return;
        }
        let members = Members::new(world, set, &history, claimed.owned);
        if !set.meta.is_deleting() {
            let mut failed = FailedPods::recall(world, &set.meta, LONGEST_BACKOFF_SECONDS);
            if members.fill(plan, &mut failed) && members.shrink(plan) {
                members.roll(plan, self.honours_max_unavailable);
            }
            failed.keep(plan);
            prune(plan, &members, &history);
            if world.is_explaining() {
                members.explain(plan);
            }
        }
        members.report(plan);
    }
}

fn prune(plan: &mut Plan, members: &Members, history: &History) {
    let Ok(limit) = usize::try_from(members.set.spec.revision_history_limit.unwrap_or(10)) else { return };
    if history.kept().count() <= limit {
        return;
    }
    let mut in_use: BTreeSet<_> = members.pods.values().map(|pod| revision_of(pod)).collect();
    in_use.insert(&members.current.meta.name);
    let unused: Vec<_> = history.kept().filter(|it| !in_use.contains(it.meta.name.as_str())).collect();
    for revision in unused.iter().take(unused.len().saturating_sub(limit)) {
        plan.delete(*revision);
    }
}
