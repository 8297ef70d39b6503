//! The annotations through which a Deployment keeps its books on its ReplicaSets.

use std::collections::BTreeMap;

use evenkeel_model::Meta;

use super::view::Bounds;

pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
/// Ties a ReplicaSet to the template that it was made from, where admission may have changed its copy.
pub const MADE_FROM: &str = "evenkeel.dev/made-from-template";

const HISTORY_CHARACTERS: usize = 2000;

pub type Annotations = BTreeMap<String, String>;

pub fn number(meta: &Meta, key: &str) -> Option<i64> {
    meta.annotations.get(key)?.parse().ok().filter(|number| *number >= 0)
}

pub fn revision(meta: &Meta) -> i64 {
    number(meta, REVISION).unwrap_or(0)
}

/// Whether an annotation is the user's, and so travels between a Deployment and its ReplicaSets.
pub fn is_copied(key: &str) -> bool {
    const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
    ![LAST_APPLIED, REVISION, REVISION_HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, ROLLBACK_TO, MADE_FROM]
        .contains(&key)
}

/// What a ReplicaSet lacks to be the Deployment's current one, given the others' highest revision.
pub fn of_current(deployment: &Meta, set: &Meta, highest_other: i64) -> Annotations {
    let copied = deployment
        .annotations
        .iter()
        .filter(|(key, value)| is_copied(key) && set.annotations.get(key) != Some(value));
    let mut lacking: Annotations = copied.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let next = highest_other.saturating_add(1);
    if revision(set) < next {
        lacking.insert(REVISION.into(), next.to_string());
        if let Some(previous) = number(set, REVISION) {
            lacking
                .insert(REVISION_HISTORY.into(), extended(set.annotations.get(REVISION_HISTORY), previous));
        }
    }
    lacking
}

/// Adds a revision to a history, and drops the oldest once that is too long.
fn extended(history: Option<&str>, revision: i64) -> String {
    let Some(history) = history.filter(|history| !history.is_empty()) else { return revision.to_string() };
    let whole = format!("{history},{revision}");
    let mut kept = whole.as_str();
    while let Some((_, rest)) = kept.split_once(',').filter(|_| kept.len() > HISTORY_CHARACTERS) {
        kept = rest;
    }
    kept.to_owned()
}

/// What a ReplicaSet lacks to record the Deployment's size, from which a later scaling takes its proportions.
pub fn of_size(set: &Meta, bounds: Bounds) -> Annotations {
    [(DESIRED_REPLICAS, bounds.desired), (MAX_REPLICAS, bounds.max_total)]
        .into_iter()
        .filter(|(key, value)| number(set, key) != Some(*value))
        .map(|(key, value)| (key.to_owned(), value.to_string()))
        .collect()
}
