//! The command line of kube-controller-manager, and the controllers that it selects.

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;

/// The flags that configure controllers.
#[derive(Clone, Debug, clap::Args)]
pub struct ControllerFlags {
    #[command(flatten)]
    replicas: evenkeel_kube_replicas::Flags,
    #[command(flatten)]
    revisions: evenkeel_kube_revisions::Flags,
    #[command(flatten)]
    batch: evenkeel_kube_batch::Flags,
    #[command(flatten)]
    cleanup: evenkeel_kube_cleanup::Flags,
    #[command(flatten)]
    networking: evenkeel_kube_networking::Flags,
    #[command(flatten)]
    nodes: evenkeel_kube_nodes::Flags,
    #[command(flatten)]
    storage: evenkeel_kube_storage::Flags,
    #[command(flatten)]
    identity: evenkeel_kube_identity::Flags,
    #[command(flatten)]
    policy: evenkeel_kube_policy::Flags,
}

impl ControllerFlags {
    pub fn controllers(&self, gates: &Gates) -> Result<Controllers, FlagError> {
        Ok([
            evenkeel_kube_replicas::controllers(&self.replicas, gates)?,
            evenkeel_kube_revisions::controllers(&self.revisions, gates)?,
            evenkeel_kube_batch::controllers(&self.batch, gates)?,
            evenkeel_kube_cleanup::controllers(&self.cleanup, gates)?,
            evenkeel_kube_networking::controllers(&self.networking, gates)?,
            evenkeel_kube_nodes::controllers(&self.nodes, gates)?,
            evenkeel_kube_storage::controllers(&self.storage, gates)?,
            evenkeel_kube_identity::controllers(&self.identity, gates)?,
            evenkeel_kube_policy::controllers(&self.policy, gates)?,
        ]
        .concat())
    }
}
