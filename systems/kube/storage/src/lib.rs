//! Volumes, their claims and attachments, and resource claims.

mod attach;
mod binder;
mod disk;
mod ephemeral;
mod expander;
mod migration;
mod pods;
mod protection;
mod resource_claim;
mod selinux;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod views;

use std::sync::Arc;

use clap::ArgAction;
use evenkeel_kube_api::flags::{FlagError, Gates, boolean};
use evenkeel_model::Controllers;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Hand claims that no volume fits to their class's provisioner
    #[arg(long, default_value = "true", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_dynamic_provisioning: bool,

    /// Never detach a mounted volume from an unready node, unless the node is tainted out-of-service
    #[arg(long, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    disable_force_detach_on_timeout: bool,

    #[command(flatten)]
    recycler: binder::RecyclerFlags,
}

pub fn controllers(flags: &Flags, _gates: &Gates) -> Result<Controllers, FlagError> {
    Ok(vec![
        Arc::new(binder::Claims { provisions: flags.enable_dynamic_provisioning }),
        Arc::new(binder::Volumes { recycler: binder::Recycler::new(&flags.recycler)? }),
        Arc::new(attach::Attacher),
        Arc::new(attach::NodeVolumes { forces_on_timeout: !flags.disable_force_detach_on_timeout }),
        Arc::new(attach::AttachWaits),
        Arc::new(expander::Expander),
        Arc::new(protection::Protector(protection::ClaimProtection)),
        Arc::new(protection::Protector(protection::VolumeProtection)),
        Arc::new(protection::Protector(protection::AttributesClassProtection)),
        Arc::new(ephemeral::EphemeralVolumes),
        Arc::new(selinux::SeLinuxWarnings),
        Arc::new(resource_claim::PodClaims),
        Arc::new(resource_claim::Reservations),
    ])
}
