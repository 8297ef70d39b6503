//! A CSV's Deployments. One is written when what it is rendered from changes, and otherwise left
//! to its admin, who may scale it down or restart it.

use evenkeel_managed::{APPLIED, Desired};
use evenkeel_model::{Key, Meta, Object, Stored, View, World};
use evenkeel_olm_api::marks::SPEC_HASH;
use evenkeel_olm_api::{Csv, DeploymentSpec, Overlay};
use serde_json::{Value, json};

use super::{Context, difference, render};
use crate::certificates::Issued;
use crate::kinds::Deployment;
use crate::names;
use crate::works::Works;

const MOST_FIELDS_NAMED: usize = 8;

pub enum Placement<'c> {
    Current(&'c Object<Deployment>),
    Unknown,
    /// It is being written, and these fields change. None do if it is new.
    Changing(Vec<String>),
}

pub fn of<'c>(world: &World<'c>, csv: &Object<Csv>) -> Vec<&'c Object<Deployment>> {
    let mut all = world.list::<Deployment>(&csv.meta.namespace);
    all.retain(|it| names::belongs_to(&it.meta, csv) && !it.meta.is_deleting());
    all
}

pub fn keep<'c>(
    context: &Context<'_, 'c>,
    works: &mut Works<'_, 'c>,
    source: &DeploymentSpec,
    issued: Option<&Issued>,
) -> Placement<'c> {
    let Context { world, csv, tenant, .. } = *context;
    let (key, plain) = (Key::of::<Deployment>(&csv.meta.namespace, &source.name), Overlay::default());
    let overlay = tenant.subscription_of(csv).map_or(&plain, |it| &it.spec.config);
    let Ok(proxy) = render::proxy_variables(world, overlay).map_err(|why| works.fail(&key, why)) else {
        return Placement::Unknown;
    };
    let spec = render::spec(&csv.meta, source, overlay, &proxy, issued);
    let hash = names::hash(&spec);

    // The first has every Deployment's metadata, and hears of our own writes sooner.
    let (head, live) = (world.versioned(&key).ok().flatten().map(Stored::meta), world.at::<Deployment>(&key));
    let live = live.filter(|it| {
        head.is_some_and(|head| (&head.uid, head.generation) == (&it.meta.uid, it.meta.generation))
    });
    let owner = head.and_then(|it| tenant.csv(names::labelled_owner(it, Csv::KIND)?.1));
    if let Some(owner) = owner.filter(|it| !tenant.are_kin(it, csv)) {
        works.fail(&key, format!("it belongs to {}", owner.meta.name));
        return Placement::Unknown;
    }
    let is_own =
        |it: &&Meta| names::belongs_to(it, csv) && it.owners.iter().any(|owner| owner.uid == csv.meta.uid);
    if let Some(head) = head.filter(is_own).filter(|it| !it.is_deleting()) {
        let Some(live) = live else { return Placement::Unknown };
        let is_current = match head.annotations.contains(APPLIED) {
            true => head.labels.get(SPEC_HASH) == Some(&hash),
            // Upstream made it. Its hash is of Go's types, so the fields have to tell.
            false => changes(Some(live), &spec).is_empty(),
        };
        if is_current {
            return Placement::Current(live);
        }
    }
    let mut labels = names::labels(source.label.iter().chain([(SPEC_HASH, &*hash)]));
    labels.extend(names::labels_under(csv));
    let metadata = json!({"labels": labels, "annotations": overlay.annotations, "ownerReferences": [names::reference(csv)]});
    let before = works.plan.actions.len();
    works.ensure(&Desired::new(
        key.kind,
        &key.namespace,
        &key.name,
        json!({"metadata": metadata, "spec": spec}),
    ));
    if works.plan.actions.len() == before {
        Placement::Unknown
    } else {
        Placement::Changing(changes(live, &spec))
    }
}

fn changes(live: Option<&Object<Deployment>>, spec: &Value) -> Vec<String> {
    let mut fields = live
        .and_then(Object::read::<Value>)
        .map(|old| difference::fields(&old["spec"], spec))
        .unwrap_or_default();
    fields.truncate(MOST_FIELDS_NAMED);
    fields
}

/// Deletes those that the CSV has and should not: the ones that it does not name, or all.
pub fn prune(context: &Context, works: &mut Works, keeps_named: bool) {
    let named = &context.csv.spec.install.spec.deployments;
    for deployment in of(context.world, context.csv) {
        if !(keeps_named && named.iter().any(|it| it.name == deployment.meta.name)) {
            works.plan.confirm_object(context.csv);
            works.plan.delete(deployment).if_unchanged();
        }
    }
}
