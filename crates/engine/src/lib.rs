//! Runs planners against a cluster: watches, the queue, the executor and leader election.
//!
//! `mirror` keeps the cache filled, `planning` decides which keys to plan, `scheduler` decides
//! which plans go next, and `executor` writes. [`run`] joins them. [`Shadow`] and [`Explainer`]
//! run the same planners with no executor.

mod delay;
mod election;
mod executor;
mod explain;
mod fence;
mod metrics;
mod mirror;
mod planning;
mod run;
mod runtime;
mod scheduler;
mod shadow;
mod subscriptions;

pub use election::Election;
pub use executor::Rate;
pub use explain::{Explainer, Finding, Findings};
pub use metrics::Metrics;
pub use run::{Options, System, run};
pub use runtime::runtime;
pub use shadow::{PendingWrite, Shadow};

/// Why the engine stopped, in words for an admin.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);
