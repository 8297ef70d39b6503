//! ClusterVersion, ClusterOperator and the configuration that a release depends on.

pub mod capabilities;
mod cluster_operator;
mod cluster_version;
mod config;
mod progress;

pub use cluster_operator::{ClusterOperator, OperandVersion, OperatorStatus};
pub use cluster_version::*;
pub use config::{ApiServer, FeatureGate, Infrastructure, Proxy, ProxyStatus, TlsProfile};
pub use progress::{Effect, Holdup, LevelProgress, Progress, Reference};

/// Where the replaced operator runs, and where its lease is.
pub const NAMESPACE: &str = "openshift-cluster-version";
/// Of the one ClusterVersion, and of the lease.
pub const NAME: &str = "version";

const fn config_kind(name: &'static str, plural: &'static str) -> evenkeel_model::Kind {
    evenkeel_model::Kind::cluster_scoped("config.openshift.io", "v1", name, plural)
}
