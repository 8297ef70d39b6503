//! Type-checks each new generation of a ValidatingAdmissionPolicy, and stores the warnings.

mod checker;
mod operators;
mod schema;
#[cfg(test)]
mod tests;
mod types;

use std::collections::BTreeMap;

use evenkeel_model::{
    Answer, Controller, Identity, Key, Kind, Object, Plan, Query, Refusal, Trigger, View, World,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::checker::{Checker, Expression};
use self::schema::Document;
use self::types::Type;
use crate::scale::spec_epoch;

const FIELD_MANAGER: &str = "validatingadmissionpolicy-status";
const MOST_KINDS: usize = 10;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Policy {
    spec: Spec,
    status: Status,
}

impl View for Policy {
    const KIND: Kind = Kind::cluster_scoped(
        "admissionregistration.k8s.io",
        "v1",
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
    );
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    param_kind: ParamKind,
    match_constraints: Constraints,
    validations: Vec<Validation>,
    variables: Vec<Variable>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParamKind {
    api_version: String,
    kind: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraints {
    resource_rules: Vec<Rule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    resources: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Validation {
    expression: String,
    message_expression: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    expression: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Warning {
    field_ref: String,
    warning: String,
}

pub struct PolicyStatus;

impl Controller for PolicyStatus {
    fn identity(&self) -> Identity {
        Identity::new("validatingadmissionpolicy-status-controller").queue(FIELD_MANAGER)
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(is_unchecked)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(policy) = world.at::<Policy>(key).filter(|policy| is_unchecked(policy)) else { return };
        let kinds = matched_kinds(world, &policy.spec);
        let ParamKind { api_version, kind } = &policy.spec.param_kind;
        let mut served = world.catalog().resources().iter();
        let params =
            served.find(|it| it.api_version == *api_version && it.kind.name == kind).map(|it| it.kind);
        let Some(documents) = read_schemas(world, policy, kinds.iter().chain(&params)) else { return };
        let type_of = |kind: Kind| documents.get(&kind.api_version())?.type_of(kind);
        let params = params.and_then(type_of).unwrap_or(Type::Dyn);
        let objects = kinds.into_iter().filter_map(|kind| Some((kind, type_of(kind)?)));

        let warnings = check(&policy.spec, objects, &params);
        let type_checking =
            if warnings.is_empty() { json!({}) } else { json!({"expressionWarnings": warnings}) };
        let body = json!({
            "apiVersion": Policy::KIND.api_version(), "kind": Policy::KIND.name, "metadata": {"name": key.name},
            "status": {"observedGeneration": policy.meta.generation, "typeChecking": type_checking},
        });
        plan.apply(policy, FIELD_MANAGER, body).status();
    }
}

fn is_unchecked(policy: &Object<Policy>) -> bool {
    policy.status.observed_generation < policy.meta.generation
}

/// Wildcards and subresources match no kind, and so are not checked.
fn matched_kinds(world: &World, spec: &Spec) -> Vec<Kind> {
    let lists = |list: &[String], value: &str| list.iter().any(|entry| entry == value);
    let is_matched = |kind: &Kind| {
        spec.match_constraints.resource_rules.iter().any(|rule| {
            lists(&rule.api_groups, kind.group)
                && lists(&rule.api_versions, kind.version)
                && lists(&rule.resources, kind.plural)
        })
    };
    let mut kinds: Vec<_> = world.catalog().resources().iter().map(|it| it.kind).filter(is_matched).collect();
    kinds.sort_by_key(|kind| (kind.group, kind.version, kind.name));
    kinds.truncate(MOST_KINDS);
    kinds
}

/// By group and version. One that has no schema is left out; `None` while an answer is awaited.
fn read_schemas<'k>(
    world: &World,
    policy: &Object<Policy>,
    kinds: impl Iterator<Item = &'k Kind>,
) -> Option<BTreeMap<String, Document>> {
    let roots: BTreeMap<_, _> =
        kinds.map(|kind| (kind.api_version(), if kind.group.is_empty() { "api" } else { "apis" })).collect();
    let (mut documents, mut is_complete) = (BTreeMap::new(), true);
    for (api_version, root) in roots {
        let query = Query::read(format!("/openapi/v3/{root}/{api_version}"));
        match world.ask(query.as_of(spec_epoch(policy))) {
            None | Some(Answer { result: Err(Refusal { code: 0 | 429, .. }), .. }) => is_complete = false,
            Some(answer) => documents.extend(answer.json().ok().map(|document| (api_version, document))),
        }
    }
    is_complete.then_some(documents)
}

fn check<'s>(
    spec: &Spec,
    objects: impl Iterator<Item = (Kind, Type<'s>)>,
    params: &Type<'s>,
) -> Vec<Warning> {
    let variables: Vec<_> =
        spec.variables.iter().map(|it| (&*it.name, Expression::parse(&it.expression))).collect();
    let mut checkers: Vec<_> =
        objects.map(|(kind, object)| (kind, Checker::new(object, params.clone(), &variables))).collect();
    let fields = spec.validations.iter().enumerate().flat_map(|(index, validation)| {
        [("expression", &validation.expression), ("messageExpression", &validation.message_expression)]
            .map(|(field, text)| (format!("spec.validations[{index}].{field}"), text))
    });
    let warning = |(field_ref, text): (String, &String)| {
        let expression = Expression::parse(text)?;
        let reports = checkers.iter_mut().filter_map(|(kind, checker)| {
            let issues = checker.issues(&expression)?;
            Some(format!("{}/{}, Kind={}: {issues}\n", kind.group, kind.version, kind.name))
        });
        let warning = reports.collect::<Vec<_>>().join("\n");
        (!warning.is_empty()).then_some(Warning { field_ref, warning })
    };
    fields.filter_map(warning).collect()
}
