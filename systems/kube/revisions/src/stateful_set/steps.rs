//! The three stages of a StatefulSet. Each says whether the next may begin.

use evenkeel_kube_api::admission::explain_last_refusal;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan};

use super::members::{Members, revision_of};
use crate::backoff::FailedPods;

const MOST_PODS_PER_PLAN: usize = 500;

impl Members<'_, '_> {
    /// Gives every wanted ordinal its claims and its pod.
    pub fn fill(&self, plan: &mut Plan, failed: &mut FailedPods) -> bool {
        let is_ordered = self.set.spec.is_ordered();
        let (mut vacant, mut unclaimed) = (Vec::new(), Vec::new());
        let mut may_go_on = true;
        for ordinal in self.set.spec.wanted() {
            let is_settled = match self.pods.get(&ordinal) {
                None => {
                    if self.is_name_free(plan, ordinal) && self.are_claims_usable(plan, ordinal) {
                        if self.lacks_claims(ordinal) { &mut unclaimed } else { &mut vacant }.push(ordinal);
                    }
                    false
                }
                Some(pod) if pod.has_finished() => {
                    if !pod.meta.is_deleting() && failed.is_due(plan, &pod.meta.name, &pod.meta) {
                        self.delete_pod(plan, pod);
                    }
                    !is_ordered
                }
                Some(pod) => {
                    let is_pending = pod.status.phase == "Pending";
                    if is_pending && self.lacks_claims(ordinal) {
                        unclaimed.push(ordinal);
                    }
                    let is_turn_over = !is_ordered || self.is_healthy(pod);
                    if is_pending || is_turn_over {
                        self.assign_claims(plan, ordinal, pod);
                    }
                    is_turn_over && self.repair(plan, ordinal, pod)
                }
            };
            may_go_on &= is_settled;
            if (is_ordered && !is_settled) || vacant.len() + unclaimed.len() >= MOST_PODS_PER_PLAN {
                break;
            }
        }
        // Pods first, so that a refused claim holds up none that has its own.
        self.create_pods(plan, &vacant);
        unclaimed.iter().for_each(|ordinal| self.create_claims(plan, *ordinal));
        if !vacant.is_empty() || !unclaimed.is_empty() {
            explain_last_refusal(self.world, plan, self.set);
        }
        may_go_on && plan.actions.is_empty()
    }

    /// Deletes the pods whose ordinals are not wanted.
    pub fn shrink(&self, plan: &mut Plan) -> bool {
        let surplus: Vec<_> = self.wanted(false).collect();
        // A claim that is to go with its pod must be the pod's before that goes.
        surplus.iter().for_each(|(ordinal, pod)| self.assign_claims(plan, *ordinal, pod));
        if !self.set.spec.is_ordered() {
            let standing = surplus.iter().rev().filter(|(_, pod)| !pod.meta.is_deleting());
            standing.take(MOST_PODS_PER_PLAN).for_each(|(_, pod)| self.delete_pod(plan, pod));
            return plan.actions.is_empty();
        }
        let Some(((_, highest), lower)) = surplus.split_last() else { return true };
        let may_go = self.is_healthy(highest) || lower.iter().all(|(_, pod)| self.is_healthy(pod));
        if may_go && !highest.meta.is_deleting() {
            self.delete_pod(plan, highest);
        }
        false
    }

    /// Deletes outdated pods, which [`Self::fill`] then makes anew.
    pub fn roll(&self, plan: &mut Plan, honours_max_unavailable: bool) {
        let spec = &self.set.spec;
        if !spec.rolls() {
            return;
        }
        let is_outdated =
            |pod: &Object<Pod>| !pod.meta.is_deleting() && revision_of(pod) != self.update.meta.name;
        let downwards = self.wanted(true).rev().filter(|(ordinal, _)| *ordinal >= spec.first_updated());
        let mut downwards = downwards.map(|(_, pod)| pod);
        if honours_max_unavailable {
            let rolling = spec.update_strategy.rolling_update.as_ref();
            let limit =
                rolling.and_then(|rolling| rolling.max_unavailable.as_ref()?.of_rounded_down(spec.replicas));
            let limit = usize::try_from(limit.unwrap_or(1).max(1)).unwrap_or(1);
            let room =
                limit.saturating_sub(self.wanted(true).filter(|(_, pod)| !self.is_healthy(pod)).count());
            downwards.filter(|pod| is_outdated(pod)).take(room).for_each(|pod| self.delete_pod(plan, pod));
        } else if let Some(pod) = downwards.find(|pod| is_outdated(pod) || !self.is_healthy(pod))
            && is_outdated(pod)
        {
            self.delete_pod(plan, pod);
        }
    }
}
