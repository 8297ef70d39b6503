//! Keeps a PodDisruptionBudget's status, from which the eviction API decides.
//!
//! An eviction lowers `disruptionsAllowed` and enters the pod in `disruptedPods` before it deletes
//! the pod. Such a pod counts as unhealthy until it is seen to go, and every write of ours fails if
//! an eviction came between.

mod budget;
mod demand;
mod stale_condition;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::BTreeMap;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{
    Condition, Controller, Identity, Key, Object, Plan, Scope, Source, Time, Trigger, Urgency, World,
    changes_at,
};

use self::budget::{Budget, BudgetStatus};
use self::demand::Demand;
pub use self::stale_condition::StaleConditions;
use crate::messages::selector_text;

const IDENTITY: Identity = Identity::new("disruption-controller").component("controllermanager");
const DISRUPTION_ALLOWED: &str = "DisruptionAllowed";
const SYNC_FAILED: &str = "SyncFailed";
/// A disruption that was announced this long ago and has not happened was given up.
const DISRUPTION_TIMEOUT_SECONDS: i64 = 120;

pub struct Budgets;

impl Controller for Budgets {
    fn identity(&self) -> Identity {
        IDENTITY.queue("disruption")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Budget>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(budget) = world.at::<Budget>(key) else { return };
        let selector = budget.spec.selector.as_ref();
        let pods = selector.map(|it| world.select::<Pod>(&key.namespace, it)).unwrap_or_default();
        let status = match Demand::of(world, budget, &pods, plan) {
            Ok(demand) => {
                let status = counted(world, budget, &pods, &demand, plan);
                announce(budget, &pods, &demand, plan);
                if world.is_explaining() {
                    waits::explain(budget, &status, &pods, &demand, plan);
                }
                status
            }
            Err(cause) => {
                waits::explain_failure(budget, &cause, plan);
                failed(world, budget, &cause, plan)
            }
        };
        let old = &budget.status;
        let is_stricter = status.disruptions_allowed < old.disruptions_allowed;
        let awaits_deletion = !status.disrupted_pods.is_empty() && status.conditions == old.conditions;
        plan.update(budget, changes_at(&["status"], old, &status))
            .status()
            .urgency(if is_stricter { Urgency::Change } else { Urgency::Status })
            .mergeable(awaits_deletion && status.disruptions_allowed == old.disruptions_allowed);
    }
}

fn counted(
    world: &World,
    budget: &Object<Budget>,
    pods: &[&Object<Pod>],
    demand: &Demand,
    plan: &mut Plan,
) -> BudgetStatus {
    let disrupted_pods = evictions_under_way(world, budget, plan);
    let healthy = pods.iter().filter(|pod| is_healthy(pod, &disrupted_pods)).count();
    let current_healthy = i32::try_from(healthy).unwrap_or(i32::MAX);
    let spare = current_healthy.saturating_sub(demand.healthy).max(0);
    let mut status = BudgetStatus {
        observed_generation: budget.meta.generation,
        disrupted_pods,
        disruptions_allowed: if demand.expected > 0 { spare } else { 0 },
        current_healthy,
        desired_healthy: demand.healthy,
        expected_pods: demand.expected,
        conditions: budget.status.conditions.clone(),
    };
    let reason = if status.disruptions_allowed > 0 { "SufficientPods" } else { "InsufficientPods" };
    set_condition(&mut status, reason, "", world.now());
    status
}

fn is_healthy(pod: &Object<Pod>, disrupted: &BTreeMap<String, Time>) -> bool {
    pod.is_ready() && !pod.meta.is_deleting() && !disrupted.contains_key(&pod.meta.name)
}

fn evictions_under_way(world: &World, budget: &Object<Budget>, plan: &mut Plan) -> BTreeMap<String, Time> {
    let namespace = &budget.meta.namespace;
    let selects = |pod: &&Object<Pod>| budget.spec.selector.iter().any(|it| it.matches(&pod.meta.labels));
    let mut evictions = budget.status.disrupted_pods.clone();
    evictions.retain(|name, began| {
        let deadline = began.plus_seconds(DISRUPTION_TIMEOUT_SECONDS);
        match world.get::<Pod>(namespace, name).filter(selects) {
            Some(pod) if pod.meta.is_deleting() => return false,
            Some(_) if deadline > world.now() => {
                plan.wake_at(deadline);
                return true;
            }
            Some(pod) => {
                let budget = format!("{namespace}/{}", budget.meta.name);
                plan.warn(
                    pod,
                    "NotDeleted",
                    format!("Pod was expected by PDB {budget} to be deleted but it wasn't"),
                );
            }
            None => {}
        }
        // If the watch of pods trails, the pod could otherwise pass for healthy after its eviction.
        plan.confirm::<Pod>(Scope::object(namespace, name));
        false
    });
    evictions
}

/// Allows nothing, and leaves the last counts.
fn failed(world: &World, budget: &Object<Budget>, cause: &str, plan: &mut Plan) -> BudgetStatus {
    let mut status = BudgetStatus { disruptions_allowed: 0, ..budget.status.clone() };
    let stored = budget.status.conditions.get(DISRUPTION_ALLOWED).filter(|it| it.reason == SYNC_FAILED);
    if stored.is_some() {
        let message = format!("Failed to calculate the number of expected pods: {cause}");
        plan.warn(budget, "CalculateExpectedPodCountFailed", message);
    }
    // Which of the pods a message quotes is not worth a write.
    let same_cause = stored.filter(|it| it.message.split('"').next() == cause.split('"').next());
    set_condition(&mut status, SYNC_FAILED, same_cause.map_or(cause, |it| &it.message), world.now());
    status
}

fn set_condition(status: &mut BudgetStatus, reason: &str, message: &str, now: Time) {
    status.conditions.set(Condition {
        observed_generation: Some(status.observed_generation).filter(|generation| *generation != 0),
        ..Condition::new(DISRUPTION_ALLOWED, status.disruptions_allowed > 0, reason, message, now)
    });
}

fn announce(budget: &Object<Budget>, pods: &[&Object<Pod>], demand: &Demand, plan: &mut Plan) {
    let is_news =
        budget.status.expected_pods > 0 || budget.status.observed_generation < budget.meta.generation;
    if pods.is_empty() && is_news {
        plan.event(budget, "NoPods", "No matching pods found");
    }
    if demand.has_unmanaged_pods {
        let selector = selector_text(budget.spec.selector.as_ref());
        let message = format!(
            "Pods selected by this PodDisruptionBudget (selector: {selector}) were found to be unmanaged. \
             As a result, the status of the PDB cannot be calculated correctly, which may result in \
             undefined behavior. To account for these pods please set \".spec.minAvailable\" field of the \
             PDB to an integer value."
        );
        plan.warn(budget, "UnmanagedPods", message);
    }
}
