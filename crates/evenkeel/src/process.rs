//! What every long-running command needs: logs, and knowing when to stop.

use std::io::IsTerminal;

use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs to standard error. Libraries stay silent: they log requests, which may hold secrets.
pub fn start_logging(level: Level) {
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let ours = Targets::new().with_target("evenkeel", level);
    tracing_subscriber::registry().with(lines.with_ansi(std::io::stderr().is_terminal())).with(ours).init();
}

/// The level for a verbosity as Kubernetes programs count it.
pub fn level(verbosity: u8) -> Level {
    if verbosity >= 4 { Level::DEBUG } else { Level::INFO }
}

/// Finishes on SIGINT or SIGTERM, counting from this call.
pub fn shutdown() -> std::io::Result<impl Future<Output = ()> + use<>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
