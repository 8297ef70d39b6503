//! What is learnt from a refusal: when to try again, and which fields to leave out.

use std::time::Duration;

use evenkeel_model::{Failure, Refusal, Time};
use serde_json::Value;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const UNDECLARED: &str = ": field not declared in schema";

#[derive(Clone, Debug)]
pub struct Setback {
    pub refusal: Refusal,
    pub count: u32,
    pub retry_at: Time,
    /// Of the body that was refused, once that is known.
    pub digest: Option<u64>,
}

impl Setback {
    pub fn after(earlier: Option<&Self>, failure: &Failure) -> Self {
        let count = earlier.map_or(0, |earlier| earlier.count);
        let delay = FIRST_RETRY.saturating_mul(2u32.saturating_pow(count)).min(LONGEST_RETRY);
        Self {
            refusal: failure.refusal.clone(),
            count: count.saturating_add(1),
            retry_at: failure.at.plus(delay),
            digest: earlier.and_then(|earlier| earlier.digest),
        }
    }

    /// A create drops the fields that the kind lacks, and real manifests rely on that. An apply
    /// is refused, with their paths.
    pub fn undeclared_fields(&self) -> impl Iterator<Item = &str> {
        self.refusal.message.lines().filter_map(|line| {
            let line = line.strip_suffix(UNDECLARED)?.trim_start();
            if line.starts_with('.') { Some(line) } else { line.find(": .").map(|at| &line[at + 2..]) }
        })
    }
}

/// Removes the field at a path such as `.spec.containers[name="app"].ports[0].junk`.
pub fn remove_field(value: &mut Value, path: &str) {
    match value {
        Value::Object(fields) => {
            let Some(path) = path.strip_prefix('.') else { return };
            if fields.remove(path).is_none() {
                for (name, field) in fields {
                    path.strip_prefix(name.as_str()).into_iter().for_each(|rest| remove_field(field, rest));
                }
            }
        }
        // A field that one item may not have, no item may have.
        Value::Array(items) if path.starts_with('[') => {
            let rest = path.find("].").map_or("", |at| &path[at + 1..]);
            items.iter_mut().for_each(|item| remove_field(item, rest));
        }
        _ => {}
    }
}
