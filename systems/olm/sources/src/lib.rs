//! What the OLM system fetches, or works out off the planners' thread. Each is a probe.

mod board;
mod certificate;
mod folder;
mod grpc;
mod images;
mod paced;
mod registry;
mod snapshot;
mod solve;

pub use board::{Board, Listing, Notes, Post};
pub use certificate::{Mint, Minted, validity};
pub use folder::read_folder;
pub use images::{ImageContent, MAX_CATALOG_BYTES, PullBundle, PullCatalog};
pub use paced::Paced;
pub use registry::AskRegistry;
pub use snapshot::{ReadConfigMap, Snapshot};
pub use solve::Solve;

fn invalid(reason: &str, message: impl Into<String>) -> evenkeel_model::Refusal {
    evenkeel_model::Refusal::new(422, reason, message)
}
