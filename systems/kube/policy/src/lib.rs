//! Quota, disruption budgets, autoscaling and admission policy status.

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {}

pub fn controllers(_flags: &Flags, _gates: &Gates) -> Result<Controllers, FlagError> {
    Ok(Vec::new())
}
