//! OperatorGroups: their targets, their status, and the roles that gather their APIs.

use std::collections::BTreeSet;

use evenkeel_managed::{Desired, Ledger};
use evenkeel_model::{Condition, Key, Object, Plan, Scope, Selector, Stored, Trigger, View, World};
use evenkeel_olm_api::marks::PROVIDED_APIS;
use evenkeel_olm_api::{OperatorGroup, Reference};
use evenkeel_olm_catalog::Api;
use serde_json::json;

use crate::kinds::{ACCOUNT, NAMESPACE};
use crate::rbac::{self, ClusterRole};
use crate::tenant::Tenant;
use crate::works::{RUNNER, Works};
use crate::{Settings, access, csv, names};

pub struct Group<'c> {
    pub object: &'c Object<OperatorGroup>,
    /// Sorted. One empty name stands for all namespaces.
    pub targets: Vec<String>,
    /// Whose rights its installs have, if not ours.
    pub user: Option<String>,
}

/// While namespaces cannot be listed, every group would seem to have lost its targets.
pub fn is_blind(world: &World, namespace: &str) -> bool {
    world.lifecycle(&Key::new(NAMESPACE, "", namespace)).is_err()
}

/// A namespace's one group, or else a reason and a message.
pub fn only<'c>(
    world: &World<'c>,
    namespace: &str,
) -> Result<&'c Object<OperatorGroup>, (&'static str, String)> {
    match &world.list::<OperatorGroup>(namespace)[..] {
        [group] => Ok(group),
        [] => Err(("NoOperatorGroup", format!("namespace {namespace} has no OperatorGroup. Create one."))),
        all => {
            let names: Vec<_> = all.iter().map(|it| &*it.meta.name).collect();
            Err((
                "TooManyOperatorGroups",
                format!("namespace {namespace} has the OperatorGroups {}. Keep one.", names.join(", ")),
            ))
        }
    }
}

impl<'c> Group<'c> {
    pub fn of(world: &World<'c>, namespace: &str) -> Result<Self, (&'static str, String)> {
        only(world, namespace).map(|object| Self::new(world, object))
    }

    fn new(world: &World<'c>, object: &'c Object<OperatorGroup>) -> Self {
        let spec = &object.spec;
        let targets: BTreeSet<_> = if !spec.target_namespaces.is_empty() {
            // An empty name among them must not come to mean all.
            spec.target_namespaces.iter().filter(|it| !it.is_empty()).cloned().collect()
        } else if spec.selector.is_empty() {
            [String::new()].into()
        } else {
            let all = world.metadata_in(NAMESPACE, "").unwrap_or_default().into_iter().map(Stored::meta);
            all.filter(|it| spec.selector.matches(&it.labels)).map(|it| it.name.clone()).collect()
        };
        let account = Some(&spec.service_account_name).filter(|it| !it.is_empty());
        let user = account.map(|it| rbac::user_name(&object.meta.namespace, it));
        Self { object, targets: targets.into_iter().collect(), user }
    }

    pub fn is_global(&self) -> bool {
        self.targets == [""]
    }

    /// The account that it names, if it names one.
    pub fn account(&self, world: &World) -> Result<Option<Reference>, String> {
        let key = Key::new(ACCOUNT, &self.object.meta.namespace, &self.object.spec.service_account_name);
        let find = || world.lifecycle(&key).ok().flatten().map(Reference::to);
        let missing = || format!("OperatorGroup {} names {key}, which does not exist", self.object.meta.name);
        self.user.as_ref().map(|_| find().ok_or_else(missing)).transpose()
    }

    /// The namespaces that its operators' webhooks are called for.
    pub fn selector(&self) -> Selector {
        match self.object.spec.target_namespaces.is_empty() {
            true => self.object.spec.selector.clone(),
            false => {
                Selector { match_labels: [(self.label(), "")].into_iter().collect(), ..Selector::default() }
            }
        }
    }

    fn label(&self) -> String {
        format!("olm.operatorgroup.uid/{}", self.object.meta.uid)
    }
}

/// The APIs in a group's annotation.
pub fn listed_apis(group: &Object<OperatorGroup>) -> impl Iterator<Item = &str> {
    group
        .meta
        .annotations
        .get(PROVIDED_APIS)
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
}

pub fn triggers() -> Vec<Trigger> {
    let owner = |role: &Object<ClusterRole>| {
        names::labelled_owner(&role.meta, OperatorGroup::KIND)
            .map(|(namespace, name)| Key::of::<OperatorGroup>(namespace, name))
    };
    vec![Trigger::each::<OperatorGroup>(), Trigger::mapped(owner)]
}

struct Memory {
    ledger: Ledger,
    /// So that the label can be taken off them once the group is gone.
    label: String,
    labelled: Vec<String>,
}

pub fn plan(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    if is_blind(world, &key.namespace) {
        return;
    }
    let memory = world.memory::<Memory>();
    let Some(object) = world.at::<OperatorGroup>(key) else { return clear_away(world, key, memory, plan) };
    let (group, tenant) = (Group::new(world, object), Tenant::read(world, &key.namespace));
    let label = group.label();
    let everyone: BTreeSet<_> = group.targets.iter().chain(&object.status.namespaces).collect();
    everyone.into_iter().for_each(|it| set_label(world, it, &label, group.targets.contains(it), plan));

    let mut works = Works::new(world, RUNNER, memory.map(|it| &it.ledger));
    // A plan's CSVs come one by one, and are better counted once.
    if tenant.plans.iter().all(|it| !it.is_running()) {
        let mut apis: BTreeSet<_> =
            tenant.csvs.iter().flat_map(|it| csv::granted_apis(world, it, &tenant, &group)).collect();
        let listed: BTreeSet<_> = listed_apis(object).map(str::to_owned).collect();
        if object.spec.static_provided_apis {
            apis = listed;
        } else if apis != listed {
            let text = apis.iter().map(String::as_str).collect::<Vec<_>>().join(",");
            plan.update(object, json!({"metadata": {"annotations": {PROVIDED_APIS: text}}}));
        }
        for (level, _) in access::LEVELS {
            works.ensure(&role(object, level, &apis));
        }
    }
    let ledger = works.finish(plan);
    plan.remember(Memory { ledger, label, labelled: group.targets.clone() });
    report(world, &group, plan);
}

fn report(world: &World, group: &Group, plan: &mut Plan) {
    let (object, mut status) = (group.object, group.object.status.clone());
    let sorted = |names: &[String]| names.iter().cloned().collect::<BTreeSet<_>>();
    if sorted(&status.namespaces) != sorted(&group.targets) {
        status.namespaces.clone_from(&group.targets);
    }
    let (account, crowd) = (group.account(world), only(world, &object.meta.namespace).err().map(|it| it.1));
    status.service_account_ref = account.clone().ok().flatten();
    for (kind, reason, fault) in [
        ("OperatorGroupServiceAccount", "ServiceAccountNotFound", account.err()),
        ("MultipleOperatorGroup", "MultipleOperatorGroupsFound", crowd),
    ] {
        match fault {
            Some(why) => status.conditions.set(Condition::new(kind, true, reason, why, world.now())),
            None => status.conditions.remove(kind),
        }
    }
    if status != object.status {
        status.last_updated = Some(world.stamp());
        plan.report(object, &object.status, &status);
    }
}

fn set_label(world: &World, namespace: &str, label: &str, is_wanted: bool, plan: &mut Plan) {
    if !namespace.is_empty()
        && let Ok(Some(found)) = world.metadata(&Key::new(NAMESPACE, "", namespace))
        && found.meta().labels.contains(label) != is_wanted
    {
        plan.patch(found, json!({"metadata": {"labels": {label: is_wanted.then_some("")}}}));
    }
}

fn role_name(group: &Key, level: &str) -> String {
    const LONGEST: usize = 253;
    let hash = names::digest(format!("{}/{}/{level}", group.namespace, group.name).as_bytes());
    let room = LONGEST - "olm.og..-".len() - level.len() - hash.len();
    format!("olm.og.{:.room$}.{level}-{hash}", group.name)
}

fn role(group: &Object<OperatorGroup>, level: &str, apis: &BTreeSet<String>) -> Desired {
    let parse = |text: &String| {
        let mut parts = text.splitn(3, '.').map(str::to_owned);
        Some(Api { kind: parts.next()?, version: parts.next()?, group: parts.next()? })
    };
    let labels: BTreeSet<_> =
        apis.iter().filter_map(parse).map(|api| access::aggregation_label(&api, level)).collect();
    let selectors: Vec<_> = labels.iter().map(|label| json!({"matchLabels": {label: "true"}})).collect();
    let mut body = json!({"metadata": {"labels": names::labels_under(group)}});
    match selectors.is_empty() {
        // What was gathered before has to go.
        true => body["rules"] = json!([]),
        false => body["aggregationRule"] = json!({"clusterRoleSelectors": selectors}),
    }
    Desired::new(ClusterRole::KIND, "", &role_name(&group.key(), level), body)
}

fn clear_away(world: &World, key: &Key, memory: Option<&Memory>, plan: &mut Plan) {
    if world.catalog().served(OperatorGroup::KIND).is_none() {
        return;
    }
    plan.confirm::<OperatorGroup>(Scope::object(&key.namespace, &key.name));
    if let Some(Memory { label, labelled, .. }) = memory {
        labelled.iter().for_each(|namespace| set_label(world, namespace, label, false, plan));
        plan.remember(Memory { ledger: Ledger::default(), label: label.clone(), labelled: labelled.clone() });
    }
    for (level, _) in access::LEVELS {
        world.get::<ClusterRole>("", &role_name(key, level)).map(|role| plan.delete(role));
    }
}
