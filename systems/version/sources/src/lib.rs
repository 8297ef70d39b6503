//! What the version system fetches: releases, signatures, update graphs and PromQL answers.
//!
//! Each is a probe. Planners describe them, and the engine runs them.

mod board;
mod graph;
mod load;
mod openpgp;
mod promql;
mod signature;

pub use board::{Board, Post, Posted};
pub use evenkeel_web::{Network, Url, shown};
pub use graph::{GraphQuery, Offer};
pub use load::{Load, Loaded, Location};
pub use promql::{PromQlQuery, Prometheus};
pub use signature::{Trust, Verify};
