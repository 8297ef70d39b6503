//! Why a budget allows no eviction.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan, Stored};

use super::budget::{Budget, BudgetStatus};
use super::demand::Demand;
use super::is_healthy;

const MOST_PODS_NAMED: usize = 5;

pub fn explain(
    budget: &Object<Budget>,
    status: &BudgetStatus,
    pods: &[&Object<Pod>],
    demand: &Demand,
    plan: &mut Plan,
) {
    if status.disruptions_allowed > 0 || pods.is_empty() {
        return;
    }
    let BudgetStatus { current_healthy, desired_healthy, expected_pods, .. } = *status;
    let edit = edit_command(budget);
    if expected_pods <= 0 {
        let cause = match (&budget.spec.min_available, &budget.spec.max_unavailable) {
            (None, None) => "it has neither minAvailable nor maxUnavailable",
            _ if demand.has_unmanaged_pods => "its pods have no controller to say how many there should be",
            // The workloads are scaled to zero, and their last pods are on their way out.
            _ => return,
        };
        let advice = format!("Set minAvailable to a number ({edit}).");
        return plan.blocked(
            "BudgetExpectsNoPods",
            budget.key(),
            format!("it allows no eviction: {cause}"),
            advice,
        );
    }
    if desired_healthy >= expected_pods {
        let message = format!(
            "it allows no eviction even with every pod healthy: it needs {desired_healthy} of {expected_pods}"
        );
        let advice =
            format!("Run more replicas, or loosen the budget ({edit}). Until then, drains will hang.");
        plan.blocked("BudgetTooStrict", budget.key(), message, advice);
    }
    let shortage =
        format!("it allows no eviction with {current_healthy} healthy pods and {desired_healthy} needed");
    for pod in pods.iter().filter(|pod| !is_healthy(pod, &status.disrupted_pods)).take(MOST_PODS_NAMED) {
        if pod.is_ready() || pod.meta.is_deleting() {
            plan.wait_for(pod.key(), format!("{shortage}; this one is leaving"));
        } else {
            plan.wait_for(pod.key(), format!("{shortage}; this one is not ready"));
        }
    }
    if i32::try_from(pods.len()).is_ok_and(|present| present < expected_pods) {
        for workload in demand.sizes.keys() {
            plan.wait_for(
                workload.clone(),
                format!("{shortage}; only {} of {expected_pods} exist", pods.len()),
            );
        }
    }
}

pub fn explain_failure(budget: &Object<Budget>, cause: &str, plan: &mut Plan) {
    let message = format!("it allows no eviction because the number of expected pods is unknown: {cause}");
    let advice = format!(
        "Set minAvailable to a number, or select only pods whose controller can be scaled ({}).",
        edit_command(budget)
    );
    plan.blocked("BudgetCannotCount", budget.key(), message, advice);
}

fn edit_command(budget: &Object<Budget>) -> String {
    format!("kubectl edit pdb {} -n {}", budget.meta.name, budget.meta.namespace)
}
