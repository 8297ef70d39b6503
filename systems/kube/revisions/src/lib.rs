//! StatefulSets and DaemonSets, which keep their history in ControllerRevisions.

mod backoff;
mod daemon_set;
mod history;
mod stateful_set;
#[cfg(test)]
mod testing;

use std::path::PathBuf;
use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;

use crate::daemon_set::{DaemonSets, ProjectSelectors};
use crate::stateful_set::StatefulSets;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// OpenShift's configuration. With it, DaemonSets obey the node selectors of their namespaces.
    #[arg(long, value_name = "FILE")]
    pub openshift_config: Option<PathBuf>,
}

pub fn controllers(flags: &Flags, gates: &Gates) -> Result<Controllers, FlagError> {
    let projects = flags.openshift_config.as_deref().map(ProjectSelectors::read).transpose()?;
    Ok(vec![
        Arc::new(StatefulSets { honours_max_unavailable: gates.enabled("MaxUnavailableStatefulSet", false) }),
        Arc::new(DaemonSets { projects }),
    ])
}
