//! The systems that a command can run, and the flags that choose a cluster.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use evenkeel_client::Connection;
use evenkeel_engine::{Election, System};
use evenkeel_kube_manager::{ControllerFlags, Purpose};
use evenkeel_model::Controllers;

use crate::olm::OlmFlags;
use crate::version::VersionFlags;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SystemName {
    /// The controllers of kube-controller-manager
    Kube,
    /// OpenShift's cluster version operator
    Version,
    /// The Operator Lifecycle Manager
    Olm,
}

#[derive(Args)]
pub struct ClusterFlags {
    /// Defaults to $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub fn connection(&self) -> Connection {
        Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            ..Connection::default()
        }
    }
}

#[derive(Args)]
pub struct SystemFlags {
    /// The systems to run
    #[arg(long, value_delimiter = ',', default_value = "kube")]
    systems: Vec<SystemName>,
    #[command(flatten, next_help_heading = "Flags of the kube system")]
    kube: ControllerFlags,
    #[command(flatten, next_help_heading = "Flags of the version system")]
    version: VersionFlags,
    #[command(flatten, next_help_heading = "Flags of the olm system")]
    pub olm: OlmFlags,
}

impl SystemFlags {
    /// Each leads through the lease of the program that it replaces.
    pub fn systems(&self, purpose: Purpose) -> anyhow::Result<Vec<System>> {
        let mut systems = Vec::new();
        if self.systems.contains(&SystemName::Kube) {
            let election = Some(Election::new("kube-system", "kube-controller-manager"));
            systems.push(System { name: "kube", controllers: self.kube.controllers(purpose)?, election });
        }
        if self.systems.contains(&SystemName::Version) {
            systems.push(self.version.system()?);
        } else {
            anyhow::ensure!(self.version.release.is_none(), "--release needs version among the --systems");
        }
        if self.systems.contains(&SystemName::Olm) {
            systems.push(self.olm.system()?);
        } else {
            anyhow::ensure!(!self.olm.listens(), "--olm-listen needs olm among the --systems");
        }
        Ok(systems)
    }

    /// The controllers for `shadow`.
    pub fn observers(&self) -> anyhow::Result<Controllers> {
        Ok(self.systems(Purpose::Observing)?.into_iter().flat_map(|system| system.controllers).collect())
    }

    /// The controllers for `why`, with planners that only explain.
    pub fn explainers(&self) -> anyhow::Result<Controllers> {
        // The other systems have written what they wait for into a status, so no image is pulled.
        // An operator waits for its Deployment, which is the kube system's to explain.
        let has_kube = [SystemName::Kube, SystemName::Olm].iter().any(|it| self.systems.contains(it));
        let planners = if has_kube { self.kube.controllers(Purpose::Observing)? } else { Vec::new() };
        let others = [
            evenkeel_kube_replicas::explainers(),
            evenkeel_version_operator::explainers(),
            evenkeel_olm_controllers::explainers(),
        ];
        Ok([planners, others.concat()].concat())
    }
}
