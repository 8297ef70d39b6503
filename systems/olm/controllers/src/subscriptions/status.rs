//! What each Subscription says of itself.

use evenkeel_model::{Condition, Object, Plan, Time};
use evenkeel_olm_api::marks::GENERATED_BY;
use evenkeel_olm_api::{CatalogHealth, InstallPlan, Phase, PlanPhase, Reference, SubscriptionStatus};
use evenkeel_olm_catalog::Package;
use evenkeel_olm_resolver::Choice;
use serde_json::json;

use super::{Hold, Member, Outcome, Situation};
use crate::catalogs::State;
use crate::tenant::operator_of;

struct Draft {
    status: SubscriptionStatus,
    now: Time,
}

impl Draft {
    /// These conditions are there only while they hold.
    fn flag(&mut self, kind: &str, cause: Option<(&str, &str)>) {
        match cause {
            Some((reason, message)) => {
                self.status.conditions.set(Condition::new(kind, true, reason, message, self.now))
            }
            None if self.status.conditions.is_true(kind) => self.status.conditions.remove(kind),
            None => {}
        }
    }

    fn link(&mut self, csv: &str, plan: &Object<InstallPlan>) {
        let (status, to) = (&mut self.status, Reference::to(plan));
        status.installplan =
            Some(json!({"apiVersion": to.api_version, "kind": to.kind, "name": to.name, "uuid": to.uid}));
        (status.install_plan_ref, status.install_plan_generation) = (Some(to), Some(plan.spec.generation));
        csv.clone_into(&mut status.current_csv);
    }
}

pub(super) fn report(situation: &Situation, member: &Member, outcome: &Outcome, plan: &mut Plan) {
    let subscription = member.subscription;
    let mut draft = Draft { status: subscription.status.clone(), now: situation.world.stamp() };
    let package =
        member.catalog.and_then(|it| it.snapshot()?.catalog.packages.get(&subscription.spec.package));
    progress(situation, member, outcome, package, &mut draft);
    health(situation, &mut draft);
    if !matches!(member.hold, Some(Hold::Loading)) {
        troubles(member, outcome, &mut draft);
    }
    if let Some(package) = package {
        deprecations(member, package, &mut draft);
    }
    if draft.status != subscription.status {
        draft.status.last_updated = Some(draft.now);
        plan.report(subscription, &subscription.status, &draft.status);
    }
}

fn progress(
    situation: &Situation,
    member: &Member,
    outcome: &Outcome,
    package: Option<&Package>,
    draft: &mut Draft,
) {
    let (tenant, subscription) = (situation.tenant, member.subscription);
    if let Outcome::Ordered(choices, plan) = outcome
        && let Some(choice) = choices.iter().find(|it| member.is_served_by(it))
    {
        draft.link(&choice.bundle, plan);
    } else if let Some(csv) = member.installed.filter(|it| it.meta.name != draft.status.installed_csv) {
        let maker = tenant.plans.iter().rev().find(|it| it.spec.approved && it.installs(&csv.meta.name));
        maker.into_iter().for_each(|plan| draft.link(&csv.meta.name, plan));
    } else if draft.status.install_plan_ref.is_none()
        && let Some(plan) = subscription.meta.annotations.get(GENERATED_BY).and_then(|it| tenant.plan(it))
    {
        draft.link(&subscription.spec.starting_csv, plan);
    }
    let status = &mut draft.status;
    let reference = status.install_plan_ref.clone();
    let plan = reference.as_ref().and_then(|it| tenant.plan(&it.name));
    status.installed_csv = member.installed.map(|it| it.meta.name.clone()).unwrap_or_default();
    let is_dropped = matches!(outcome, Outcome::Settled) && member.hold.is_none();
    let open = plan.filter(|it| it.status.phase != PlanPhase::Complete && !is_dropped);
    if member.installed.is_some() && (open.is_none() || tenant.csv(&status.current_csv).is_some()) {
        status.current_csv.clone_from(&status.installed_csv);
    }

    let failure = open.and_then(|it| it.failure());
    let is_wanted =
        matches!(outcome, Outcome::Unpacking(choices, _) if choices.iter().any(|it| member.is_served_by(it)));
    let is_kept_back = member.installed.zip(package).is_some_and(|(csv, package)| {
        let (wanted, installed) = (&subscription.spec.channel, operator_of(csv));
        let channels = package.channels.iter().filter(|it| wanted.is_empty() || it.name == *wanted);
        member.hold.is_some() && channels.flat_map(|it| it.offered()).any(|it| it.covers(&installed))
    });
    let state = match member.installed {
        _ if failure.is_some() => "UpgradeFailed",
        _ if status.current_csv != status.installed_csv => "UpgradePending",
        None => "",
        Some(csv) if csv.status.now.phase == Phase::Failed && tenant.predecessor(csv).is_some() => {
            "UpgradeFailed"
        }
        Some(_) if is_wanted || is_kept_back => "UpgradeAvailable",
        Some(_) => "AtLatestKnown",
    };
    state.clone_into(&mut status.state);

    let pending = open.filter(|_| failure.is_none()).map(|it| format!("{:?}", it.status.phase));
    draft.flag("InstallPlanPending", pending.as_deref().map(|phase| (phase, "")));
    draft.flag("InstallPlanFailed", failure.map(|why| ("InstallComponentFailed", why)));
    let is_missing = reference.is_some() && plan.is_none();
    draft.flag("InstallPlanMissing", is_missing.then_some(("ReferencedInstallPlanNotFound", "")));
}

fn troubles(member: &Member, outcome: &Outcome, draft: &mut Draft) {
    let failure = match (&member.hold, outcome) {
        (Some(Hold::Fault(reason, why)), _) | (_, Outcome::Failed(reason, why)) => Some((*reason, &**why)),
        (_, Outcome::Waiting) => return,
        _ => None,
    };
    draft.flag("ResolutionFailed", failure);
    let concerns = |choices: &[Choice]| choices.iter().any(|it| member.is_served_by(it));
    let unpacking = match outcome {
        Outcome::Unpacking(choices, error) if concerns(choices) => Some(error),
        _ => None,
    };
    draft.flag("BundleUnpacking", unpacking.map(|_| ("UnpackingInProgress", "")));
    draft.flag(
        "BundleUnpackFailed",
        unpacking.and_then(Option::as_deref).map(|why| ("BundleUnpackFailed", why)),
    );
}

fn health(situation: &Situation, draft: &mut Draft) {
    const KIND: &str = "CatalogSourcesUnhealthy";
    let mut all = Vec::new();
    for loaded in situation.catalogs {
        let earlier =
            draft.status.catalog_health.iter().find(|it| it.catalog_source_ref.uid == loaded.source.meta.uid);
        let healthy = loaded.snapshot().is_some();
        all.extend(match earlier {
            _ if matches!(loaded.state, State::Loading) => earlier.cloned(),
            Some(earlier) if earlier.healthy == healthy => Some(earlier.clone()),
            _ => Some(CatalogHealth {
                catalog_source_ref: Reference::to(loaded.source),
                healthy,
                last_updated: draft.now,
            }),
        });
    }
    let name =
        |it: &CatalogHealth| format!("{}/{}", it.catalog_source_ref.namespace, it.catalog_source_ref.name);
    let ill: Vec<_> = all.iter().filter(|it| !it.healthy).map(name).collect();
    if all.len() != draft.status.catalog_health.len()
        || !all.iter().all(|it| draft.status.catalog_health.contains(it))
    {
        draft.status.catalog_health = all;
    }
    if situation.catalogs.is_empty() {
        draft.flag(KIND, Some(("NoCatalogSourcesFound", "this namespace sees no CatalogSource")));
    } else if !ill.is_empty() {
        draft.flag(KIND, Some(("UnhealthyCatalogSourceFound", &format!("cannot read {}", ill.join(", ")))));
    } else if draft.status.conditions.get(KIND).is_none_or(Condition::is_true) {
        draft.status.conditions.set(Condition::new(KIND, false, "AllCatalogSourcesHealthy", "", draft.now));
    }
}

fn deprecations(member: &Member, package: &Package, draft: &mut Draft) {
    let channel = Some(&member.subscription.spec.channel).filter(|it| !it.is_empty());
    let channel = package.channel(channel.unwrap_or(&package.default_channel));
    let bundle = package.bundles.get(&draft.status.installed_csv);
    let notes = [
        ("PackageDeprecated", package.deprecation.as_deref()),
        ("ChannelDeprecated", channel.and_then(|it| it.deprecation.as_deref())),
        ("BundleDeprecated", bundle.and_then(|it| it.deprecation.as_deref())),
    ];
    notes.iter().for_each(|(kind, note)| draft.flag(kind, note.map(|it| ("Deprecated", it))));
    let all: Vec<_> = notes.iter().filter_map(|(_, note)| *note).collect();
    draft.flag("Deprecated", (!all.is_empty()).then_some(("Deprecated", &all.join("; "))));
}
