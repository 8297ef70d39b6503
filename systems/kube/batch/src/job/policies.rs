//! A Job's own rules for what a failure means, and for when it has succeeded.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, or_default};
use serde::Deserialize;

use super::indexes::Indexes;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodFailurePolicy {
    #[serde(deserialize_with = "or_default")]
    rules: Vec<FailureRule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: String,
    on_exit_codes: Option<ExitCodes>,
    #[serde(deserialize_with = "or_default")]
    on_pod_conditions: Vec<ConditionPattern>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<String>,
    operator: String,
    #[serde(deserialize_with = "or_default")]
    values: Vec<i32>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ConditionPattern {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

#[derive(Debug, PartialEq)]
pub enum Judgement {
    Count,
    Ignore,
    FailIndex,
    /// With the message for the Job's condition.
    FailJob(String),
}

impl PodFailurePolicy {
    /// The first rule that matches decides. One with an unknown action is passed over.
    pub fn judge(&self, pod: &Object<Pod>) -> Judgement {
        let judgement = |(position, rule): (usize, &FailureRule)| {
            let evidence = rule.evidence(pod)?;
            match rule.action.as_str() {
                "Count" => Some(Judgement::Count),
                "Ignore" => Some(Judgement::Ignore),
                "FailIndex" => Some(Judgement::FailIndex),
                "FailJob" => {
                    Some(Judgement::FailJob(format!("{evidence} matching FailJob rule at index {position}")))
                }
                _ => None,
            }
        };
        self.rules.iter().enumerate().find_map(judgement).unwrap_or(Judgement::Count)
    }
}

impl FailureRule {
    fn evidence(&self, pod: &Object<Pod>) -> Option<String> {
        let (namespace, name) = (&pod.meta.namespace, &pod.meta.name);
        let Some(codes) = &self.on_exit_codes else {
            let patterns = &self.on_pod_conditions;
            let mut conditions = pod.status.conditions.iter();
            let held = conditions
                .find(|held| patterns.iter().any(|it| it.kind == held.kind && it.status == held.status))?;
            return Some(format!("Pod {namespace}/{name} has condition {}", held.kind));
        };
        pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses).find_map(
            |container| {
                let (code, container) = (container.state.terminated.as_ref()?.exit_code, &container.name);
                let operator = if codes.values.contains(&code) { "In" } else { "NotIn" };
                (code != 0
                    && codes.operator == operator
                    && codes.container_name.as_ref().is_none_or(|it| it == container))
                .then(|| {
                    format!("Container {container} for pod {namespace}/{name} failed with exit code {code}")
                })
            },
        )
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SuccessPolicy {
    #[serde(deserialize_with = "or_default")]
    rules: Vec<SuccessRule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<String>,
    succeeded_count: Option<usize>,
}

impl SuccessPolicy {
    /// The position of the first rule that is met.
    pub fn met_by(&self, succeeded: &Indexes, completions: usize) -> Option<usize> {
        self.rules.iter().position(|rule| {
            let named = rule.succeeded_indexes.as_ref().map(|text| Indexes::parse(text, completions));
            let reached =
                named.as_ref().map_or(succeeded.count(), |named| named.count_shared_with(succeeded));
            let enough = named.iter().map(Indexes::count).chain(rule.succeeded_count).min();
            reached > 0 && enough.is_some_and(|enough| reached >= enough)
        })
    }
}
