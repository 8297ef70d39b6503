//! What a key has learnt from carrying out its actions, or its reports: what to hold back, and
//! for how long.

use std::time::Duration;

use evenkeel_model::{Cache, Failure, Topic, Verb, Write};
use foldhash::HashSet;
use tokio::time::Instant;

use crate::delay::backoff;
use crate::executor::{Outcome, Setback, base_of, goes_with};

/// Races that are lost, or identical writes that succeed, this many times in a row are a fight
/// with somebody, which we slow down.
const FREE_REPEATS: u32 = 6;
const LONGEST_AFTER_REPEATS: Duration = Duration::from_secs(2);
const LONGEST_AFTER_OUTAGE: Duration = Duration::from_secs(3);
const LONGEST_AFTER_SERVER_ERROR: Duration = Duration::from_secs(30);
const LONGEST_AFTER_REFUSAL: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Lane {
    pub failure: Option<Failure>,
    /// Fingerprints of writes that wait until `held_until`.
    held: HashSet<Topic>,
    held_until: Option<Instant>,
    setbacks: u32,
    /// Writes known to change nothing, each with the version of the object that showed it.
    pub futile: Vec<Topic>,
    last_sent: Option<Topic>,
    repeats: u32,
}

impl Lane {
    /// Takes out of `writes` those that should not be sent now. Returns when to look again.
    pub fn sift(&mut self, writes: &mut Vec<Write>, cache: &Cache, now: Instant) -> Option<Instant> {
        if !self.futile.is_empty() {
            let known: HashSet<_> = self.futile.drain(..).collect();
            writes.retain(|write| {
                let id = base_of(cache, write).map(|base| write.attempt(&*base));
                id.filter(|id| known.contains(id)).map(|id| self.futile.push(id)).is_none()
            });
        }
        if writes.is_empty() {
            *self = Self { futile: std::mem::take(&mut self.futile), ..Self::default() };
        }
        self.failure.take_if(|failure| {
            failure.verb != Verb::Read
                && !writes.iter().any(|it| it.verb() == failure.verb && it.target == failure.target)
        });
        let until = self.held_until.filter(|until| *until > now)?;
        let is_held = |write: &Write| self.held.contains(&write.fingerprint());
        let first = writes.iter().position(is_held)?;
        // Its batch does not depend on a held write, but everything after that may.
        let batch = writes[first..].chunk_by(goes_with).next().map_or(0, <[Write]>::len);
        writes.truncate(first + batch);
        writes.retain(|write| !is_held(write));
        Some(until)
    }

    /// The cause of the failure may be gone. The server's own caches may trail ours, so the
    /// retries start again from the shortest.
    pub fn unblock(&mut self) {
        (self.held_until, self.setbacks) = (None, 0);
    }

    pub fn learn(&mut self, outcome: Outcome, now: Instant) {
        self.futile.extend(outcome.futile);
        let sent = Topic::of(&outcome.fingerprints);
        self.repeats = if self.last_sent.replace(sent) == Some(sent) { self.repeats + 1 } else { 0 };
        let still_held = self.held_until.filter(|until| *until > now);
        let (writes, delay) = match outcome.setback {
            None | Some(Setback::Stale) => {
                if outcome.setback.is_none() && still_held.is_none() {
                    (self.failure, self.setbacks) = (None, 0);
                }
                let Some(excess) = self.repeats.checked_sub(FREE_REPEATS) else { return };
                (outcome.fingerprints, backoff(excess, LONGEST_AFTER_REPEATS))
            }
            Some(Setback::Unavailable { retry_after }) => {
                (outcome.unfinished, self.next_delay(LONGEST_AFTER_OUTAGE).max(retry_after))
            }
            Some(Setback::Refused(failure)) => {
                let limit = if failure.refusal.code >= 500 {
                    LONGEST_AFTER_SERVER_ERROR
                } else {
                    LONGEST_AFTER_REFUSAL
                };
                self.failure = Some(*failure);
                (outcome.unfinished, self.next_delay(limit))
            }
        };
        if still_held.is_none() {
            self.held.clear();
        }
        self.held.extend(writes);
        self.held_until = Some(now + delay);
    }

    fn next_delay(&mut self, limit: Duration) -> Duration {
        self.setbacks = self.setbacks.saturating_add(1);
        backoff(self.setbacks - 1, limit)
    }

    pub fn is_blank(&self) -> bool {
        self.futile.is_empty() && self.last_sent.is_none()
    }
}
