//! StatefulSets.

use std::ops::Range;

use evenkeel_kube_api::IntOrString;
use evenkeel_kube_api::hash::fnv1;
use evenkeel_model::{Kind, Object, Selector, View};
use serde::{Deserialize, Serialize};

use crate::history::{TemplateId, Versioned};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub spec: Spec,
    pub status: Status,
}

impl View for StatefulSet {
    const KIND: Kind = Kind::namespaced("apps", "v1", "StatefulSet", "statefulsets");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub selector: Selector,
    pub template: TemplateId,
    pub volume_claim_templates: Vec<ClaimTemplate>,
    pub service_name: String,
    pub pod_management_policy: String,
    pub update_strategy: UpdateStrategy,
    pub revision_history_limit: Option<i32>,
    pub min_ready_seconds: i32,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub retention: Retention,
    pub ordinals: Ordinals,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    pub metadata: evenkeel_model::Meta,
    pub spec: serde_json::Value,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    #[serde(rename = "type")]
    pub kind: String,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub partition: i32,
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    when_deleted: String,
    when_scaled: String,
}

impl Retention {
    pub fn deletes_with_set(&self) -> bool {
        self.when_deleted == "Delete"
    }

    pub fn deletes_when_scaled(&self) -> bool {
        self.when_scaled == "Delete"
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: usize,
    pub ready_replicas: usize,
    pub available_replicas: usize,
    pub current_replicas: usize,
    pub updated_replicas: usize,
    pub current_revision: String,
    pub update_revision: String,
    pub collision_count: Option<i32>,
}

impl Spec {
    /// The ordinals that should have a pod.
    pub fn wanted(&self) -> Range<i64> {
        let start = i64::from(self.ordinals.start);
        start..start + i64::from(self.replicas)
    }

    pub fn is_ordered(&self) -> bool {
        self.pod_management_policy != "Parallel"
    }

    pub fn rolls(&self) -> bool {
        self.update_strategy.kind != "OnDelete"
    }

    /// The lowest ordinal that a rolling update replaces.
    pub fn first_updated(&self) -> i64 {
        let partition = self.update_strategy.rolling_update.as_ref().map_or(0, |rolling| rolling.partition);
        self.wanted().start + i64::from(partition)
    }
}

impl Versioned for StatefulSet {
    const HASH_LABEL: &str = "controller.kubernetes.io/hash";

    fn hash(bytes: impl IntoIterator<Item = u8>) -> u32 {
        fnv1(bytes)
    }

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }

    fn template(&self) -> TemplateId {
        self.spec.template
    }

    fn collision_count(&self) -> i32 {
        self.status.collision_count.unwrap_or(0)
    }

    fn observed_revision(set: &Object<Self>) -> Option<&str> {
        (set.status.observed_generation == set.meta.generation).then_some(&set.status.update_revision)
    }
}
