//! Quota, disruption budgets, autoscaling and admission policy status.

mod quota;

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
}

pub fn controllers(flags: &Flags, _gates: &Gates) -> Result<Controllers, FlagError> {
    Ok(vec![Arc::new(quota::Quotas::new(flags.resource_quota_sync_period))])
}
