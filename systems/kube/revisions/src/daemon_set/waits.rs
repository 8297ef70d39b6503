//! Why a DaemonSet is not settled.

use evenkeel_model::{Plan, Stored};

use super::fleet::Fleet;

const MOST_PODS_NAMED: usize = 20;

impl Fleet<'_> {
    pub fn explain(&self, plan: &mut Plan) {
        let pods = || self.posts.iter().flat_map(|post| post.pods.iter().map(|pod| (post.node, *pod)));
        let outdated: Vec<_> =
            pods().filter(|(_, pod)| !pod.meta.is_deleting() && !self.is_updated(pod)).collect();
        let rolls = self.set.spec.update_strategy.rolls();
        let effect = match outdated.len() {
            count if count > 0 && rolls => format!(", while {count} pods wait to be updated"),
            _ => String::new(),
        };
        let ailing = pods().filter(|(_, pod)| pod.meta.is_deleting() || !self.is_available(pod));
        for (node, pod) in ailing.take(MOST_PODS_NAMED) {
            let state = match (pod.meta.is_deleting(), pod.is_ready()) {
                (true, _) => "is terminating".to_owned(),
                (false, true) => format!("has to stay ready for {} s", self.set.spec.min_ready_seconds),
                (false, false) => "is not ready".to_owned(),
            };
            plan.wait_for(pod.key(), format!("pod {} on node {node} {state}{effect}", pod.meta.name));
        }
        if let Some((_, pod)) = outdated.first().filter(|_| !rolls) {
            plan.blocked(
                "UpdatesOnDelete",
                self.set.key(),
                format!("{} pods run an old template, and the strategy is OnDelete", outdated.len()),
                format!(
                    "Delete them when it suits you, starting with: kubectl delete pod {} -n {}",
                    pod.meta.name, pod.meta.namespace
                ),
            );
        }
    }
}
