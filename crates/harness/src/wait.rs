//! Waiting for a cluster to reach a state, and saying what it held when it does not.

use std::cell::Cell;
use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::api::Api;
use crate::objects::{condition, is_rolled_out, name_of};

const FIRST_PAUSE: Duration = Duration::from_millis(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const OBJECTS_SHOWN: usize = 3;

thread_local!(static PATIENCE: Cell<Option<Duration>> = const { Cell::new(None) });

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn patience() -> Duration {
    let configured = || std::env::var("EVENKEEL_TEST_PATIENCE").ok()?.parse().ok().map(secs);
    PATIENCE.get().or_else(configured).unwrap_or(secs(60))
}

/// Runs `body` with another limit on this thread's waits.
pub fn with_patience<T>(limit: Duration, body: impl FnOnce() -> T) -> T {
    let outer = PATIENCE.replace(Some(limit));
    let result = body();
    PATIENCE.set(outer);
    result
}

/// Repeats an attempt until it succeeds or the time is up, and returns its last result.
pub(crate) fn retry<T, E>(limit: Duration, mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    loop {
        let result = attempt();
        if result.is_ok() || Instant::now() > deadline {
            return result;
        }
        sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}

/// A failed attempt describes what it saw.
#[track_caller]
pub(crate) fn poll<T>(what: &str, attempt: impl FnMut() -> Result<T, String>) -> T {
    match retry(patience(), attempt) {
        Ok(found) => found,
        Err(seen) => panic!("waited {:?} for {what}\n{seen}", patience()),
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    poll(what, || holds().then_some(()).ok_or_else(String::new));
}

#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(mut read: impl FnMut() -> T, expected: U) {
    poll(&format!("{expected:?}"), || {
        let seen = read();
        if seen == expected { Ok(()) } else { Err(format!("last seen: {seen:?}")) }
    });
}

/// Asserts that something stays true for a while.
#[track_caller]
pub fn consistently(period: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    let broken = retry(period, || if holds() { Err(()) } else { Ok(()) }).is_ok();
    assert!(!broken, "stopped being true after {:.1?}: {what}", start.elapsed());
}

fn shown(object: &Value) -> String {
    let mut object = object.clone();
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    object.to_string()
}

impl Api {
    /// Waits until the object exists and satisfies the predicate, and returns it.
    #[track_caller]
    pub fn wait_for(&self, resource: &str, name: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
        poll(&format!("{resource}/{name}"), || match self.find(resource, name) {
            Some(object) if holds(&object) => Ok(object),
            Some(object) => Err(format!("last seen: {}", shown(&object))),
            None => Err("it does not exist".into()),
        })
    }

    #[track_caller]
    pub fn wait_for_list(
        &self,
        resource: &str,
        selector: &str,
        mut holds: impl FnMut(&[Value]) -> bool,
    ) -> Vec<Value> {
        poll(&format!("{resource} {selector}"), || {
            let objects = self.list(resource, selector);
            if holds(&objects) {
                return Ok(objects);
            }
            let names: Vec<_> = objects.iter().map(name_of).collect();
            let first: Vec<_> = objects.iter().take(OBJECTS_SHOWN).map(shown).collect();
            Err(format!("last seen {}: {names:?}\n{}", names.len(), first.join("\n")))
        })
    }

    /// Waits for exactly this many objects, those being deleted included.
    #[track_caller]
    pub fn wait_for_count(&self, resource: &str, selector: &str, count: usize) -> Vec<Value> {
        self.wait_for_list(resource, selector, |objects| objects.len() == count)
    }

    /// Returns the whole object.
    #[track_caller]
    pub fn wait_for_condition(&self, resource: &str, name: &str, kind: &str, status: &str) -> Value {
        self.wait_for(resource, name, |object| condition(object, kind)["status"] == status)
    }

    #[track_caller]
    pub fn wait_for_rollout(&self, deployment: &str) -> Value {
        self.wait_for("deployments", deployment, is_rolled_out)
    }

    #[track_caller]
    pub fn wait_until_gone(&self, resource: &str, name: &str) {
        poll(&format!("{resource}/{name} to go"), || match self.find(resource, name) {
            Some(object) => Err(format!("last seen: {}", shown(&object))),
            None => Ok(()),
        });
    }

    /// Waits for an Event with this reason about an object of this name, and returns it.
    #[track_caller]
    pub fn wait_for_event(&self, name: &str, reason: &str) -> Value {
        poll(&format!("an Event {reason} about {name}"), || {
            let events = self.events(name);
            let line = |event: &Value| format!("{} {}\n", event["reason"], event["message"]);
            let found = events.iter().find(|event| event["reason"] == reason).cloned();
            found.ok_or_else(|| events.iter().map(line).collect())
        })
    }
}
