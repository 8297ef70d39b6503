//! Runs one scenario under both managers and compares what they leave.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::manager::Manager;
use crate::namespace::{Namespace, fresh_name};
use crate::setup::Setup;
use crate::snapshot::Snapshot;
use crate::wait::{patience, retry, with_patience};

/// Two states can be equal on their way to different ends, so they must also stay as they are.
const SETTLED_AFTER: Duration = Duration::from_secs(1);
const DIFFERENCES_SHOWN: usize = 40;

/// What a scenario returns to be compared.
pub trait Observation: Send {
    fn read(&self) -> Value;

    /// Whether reading again can give another value.
    fn is_live(&self) -> bool;
}

impl Observation for Value {
    fn read(&self) -> Value {
        self.clone()
    }

    fn is_live(&self) -> bool {
        false
    }
}

impl Observation for Snapshot {
    fn read(&self) -> Value {
        self.now()
    }

    fn is_live(&self) -> bool {
        true
    }
}

impl<A: Observation, B: Observation> Observation for (A, B) {
    fn read(&self) -> Value {
        vec![self.0.read(), self.1.read()].into()
    }

    fn is_live(&self) -> bool {
        self.0.is_live() || self.1.is_live()
    }
}

impl<T: Observation> Observation for Vec<T> {
    fn read(&self) -> Value {
        self.iter().map(T::read).collect()
    }

    fn is_live(&self) -> bool {
        self.iter().any(T::is_live)
    }
}

impl Setup {
    /// Runs the scenario on both shared clusters at once, and returns the state that they agree on.
    #[track_caller]
    pub fn differential<O: Observation>(&self, scenario: impl Fn(&Namespace) -> O + Sync) -> Value {
        let (name, limit) = (fresh_name(), patience());
        let run = |manager| {
            let namespace = self.shared(manager).namespace_named(&name);
            let observation = with_patience(limit, || scenario(&namespace));
            (namespace, observation)
        };
        let results = thread::scope(|scope| {
            let spawn = |manager| {
                let named = thread::Builder::new().name(format!("{name} under {manager:?}"));
                named.spawn_scoped(scope, move || run(manager)).expect("a thread")
            };
            [Manager::Upstream, Manager::Evenkeel].map(spawn).map(|thread| thread.join())
        });
        let [upstream, evenkeel] = match results {
            [Ok(upstream), Ok(evenkeel)] => [upstream, evenkeel],
            [Err(panic), _] | [_, Err(panic)] => resume_unwind(panic),
        };
        agreed_state(&upstream.1, &evenkeel.1)
    }
}

#[track_caller]
fn agreed_state(upstream: &impl Observation, evenkeel: &impl Observation) -> Value {
    let live = upstream.is_live();
    let mut agreed: Option<(Value, Instant)> = None;
    let outcome = retry(if live { patience() } else { Duration::ZERO }, || {
        let (theirs, ours) = (upstream.read(), evenkeel.read());
        if theirs != ours {
            agreed = None;
            let mut lines = Vec::new();
            differences("", &theirs, &ours, &mut lines);
            let count = lines.len();
            lines.truncate(DIFFERENCES_SHOWN);
            return Err(format!("the end states differ in {count} places:\n{}", lines.join("\n")));
        }
        agreed.take_if(|(earlier, _)| *earlier != ours);
        let (_, since) = agreed.get_or_insert((theirs, Instant::now()));
        if live && since.elapsed() < SETTLED_AFTER {
            thread::sleep(SETTLED_AFTER);
            return Err("the states are equal but keep changing".into());
        }
        Ok(ours)
    });
    match outcome {
        Ok(state) => state,
        Err(report) => panic!("{report}"),
    }
}

fn differences(path: &str, upstream: &Value, evenkeel: &Value, lines: &mut Vec<String>) {
    match (upstream, evenkeel) {
        _ if upstream == evenkeel => {}
        (Value::Object(theirs), Value::Object(ours)) => {
            for key in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                differences(&format!("{path} {key}"), &upstream[key], &evenkeel[key], lines);
            }
        }
        (Value::Array(theirs), Value::Array(ours)) if theirs.len() == ours.len() => {
            for (index, (theirs, ours)) in theirs.iter().zip(ours).enumerate() {
                differences(&format!("{path}[{index}]"), theirs, ours, lines);
            }
        }
        _ => {
            let shown = |value: &Value| if value.is_null() { "(absent)".into() } else { value.to_string() };
            lines.push(format!(
                "{path}\n    upstream: {:.900}\n    evenkeel: {:.900}",
                shown(upstream),
                shown(evenkeel)
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    #[should_panic(expected = "pods/a ports[1]\n    upstream: 2\n    evenkeel: 3")]
    fn a_difference_is_reported_by_its_path() {
        agreed_state(&json!({"pods/a": {"ports": [1, 2]}}), &json!({"pods/a": {"ports": [1, 3]}}));
    }
}
