//! `evenkeel olm`, and the olm system's flags.

mod flags;
mod resolve;
mod start;

use std::process::ExitCode;

use clap::Subcommand;
pub use flags::{OlmFlags, loopback_flags};

pub const SYSTEM: &str = "olm";

#[derive(Subcommand)]
pub enum Olm {
    /// Show what subscribing to packages would install, and why. Needs no cluster
    Resolve(Box<resolve::Resolve>),
    /// Run the olm system alone, with the flags of upstream's two operators
    Start(Box<start::Start>),
}

impl Olm {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Resolve(command) => command.run().await,
            Self::Start(command) => command.run().await.map(|()| ExitCode::SUCCESS),
        }
    }
}
