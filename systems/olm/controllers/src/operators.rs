//! Operators: each lists what carries the label of one package in one namespace.

use std::time::Duration;

use evenkeel_model::{
    Condition, Conditions, Index, Key, Kind, Meta, Object, Plan, Selector, Time, Trigger, View, World,
};
use evenkeel_olm_api::marks::COMPONENT;
use evenkeel_olm_api::{
    Component, Components, Csv, InstallPlan, Operator, OperatorCondition, OperatorStatus, Reference,
    Subscription,
};
use serde_json::json;

use crate::kinds::{
    ACCOUNT, API_SERVICE, CONFIG_MAP, CRD, Deployment, MUTATING, SECRET, SERVICE, VALIDATING,
};
use crate::rbac::{Binding, ClusterBinding, ClusterRole, Role};
use crate::{Settings, names};

/// An install changes the list many times, and is written once.
const DELAY: Duration = Duration::from_secs(2);
const KINDS: [Kind; 16] = [
    Subscription::KIND,
    InstallPlan::KIND,
    OperatorCondition::KIND,
    Deployment::KIND,
    ACCOUNT,
    SERVICE,
    SECRET,
    CONFIG_MAP,
    Role::KIND,
    Binding::KIND,
    ClusterRole::KIND,
    ClusterBinding::KIND,
    CRD,
    API_SERVICE,
    VALIDATING,
    MUTATING,
];

fn named_by(meta: &Meta) -> Option<Key> {
    Some(Key::of::<Operator>("", names::components(meta).next()?.strip_prefix(COMPONENT)?))
}

fn labelled<'c, T: View>(world: &World<'c>, label: &str) -> Vec<&'c Object<T>> {
    world.find(&Index::new("component", |it, emit| names::components(&it.meta).for_each(emit)), "", label)
}

pub fn triggers() -> Vec<Trigger> {
    vec![
        Trigger::each::<Operator>(),
        Trigger::mapped(|it: &Object<Subscription>| named_by(&it.meta)),
        Trigger::mapped(|it: &Object<Csv>| named_by(&it.meta)),
    ]
}

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let label = format!("{COMPONENT}{:.63}", key.name).trim_end_matches(['.', '_', '-']).to_owned();
    let (csvs, subscriptions) = (labelled::<Csv>(world, &label), labelled::<Subscription>(world, &label));
    let home = csvs
        .iter()
        .map(|it| &it.meta)
        .chain(subscriptions.iter().map(|it| &it.meta))
        .next()
        .map(|it| &*it.namespace);
    let (is_in_use, home) =
        (home.is_some(), home.unwrap_or_else(|| key.name.rsplit('.').next().unwrap_or_default()));
    if !settings.watches(home) {
        return;
    }
    let Some(operator) = world.at::<Operator>(key) else {
        // Upstream brings a deleted one back for as long as its CRDs exist.
        if is_in_use {
            plan.create::<Operator>("", &key.name, json!({"spec": {}}));
        }
        return;
    };
    let mut refs = Vec::new();
    for object in KINDS.iter().flat_map(|kind| world.metadata_in(*kind, home).unwrap_or_default()) {
        if object.meta().labels.contains(&label) {
            refs.push(Component {
                object: Reference { uid: String::new(), ..Reference::to(object) },
                ..Component::default()
            });
        }
    }
    for csv in csvs {
        let stage = &csv.status.now;
        let since = stage.last_transition_time.unwrap_or(csv.meta.created);
        let phase = Condition::new(&format!("{:?}", stage.phase), true, &stage.reason, &stage.message, since);
        refs.push(Component {
            object: Reference { uid: String::new(), ..Reference::to(csv) },
            conditions: Conditions(vec![phase]),
        });
    }
    let label_selector = label.parse::<Selector>().unwrap_or_default();
    let status = OperatorStatus { components: Components { label_selector, refs } };
    if status != operator.status {
        let since = world.memory::<Time>().copied().unwrap_or(world.now());
        plan.remember(since);
        match world.now().since(since) < DELAY {
            true => plan.wake_at(since.plus(DELAY)),
            false => _ = plan.report(operator, &operator.status, &status).mergeable(true),
        }
    }
}
