//! Fills a ClusterRole with the rules of the roles that it selects.

use std::collections::HashSet;

use evenkeel_model::{
    Controller, Identity, Key, Kind, Object, Plan, Query, Selector, Stored, Trigger, View, World, or_default,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const NAME: &str = "clusterrole-aggregation-controller";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterRole {
    #[serde(deserialize_with = "or_default")]
    rules: Vec<Rule>,
    aggregation_rule: Option<AggregationRule>,
}

impl View for ClusterRole {
    const KIND: Kind = Kind::cluster_scoped("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles");
}

/// Copied whole: a field that we dropped might be one that narrows the rule.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Rule(Map<String, Value>);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AggregationRule {
    cluster_role_selectors: Vec<Selector>,
}

pub struct Aggregation;

impl Controller for Aggregation {
    fn identity(&self) -> Identity {
        Identity::new(NAME).queue("ClusterRoleAggregator")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<ClusterRole>(|role| role.aggregation_rule.is_some())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(role) = world.at::<ClusterRole>(key) else { return };
        let Some(aggregation) = &role.aggregation_rule else { return };
        let selected =
            aggregation.cluster_role_selectors.iter().flat_map(|it| world.select::<ClusterRole>("", it));
        let mut seen = HashSet::new();
        let rules: Vec<&Rule> = selected
            .filter(|other| other.meta.name != key.name)
            .flat_map(|other| &other.view.rules)
            .filter(|rule| seen.insert(*rule))
            .collect();
        if rules.iter().copied().eq(&role.rules) {
            return;
        }
        if !rules.is_empty() {
            plan.apply(role, NAME, json!({"rules": rules}));
        } else if rules_are_ours_alone(world, role) {
            plan.apply(role, NAME, json!({}));
        }
    }
}

/// With nothing to aggregate, rules that somebody else wrote stay. The cache has no field managers.
fn rules_are_ours_alone(world: &World, role: &Object<ClusterRole>) -> bool {
    #[derive(Deserialize)]
    struct Live {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        managed_fields: Vec<Entry>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Entry {
        manager: String,
        fields_v1: Map<String, Value>,
    }

    let answer = world.ask(Query::read(role.key().path()).as_of(&role.meta.resource_version));
    answer.and_then(|answer| answer.json::<Live>().ok()).is_some_and(|live| {
        let owners =
            live.metadata.managed_fields.iter().filter(|entry| entry.fields_v1.contains_key("f:rules"));
        owners.map(|entry| entry.manager.as_str()).eq([NAME])
    })
}
