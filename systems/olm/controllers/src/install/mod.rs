//! InstallPlans. Nothing is written before a plan is approved and every step is known to be sound.

mod apply;
mod safety;
mod schema;
pub mod steps;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use apply::{Job, Mark};
use evenkeel_managed::Ledger;
use evenkeel_model::{Condition, Key, Note, Object, Plan, Stored, Time, Topic, View, World};
use evenkeel_olm_api::marks::UNPACK_PAUSE;
use evenkeel_olm_api::{
    BundleLookup, CatalogSource, Csv, InstallPlan, PlanPhase, PlanStatus, Rule, Step, StepStatus,
};
use evenkeel_olm_catalog::Manifests;
use evenkeel_olm_sources::{Paced, PullBundle};
use safety::{Cursor, Finding};
use serde_json::Value;

use crate::groups::{self, Group};
use crate::kinds::CRD;
use crate::tenant::{Tenant, operator_of};
use crate::works::{INSTALLER, Works};
use crate::{Settings, catalogs, rbac};

/// Every step is safe to repeat, so losing this costs only time.
#[derive(Clone, Default)]
struct Progress {
    objects: Option<Arc<[Value]>>,
    marks: Vec<Mark>,
    /// By step. `None` for a CRD that has been found safe.
    checks: HashMap<usize, Option<Cursor>>,
    ledger: Ledger,
    troubled_since: Option<Time>,
}

enum Halt {
    /// Something is being fetched or written.
    Busy,
    /// For as long as it takes.
    Waiting(String),
    /// The plan fails if this lasts.
    Trouble(String),
    Fatal(String),
}

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(order) = world.at::<InstallPlan>(key).filter(|it| it.spec.approved && !it.meta.is_deleting())
    else {
        return;
    };
    let mut status = order.status.clone();
    match status.phase {
        PlanPhase::Planning | PlanPhase::Complete => return,
        PlanPhase::Failed if !has_gained_rights(world, order, plan) => return,
        PlanPhase::RequiresApproval | PlanPhase::Failed => {
            (status.phase, status.start_time) = (PlanPhase::Installing, Some(world.stamp()));
            status.conditions.remove("Installed");
            status.message.clear();
        }
        PlanPhase::Installing => {
            let mut progress = world.memory::<Progress>().cloned().unwrap_or_default();
            let result = install(settings, world, order, &mut progress, &mut status, plan);
            conclude(settings, world, result, &mut progress, &mut status, plan);
            plan.remember(progress);
        }
    }
    plan.report(order, &order.status, &status);
}

/// A pull that is tried again no sooner than the namespace's group allows.
pub fn paced<P>(world: &World, namespace: &str, pull: P) -> Paced<P> {
    let asked = groups::only(world, namespace).ok().and_then(|it| it.meta.annotations.get(UNPACK_PAUSE));
    Paced::new(pull, asked.and_then(catalogs::parse_duration).unwrap_or_default())
}

/// A bundle's manifests, pulled with its catalog's logins. `None` until there is an answer.
pub fn bundle(
    settings: &Settings,
    world: &World,
    namespace: &str,
    lookup: &BundleLookup,
) -> Option<Result<Arc<Manifests>, String>> {
    let from = &lookup.catalog_source_ref;
    let is_visible = catalogs::visible_namespaces(settings, world, namespace).contains(&&*from.namespace);
    let Some(source) = world.get::<CatalogSource>(&from.namespace, &from.name).filter(|_| is_visible) else {
        return Some(Err(format!("this namespace sees no CatalogSource {}/{}", from.namespace, from.name)));
    };
    Some(match catalogs::access(settings, world, source, &lookup.path)? {
        Ok(image) => world
            .poll(paced(world, namespace, PullBundle(image)))?
            .map_or_else(|why| Err(why.to_string()), Clone::clone),
        Err(why) => Err(why),
    })
}

fn install<'c>(
    settings: &Settings,
    world: &World<'c>,
    order: &'c Object<InstallPlan>,
    progress: &mut Progress,
    status: &mut PlanStatus,
    plan: &mut Plan,
) -> Result<(), Halt> {
    let (namespace, steps) = (&*order.meta.namespace, &order.status.steps);
    let tenant = &Tenant::read(world, namespace);
    if progress.marks.len() != steps.len() {
        *progress =
            Progress { marks: steps.iter().map(|it| Mark::new(it.status)).collect(), ..Progress::default() };
    }
    if let Some(first) =
        tenant.plans.iter().find(|it| it.is_running()).filter(|it| it.meta.uid != order.meta.uid)
    {
        return Err(Halt::Waiting(format!("InstallPlan {} runs first", first.meta.name)));
    }
    let group = &Group::of(world, namespace).map_err(|(_, why)| Halt::Waiting(why))?;
    status.attenuated_service_account_ref = group.account(world).map_err(Halt::Waiting)?;
    if let Some(at) = steps.iter().position(|it| steps::rank(it).is_none()) {
        progress.marks[at].status = StepStatus::UnsupportedResource;
        let Step { resolving, resource, .. } = &steps[at];
        return Err(Halt::Fatal(format!(
            "{resolving} holds the {} {}, a kind that no bundle may",
            resource.kind, resource.name
        )));
    }
    let objects = match progress.objects.clone() {
        Some(objects) => objects,
        None => progress.objects.insert(gather(settings, world, order)?).clone(),
    };
    check_still_wanted(tenant, &objects)?;
    let job =
        Job { plan: order, tenant, group, global_namespace: &settings.global_namespace, objects: &objects };
    check_definitions(world, &job, progress, plan)?;

    let mut works = Works::new(world, INSTALLER, Some(&progress.ledger));
    job.run(&mut works, &mut progress.marks);
    let (trouble, is_busy) = (works.trouble.take(), works.is_busy);
    for write in &mut works.plan.actions {
        let (subject, text) = ((order as &dyn Stored).into(), format!("{}: ", write.target));
        write.on_warning = Some(Note { subject, reason: "AppliedWithWarnings", text, appends_detail: true });
    }
    progress.ledger = works.finish(plan);
    match (trouble, steps.iter().zip(&progress.marks).find(|(_, mark)| !mark.is_done())) {
        (Some((object, why)), _) => Err(Halt::Trouble(format!("{object}: {why}"))),
        _ if is_busy => Err(Halt::Busy),
        (_, Some((step, _))) => {
            Err(Halt::Trouble(format!("the server does not serve {}", step.resource.name)))
        }
        (_, None) => Ok(()),
    }
}

/// Each step's object. It is null for one that is left out.
fn gather(settings: &Settings, world: &World, order: &Object<InstallPlan>) -> Result<Arc<[Value]>, Halt> {
    let (namespace, lookups) = (&order.meta.namespace, &order.status.bundle_lookups);
    let pulls: Vec<_> = lookups.iter().map(|it| bundle(settings, world, namespace, it)).collect();
    let mut pulled = Vec::new();
    for (lookup, pull) in lookups.iter().zip(pulls) {
        let manifests = pull.ok_or(Halt::Busy)?.map_err(Halt::Waiting)?;
        let objects = steps::objects(&manifests, lookup, namespace).map_err(Halt::Fatal)?;
        pulled.extend(objects.into_iter().map(|object| (steps::step(lookup, &object, false), object)));
    }
    let object_of = |step: &Step| {
        let name = |it: &Step| (it.resolving.clone(), steps::rank(it), it.resource.name.clone());
        let inline = || {
            serde_json::from_str::<Value>(&step.resource.manifest)
                .ok()
                .filter(|it| it["metadata"].is_object())
        };
        // Upstream would copy a catalog's pull secret into the tenant's namespace.
        let left_out = (step.resource.kind == "Secret").then_some(Value::Null);
        let found = left_out
            .or_else(|| Some(pulled.iter().find(|it| name(&it.0) == name(step))?.1.clone()))
            .or_else(inline);
        found.ok_or_else(|| {
            Halt::Fatal(format!("{} lacks the {} {}", step.resolving, step.resource.kind, step.resource.name))
        })
    };
    order.status.steps.iter().map(object_of).collect()
}

/// An old plan that is approved late must not take CRDs back to where they were.
fn check_still_wanted(tenant: &Tenant, objects: &[Value]) -> Result<(), Halt> {
    for new in objects.iter().filter(|it| it["kind"] == Csv::KIND.name) {
        let (name, package) = (&new["metadata"]["name"], apply::package_of(new));
        let rival = tenant.csvs.iter().filter(|it| tenant.successor(it).is_none()).find(|it| {
            *name != it.meta.name
                && new["spec"]["replaces"] != it.meta.name
                && operator_of(it).package == package
        });
        if let Some(rival) = rival.filter(|_| !package.is_empty()) {
            return Err(Halt::Fatal(format!(
                "the plan is out of date: {} has been installed since",
                rival.meta.name
            )));
        }
    }
    Ok(())
}

/// Checking a CRD reads its objects with our rights and tells of them, so whoever may not change it
/// is turned away first.
fn check_right(world: &World, job: &Job, step: &Step) -> Result<(), Halt> {
    let Some(user) = job.user_for(world, step) else { return Ok(()) };
    let (name, group) = (&step.resource.name, job.group.object);
    let [verbs, api_groups, resources, resource_names] =
        ["patch", CRD.group, CRD.plural, name].map(|it| vec![it.to_owned()]);
    let (held, _) = rbac::rights(world, &group.meta.namespace, &group.spec.service_account_name);
    match rbac::shortfall(&held, &Rule { verbs, api_groups, resources, resource_names, ..Rule::default() }) {
        Some(what) => Err(Halt::Trouble(format!(
            "the CRD {name} is not this operator's alone, so writing it is forbidden: {user} may not {what}"
        ))),
        None => Ok(()),
    }
}

fn check_definitions(world: &World, job: &Job, progress: &mut Progress, plan: &mut Plan) -> Result<(), Halt> {
    let (order, mut result) = (job.plan, Ok(()));
    for (at, object) in job.objects.iter().enumerate().filter(|(_, it)| it["kind"] == CRD.name) {
        let check = progress.checks.entry(at).or_insert_with(|| Some(Cursor::default()));
        let Some(cursor) = check.as_mut().filter(|_| !progress.marks[at].is_done()) else { continue };
        check_right(world, job, &order.status.steps[at])?;
        match safety::check(world, object, &order.meta.uid, cursor) {
            Finding::Safe => *check = None,
            Finding::Excused(why) => {
                plan.warn(order, "CRDValidation", why);
                *check = None;
            }
            Finding::Unsafe(why) => return Err(Halt::Fatal(why)),
            Finding::Unknown(why) => result = Err(Halt::Trouble(why)),
            Finding::Fetching => result = result.and(Err(Halt::Busy)),
            Finding::Advanced => {
                plan.wake_at(world.now());
                result = result.and(Err(Halt::Busy));
            }
        }
    }
    result
}

fn conclude(
    settings: &Settings,
    world: &World,
    result: Result<(), Halt>,
    progress: &mut Progress,
    status: &mut PlanStatus,
    plan: &mut Plan,
) {
    /// Most trouble is over by then: a server takes a moment to serve a new CRD.
    const WORTH_TELLING: std::time::Duration = std::time::Duration::from_secs(1);
    let (now, since) = (world.now(), progress.troubled_since.take());
    let (phase, reason, message) = match result {
        Ok(()) => (PlanPhase::Complete, "", String::new()),
        Err(Halt::Busy) => return,
        Err(Halt::Waiting(why)) => (PlanPhase::Installing, "InstallCheckFailed", why),
        Err(Halt::Fatal(why)) => (PlanPhase::Failed, "InstallComponentFailed", why),
        Err(Halt::Trouble(why)) => {
            let since = *progress.troubled_since.insert(since.unwrap_or(now));
            if now.since(since) < WORTH_TELLING {
                return plan.wake_at(since.plus(WORTH_TELLING));
            }
            let is_over = now.since(since) >= settings.retry_timeout;
            plan.wake_at(since.plus(settings.retry_timeout).max(now.plus(WORTH_TELLING)));
            (if is_over { PlanPhase::Failed } else { PlanPhase::Installing }, "InstallComponentFailed", why)
        }
    };
    if phase == PlanPhase::Failed {
        plan.actions.clear();
    }
    status.steps.iter_mut().zip(&progress.marks).for_each(|(step, mark)| step.status = mark.status);
    status.conditions.set(Condition::new("Installed", phase == PlanPhase::Complete, reason, &message, now));
    (status.phase, status.message) = (phase, message);
}

/// Whether the account that a plan failed under has been given other rights since.
fn has_gained_rights(world: &World, order: &Object<InstallPlan>, plan: &mut Plan) -> bool {
    let was_forbidden = order.failure().is_some_and(|why| why.contains("forbidden"));
    let Some(account) = order.status.attenuated_service_account_ref.as_ref().filter(|_| was_forbidden) else {
        return false;
    };
    let rights = Topic::of(rbac::rights(world, &account.namespace, &account.name));
    let before = world.memory::<Topic>().copied().unwrap_or(rights);
    plan.remember(before);
    before != rights
}
