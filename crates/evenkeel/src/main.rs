//! The controllers of a Kubernetes control plane, in one quiet program.

mod controller_manager;
mod process;
mod run;
mod systems;
mod up;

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
    /// Stand in for kube-controller-manager, with its flags
    ControllerManager(Box<controller_manager::ControllerManager>),
}

// One thread is enough for the busiest control plane, and costs the least.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Up(command) => command.run().await,
        Command::Run(command) => command.run().await,
        Command::ControllerManager(command) => command.run().await,
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
