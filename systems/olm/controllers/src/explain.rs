//! What each of OLM's objects waits for, down to an operator's Deployment.

use evenkeel_model::{Key, Object, Plan, Stored, World};
use evenkeel_olm_api::{
    CatalogSource, Csv, InstallPlan, OperatorGroup, Phase, PlanPhase, READY, Subscription,
};

use crate::Settings;
use crate::csv::deployments_of;
use crate::kinds::ailment;
use crate::tenant::Tenant;

const CHECK_OLM: &str =
    "If this lasts, check that OLM is running and watches this namespace, and read its log.";

/// Our messages end with a sentence of advice, where there is any.
fn parted<'a>(message: &'a str, otherwise: &'a str) -> (&'a str, &'a str) {
    message.rsplit_once(". ").filter(|_| message.ends_with('.')).unwrap_or((message, otherwise))
}

pub fn catalog(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(status) = world.at::<CatalogSource>(key).map(|it| &it.status) else { return };
    if !status.message.is_empty() {
        let advice =
            "Correct the CatalogSource, its pull secrets or its content. It is tried again by itself.";
        plan.blocked("CatalogUnreadable", key.clone(), &status.message, advice);
    } else if status.state() != READY {
        plan.blocked("CatalogNotReady", key.clone(), "the catalog has not been read", CHECK_OLM);
    }
}

pub fn subscription(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(subscription) = world.at::<Subscription>(key) else { return };
    let (status, tenant, source) =
        (&subscription.status, Tenant::read(world, &key.namespace), subscription.catalog());
    let said = |kind| status.conditions.get(kind).filter(|it| it.is_true()).map(|it| &*it.message);
    if world.at::<CatalogSource>(&source).is_some_and(|it| it.status.state() != READY) {
        plan.wait_for(source, "its catalog is not ready");
    } else if let Some((why, advice)) =
        said("ResolutionFailed").map(|it| parted(it, "Change the Subscriptions that it names."))
    {
        plan.blocked("ResolutionFailed", key.clone(), why, advice);
    } else if let Some(why) = said("BundleUnpackFailed") {
        let advice = "Check the bundle's image, and the CatalogSource's spec.secrets. The pull is tried again by itself.";
        plan.blocked("BundleUnpackFailed", source, why, advice);
    } else if said("BundleUnpacking").is_some() {
        plan.blocked(
            "BundleUnpacking",
            source,
            "its bundles are being pulled",
            "Wait, or check the registry.",
        );
    }
    let order = status.install_plan_ref.as_ref().and_then(|it| tenant.plan(&it.name));
    if let Some(order) = order.filter(|it| it.status.phase != PlanPhase::Complete) {
        plan.wait_for(order.key(), format!("the plan for {} has not completed", status.current_csv));
    }
    match tenant.installed(subscription) {
        Some(csv) => {
            let mut own = Plan::default();
            csv_waits(world, &tenant, csv, &mut own);
            own.waits.iter().take(1).for_each(|_| plan.wait_for(csv.key(), "its operator is not healthy"));
        }
        None if plan.waits.is_empty() => {
            plan.blocked("NotYetInstalled", key.clone(), "nothing is installed yet", CHECK_OLM)
        }
        None => {}
    }
}

pub fn install_plan(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(order) = world.at::<InstallPlan>(key).filter(|it| it.status.phase != PlanPhase::Complete) else {
        return;
    };
    let (target, message) = (format!("installplan/{} -n {}", key.name, key.namespace), &order.status.message);
    if let Some(why) = order.failure() {
        let advice = format!("Put that right, then have a new plan made: kubectl delete {target}");
        plan.blocked("InstallPlanFailed", key.clone(), why, advice);
    } else if !order.spec.approved {
        let advice = format!(
            "Approve it: kubectl patch {target} --type=merge -p '{{\"spec\":{{\"approved\":true}}}}'"
        );
        plan.blocked(
            "RequiresApproval",
            key.clone(),
            format!("installing {} needs approval", order.spec.csvs.join(", ")),
            advice,
        );
    } else if message.is_empty() {
        plan.blocked("NotYetInstalled", key.clone(), "its steps have not all been taken", CHECK_OLM);
    } else {
        let (why, advice) = parted(message, "Put that right. The step is tried again by itself.");
        plan.blocked("InstallPlanBlocked", key.clone(), why, advice);
    }
}

pub fn csv(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    if let Some(csv) = world.at::<Csv>(key) {
        csv_waits(world, &Tenant::read(world, &key.namespace), csv, plan);
    }
}

fn csv_waits(world: &World, tenant: &Tenant, csv: &Object<Csv>, plan: &mut Plan) {
    let (key, stage) = (csv.key(), &csv.status.now);
    if let Some(next) = tenant.successor(csv).filter(|_| stage.phase == Phase::Replacing) {
        return plan.wait_for(next.key(), "it stays until its successor has succeeded");
    }
    let deployments = deployments_of(world, csv);
    for deployment in &deployments {
        if let Some(ailment) = ailment(deployment) {
            plan.wait_for(deployment.key(), format!("its Deployment {ailment}"));
        } else if deployment.spec.replicas == 0 {
            let advice = format!(
                "Start it: kubectl scale deployment/{} -n {} --replicas=1",
                deployment.meta.name, key.namespace
            );
            plan.blocked(
                "ScaledToZero",
                deployment.key(),
                "the operator's Deployment is scaled to zero",
                advice,
            );
        }
    }
    let old = tenant
        .predecessor(csv)
        .filter(|it| it.status.now.phase != Phase::Replacing && deployments.is_empty());
    match (stage.phase, stage.reason.as_str(), tenant.running_plan(&key.name), old) {
        (Phase::Succeeded, ..) => {}
        (_, _, Some(order), _) => plan.wait_for(order.key(), "its plan is still running"),
        (_, "RequirementsNotMet", ..) => {
            for unmet in csv.status.requirement_status.iter().filter(|it| !it.is_met()) {
                let advice = format!("Provide the {} {} as the CSV describes it.", unmet.kind, unmet.name);
                plan.blocked(
                    "RequirementsNotMet",
                    key.clone(),
                    format!("{}: {}", unmet.name, unmet.message),
                    advice,
                );
            }
        }
        (_, "OperatorConditionNotUpgradeable", ..) => {
            let advice = "Wait for the operator, or set Upgradeable to True in its OperatorCondition's spec.overrides.";
            plan.blocked("NotUpgradeable", key, &stage.message, advice);
        }
        (Phase::Failed, reason, ..) if reason.contains("OperatorGroup") || reason == "NoTargetNamespaces" => {
            let (why, advice) =
                parted(&stage.message, "Change the OperatorGroup, or install the operator elsewhere.");
            plan.blocked("OperatorGroupUnfit", Key::of::<OperatorGroup>(&key.namespace, ""), why, advice);
        }
        (Phase::Pending, _, _, Some(old)) => {
            plan.wait_for(old.key(), "it replaces only one that has succeeded")
        }
        _ if !plan.waits.is_empty() => {}
        (Phase::Failed, ..) => {
            plan.blocked("OperatorFailed", key, &stage.message, "Put that right. The CSV recovers by itself.")
        }
        _ => plan.blocked(
            "NotYetInstalled",
            key,
            format!("it is {:?}: {}", stage.phase, stage.message),
            CHECK_OLM,
        ),
    }
}
