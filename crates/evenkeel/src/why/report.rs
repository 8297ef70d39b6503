//! Arranges what plans wait for: as a tree under one object, or in groups by root cause.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_engine::Findings;
use evenkeel_model::{Key, Wait};
use serde::{Serialize, Serializer};

/// Chains of owners can be made as long as anybody likes.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Named(pub Key);

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Key { kind, namespace, name } = &self.0;
        let fields = [
            ("apiVersion", &*kind.api_version()),
            ("kind", kind.name),
            ("namespace", namespace),
            ("name", name),
        ];
        serializer.collect_map(fields.into_iter().filter(|(_, value)| !value.is_empty()))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub reason: &'static str,
    pub culprit: Named,
    pub message: String,
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Healthy,
    /// It exists, and no controller has anything to say of it.
    Unmanaged,
    Stuck,
    Missing,
    /// Explained elsewhere in the tree.
    Repeated,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub object: Named,
    pub state: State,
    /// Why its parent waits for it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub causes: Vec<Cause>,
    pub waits_for: Vec<Node>,
}

impl Node {
    /// The causes here and below.
    pub fn root_causes(&self) -> Vec<&Cause> {
        self.causes.iter().chain(self.waits_for.iter().flat_map(Self::root_causes)).collect()
    }
}

pub fn tree(findings: &Findings, key: &Key) -> Node {
    grow(findings, key, "", 0, &mut BTreeSet::new())
}

fn grow<'f>(
    findings: &'f Findings,
    key: &'f Key,
    message: &str,
    depth: usize,
    shown: &mut BTreeSet<&'f Key>,
) -> Node {
    let finding = findings.objects.get(key).filter(|finding| finding.exists);
    let state = match finding {
        None => State::Missing,
        Some(finding) if finding.waits.is_empty() && finding.looked_after => State::Healthy,
        Some(finding) if finding.waits.is_empty() => State::Unmanaged,
        Some(_) if depth > MAX_DEPTH || !shown.insert(key) => State::Repeated,
        Some(_) => State::Stuck,
    };
    let mut node = Node {
        object: Named(key.clone()),
        state,
        message: message.to_owned(),
        causes: vec![],
        waits_for: vec![],
    };
    for wait in finding.filter(|_| state == State::Stuck).into_iter().flat_map(|finding| &finding.waits) {
        match wait {
            Wait::For { object, message } => {
                node.waits_for.push(grow(findings, object, message, depth + 1, shown))
            }
            Wait::Cause { reason, culprit, message, advice } => node.causes.push(Cause {
                reason,
                culprit: Named(culprit.clone()),
                message: message.clone(),
                advice: advice.clone(),
            }),
        }
    }
    node
}

#[derive(Debug, Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub cause: Cause,
    /// Those that nothing else waits for come first.
    pub stuck: Vec<Named>,
}

/// The largest group first.
pub fn groups(findings: &Findings) -> Vec<Group> {
    let mut waiters = BTreeMap::<&Key, Vec<&Key>>::new();
    let mut by_cause = BTreeMap::<(&str, Key), (Cause, Vec<&Key>)>::new();
    for (key, finding) in &findings.objects {
        for wait in &finding.waits {
            let cause = match wait {
                Wait::For { object, .. }
                    if findings.objects.get(object).is_some_and(|it| !it.waits.is_empty()) =>
                {
                    waiters.entry(object).or_default().push(key);
                    continue;
                }
                Wait::For { object, message } => Cause {
                    reason: "Waiting",
                    culprit: Named(object.clone()),
                    message: message.clone(),
                    advice: format!("Look at {object}."),
                },
                Wait::Cause { reason, culprit, message, advice } => Cause {
                    reason,
                    culprit: Named(culprit.clone()),
                    message: message.clone(),
                    advice: advice.clone(),
                },
            };
            by_cause
                .entry((cause.reason, cause.culprit.0.clone()))
                .or_insert((cause, Vec::new()))
                .1
                .push(key);
        }
    }
    let group = |(cause, mut unvisited): (Cause, Vec<&Key>)| {
        let mut stuck = BTreeSet::new();
        while let Some(key) = unvisited.pop() {
            if stuck.insert((waiters.contains_key(key), Named(key.clone()))) {
                unvisited.extend(waiters.get(key).into_iter().flatten());
            }
        }
        Group { cause, stuck: stuck.into_iter().map(|(_, named)| named).collect() }
    };
    let mut groups: Vec<_> = by_cause.into_values().map(group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.stuck.len()));
    groups
}
