//! Noticing dead nodes, and marking them and their pods.
//!
//! Only [`Heartbeats`] reads Leases, one each, so a heartbeat costs the same in any cluster.

mod heartbeats;
mod marks;
mod pods;
#[cfg(test)]
mod tests;
mod waits;
mod zones;

use std::time::Duration;

use evenkeel_kube_api::flags::duration;
use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::placement::Taint;
use evenkeel_model::{Identity, Object, Plan, Time};
pub use heartbeats::Heartbeats;
pub use marks::Marks;
pub use pods::LostPods;
use serde_json::json;
pub use zones::Zones;

const IDENTITY: Identity = Identity::new("node-lifecycle-controller")
    .account(crate::ACCOUNT)
    .component("node-controller")
    .queue("node_lifecycle_controller");

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const NO_EXECUTE: &str = "NoExecute";

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// How long a node is unready before it is tainted NoExecute, and how often zones are counted
    #[arg(long, default_value = "5s", value_parser = duration, value_name = "DURATION")]
    node_monitor_period: Duration,
    /// How long a node may be silent
    #[arg(long, default_value = "50s", value_parser = duration, value_name = "DURATION")]
    node_monitor_grace_period: Duration,
    /// How long a new node may take to report
    #[arg(long, default_value = "1m", value_parser = duration, value_name = "DURATION")]
    node_startup_grace_period: Duration,
    /// Nodes tainted NoExecute per second, in each zone
    #[arg(long, default_value_t = 0.1, value_name = "RATE")]
    node_eviction_rate: f64,
    /// The same in an unhealthy zone that is large
    #[arg(long, default_value_t = 0.01, value_name = "RATE")]
    secondary_node_eviction_rate: f64,
    /// In an unhealthy zone of at most this many nodes, none is tainted NoExecute
    #[arg(long, default_value_t = 50, value_name = "NODES")]
    large_cluster_size_threshold: usize,
    /// The share of unready nodes, at least three, that makes a zone unhealthy
    #[arg(long, default_value_t = 0.55, value_name = "SHARE")]
    unhealthy_zone_threshold: f32,
}

fn is_unreachable(node: &Node) -> bool {
    node.condition("Ready").is_some_and(|ready| ready.status == "Unknown")
}

/// The key of the taints that the node's `Ready` condition calls for.
fn health_taint_key(node: &Node) -> Option<&'static str> {
    match node.condition("Ready")?.status.as_str() {
        "False" => Some(NOT_READY),
        "Unknown" => Some(UNREACHABLE),
        _ => None,
    }
}

/// Whether this is the taint that evicts the pods of an unready node.
pub fn evicts_for_health(taint: &Taint) -> bool {
    taint.effect == NO_EXECUTE && [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
}

fn taint(key: &str, effect: &str, added: Time) -> Taint {
    Taint { key: key.to_owned(), value: String::new(), effect: effect.to_owned(), time_added: Some(added) }
}

/// Fails if the node has changed, so nobody's taint is lost and none rests on a stale condition.
fn set_taints(plan: &mut Plan, node: &Object<Node>, taints: &[Taint]) {
    if node.spec.taints != taints {
        plan.merge_patch(node, json!({"spec": {"taints": (!taints.is_empty()).then_some(taints)}}));
    }
}
