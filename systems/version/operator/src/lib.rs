//! The planners that install, hold and update a release.
//!
//! One key, ClusterVersion `version`, does it all, since all of it ends in that object's status. The
//! release that is applied is always the newest in the history. So accepting an update is a status
//! write and nothing else, and a process that starts anew finds its place from the cluster alone.

mod admission;
mod capabilities;
mod cluster;
mod conditions;
mod definitions;
mod explain;
mod health;
mod history;
mod metrics;
mod planner;
mod preconditions;
mod rollout;
#[cfg(test)]
mod tests;
mod updates;
mod upgradeable;

use std::path::PathBuf;
use std::sync::Arc;

use evenkeel_model::{Controllers, Identity};
use evenkeel_version_sources::{Board, Prometheus};
pub use explain::explainers;

const COMPONENT: &str = "openshift-cluster-version";

/// The release that the command line names. It needs no signature.
#[derive(Clone, Debug)]
pub struct LocalRelease {
    pub image: String,
    /// Where its files are, if it need not be pulled.
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub local: Option<LocalRelease>,
    /// With one, a missing ClusterVersion is created.
    pub fresh_cluster_id: Option<String>,
    pub profile: String,
    pub exclude: String,
    /// Overrides `spec.upstream`, unless it is empty.
    pub update_service: String,
    pub auto_update: bool,
    pub always_enabled: Vec<String>,
    pub continue_past_degraded: bool,
    /// A hosted control plane is outside its cluster's proxy, and shares its Prometheus with others.
    pub hosted: bool,
    pub prometheus: Prometheus,
    pub board: Board,
    pub serves_metrics: bool,
}

pub fn controllers(settings: Settings) -> Controllers {
    let settings = Arc::new(settings);
    let mut all: Controllers = vec![definitions::installer(), Arc::new(planner::Planner(settings.clone()))];
    if settings.serves_metrics {
        all.push(Arc::new(metrics::Metrics(settings)));
    }
    all
}

const fn identity(name: &'static str) -> Identity {
    Identity::new(name).own_credentials().component(COMPONENT)
}
