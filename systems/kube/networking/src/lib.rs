//! Endpoints, EndpointSlices and Service ranges.

mod api;
mod backends;
mod endpoints;
#[cfg(test)]
mod fixtures;
mod mirroring;
mod pace;
mod packing;
mod service_cidr;
mod slices;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The most endpoints to put in one EndpointSlice
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_endpoints_per_slice: u16,

    /// The most addresses to mirror from one subset of an Endpoints
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=1000))]
    mirroring_max_endpoints_per_subset: u16,
}

pub fn controllers(flags: &Flags, gates: &Gates) -> Result<Controllers, FlagError> {
    Ok(vec![
        Arc::new(endpoints::EndpointsController),
        Arc::new(slices::SliceController {
            capacity: flags.max_endpoints_per_slice.into(),
            knows_prefer_same: gates.enabled("PreferSameTrafficDistribution", true),
        }),
        Arc::new(mirroring::MirroringController {
            per_subset: flags.mirroring_max_endpoints_per_subset.into(),
        }),
        Arc::new(service_cidr::ServiceCidrController),
    ])
}
