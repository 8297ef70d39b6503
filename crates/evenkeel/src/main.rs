//! The controllers of a Kubernetes control plane, in one quiet program.

mod cluster_version;
mod controller_manager;
mod olm;
mod output;
mod process;
mod release;
mod run;
mod shadow;
mod systems;
mod up;
mod version;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "evenkeel", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a local control plane, with simulated nodes that run no containers
    Up(Box<up::Up>),
    /// Run controllers on an existing cluster
    Run(Box<run::Run>),
    /// Show what Evenkeel would write, beside a cluster's real controllers
    Shadow(Box<shadow::Shadow>),
    /// Say why an object is stuck, and what to do about it
    Why(Box<why::Why>),
    /// Stand in for kube-controller-manager, with its flags
    ControllerManager(Box<controller_manager::ControllerManager>),
    /// Stand in for OpenShift's cluster version operator, with its flags
    #[command(subcommand)]
    ClusterVersion(Box<cluster_version::ClusterVersion>),
    /// Check and compare releases, and follow an update
    #[command(subcommand)]
    Release(Box<release::Release>),
    /// Try out a subscription, or stand in for the Operator Lifecycle Manager
    #[command(subcommand)]
    Olm(Box<olm::Olm>),
}

fn main() -> ExitCode {
    let result = evenkeel_engine::runtime().map_err(Into::into).and_then(|it| it.block_on(run_command()));
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run_command() -> anyhow::Result<ExitCode> {
    let stand_in = controller_manager::ControllerManager::if_invoked().map(Command::ControllerManager);
    match stand_in.unwrap_or_else(|| Cli::parse().command) {
        Command::Up(command) => command.run().await,
        Command::Run(command) => command.run().await,
        Command::Shadow(command) => Ok(command.run().await),
        Command::Why(command) => command.run().await,
        Command::ControllerManager(command) => command.run().await,
        Command::ClusterVersion(command) => command.run().await,
        Command::Release(command) => command.run().await,
        Command::Olm(command) => command.run().await,
    }
}
