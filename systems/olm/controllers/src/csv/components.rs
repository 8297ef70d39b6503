//! Everything that a CSV runs on, and how that stands.

use evenkeel_managed::Desired;
use evenkeel_model::{Conditions, Key, Time, View};
use evenkeel_olm_api::marks::MANAGED;
use evenkeel_olm_api::{GROUP, OperatorCondition, Rule};
use serde_json::{Value, json};

use super::Context;
use super::deployments::{self, Placement};
use super::endpoints::{Endpoints, withdraw};
use crate::kinds::{API_SERVICE, NAMESPACE, ailment};
use crate::names;
use crate::rbac::{self, Binding, ClusterBinding, ClusterRole, Role};
use crate::works::Works;

#[derive(Default)]
pub struct Survey {
    /// Whether some Deployment or registration is not yet known to be as it should.
    pub is_unsettled: bool,
    /// Why a Deployment is being written.
    pub change: Option<String>,
    pub is_rotating: bool,
    pub ailment: Option<String>,
    /// Deployments that somebody has scaled to zero.
    pub stopped: Vec<String>,
    /// When the certificates began, and when the first is renewed.
    pub certificates: Option<(Time, Time)>,
}

pub fn keep<'c>(context: &Context<'_, 'c>, works: &mut Works<'_, 'c>) -> Survey {
    let mut survey = Survey::default();
    keep_condition(context, works);
    // Taking away is done with our own rights, so that an account without them cannot keep anything.
    withdraw(context, works);
    if !context.group.is_global() {
        narrow_roles(context, works);
    }
    works.act_as(context.group.user.as_deref());
    if context.group.is_global() {
        widen_roles(context, works);
    }
    for source in &context.csv.spec.install.spec.deployments {
        let endpoints = Endpoints::of(context, source);
        let issued = endpoints.as_ref().map(|it| it.prepare(works));
        if matches!(issued, Some(None)) {
            survey.is_unsettled = true;
            continue;
        }
        let (issued, name) = (issued.flatten(), &source.name);
        match deployments::keep(context, works, source, issued.as_ref()) {
            Placement::Current(live) => {
                survey.ailment = survey.ailment.or(ailment(live).map(|it| format!("Deployment {name} {it}")));
                survey
                    .stopped
                    .extend((live.spec.replicas == 0 && source.spec["replicas"] != 0).then(|| name.clone()));
            }
            Placement::Unknown => survey.is_unsettled = true,
            Placement::Changing(fields) => {
                survey.is_rotating |= fields.iter().any(|it| it.ends_with(crate::certificates::CA_HASH));
                survey.is_unsettled = true;
                survey.change = Some(match fields.is_empty() {
                    true => format!("Deployment {name} is written anew"),
                    false => format!("Deployment {name} changes in {}", fields.join(", ")),
                });
            }
        }
        if let Some((endpoints, issued)) = endpoints.zip(issued) {
            endpoints.register(works, &issued);
            let times = survey.certificates.into_iter().chain([(issued.since, issued.renew_at)]);
            survey.certificates = times.min_by_key(|it| it.1);
        }
    }
    deployments::prune(context, works, true);
    survey.ailment = survey.ailment.or_else(|| unavailable_api(context));
    survey
}

fn unavailable_api(context: &Context) -> Option<String> {
    context.csv.spec.api_services.owned.iter().find_map(|api| {
        let key = Key::new(API_SERVICE, "", &api.api_service_name());
        let mut live = context.world.document::<Value>(&key).ok().flatten().unwrap_or_default();
        let conditions = live.pointer_mut("/status/conditions").map(Value::take).unwrap_or_default();
        let conditions: Conditions = serde_json::from_value(conditions).unwrap_or_default();
        (!conditions.is_true("Available")).then(|| format!("{key} is not available"))
    })
}

/// The operator's OperatorCondition, and the right to write it.
fn keep_condition(context: &Context, works: &mut Works) {
    let (csv, strategy) = (context.csv, &context.csv.spec.install.spec);
    let (namespace, name) = (&csv.meta.namespace, &csv.meta.name);
    let permissions = strategy.cluster_permissions.iter().chain(&strategy.permissions);
    let mut accounts: Vec<_> =
        permissions.map(|it| &*it.service_account_name).filter(|it| !it.is_empty()).collect();
    accounts.extend(accounts.is_empty().then_some("default"));
    let deployments: Vec<_> = strategy.deployments.iter().map(|it| &it.name).collect();
    let controller =
        |owner| evenkeel_model::OwnerReference { controller: Some(true), ..names::reference(owner) };
    let labels = names::labels(names::components(&csv.meta).map(|it| (it, "")));
    let body = json!({
        "metadata": {"labels": labels, "ownerReferences": [controller(csv)]},
        "spec": {"serviceAccounts": accounts, "deployments": deployments},
    });
    let Some(condition) = works.ensure(&Desired::new(OperatorCondition::KIND, namespace, name, body)) else {
        return;
    };

    let metadata = json!({"labels": {MANAGED: "true"}, "ownerReferences": [controller(condition)]});
    let rules = json!([{
        "verbs": ["get", "update", "patch"], "apiGroups": [GROUP], "resources": ["operatorconditions"], "resourceNames": [name],
    }]);
    // These are written with our rights, under a name that the tenant chose.
    for key in [Role::KIND, Binding::KIND].map(|kind| Key::new(kind, namespace, name)) {
        let live = context.world.lifecycle(&key).ok().flatten();
        if live.is_some_and(|it| it.meta().owners.iter().all(|owner| !owner.is(OperatorCondition::KIND))) {
            return works.fail(&key, "it exists, and belongs to something else");
        }
    }
    let subjects: Vec<_> = accounts.iter().map(|it| rbac::account("", it)).collect();
    works.ensure(&Desired::new(Role::KIND, namespace, name, json!({"metadata": metadata, "rules": rules})));
    works.ensure(&Desired::new(
        Binding::KIND,
        namespace,
        name,
        rbac::binding(&metadata, Role::KIND, name, &subjects),
    ));
}

/// A Role's rules, as they are in its ClusterRole.
fn widened(rules: &[Rule]) -> Vec<Rule> {
    let words = |words: &[&str]| words.iter().map(|it| (*it).to_owned()).collect();
    let sees_namespaces = Rule {
        verbs: words(&["get", "list", "watch"]),
        api_groups: words(&[""]),
        resources: words(&[NAMESPACE.plural]),
        ..Rule::default()
    };
    [rules, &[sees_namespaces]].concat()
}

/// Undoes [`widen_roles`]. It goes by the rules, since the tenant can delete the Roles.
fn narrow_roles(context: &Context, works: &mut Works) {
    let (world, csv, strategy) = (context.world, context.csv, &context.csv.spec.install.spec);
    let mut roles = rbac::labelled_for::<ClusterRole>(world, csv);
    roles.retain(|role| {
        strategy.permissions.iter().any(|it| widened(&it.rules) == role.rules)
            && strategy.cluster_permissions.iter().all(|it| it.rules != role.rules)
    });
    let mut bindings = rbac::labelled_for::<ClusterBinding>(world, csv);
    bindings.retain(|binding| roles.iter().any(|it| it.meta.name == binding.role_ref.name));
    if !roles.is_empty() {
        works.plan.confirm_object(context.group.object);
    }
    bindings.into_iter().for_each(|it| _ = works.plan.delete(it));
    roles.into_iter().for_each(|it| _ = works.plan.delete(it));
}

/// An operator that serves all namespaces has its Roles in all.
fn widen_roles(context: &Context, works: &mut Works) {
    let (csv, (roles, bindings)) = (context.csv, rbac::own_roles(context.world, context.csv));
    let metadata = json!({"labels": names::labels_under(csv)});
    // Whoever can label a Role must not be able to replace a ClusterRole of the same name.
    let is_free = |works: &Works, kind, name: &str| {
        works
            .world
            .metadata(&Key::new(kind, "", name))
            .is_ok_and(|it| it.is_none_or(|it| names::belongs_to(it.meta(), csv)))
    };
    for role in roles.iter().filter(|it| is_free(works, ClusterRole::KIND, &it.meta.name)).collect::<Vec<_>>()
    {
        let rules = widened(&role.rules);
        works.ensure(&Desired::new(
            ClusterRole::KIND,
            "",
            &role.meta.name,
            json!({"metadata": metadata, "rules": rules}),
        ));
    }
    for binding in bindings {
        let (name, role) = (&binding.meta.name, &binding.role_ref.name);
        if is_free(works, ClusterBinding::KIND, name) && is_free(works, ClusterRole::KIND, role) {
            let body = rbac::binding(&metadata, ClusterRole::KIND, role, &rbac::portable_subjects(binding));
            works.ensure(&Desired::new(ClusterBinding::KIND, "", name, body));
        }
    }
}
