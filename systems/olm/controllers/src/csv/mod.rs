//! ClusterServiceVersions: from requirements to a running operator, and on to its successor.

mod components;
mod deployments;
mod difference;
mod endpoints;
mod fitness;
mod removal;
mod render;
mod requirements;
mod stages;
#[cfg(test)]
mod tests;

use std::time::Duration;

use components::Survey;
pub use deployments::of as deployments_of;
pub use endpoints::{Converted, api_service};
use evenkeel_managed::Ledger;
use evenkeel_model::{Key, Object, Plan, Time, View, World};
use evenkeel_olm_api::marks::{self, CLEANUP_FINALIZER, GROUP_NAME, GROUP_NAMESPACE, TARGETS, UNINSTALL};
use evenkeel_olm_api::{Csv, CsvSpec, OperatorCondition, OperatorGroup, Phase, Subscription};
pub use fitness::{granted_apis, is_member};
use serde_json::{Value, json};
use stages::Stages;

use crate::groups::{self, Group};
use crate::kinds::API_SERVICE;
use crate::tenant::Tenant;
use crate::works::{RUNNER, Works};
use crate::{Settings, names};

const INSTALL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// An InstallPlan is usually done by then, and the CSV's first status can say more.
const WORTH_TELLING: Duration = Duration::from_secs(3);
const SCALED_TO_ZERO: &str = "the operator is not running: somebody scaled Deployment";

#[derive(Clone, Copy)]
pub struct Context<'a, 'c> {
    world: &'a World<'c>,
    csv: &'c Object<Csv>,
    tenant: &'a Tenant<'c>,
    group: &'a Group<'c>,
}

#[derive(Default)]
struct Memory {
    ledger: Ledger,
    /// Since when one that had succeeded has had something wrong with it.
    unwell_since: Option<Time>,
}

/// The labels and annotations that a CSV gets from its APIs and its group.
pub fn metadata(spec: &CsvSpec, group: Option<&Group>) -> Value {
    let sides = spec.owned().map(|it| (it, "provided")).chain(spec.required().map(|it| (it, "required")));
    let labels: Value =
        sides.map(|(it, side)| (format!("olm.api.{}", names::api_hash(&it.api())), side)).collect();
    let annotations = group.map_or(json!({}), |Group { object, targets, .. }| {
        let targets = (!targets.is_empty()).then(|| targets.join(","));
        json!({GROUP_NAME: object.meta.name, GROUP_NAMESPACE: object.meta.namespace, TARGETS: targets})
    });
    json!({"labels": labels, "annotations": annotations})
}

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(csv) = world.at::<Csv>(key) else { return };
    if csv.meta.is_deleting() {
        return removal::finalize(world, csv, plan);
    }
    let (tenant, group) = (&Tenant::read(world, &key.namespace), Group::of(world, &key.namespace));
    if groups::is_blind(world, &key.namespace)
        || world.is_incomplete()
        || relabel(csv, tenant, group.as_ref().ok(), plan)
    {
        return;
    }
    let mut stages = Stages::new(csv, world.now());
    if stages.phase() == Phase::Unknown {
        let patience = csv.meta.created.plus(WORTH_TELLING);
        if tenant.running_plan(&key.name).is_some() && world.now() < patience {
            return plan.wake_at(patience);
        }
        stages.enter(Phase::Pending, "RequirementsUnknown", "the requirements have not been checked");
    }
    let fails_forward = group.as_ref().is_ok_and(|it| it.object.fails_forward());
    if !gives_way(world, csv, tenant, fails_forward, &mut stages, plan) {
        match &group {
            Ok(group) => run(settings, &Context { world, csv, tenant, group }, &mut stages, plan),
            Err((reason, why)) => stages.enter(Phase::Failed, reason, why),
        }
    }
    stages.write(plan);
}

/// Returns whether the metadata has to change first. Its annotations go into the Deployments.
fn relabel<'c>(csv: &'c Object<Csv>, tenant: &Tenant<'c>, group: Option<&Group>, plan: &mut Plan) -> bool {
    let (old, mut change) = (json!(csv.meta), metadata(&csv.spec, group));
    if !csv.meta.has_finalizer(CLEANUP_FINALIZER) {
        change["finalizers"] =
            csv.meta.finalizers.iter().map(String::as_str).chain([CLEANUP_FINALIZER]).collect();
    }
    if let Some(subscription) = tenant.subscription_of(csv) {
        change["labels"][names::component(&subscription.spec.package, &csv.meta.namespace)] = "".into();
        // With the Subscription as its owner, the garbage collector does the uninstalling.
        let is_wanted = marks::is_set(&subscription.meta, UNINSTALL);
        if is_wanted != csv.meta.owners.iter().any(|it| it.uid == subscription.meta.uid) {
            let others = csv.meta.owners.iter().filter(|it| !it.is(Subscription::KIND)).cloned();
            change["ownerReferences"] =
                json!(others.chain(is_wanted.then(|| names::reference(subscription))).collect::<Vec<_>>());
        }
    }
    let differs = |(name, new): (&String, &Value)| match new.as_object() {
        Some(entries) => entries.iter().any(|(entry, value)| old[name][entry] != *value),
        None => true,
    };
    let is_due = change.as_object().is_some_and(|it| it.iter().any(differs));
    if is_due {
        plan.update(csv, json!({"metadata": change}));
    }
    is_due
}

fn objection_to_upgrade(world: &World, csv: &Object<Csv>) -> Option<String> {
    let condition =
        world.get::<OperatorCondition>(&csv.meta.namespace, &csv.meta.name)?.objection_to_upgrade()?;
    Some(format!("{} is not upgradeable: {}", csv.meta.name, condition.message))
}

/// Returns whether the CSV is on its way out. It is deleted only once a successor has succeeded.
fn gives_way<'c>(
    world: &World,
    csv: &'c Object<Csv>,
    tenant: &Tenant<'c>,
    fails_forward: bool,
    stages: &mut Stages,
    plan: &mut Plan,
) -> bool {
    let (phase, next) = (stages.phase(), tenant.successor(csv));
    let heir = tenant.line(csv).skip(1).find(|it| it.status.now.phase == Phase::Succeeded);
    match (phase, next) {
        (Phase::Replacing | Phase::Deleting, None) => {
            stages.enter(Phase::Pending, "NeedsReinstall", "the CSV that was to replace it is gone");
        }
        (Phase::Deleting, Some(next)) => {
            plan.confirm_object(next);
            plan.delete(csv);
        }
        (Phase::Replacing, Some(_)) => {
            // The oldest goes first, so that the chain stays whole.
            if let Some(heir) = heir.filter(|_| tenant.predecessor(csv).is_none()) {
                stages.enter(Phase::Deleting, "Replaced", format!("{} has taken over", heir.meta.name));
            }
        }
        (_, Some(next))
            // One that is applied again must not take the Deployments back from its heir.
            if (heir.is_some() && phase != Phase::Succeeded && deployments::of(world, csv).is_empty())
                || ((phase == Phase::Succeeded || (phase == Phase::Failed && fails_forward))
                    && objection_to_upgrade(world, csv).is_none()) =>
        {
            stages.enter(Phase::Replacing, "BeingReplaced", format!("{} is replacing it", next.meta.name));
        }
        _ => return false,
    }
    true
}

/// What a CSV that has not started waits for, apart from its requirements.
fn turn_to_wait_for(context: &Context) -> Option<(&'static str, String)> {
    let Context { world, csv, tenant, .. } = *context;
    if let Some(order) = tenant.running_plan(&csv.meta.name) {
        return Some(("RequirementsUnknown", format!("InstallPlan {} is still running", order.meta.name)));
    }
    let old = tenant.predecessor(csv).filter(|it| !it.meta.is_deleting())?;
    match (old.status.now.phase, objection_to_upgrade(world, old)) {
        (Phase::Replacing | Phase::Deleting, _) => None,
        (_, Some(why)) => Some(("OperatorConditionNotUpgradeable", why)),
        (phase, None) => {
            Some(("RequirementsUnknown", format!("{}, which it replaces, is {phase:?}", old.meta.name)))
        }
    }
}

fn run(settings: &Settings, context: &Context, stages: &mut Stages, plan: &mut Plan) {
    let Context { world, csv, .. } = *context;
    let memory = world.memory::<Memory>();
    let mut works = Works::new(world, RUNNER, memory.map(|it| &it.ledger));
    let has_started = matches!(stages.phase(), Phase::Installing | Phase::Succeeded)
        || !deployments::of(world, csv).is_empty();
    let mut unwell_since = None;
    // A pod that is being replaced, or an API that blinks, is no reason to reinstall.
    let mut falter = |stages: &mut Stages, plan: &mut Plan, reason, why: String| {
        let since = *unwell_since.insert(memory.and_then(|it| it.unwell_since).unwrap_or(world.now()));
        match world.now().since(since) < settings.unhealthy_grace {
            true => plan.wake_at(since.plus(settings.unhealthy_grace)),
            false => stages.enter(Phase::Failed, reason, why),
        }
    };

    if let Err((reason, why)) = fitness::check(context) {
        if [fitness::GROUP_CONFLICT, fitness::STATIC_APIS].contains(&reason) {
            works.plan.confirm::<Csv>(evenkeel_model::Scope::all());
            works.plan.confirm::<OperatorGroup>(evenkeel_model::Scope::all());
            deployments::prune(context, &mut works, false);
        }
        stages.enter(Phase::Failed, reason, why);
    } else if let Some((reason, why)) = turn_to_wait_for(context).filter(|_| !has_started) {
        stages.enter(Phase::Pending, reason, why);
    } else {
        let requirements = requirements::check(world, csv);
        let missing = requirements::missing(&requirements);
        match missing.clone() {
            Some(why) if stages.phase() == Phase::Succeeded => {
                falter(stages, plan, "RequirementsNotMet", why)
            }
            Some(why) => stages.enter(Phase::Pending, "RequirementsNotMet", why),
            None => {
                let survey = components::keep(context, &mut works);
                if let Some((reason, why)) = advance(context, &survey, &mut works, stages, plan) {
                    falter(stages, plan, reason, why);
                }
            }
        }
        let is_told =
            stages.status != csv.status || (missing.is_some() && stages.phase() != Phase::Succeeded);
        if is_told {
            stages.status.requirement_status = requirements;
        }
    }
    let ledger = works.finish(plan);
    plan.remember(Memory { ledger, unwell_since });
}

/// Moves a CSV whose requirements are met. Returns what is wrong with one that had succeeded.
fn advance(
    context: &Context,
    survey: &Survey,
    works: &mut Works,
    stages: &mut Stages,
    plan: &mut Plan,
) -> Option<(&'static str, String)> {
    let (phase, now) = (stages.phase(), context.world.now());
    if let Some((object, why)) = &works.trouble {
        let reason =
            if object.kind == API_SERVICE { "APIServiceInstallFailed" } else { "InstallComponentFailed" };
        let why = format!("{object}: {why}");
        if phase == Phase::Succeeded {
            return Some((reason, why));
        }
        stages.enter(Phase::Failed, reason, why);
        return None;
    }
    if let (Phase::Succeeded, Some(why)) = (phase, &survey.change) {
        // The status goes first, so that it never speaks of a Deployment that has been replaced.
        works.plan.actions.clear();
        stages.enter(
            Phase::Pending,
            if survey.is_rotating { "NeedsCertRotation" } else { "NeedsReinstall" },
            why,
        );
    }
    if survey.is_unsettled || (works.is_busy && phase != Phase::Succeeded) {
        return None;
    }
    if let Some((since, renew_at)) = survey.certificates.filter(|_| phase != Phase::Succeeded) {
        (stages.status.certs_last_updated, stages.status.certs_rotate_at) = (Some(since), Some(renew_at));
    }
    let has_given_up = ["ComponentUnhealthy", "InstallCheckFailed"].contains(&&*stages.status.now.reason);
    match (phase, &survey.ailment) {
        (Phase::Succeeded, Some(why)) => return Some(("ComponentUnhealthy", why.clone())),
        // Its components are kept as they should be, and it recovers when they do.
        (Phase::Failed, Some(_)) if has_given_up => return None,
        (Phase::Succeeded | Phase::Installing, _) => {}
        _ => {
            if phase == Phase::Failed {
                stages.enter(Phase::Pending, "NeedsReinstall", "what had failed has been put right");
            }
            stages.enter(Phase::InstallReady, "AllRequirementsMet", "every requirement is met");
            stages.enter(
                Phase::Installing,
                "InstallSucceeded",
                "the components exist, and are not yet known to be healthy",
            );
        }
    }
    let deadline = stages.since().plus(INSTALL_TIMEOUT);
    match &survey.ailment {
        Some(why) if now >= deadline => {
            stages.enter(Phase::Failed, "InstallCheckFailed", format!("after 5 minutes, {why}"))
        }
        Some(why) => {
            plan.wake_at(deadline);
            stages.enter(Phase::Installing, "InstallWaiting", why);
        }
        None if !survey.stopped.is_empty() => {
            let message = format!("{SCALED_TO_ZERO} {} to zero", survey.stopped.join(", "));
            if message != stages.status.now.message {
                plan.warn(context.csv, "ScaledToZero", &message);
            }
            stages.enter(Phase::Succeeded, "InstallSucceeded", message);
        }
        None if phase == Phase::Succeeded && !stages.status.now.message.starts_with(SCALED_TO_ZERO) => {}
        None => stages.enter(Phase::Succeeded, "InstallSucceeded", "the operator is installed and available"),
    }
    None
}
