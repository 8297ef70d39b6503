//! DaemonSets.

use evenkeel_kube_api::IntOrString;
use evenkeel_kube_api::hash::fnv1a;
use evenkeel_kube_api::pod::PodSpec;
use evenkeel_model::{Kind, Selector, View};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::history::{REVISION_LABEL, TemplateId, Versioned};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DaemonSet {
    pub spec: Spec,
    pub status: Status,
}

impl View for DaemonSet {
    const KIND: Kind = Kind::namespaced("apps", "v1", "DaemonSet", "daemonsets");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    pub template: Template,
    pub update_strategy: UpdateStrategy,
    pub min_ready_seconds: i32,
    pub revision_history_limit: Option<i32>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Template {
    id: TemplateId,
    pub spec: PodSpec,
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let template = Value::deserialize(from)?;
        let spec = PodSpec::deserialize(&template["spec"]).map_err(serde::de::Error::custom)?;
        Ok(Self { id: TemplateId::of(template), spec })
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    #[serde(rename = "type")]
    kind: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: IntOrString,
    max_surge: IntOrString,
}

impl UpdateStrategy {
    pub fn rolls(&self) -> bool {
        self.kind != "OnDelete"
    }

    pub fn surges(&self) -> bool {
        self.rolls() && self.max_surge(1) > 0
    }

    pub fn max_surge(&self, nodes: usize) -> usize {
        share(&self.rolling_update.max_surge, nodes)
    }

    pub fn max_unavailable(&self, nodes: usize) -> usize {
        share(&self.rolling_update.max_unavailable, nodes)
    }
}

fn share(limit: &IntOrString, nodes: usize) -> usize {
    let share = limit.of_rounded_up(nodes.try_into().unwrap_or(i32::MAX));
    share.and_then(|share| share.try_into().ok()).unwrap_or(0)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub desired_number_scheduled: usize,
    pub current_number_scheduled: usize,
    pub updated_number_scheduled: usize,
    pub number_misscheduled: usize,
    pub number_ready: usize,
    pub number_available: usize,
    pub number_unavailable: usize,
    pub collision_count: Option<i32>,
}

impl Versioned for DaemonSet {
    const HASH_LABEL: &str = REVISION_LABEL;

    fn hash(bytes: impl IntoIterator<Item = u8>) -> u32 {
        fnv1a(bytes)
    }

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }

    fn template(&self) -> TemplateId {
        self.spec.template.id
    }

    fn collision_count(&self) -> i32 {
        self.status.collision_count.unwrap_or(0)
    }
}
