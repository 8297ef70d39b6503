//! Replays a history, and asks each invariant about each step.

mod collection;
mod finalizers;
mod jobs;
mod rollouts;
#[cfg(test)]
mod script;
mod settling;
mod twins;
mod volumes;
mod world;

use std::collections::HashSet;

pub use self::settling::unsettled;
use self::world::{Transition, World};
use crate::history::Step;

type Verdict = Result<(), String>;
type Check = fn(&World, &Transition) -> Verdict;

const INVARIANTS: [(&str, Check); 7] = [
    ("nothing with a live owner is collected", collection::check),
    ("no rollout passes its surge", rollouts::check_surge),
    ("no rollout passes its unavailability", rollouts::check_availability),
    ("no twin is made", twins::check),
    ("no Job miscounts", jobs::check),
    ("no volume is bound twice", volumes::check),
    ("no finalizer leaves early", finalizers::check),
];

/// The first violation of each invariant. `deleted_by_user` holds the UIDs that the workload deleted itself.
pub fn violations(history: &[Step], deleted_by_user: &HashSet<String>) -> Vec<String> {
    let mut world = World::default();
    let mut found = [const { None }; INVARIANTS.len()];
    for step in history {
        let transition = world.advance(step, deleted_by_user.contains(&step.object.meta.uid));
        for ((name, check), found) in INVARIANTS.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            *found =
                check(&world, &transition).err().map(|why| format!("{name}: at {}, {why}", step.version));
        }
    }
    found.into_iter().flatten().collect()
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(complaint()) }
}
