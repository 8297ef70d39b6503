//! Quota, disruption budgets, autoscaling and admission policy status.

mod admission_policy;
mod autoscaler;
mod disruption;
mod messages;
mod quota;
mod scale;

use std::sync::Arc;
use std::time::Duration;

use evenkeel_kube_api::flags::{FlagError, Gates, duration};
use evenkeel_model::Controllers;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Shortens the 10 s for which a quota keeps the charge for an object that has not appeared.
    #[arg(long, default_value = "5m", value_parser = duration)]
    resource_quota_sync_period: Duration,
    /// How often an autoscaler reads its metrics.
    #[arg(long, default_value = "15s", value_parser = duration)]
    horizontal_pod_autoscaler_sync_period: Duration,
    /// How far a metric may be from its target, as a share of it, without causing a change.
    #[arg(long, default_value = "0.1")]
    horizontal_pod_autoscaler_tolerance: f64,
    /// How long a recommendation keeps an autoscaler from scaling below it.
    #[arg(long, default_value = "5m", value_parser = duration)]
    horizontal_pod_autoscaler_downscale_stabilization: Duration,
    /// How long after a pod starts its CPU samples count only if they were taken while it was ready.
    #[arg(long, default_value = "5m", value_parser = duration)]
    horizontal_pod_autoscaler_cpu_initialization_period: Duration,
    /// A pod that became unready this soon after it started counts as never having been ready.
    #[arg(long, default_value = "30s", value_parser = duration)]
    horizontal_pod_autoscaler_initial_readiness_delay: Duration,
}

pub fn controllers(flags: &Flags, gates: &Gates) -> Result<Controllers, FlagError> {
    let autoscaling = autoscaler::Settings {
        period: flags.horizontal_pod_autoscaler_sync_period,
        tolerance: flags.horizontal_pod_autoscaler_tolerance,
        reads_own_tolerance: gates.enabled("HPAConfigurableTolerance", false),
        downscale_stabilization: flags.horizontal_pod_autoscaler_downscale_stabilization,
        cpu_initialization_period: flags.horizontal_pod_autoscaler_cpu_initialization_period,
        initial_readiness_delay: flags.horizontal_pod_autoscaler_initial_readiness_delay,
    };
    if autoscaling.period.is_zero() {
        return Err(FlagError("--horizontal-pod-autoscaler-sync-period must be more than 0".to_owned()));
    }
    if !(0.0..f64::INFINITY).contains(&autoscaling.tolerance) {
        return Err(FlagError(
            "--horizontal-pod-autoscaler-tolerance must be a number, 0 or more".to_owned(),
        ));
    }
    Ok(vec![
        Arc::new(quota::Quotas::new(flags.resource_quota_sync_period)),
        Arc::new(disruption::Budgets),
        Arc::new(disruption::StaleConditions),
        Arc::new(autoscaler::Autoscalers(autoscaling)),
        Arc::new(admission_policy::PolicyStatus),
    ])
}
