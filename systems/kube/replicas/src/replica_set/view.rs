//! ReplicaSets, and ReplicationControllers read as ReplicaSets.

use std::borrow::Borrow;

use evenkeel_model::{Conditions, Kind, Selector, StringMap, View};
use serde::{Deserialize, Serialize};

use crate::template::TemplateSummary;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ReplicaSet<S: Default = Selector> {
    pub spec: Spec<S>,
    pub status: Status,
}

impl View for ReplicaSet {
    const KIND: Kind = Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec<S: Default> {
    pub replicas: i32,
    pub min_ready_seconds: i32,
    pub selector: S,
    pub template: TemplateSummary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub replicas: i64,
    pub fully_labeled_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub terminating_replicas: Option<i64>,
    pub observed_generation: i64,
    pub conditions: Conditions,
}

impl ReplicaSet {
    pub fn size(&self) -> i64 {
        self.spec.replicas.into()
    }
}

/// Differs from a ReplicaSet only in that its selector is a plain map.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "ReplicaSet<StringMap>")]
pub struct ReplicationController(ReplicaSet);

impl View for ReplicationController {
    const KIND: Kind = Kind::namespaced("", "v1", "ReplicationController", "replicationcontrollers");
}

impl From<ReplicaSet<StringMap>> for ReplicationController {
    fn from(ReplicaSet { spec, status }: ReplicaSet<StringMap>) -> Self {
        let Spec { replicas, min_ready_seconds, selector, template } = spec;
        Self(ReplicaSet {
            spec: Spec { replicas, min_ready_seconds, selector: selector.into(), template },
            status,
        })
    }
}

impl Borrow<ReplicaSet> for ReplicationController {
    fn borrow(&self) -> &ReplicaSet {
        &self.0
    }
}
