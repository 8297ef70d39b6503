//! Where a pod may run: taints, tolerations and node affinity.

use evenkeel_model::{Meta, Requirement, Time};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::pod::{PodSpec, Present};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[prost(string, tag = "3")]
    pub effect: String,
    #[prost(message, optional, tag = "4")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, tag = "3")]
    pub value: String,
    #[prost(string, tag = "4")]
    pub effect: String,
    #[prost(int64, optional, tag = "5")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                _ => false,
            }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    #[prost(message, optional, tag = "1")]
    pub node_affinity: Option<NodeAffinity>,
    #[prost(message, optional, tag = "2")]
    pub pod_affinity: Option<PodAffinity>,
    #[prost(message, optional, tag = "3")]
    pub pod_anti_affinity: Option<PodAffinity>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default)]
pub struct NodeAffinity {
    #[prost(message, optional, tag = "1")]
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default)]
pub struct PodAffinity {
    #[prost(message, repeated, tag = "1")]
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodAffinityTerm>,
    #[prost(message, repeated, tag = "2")]
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<WeightedPodAffinityTerm>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct WeightedPodAffinityTerm {
    #[prost(message, required, tag = "2")]
    pub pod_affinity_term: PodAffinityTerm,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    #[prost(string, repeated, tag = "2")]
    pub namespaces: Vec<String>,
    #[prost(message, optional, tag = "4")]
    pub namespace_selector: Option<Present>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default)]
pub struct NodeSelector {
    #[prost(message, repeated, tag = "1")]
    #[serde(rename = "nodeSelectorTerms", deserialize_with = "evenkeel_model::or_default")]
    pub terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    #[prost(message, repeated, tag = "1")]
    pub match_expressions: Vec<Requirement>,
    #[prost(message, repeated, tag = "2")]
    pub match_fields: Vec<Requirement>,
}

impl NodeSelector {
    /// Any one term will do, but an empty term matches nothing.
    pub fn matches(&self, node: &Meta) -> bool {
        self.terms.iter().any(|NodeSelectorTerm { match_expressions: labels, match_fields: fields }| {
            !(labels.is_empty() && fields.is_empty())
                && labels.iter().all(|wanted| wanted.accepts(node.labels.get(&wanted.key)))
                && fields
                    .iter()
                    .all(|wanted| wanted.accepts((wanted.key == "metadata.name").then_some(&node.name)))
        })
    }
}

impl PodSpec {
    pub fn required_node_affinity(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.as_ref()?.required.as_ref()
    }

    /// Whether the node selector and the required node affinity allow this node.
    pub fn selects_node(&self, node: &Meta) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.required_node_affinity().is_none_or(|required| required.matches(node))
    }
}
