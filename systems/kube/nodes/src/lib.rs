//! Node health, evictions and pod ranges.

mod eviction;
mod ipam;
mod lifecycle;
#[cfg(test)]
mod testing;
mod ttl;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::{Controllers, Key};

/// Node lifecycle, taint eviction and IPAM share one role.
const ACCOUNT: &str = "node-controller";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    lifecycle: lifecycle::Settings,
    #[command(flatten)]
    ipam: ipam::IpamFlags,
}

pub fn controllers(flags: &Flags, _gates: &Gates) -> Result<Controllers, FlagError> {
    Ok(vec![
        Arc::new(lifecycle::Heartbeats(flags.lifecycle)),
        Arc::new(lifecycle::Marks),
        Arc::new(lifecycle::LostPods),
        Arc::new(lifecycle::Zones(flags.lifecycle)),
        Arc::new(eviction::TaintEviction),
        Arc::new(ipam::Ipam::new(&flags.ipam)?),
        Arc::new(ttl::Ttl),
    ])
}

/// The key of a planner that looks at all nodes together.
fn all_nodes() -> Key {
    Key::of::<evenkeel_kube_api::node::Node>("", "")
}
