//! Gives each node its pod ranges.
//!
//! One key plans for all nodes, from the ranges that they hold, so no two plans can choose alike.

mod exhaustion;
mod flags;
mod pool;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use evenkeel_kube_api::flags::FlagError;
use evenkeel_kube_api::node::Node;
use evenkeel_model::{Controller, Identity, Index, Key, Plan, Time, Trigger, World};
pub use exhaustion::explain;
pub use flags::IpamFlags;
use ipnet::IpNet;
use pool::Pool;
use serde_json::json;

const NODES_WITHOUT_RANGES: Index<Node> = Index::new("without ranges", |node, emit| {
    if node.spec.pod_cidrs.is_empty() && !node.meta.is_deleting() {
        emit("");
    }
});

#[derive(Clone, Default)]
struct Memory {
    /// By node UID. A write whose reply was lost may still land, so an offer goes to no other node.
    offers: BTreeMap<String, Vec<IpNet>>,
    latest: Vec<IpNet>,
    complained: Option<Time>,
}

/// Without pools it is switched off.
#[derive(Default)]
pub struct Ipam {
    pools: Vec<Pool>,
    services: Vec<IpNet>,
}

impl Ipam {
    pub fn new(flags: &IpamFlags) -> Result<Self, FlagError> {
        if !flags.allocate_node_cidrs {
            return Ok(Self::default());
        }
        Ok(Self { pools: flags.pools()?, services: flags.services()? })
    }
}

impl Controller for Ipam {
    fn identity(&self) -> Identity {
        Identity::new("node-ipam-controller")
            .account(crate::ACCOUNT)
            .component("cidrAllocator")
            .queue("cidrallocator_node")
    }

    fn triggers(&self) -> Vec<Trigger> {
        self.pools.first().map(|_| Trigger::Always(crate::all_nodes())).into_iter().collect()
    }

    fn plan(&self, world: &World, _: &Key, plan: &mut Plan) {
        let mut waiting = world.find(&NODES_WITHOUT_RANGES, "", "");
        let mut memory = world.memory::<Memory>().cloned().unwrap_or_default();
        if waiting.is_empty() {
            return plan.remember(Memory { latest: memory.latest, ..Memory::default() });
        }
        waiting.sort_by_key(|node| node.meta.created);

        let held = world.list_all::<Node>().into_iter().flat_map(|node| &node.spec.pod_cidrs);
        let mut taken: Vec<IpNet> = held.filter_map(|range| parse_leniently(range)).collect();
        let clashes = |offer: &IpNet| taken.iter().any(|held| held.contains(offer) || offer.contains(held));
        let mut earlier = std::mem::take(&mut memory.offers);
        let standing = waiting.iter().filter_map(|node| earlier.remove_entry(&node.meta.uid));
        memory.offers = standing.filter(|(_, offer)| !offer.iter().any(clashes)).collect();
        taken.extend(memory.offers.values().flatten().chain(&self.services));

        let mut free: Vec<_> = self
            .pools
            .iter()
            .enumerate()
            .map(|(family, pool)| pool.free(&taken, memory.latest.get(family)))
            .collect();
        let mut left_out = Vec::new();
        for node in waiting {
            if !memory.offers.contains_key(&node.meta.uid)
                && let Some(offer) = free.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()
            {
                memory.latest.clone_from(&offer);
                memory.offers.insert(node.meta.uid.clone(), offer);
            }
            match memory.offers.get(&node.meta.uid) {
                // The server refuses to change ranges that are set, so the version need not be pinned.
                Some(offer) => {
                    let patch = json!({"spec": {"podCIDR": offer.first(), "podCIDRs": offer}});
                    let failed = "CIDRAssignmentFailed";
                    let prefix = format!("Node {} status is now: {failed}: ", node.meta.name);
                    plan.patch(node, patch).failure_event(node, failed, prefix);
                }
                None => left_out.push(node),
            }
        }
        memory.complained = exhaustion::complain(&left_out, memory.complained, world.now(), plan);
        plan.remember(memory);
    }
}

/// Older servers accept leading zeros, as in `10.001.0.0/24`, and such a range is taken all the same.
fn parse_leniently(range: &str) -> Option<IpNet> {
    range.parse().ok().or_else(|| {
        let numbers: Option<Vec<u8>> = range.split(['.', '/']).map(|number| number.parse().ok()).collect();
        let [a, b, c, d, prefix] = numbers?[..] else { return None };
        IpNet::new([a, b, c, d].into(), prefix).ok()
    })
}
