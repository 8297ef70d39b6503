//! Turning the resolver's choices into an InstallPlan.
//!
//! A plan is created, and then given its steps. Those are in its status, which whoever may approve
//! it cannot edit, and they name each bundle by digest, so what runs is what was approved.

use std::collections::BTreeSet;

use evenkeel_images::Resolve;
use evenkeel_model::{Object, Plan, Scope, changes_at};
use evenkeel_olm_api::marks::MANAGED;
use evenkeel_olm_api::{
    Approval, BundleLookup, InstallPlan, PlanPhase, PlanSpec, PlanStatus, Reference, Step, Subscription,
};
use evenkeel_olm_resolver::Choice;
use serde_json::json;

use super::{Outcome, Situation};
use crate::install::{self, steps};
use crate::{catalogs, names};

pub(super) fn order<'c>(
    situation: &Situation<'_, 'c>,
    choices: Vec<Choice>,
    approval: Approval,
    plan: &mut Plan,
) -> Outcome<'c> {
    let Situation { tenant, namespace, world, .. } = *situation;
    let wanted: BTreeSet<_> = choices.iter().map(|it| &it.bundle).collect();
    let is_reusable = |it: &&Object<InstallPlan>| match it.status.phase {
        _ if it.spec.csvs.iter().collect::<BTreeSet<_>>() != wanted => false,
        PlanPhase::Planning => it.spec.approval == approval,
        PlanPhase::Complete => false,
        // Its Subscriptions may have been made anew since.
        _ => tenant
            .subscriptions
            .iter()
            .any(|sub| it.meta.owners.iter().any(|owner| owner.uid == sub.meta.uid)),
    };
    let existing = tenant.plans.iter().copied().rev().find(is_reusable);
    if let Some(existing) = existing.filter(|it| it.status.phase != PlanPhase::Planning) {
        return Outcome::Ordered(choices, existing);
    }

    let mut status = PlanStatus::default();
    let results: Vec<_> = choices.iter().map(|choice| add(situation, choice, &mut status)).collect();
    let error = results.iter().flatten().find_map(|it| it.clone().err());
    if error.is_some() || results.contains(&None) {
        return Outcome::Unpacking(choices, error);
    }
    // A Subscription that was just deleted, or made Manual, may not show in the cache yet.
    plan.confirm::<Subscription>(Scope::namespace(namespace));
    let Some(existing) = existing else {
        let generations = tenant.plans.iter().map(|it| it.spec.generation);
        let noted = tenant.subscriptions.iter().filter_map(|it| it.status.install_plan_generation);
        let spec = PlanSpec {
            csvs: wanted.into_iter().cloned().collect(),
            approval,
            approved: approval == Approval::Automatic,
            generation: generations.chain(noted).max().unwrap_or(0).saturating_add(1),
        };
        let mut labels = names::labels([(MANAGED, "true")]);
        labels.extend(choices.iter().map(|it| (names::component(&it.package, namespace), String::new())));
        let owners: Vec<_> = tenant.subscriptions.iter().map(|it| names::reference(*it)).collect();
        let body = json!({"metadata": {"labels": labels, "ownerReferences": owners}, "spec": spec});
        plan.create_generated::<InstallPlan>(namespace, "install-", 1, body);
        let refusal = world.failure().map(|it| format!("cannot create an InstallPlan: {}", it.refusal));
        return refusal.map_or(Outcome::Waiting, |why| Outcome::Failed(super::PREVENTED, why));
    };
    status.steps.sort_by_key(steps::rank);
    status.catalog_sources.sort();
    status.catalog_sources.dedup();
    status.phase = if existing.spec.approved { PlanPhase::Installing } else { PlanPhase::RequiresApproval };
    status.start_time = existing.spec.approved.then(|| world.stamp());
    plan.update(existing, changes_at(&["status"], &existing.status, &status)).status();
    match world.failure() {
        Some(failure) => {
            Outcome::Failed(super::PREVENTED, format!("cannot write the InstallPlan: {}", failure.refusal))
        }
        None => Outcome::Ordered(choices, existing),
    }
}

/// Adds one bundle's steps. `None` while it is being pulled.
fn add(situation: &Situation, choice: &Choice, status: &mut PlanStatus) -> Option<Result<(), String>> {
    let Situation { settings, world, namespace, .. } = *situation;
    let loaded = situation.ready().nth(choice.source)?;
    let (source, package) = (loaded.source, loaded.snapshot()?.catalog.packages.get(&choice.package)?);
    let bundle = package.bundles.get(&choice.bundle)?;
    let member = situation.members.iter().find(|it| it.is_served_by(choice));
    let entry = package.channel(&choice.channel)?.entries.iter().find(|it| it.name == choice.bundle)?;
    let mut lookup = BundleLookup {
        path: bundle.image.clone(),
        identifier: choice.bundle.clone(),
        replaces: member.and_then(|it| it.installed).map_or(&entry.replaces, |it| &it.meta.name).clone(),
        catalog_source_ref: Reference::to(source),
        properties: bundle.operator.properties.to_string(),
    };
    let manifests = match &bundle.inline {
        Some(inline) => Ok(inline.clone()),
        None => match pinned(situation, source, &bundle.image)? {
            Ok(path) => {
                lookup.path = path;
                install::bundle(settings, world, namespace, &lookup)?
            }
            Err(why) => Err(why),
        },
    };
    let objects = match manifests.and_then(|it| steps::objects(&it, &lookup, namespace)) {
        Ok(objects) => objects,
        Err(why) => return Some(Err(format!("{}: {why}", choice.bundle))),
    };
    let step = |object, is_inline| -> Step { steps::step(&lookup, object, is_inline) };
    status.steps.extend(objects.iter().map(|object| step(object, bundle.inline.is_some())));
    let (catalog, home) = (&source.meta.name, &source.meta.namespace);
    let dependency = json!({
        "apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription",
        "metadata": {"name": format!("{}-{}-{catalog}-{home}", choice.package, choice.channel).to_lowercase()},
        "spec": {
            "name": choice.package, "channel": choice.channel, "source": catalog, "sourceNamespace": home,
            "startingCSV": choice.bundle, "installPlanApproval": Approval::Automatic,
        },
    });
    status.steps.extend(member.is_none().then(|| step(&dependency, true)));
    status.catalog_sources.push(catalog.clone());
    status.bundle_lookups.extend(bundle.inline.is_none().then_some(lookup));
    Some(Ok(()))
}

/// The image by digest.
fn pinned(
    situation: &Situation,
    source: &Object<evenkeel_olm_api::CatalogSource>,
    image: &str,
) -> Option<Result<String, String>> {
    let access = match catalogs::access(situation.settings, situation.world, source, image)? {
        Ok(access) if access.reference().digest().is_none() => access,
        settled => return Some(settled.map(|_| image.to_owned())),
    };
    let digest = situation.world.poll(install::paced(
        situation.world,
        situation.namespace,
        Resolve::new(access.clone()),
    ))?;
    Some(digest.map(|it| access.at(it.clone()).reference().to_string()).map_err(ToString::to_string))
}
