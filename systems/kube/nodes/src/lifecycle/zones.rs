//! Taints unready nodes NoExecute, slowly, and not at all when the fault is likely to be ours.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_kube_api::node::Node;
use evenkeel_model::{Controller, Identity, Index, Key, Meta, Object, Plan, Time, Trigger, World};

use super::{IDENTITY, NO_EXECUTE, Settings, evicts_for_health, health_taint_key, set_taints, taint};

const UNREADY_NODES: Index<Node> = Index::new("unready", |node, emit| {
    if !node.is_ready() {
        emit("");
    }
});

/// A region and a zone in it.
type Zone = (String, String);

fn zone_of(node: &Meta) -> Zone {
    let label = |beta, stable| node.labels.get(beta).or(node.labels.get(stable)).unwrap_or("").to_owned();
    (
        label("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
        label("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    )
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub ready: usize,
    pub unready: usize,
}

pub struct Census(BTreeMap<Zone, Tally>);

impl Census {
    /// Reads every node.
    pub fn take(world: &World) -> Self {
        let mut zones = BTreeMap::<_, Tally>::new();
        for node in world.list_all::<Node>() {
            if !node.meta.labels.contains("node.kubernetes.io/exclude-disruption") {
                let tally = zones.entry(zone_of(&node.meta)).or_default();
                *(if node.is_ready() { &mut tally.ready } else { &mut tally.unready }) += 1;
            }
        }
        Self(zones)
    }

    /// More likely the control plane is cut off than that every machine has died.
    pub fn all_are_down(&self) -> bool {
        !self.0.is_empty() && self.0.values().all(|tally| tally.ready == 0)
    }

    pub fn zone_of(&self, node: &Meta) -> Tally {
        self.0.get(&zone_of(node)).copied().unwrap_or_default()
    }
}

impl Settings {
    /// The time between two taints in a zone, if any is allowed. A zone that is wholly down is
    /// emptied at the full rate, into the others.
    pub(super) fn pause_between_taints(&self, Tally { ready, unready }: Tally) -> Option<Duration> {
        let size = ready + unready;
        let unhealthy =
            ready > 0 && unready > 2 && unready as f32 / size as f32 >= self.unhealthy_zone_threshold;
        let rate = match unhealthy {
            false => self.node_eviction_rate,
            true if size > self.large_cluster_size_threshold => self.secondary_node_eviction_rate,
            true => 0.0,
        };
        Duration::try_from_secs_f64(rate.recip()).ok()
    }
}

#[derive(Clone, Default)]
struct Memory {
    /// Since when each node, by UID, has been unready without the taint.
    waiting: BTreeMap<String, Time>,
    last_taint: BTreeMap<Zone, Time>,
    /// Until then nothing can be due, so a change to a node need not cost a census.
    idle_until: Time,
}

impl Memory {
    /// A taint is counted when it is seen, not when it is planned: a plan may not be carried out.
    fn observe(past: Option<&Self>, unready: &[&Object<Node>], now: Time) -> Self {
        let mut memory = Self { waiting: BTreeMap::new(), ..past.cloned().unwrap_or_default() };
        for node in unready {
            let waited = past.and_then(|past| past.waiting.get(&node.meta.uid).copied());
            let tainted = match node.spec.taints.iter().find(|taint| evicts_for_health(taint)) {
                Some(_) if waited.is_some() => Some(now),
                Some(taint) => taint.time_added.filter(|_| past.is_none()).map(|added| added.min(now)),
                None => {
                    if health_taint_key(node).is_some() {
                        memory.waiting.insert(node.meta.uid.clone(), waited.unwrap_or(now));
                    }
                    None
                }
            };
            if let Some(tainted) = tainted {
                let last = memory.last_taint.entry(zone_of(&node.meta)).or_default();
                *last = tainted.max(*last);
            }
        }
        memory
    }
}

pub struct Zones(pub Settings);

impl Controller for Zones {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::Always(crate::all_nodes())]
    }

    fn plan(&self, world: &World, _: &Key, plan: &mut Plan) {
        let unready = world.find(&UNREADY_NODES, "", "");
        let mut memory = Memory::observe(world.memory(), &unready, world.now());
        if world.now() < memory.idle_until {
            plan.wake_at(memory.idle_until);
        } else if !unready.is_empty() {
            let census = Census::take(world);
            if census.all_are_down() {
                unready.iter().for_each(|node| lift_taint(node, plan));
                // Nodes come back one by one, and those that are last need a little time.
                memory.waiting.clear();
            } else {
                self.taint_next(world, &unready, &census, &memory, plan);
            }
            if plan.is_quiet() {
                let next_census = world.now().plus(self.0.node_monitor_period);
                memory.idle_until = plan.wake.map_or(next_census, |due| due.min(next_census));
            }
        }
        plan.remember(memory);
    }
}

impl Zones {
    /// Taints, in each zone whose turn it is, the node that has waited longest.
    fn taint_next(
        &self,
        world: &World,
        unready: &[&Object<Node>],
        census: &Census,
        memory: &Memory,
        plan: &mut Plan,
    ) {
        let mut line: Vec<_> = unready
            .iter()
            .filter_map(|node| Some((zone_of(&node.meta), *memory.waiting.get(&node.meta.uid)?, *node)))
            .collect();
        line.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
        line.dedup_by(|later, first| later.0 == first.0);
        for (zone, since, node) in line {
            let Some(pause) = self.0.pause_between_taints(census.zone_of(&node.meta)) else { continue };
            let Some(key) = health_taint_key(node) else { continue };
            let turn = memory.last_taint.get(&zone).map(|last| last.plus(pause)).unwrap_or_default();
            // Nodes that fail together are noticed one by one, and should be judged together.
            let due = turn.max(since.plus(self.0.node_monitor_period));
            if due > world.now() {
                plan.wake_at(due);
            } else {
                set_taints(
                    plan,
                    node,
                    &[&node.spec.taints[..], &[taint(key, NO_EXECUTE, world.stamp())]].concat(),
                );
            }
        }
    }
}

fn lift_taint(node: &Object<Node>, plan: &mut Plan) {
    let kept: Vec<_> = node.spec.taints.iter().filter(|taint| !evicts_for_health(taint)).cloned().collect();
    set_taints(plan, node, &kept);
}
