//! Jobs and CronJobs.

mod cron_job;
mod expiry;
mod job;
#[cfg(test)]
mod testing;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;
use jiff::tz::TimeZone;

use crate::cron_job::CronJobs;
use crate::expiry::Expiry;
use crate::job::{Jobs, Orphans};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {}

pub fn controllers(_flags: &Flags, gates: &Gates) -> Result<Controllers, FlagError> {
    let honours_managed_by = gates.enabled("JobManagedBy", true);
    Ok(vec![
        Arc::new(Jobs { honours_managed_by }),
        Arc::new(Orphans { honours_managed_by }),
        Arc::new(CronJobs { local_zone: TimeZone::try_system().unwrap_or(TimeZone::UTC) }),
        Arc::new(Expiry),
    ])
}
