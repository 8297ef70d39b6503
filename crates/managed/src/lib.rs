//! Objects that should exist: compare the fields we own, apply, prune, keep other people's.
//!
//! Objects are written by server-side apply. Only their metadata is watched; one is fetched when
//! it changes, and applied only if it differs. So drift is repaired at once, and nothing is sent
//! at rest. An object that the server refuses backs off alone, and holds up no other.
//!
//! ```ignore
//! let mut keeper = Keeper::new(world, MANAGER, world.memory());
//! let standing = keeper.ensure(plan, &Desired::new(SERVICE, "shop", "web", body).controlled_by(owner));
//! keeper.prune(plan, owner, &[SERVICE]);
//! plan.remember(keeper.finish());
//! ```

mod compare;
mod desired;
mod keeper;
mod ownership;
mod setback;
#[cfg(test)]
mod tests;

pub use compare::Manager;
pub use desired::{APPLIED, Blueprint, Desired, Unplaceable};
pub use keeper::{Keeper, Ledger, Obstacle, Standing};
