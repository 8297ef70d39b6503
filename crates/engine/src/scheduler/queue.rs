//! The order in which waiting plans are served.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use evenkeel_model::Urgency;
use foldhash::HashMap;
use tokio::time::Instant;

use crate::delay::TokenBucket;
use crate::planning::TaskId;

/// The cluster counts as quiet while in-between states come no faster than this.
const MERGEABLE_PER_SECOND: f64 = 4.0;
const MERGEABLE_BURST: u32 = 24;
pub const LONGEST_STATUS_DELAY: Duration = Duration::from_secs(10);
/// Even on a quiet cluster: a status that is outdated sooner would only delay the final one.
const SHORTEST_STATUS_DELAY: Duration = Duration::from_millis(100);
/// For endpoint additions and the steps of a rollout.
const LONGEST_CHANGE_DELAY: Duration = Duration::from_secs(5);
/// Every so many turns go to whatever has waited longest, so that nothing starves.
const TURNS_PER_OLDEST: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Class {
    pub urgency: Urgency,
    pub mergeable: bool,
}

struct Place {
    class: Class,
    since: Instant,
    slot: Slot,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    /// In its namespace's line, under this ticket. Entries with another ticket are void.
    Line(u64),
    Deferred(Instant),
}

/// One line for each namespace, served in turn.
#[derive(Default)]
struct Lines {
    turns: VecDeque<String>,
    lines: HashMap<String, VecDeque<(TaskId, u64, Instant)>>,
}

impl Lines {
    fn next_since(&self) -> Option<Instant> {
        Some(self.lines.get(self.turns.front()?)?.front()?.2)
    }

    fn pop(&mut self) -> Option<(TaskId, u64, Instant)> {
        let namespace = self.turns.pop_front()?;
        let line = self.lines.get_mut(&namespace)?;
        let entry = line.pop_front();
        if line.is_empty() {
            self.lines.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        entry
    }
}

pub struct Queue {
    places: HashMap<TaskId, Place>,
    by_urgency: [Lines; 4],
    deferred: BTreeSet<(Instant, TaskId)>,
    quiet: TokenBucket,
    tickets: u64,
    turn: u64,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            places: HashMap::default(),
            by_urgency: Default::default(),
            deferred: BTreeSet::new(),
            quiet: TokenBucket::new(MERGEABLE_PER_SECOND, MERGEABLE_BURST),
            tickets: 0,
            turn: 0,
        }
    }

    /// Returns whether the key is new to the queue. One that is there already keeps its age.
    pub fn push(&mut self, id: TaskId, namespace: &str, class: Class, now: Instant) -> bool {
        if self.places.get(&id).is_some_and(|place| place.class == class) {
            return false;
        }
        let earlier = self.remove(id);
        let since = earlier.unwrap_or(now);
        let slot = if class.mergeable {
            let delay =
                if class.urgency == Urgency::Status { LONGEST_STATUS_DELAY } else { LONGEST_CHANGE_DELAY };
            self.deferred.insert((since + delay, id));
            Slot::Deferred(since + delay)
        } else {
            self.tickets += 1;
            let Lines { turns, lines } = &mut self.by_urgency[class.urgency as usize];
            let line = lines.entry(namespace.to_owned()).or_insert_with(|| {
                turns.push_back(namespace.to_owned());
                VecDeque::new()
            });
            line.push_back((id, self.tickets, since));
            Slot::Line(self.tickets)
        };
        self.places.insert(id, Place { class, since, slot });
        earlier.is_none()
    }

    /// Whether the key is deferred under load, or more keys are in line than can be served at once.
    pub fn must_wait(&self, id: TaskId, served_at_once: usize, now: Instant) -> bool {
        let is_busy = self.deferred.len() > served_at_once || self.quiet.available_at(now) > now;
        let is_crowded = self.places.len() - self.deferred.len() > served_at_once;
        self.places.get(&id).is_some_and(|place| is_crowded || place.class.mergeable && is_busy)
    }

    /// Returns since when the key had been waiting.
    pub fn remove(&mut self, id: TaskId) -> Option<Instant> {
        let place = self.places.remove(&id)?;
        if let Slot::Deferred(deadline) = place.slot {
            self.deferred.remove(&(deadline, id));
        }
        Some(place.since)
    }

    /// The next key to serve, and since when it has been waiting.
    pub fn pop(&mut self, now: Instant) -> Option<(TaskId, Instant)> {
        self.turn += 1;
        let overdue = self.deferred.first().filter(|(deadline, _)| *deadline <= now).map(|(_, id)| *id);
        let id =
            overdue.filter(|_| self.turn.is_multiple_of(2)).or_else(|| self.pop_line()).or(overdue).or_else(
                || {
                    let (id, _) = self.first_deferred().filter(|(_, ripe)| *ripe <= now)?;
                    self.quiet.try_take(now).then_some(id)
                },
            )?;
        Some((id, self.remove(id)?))
    }

    /// The deferred key that is next, and from when a quiet cluster serves it.
    fn first_deferred(&self) -> Option<(TaskId, Instant)> {
        let id = self.deferred.first()?.1;
        let Place { class, since, .. } = self.places.get(&id)?;
        Some((id, if class.urgency == Urgency::Status { *since + SHORTEST_STATUS_DELAY } else { *since }))
    }

    fn pop_line(&mut self) -> Option<TaskId> {
        loop {
            let mut waiting = self.by_urgency.iter_mut().filter(|lines| !lines.turns.is_empty());
            let lines = if self.turn.is_multiple_of(TURNS_PER_OLDEST) {
                waiting.min_by_key(|lines| lines.next_since())
            } else {
                waiting.next()
            };
            let (id, ticket, _) = lines?.pop()?;
            if self.places.get(&id).is_some_and(|place| place.slot == Slot::Line(ticket)) {
                return Some(id);
            }
        }
    }

    /// When a deferred key can next be served.
    pub fn next_release(&self, now: Instant) -> Option<Instant> {
        let ((deadline, _), (_, ripe)) = (self.deferred.first()?, self.first_deferred()?);
        Some(self.quiet.available_at(now).max(ripe).min(*deadline))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGE: Class = Class { urgency: Urgency::Change, mergeable: false };
    const STATUS: Class = Class { urgency: Urgency::Status, mergeable: false };

    fn drain(queue: &mut Queue, now: Instant) -> Vec<TaskId> {
        std::iter::from_fn(|| queue.pop(now)).map(|(id, _)| id).collect()
    }

    #[test]
    fn changes_go_before_status_and_namespaces_take_turns() {
        let (mut queue, now) = (Queue::new(), Instant::now());
        queue.push(0, "a", STATUS, now);
        for (id, namespace) in [(1, "a"), (2, "a"), (3, "a"), (4, "b")] {
            queue.push(id, namespace, CHANGE, now);
        }
        assert_eq!(drain(&mut queue, now), [1, 4, 2, 3, 0]);
    }

    #[test]
    fn status_is_served_even_while_changes_keep_coming() {
        let (mut queue, now) = (Queue::new(), Instant::now());
        queue.push(0, "a", STATUS, now);
        for id in 1..100 {
            queue.push(id, "a", CHANGE, now + Duration::from_secs(1));
        }
        assert!(drain(&mut queue, now)[..TURNS_PER_OLDEST as usize].contains(&0));
    }

    #[test]
    fn mergeable_plans_wait_only_under_load_and_only_so_long() {
        let (mut queue, now) = (Queue::new(), Instant::now());
        for id in 0..100 {
            queue.push(id, "a", Class { mergeable: true, ..STATUS }, now);
        }
        assert_eq!((queue.pop(now), queue.next_release(now)), (None, Some(now + SHORTEST_STATUS_DELAY)));
        let now = now + SHORTEST_STATUS_DELAY;
        assert_eq!(drain(&mut queue, now).len(), MERGEABLE_BURST as usize);
        queue.push(99, "a", STATUS, now);
        assert_eq!(drain(&mut queue, now), [99]);
        assert_eq!(drain(&mut queue, now + LONGEST_STATUS_DELAY).len(), 99 - MERGEABLE_BURST as usize);
    }
}
