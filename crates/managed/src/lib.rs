//! Objects that should exist: compare the fields we own, apply, prune, keep other people's.
//!
//! Objects are written by server-side apply. Only their metadata is watched; one is fetched when
//! its version changes, and applied only if it differs. So drift is repaired at once, and nothing
//! is sent at rest.

mod compare;
mod desired;
mod keeper;
mod ownership;
#[cfg(test)]
mod tests;

pub use compare::{Manager, is_current};
pub use desired::{Desired, Unplaceable};
pub use keeper::{Keeper, Standing, Verified};
