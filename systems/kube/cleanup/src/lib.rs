//! Garbage collection of dependents, namespaces and pods.

#[cfg(test)]
mod fixtures;
mod garbage;
mod kinds;
mod namespace;
mod pods;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates, boolean};
use evenkeel_model::Controllers;

/// How many objects a wait names before it stops.
const NAMED_IN_WAITS: usize = 5;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Collect objects whose owners are gone. Must equal the API server's flag of this name
    #[arg(long, default_value = "true", value_parser = boolean, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_garbage_collector: bool,

    /// How many finished pods to keep. Zero or less keeps them all
    #[arg(long, default_value_t = 12_500, allow_negative_numbers = true)]
    terminated_pod_gc_threshold: i32,
}

pub fn controllers(flags: &Flags, gates: &Gates) -> Result<Controllers, FlagError> {
    let mut controllers: Controllers = vec![
        Arc::new(namespace::NamespaceDeletion),
        Arc::new(pods::StrandedPods {
            tracks_generation: gates.enabled("PodObservedGenerationTracking", true),
        }),
    ];
    if let Ok(kept @ 1..) = flags.terminated_pod_gc_threshold.try_into() {
        controllers.push(Arc::new(pods::FinishedPods { kept }));
    }
    if flags.enable_garbage_collector {
        controllers.push(Arc::new(garbage::GarbageCollector));
    }
    Ok(controllers)
}
