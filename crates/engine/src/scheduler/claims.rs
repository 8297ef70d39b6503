//! Keeps two plans from writing one object at once, so that we never conflict with ourselves.
//!
//! A running plan also holds off writes to the object of its own key. So a ReplicaSet is not
//! scaled or orphaned while pods that it is creating are still missing from the cache.

use evenkeel_model::{Key, Topic, Write};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::planning::TaskId;

#[derive(Clone, Copy)]
pub struct Claim {
    object: Topic,
    writes: bool,
}

pub fn needed(key: &Key, writes: &[Write]) -> Vec<Claim> {
    let written = writes.iter().filter(|write| !write.has_generated_name());
    let written = written.map(|write| Claim { object: Topic::of(&write.target), writes: true });
    written.chain([Claim { object: Topic::of(key), writes: false }]).collect()
}

#[derive(Default)]
pub struct Claims(HashMap<Topic, SmallVec<(TaskId, bool), 2>>);

impl Claims {
    /// A running key that is in the way.
    pub fn rival(&self, claims: &[Claim]) -> Option<TaskId> {
        claims.iter().find_map(|claim| {
            self.0
                .get(&claim.object)?
                .iter()
                .find(|(_, writes)| *writes || claim.writes)
                .map(|(holder, _)| *holder)
        })
    }

    pub fn take(&mut self, id: TaskId, claims: &[Claim]) {
        for claim in claims {
            self.0.entry(claim.object).or_default().push((id, claim.writes));
        }
    }

    pub fn release(&mut self, id: TaskId, claims: &[Claim]) {
        for claim in claims {
            let Some(holders) = self.0.get_mut(&claim.object) else { continue };
            holders.retain(|(holder, _)| *holder != id);
            if holders.is_empty() {
                self.0.remove(&claim.object);
            }
        }
    }
}
