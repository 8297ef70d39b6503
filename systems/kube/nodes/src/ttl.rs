//! Tells kubelets how long they may cache Secrets and ConfigMaps: the more nodes, the longer.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use evenkeel_kube_api::node::Node;
use evenkeel_model::{Controller, Identity, Index, Key, Object, Plan, Time, Trigger, World};
use serde_json::json;

const TTL: &str = "node.alpha.kubernetes.io/ttl";
const SECONDS_BETWEEN_COUNTS: i64 = 5;

/// Cluster sizes and their seconds. They overlap, so that a size near a border does not flap.
const STEPS: [(RangeInclusive<usize>, u32); 5] =
    [(0..=100, 0), (90..=500, 15), (450..=1000, 30), (900..=2000, 60), (1800..=usize::MAX, 300)];

const NODES_WITHOUT_TTL: Index<Node> = Index::new("without ttl", |node, emit| {
    if ttl_of(node).is_none() {
        emit("");
    }
});

fn ttl_of(node: &Object<Node>) -> Option<u32> {
    node.meta.annotations.get(TTL)?.parse().ok()
}

/// Keeps a change to one node from costing a look at all of them.
#[derive(Clone, Copy)]
struct NextCount(Time);

pub struct Ttl;

impl Controller for Ttl {
    fn identity(&self) -> Identity {
        Identity::new("ttl-controller").queue("ttlcontroller")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::Always(crate::all_nodes())]
    }

    fn plan(&self, world: &World, _: &Key, plan: &mut Plan) {
        if let Some(next) = world.memory::<NextCount>().filter(|next| world.now() < next.0)
            && world.find(&NODES_WITHOUT_TTL, "", "").is_empty()
        {
            plan.remember(*next);
            return plan.wake_at(next.0);
        }
        let nodes = world.list_all::<Node>();
        let possible = STEPS.iter().filter(|(sizes, _)| sizes.contains(&nodes.len())).map(|(_, ttl)| *ttl);
        // Where two steps fit, the nodes themselves remember which one the cluster came from.
        let holders = |ttl: &u32| nodes.iter().filter(|node| ttl_of(node) == Some(*ttl)).count();
        let Some(ttl) = possible.min_by_key(|ttl| Reverse(holders(ttl))) else { return };
        for node in nodes.iter().filter(|node| ttl_of(node) != Some(ttl)) {
            plan.patch(*node, json!({"metadata": {"annotations": {TTL: ttl.to_string()}}}));
        }
        if plan.is_quiet() {
            plan.remember(NextCount(world.now().plus_seconds(SECONDS_BETWEEN_COUNTS)));
        }
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_model::Scene;

    use super::*;

    /// The values that are written in a cluster of `size` nodes that all hold `held`.
    fn written(size: usize, held: &str) -> Vec<String> {
        let mut scene = Scene::default();
        for number in 0..size {
            scene
                .put::<Node>(json!({"metadata": {"name": format!("n{number}"), "annotations": {TTL: held}}}));
        }
        let plan = scene.plan(&Ttl, &crate::all_nodes());
        plan.writes()
            .map(|it| it.body()["metadata"]["annotations"][TTL].as_str().unwrap().to_owned())
            .collect()
    }

    #[test]
    fn the_step_changes_only_beyond_the_overlap() {
        assert_eq!(written(3, "junk"), ["0"; 3]);
        assert!(written(100, "0").is_empty());
        assert_eq!(written(101, "0"), ["15"; 101]);
        assert!(written(90, "15").is_empty());
        assert_eq!(written(89, "15"), ["0"; 89]);
        assert_eq!(written(95, ""), ["0"; 95]);
    }
}
