//! Copies of a CSV in the namespaces that it serves, with the Roles that it needs there.

use std::collections::BTreeSet;

use evenkeel_managed::{Desired, Ledger};
use evenkeel_model::{
    Action, Condition, Index, Key, Object, Plan, Scope, Stored, StringMap, Trigger, Urgency, View, World,
};
use evenkeel_olm_api::marks::{COMPONENT, COPIED_FROM, TARGETS};
use evenkeel_olm_api::{Csv, CsvCopy, OlmConfig, OperatorGroup, Phase, Stage};
use serde_json::{Value, json};

use crate::groups::{self, Group};
use crate::kinds::NAMESPACE;
use crate::rbac::{self, Binding, Role};
use crate::works::{RUNNER, Works};
use crate::{Settings, csv, names};

/// Each holds a whole CSV, so few are planned at a time.
const MOST_AT_ONCE: usize = 31;

const BY_ORIGINAL: Index<CsvCopy> =
    Index::new("original", |copy, emit| original(copy).into_iter().for_each(|it| emit(&it.to_string())));

fn original(copy: &Object<CsvCopy>) -> Option<Key> {
    Some(Key::of::<Csv>(copy.meta.labels.get(COPIED_FROM).filter(|it| !it.is_empty())?, &copy.meta.name))
}

pub fn triggers() -> Vec<Trigger> {
    vec![Trigger::each::<Csv>(), Trigger::mapped(original)]
}

fn are_disabled(world: &World) -> bool {
    world.get::<OlmConfig>("", "cluster").is_some_and(|it| it.spec.features.disable_copied_csvs)
}

#[derive(Default)]
struct Memory {
    ledger: Ledger,
    /// Namespaces that refused a copy go last, so that they hold up no other.
    refusing: BTreeSet<String>,
}

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    if groups::is_blind(world, &key.namespace) {
        return;
    }
    let (source, mut copies) = (world.at::<Csv>(key), world.find(&BY_ORIGINAL, "", &key.to_string()));
    copies.retain(|it| settings.watches(&it.meta.namespace));
    let group = Group::of(world, &key.namespace).ok();
    let member = source.zip(group.as_ref()).filter(|(it, _)| csv::is_member(it));
    let wanted = member.map(|(_, group)| targets(settings, world, group)).unwrap_or_default();
    // An operator that is turned away keeps running, so it keeps its rights while its group is mended.
    let is_in_limbo = member.is_none()
        && source.is_some_and(|it| !it.meta.is_deleting() && !csv::deployments_of(world, it).is_empty());
    for copy in copies
        .iter()
        .filter(|it| !is_in_limbo && !wanted.contains(&*it.meta.namespace) && !it.meta.is_deleting())
    {
        plan.delete(*copy).urgency(Urgency::Status);
    }
    if !plan.actions.is_empty() {
        plan.confirm::<OperatorGroup>(Scope::namespace(&key.namespace));
        return plan.confirm::<Csv>(Scope::object(&key.namespace, &key.name));
    }
    let Some((source, group)) = member else { return };

    let memory = world.memory::<Memory>();
    let mut refusing = memory.map(|it| it.refusing.clone()).unwrap_or_default();
    refusing.extend(world.failure().map(|it| it.target.namespace.clone()));
    let mut order: Vec<_> = wanted.into_iter().collect();
    order.sort_by_key(|it| refusing.contains(*it));
    // Copies follow only the phases that last, as there may be thousands.
    let is_settled = matches!(source.status.now.phase, Phase::Succeeded | Phase::Failed);
    if is_settled || (!group.is_global() && source.status.now.phase == Phase::Installing) {
        spread(world, source, &order, is_settled, plan);
    }
    let mut works = Works::new(world, RUNNER, memory.map(|it| &it.ledger));
    if !group.is_global() {
        works.act_as(group.user.as_deref());
        copies
            .iter()
            .filter(|it| !it.meta.is_deleting())
            .for_each(|copy| copy_roles(&mut works, source, copy));
    }
    if let Some((object, why)) = &works.trouble {
        plan.warn(source, "InstallComponentFailed", format!("{object}: {why}"));
    }
    let ledger = works.finish(plan);
    plan.remember(Memory { ledger, refusing });
}

fn targets<'c>(settings: &Settings, world: &World<'c>, group: &Group) -> BTreeSet<&'c str> {
    let named = |names: &[String]| -> Vec<_> {
        names
            .iter()
            .filter_map(|name| world.lifecycle(&Key::new(NAMESPACE, "", name)).ok().flatten())
            .collect()
    };
    let found = match group.is_global() {
        false => named(&group.targets),
        true if are_disabled(world) => named(&settings.protected_namespaces),
        true => world.metadata_in(NAMESPACE, "").unwrap_or_default(),
    };
    let names = found.into_iter().map(Stored::meta).filter(|it| !it.is_deleting()).map(|it| &*it.name);
    names.filter(|name| *name != group.object.meta.namespace && settings.watches(name)).collect()
}

fn spread(world: &World, source: &Object<Csv>, namespaces: &[&str], is_settled: bool, plan: &mut Plan) {
    let (meta, Some(as_copy)) = (&source.meta, source.read::<CsvCopy>()) else { return };
    let kept = meta.labels.iter().filter(|(label, _)| !label.starts_with(COMPONENT));
    let labels: StringMap = kept.chain([(COPIED_FROM, &*meta.namespace)]).collect();
    let annotations =
        meta.annotations.without(TARGETS).without("kubectl.kubernetes.io/last-applied-configuration");
    let body = std::cell::LazyCell::new(|| {
        let spec = source.read::<Value>().map(|mut whole| whole["spec"].take());
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    });
    let message = format!("The operator runs in {}, and serves this namespace", meta.namespace);
    let status =
        json!({"status": Stage { reason: "Copied".to_owned(), message, ..source.status.now.clone() }});

    let (mut creations, mut updates) = (Plan::default(), Plan::default());
    for namespace in namespaces {
        match world.get::<CsvCopy>(namespace, &meta.name) {
            // The name is taken, by an operator of that namespace or by the copy of another.
            None if world.get::<Csv>(namespace, &meta.name).is_some() => {}
            Some(copy) if copy.meta.labels.get(COPIED_FROM) != Some(&meta.namespace) => {}
            None if creations.actions.len() < MOST_AT_ONCE => {
                _ = creations.create::<CsvCopy>(namespace, &meta.name, body.clone())
            }
            Some(copy)
                if (&copy.meta.labels, &copy.meta.annotations, copy.spec)
                    != (&labels, &annotations, as_copy.spec) =>
            {
                if updates.actions.len() < MOST_AT_ONCE && is_settled {
                    let mut whole = Desired::new(Csv::KIND, namespace, &meta.name, Value::Null).body();
                    json_patch::merge(
                        &mut whole,
                        &json!({"metadata": {"resourceVersion": copy.meta.resource_version}}),
                    );
                    json_patch::merge(&mut whole, &body);
                    let write = updates.update(copy, Value::Null);
                    write.action = Action::Replace(whole);
                }
            }
            Some(copy) if copy.status.phase != source.status.now.phase => {
                _ = plan.merge_patch(copy, status.clone()).status()
            }
            _ => {}
        }
    }
    plan.actions.append(&mut creations.actions);
    plan.actions.append(&mut updates.actions);
    plan.actions.iter_mut().for_each(|write| write.urgency = Urgency::Status);
}

/// They belong to the copy, and go with it.
fn copy_roles(works: &mut Works, source: &Object<Csv>, copy: &Object<CsvCopy>) {
    let (world, namespace) = (works.world, &copy.meta.namespace);
    let mut labels = names::labels_under(copy);
    labels.insert(COPIED_FROM.to_owned(), source.meta.namespace.clone());
    let metadata = json!({"labels": labels, "ownerReferences": [names::reference(copy)]});
    let is_free = |kind, name: &str| {
        let live = world.metadata(&Key::new(kind, namespace, name));
        live.is_ok_and(|it| {
            it.is_none_or(|it| it.meta().labels.get(COPIED_FROM) == Some(&source.meta.namespace))
        })
    };
    let (roles, bindings) = rbac::own_roles(world, source);
    for role in roles.into_iter().filter(|it| is_free(Role::KIND, &it.meta.name)) {
        works.ensure(&Desired::new(
            Role::KIND,
            namespace,
            &role.meta.name,
            json!({"metadata": metadata, "rules": role.rules}),
        ));
    }
    for binding in bindings
        .into_iter()
        .filter(|it| is_free(Binding::KIND, &it.meta.name) && is_free(Role::KIND, &it.role_ref.name))
    {
        let body =
            rbac::binding(&metadata, Role::KIND, &binding.role_ref.name, &rbac::portable_subjects(binding));
        works.ensure(&Desired::new(Binding::KIND, namespace, &binding.meta.name, body));
    }
}

pub fn plan_config(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    const KIND: &str = "DisabledCopiedCSVs";
    let Some(config) = world.at::<OlmConfig>(key).filter(|_| key.name == "cluster") else { return };
    let (mut status, is_off) = (config.status.clone(), are_disabled(world));
    let (reason, verb) =
        if is_off { ("CopiedCSVsDisabled", "are not") } else { ("CopiedCSVsEnabled", "are") };
    if status.conditions.get(KIND).is_none_or(|it| it.is_true() != is_off) {
        let message = format!("the CSVs of operators that serve all namespaces {verb} copied");
        status.conditions.set(Condition::new(KIND, is_off, reason, message, world.now()));
    }
    plan.report(config, &config.status, &status);
}
