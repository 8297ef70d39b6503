//! A release's manifests: reading, choosing, ordering, checking and comparing them. No I/O.

mod check;
mod diff;
mod inject;
mod manifest;
mod merging;
mod payload;
mod schedule;
mod selection;
pub mod template;
#[cfg(test)]
mod tests;

pub use check::check;
pub use diff::{Difference, diff};
pub use evenkeel_manifests::Error as Fault;
pub use inject::Surroundings;
pub use manifest::{Level, Manifest, Role, Treatment};
pub use payload::{Payload, RELEASE_FOLDER, TEMPLATE_FOLDER};
pub use schedule::{Order, Schedule, Stage, Step};
pub use selection::{DEFAULT_PROFILE, Selection};
