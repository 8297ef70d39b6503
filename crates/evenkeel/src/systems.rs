//! The systems that a command can run, and the flags that choose a cluster.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use evenkeel_client::Connection;
use evenkeel_engine::{Election, System};
use evenkeel_kube_manager::{ControllerFlags, Purpose};
use evenkeel_model::Controllers;

use crate::version::{self, VersionFlags};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SystemName {
    /// The controllers of kube-controller-manager
    Kube,
    /// OpenShift's cluster version operator
    Version,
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
        Ok(systems)
    }

    /// The controllers for `shadow`.
    pub fn observers(&self) -> anyhow::Result<Controllers> {
        Ok(self.systems(Purpose::Observing)?.into_iter().flat_map(|system| system.controllers).collect())
    }

    /// The controllers for `why`, with planners that only explain.
    pub fn explainers(&self) -> anyhow::Result<Controllers> {
        // The version system has written what it waits for into the status, so no release is pulled.
        let systems = self.systems(Purpose::Observing)?.into_iter().filter(|it| it.name != version::SYSTEM);
        let planners = systems.flat_map(|system| system.controllers).collect();
        Ok([planners, evenkeel_kube_replicas::explainers(), evenkeel_version_operator::explainers()].concat())
    }
}
