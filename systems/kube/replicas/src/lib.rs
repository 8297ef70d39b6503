//! Deployments, ReplicaSets and ReplicationControllers, and the diagnosis of pods.

mod deployment;
mod diagnosis;
mod replica_set;
#[cfg(test)]
mod simulation;
mod template;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;

use deployment::Deployments;
use replica_set::Replicator;

/// Advice for a step that is planned and that nothing is known to stand in the way of.
const CHECK_THE_MANAGER: &str =
    "If this lasts, check that the controller manager is running, and read its log.";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {}

/// The feature gates that change what these controllers do.
#[derive(Clone, Copy)]
struct Features {
    deletion_cost: bool,
    terminating_replicas: bool,
}

impl From<&Gates> for Features {
    fn from(gates: &Gates) -> Self {
        Self {
            deletion_cost: gates.enabled("PodDeletionCost", true),
            terminating_replicas: gates.enabled("DeploymentReplicaSetTerminatingReplicas", false),
        }
    }
}

pub fn controllers(_flags: &Flags, gates: &Gates) -> Result<Controllers, FlagError> {
    let features = Features::from(gates);
    Ok(vec![
        Arc::new(Deployments { features }),
        Arc::new(Replicator::of_replica_sets(features)),
        Arc::new(Replicator::of_replication_controllers(features)),
    ])
}

/// Planners that only say what an object waits for, and so are run by `why` alone.
pub fn explainers() -> Controllers {
    vec![Arc::new(diagnosis::PodDiagnosis)]
}
