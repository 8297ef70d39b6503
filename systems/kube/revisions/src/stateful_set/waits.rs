//! Why a StatefulSet is not settled.

use evenkeel_model::{Plan, Stored};

use super::members::{Members, is_running_and_ready, revision_of};

const MOST_PODS_NAMED: usize = 20;

impl Members<'_, '_> {
    pub fn explain(&self, plan: &mut Plan) {
        let (spec, namespace) = (&self.set.spec, &self.set.meta.namespace);
        let ailing = self.pods.iter().filter(|(_, pod)| !self.is_healthy(pod));
        for (&ordinal, pod) in ailing.take(MOST_PODS_NAMED) {
            let (name, due) = (&pod.meta.name, &self.revision_for(ordinal).meta.name);
            let is_superseded = spec.wanted().contains(&ordinal) && revision_of(pod) != due;
            if pod.meta.is_deleting() {
                plan.wait_for(pod.key(), format!("pod {name} is terminating"));
            } else if is_running_and_ready(pod) {
                let seconds = spec.min_ready_seconds;
                plan.wait_for(pod.key(), format!("pod {name} has to stay ready for {seconds} s"));
            } else if is_superseded && !pod.has_finished() && (spec.is_ordered() || !spec.rolls()) {
                plan.blocked(
                    "StuckOnOldRevision",
                    pod.key(),
                    format!(
                        "pod {name} is not ready and still runs revision {}, not {due}; \
                         the set will not replace it by itself",
                        revision_of(pod)
                    ),
                    format!(
                        "Have it made from the present template: kubectl delete pod {name} -n {namespace}"
                    ),
                );
            } else {
                let holds_up = if spec.is_ordered() { ", and the set moves one pod at a time" } else { "" };
                plan.wait_for(pod.key(), format!("pod {name} is not ready{holds_up}"));
            }
        }
        let mut outdated = self.wanted(true).filter(|(_, pod)| revision_of(pod) != self.update.meta.name);
        if !spec.rolls()
            && plan.waits.is_empty()
            && let Some((_, pod)) = outdated.next_back()
        {
            plan.blocked(
                "UpdatesOnDelete",
                self.set.key(),
                format!(
                    "{} of {} pods run an old template, and the strategy is OnDelete",
                    outdated.count() + 1,
                    spec.replicas
                ),
                format!(
                    "Delete them when it suits you, starting with: kubectl delete pod {} -n {namespace}",
                    pod.meta.name
                ),
            );
        }
    }
}
