//! The command line of kube-controller-manager, and the controllers that it selects.

pub mod pflag;
mod selection;
#[cfg(test)]
mod tests;

use evenkeel_kube_api::flags::{FlagError, Gates, boolean};
use evenkeel_model::Controllers;
use pem::{EncodeConfig, LineEnding, Pem};
use selection::Selection;

/// What the controllers are wanted for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Running a cluster, whose kubeconfig trusts these certificates, in DER.
    Acting { trusted: &'a [Vec<u8>] },
    /// Planning beside another manager, whose files and timers are not ours to know.
    Observing,
}

/// The flags that choose and configure controllers.
#[derive(Clone, Debug, clap::Args)]
pub struct ControllerFlags {
    /// The controllers to run: '*' for the usual ones, 'NAME' to add one, '-NAME' to leave one out
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "*", long_help = selection::help())]
    controllers: Vec<String>,
    /// Upstream's feature gates. One that no controller reads is ignored
    #[arg(long, value_name = "GATE=BOOL", value_delimiter = ',')]
    feature_gates: Vec<String>,
    #[command(flatten)]
    replicas: evenkeel_kube_replicas::Flags,
    #[command(flatten)]
    revisions: evenkeel_kube_revisions::Flags,
    #[command(flatten)]
    batch: evenkeel_kube_batch::Flags,
    #[command(flatten)]
    cleanup: evenkeel_kube_cleanup::Flags,
    #[command(flatten)]
    networking: evenkeel_kube_networking::Flags,
    #[command(flatten)]
    nodes: evenkeel_kube_nodes::Flags,
    #[command(flatten)]
    storage: evenkeel_kube_storage::Flags,
    #[command(flatten)]
    identity: evenkeel_kube_identity::Flags,
    #[command(flatten)]
    policy: evenkeel_kube_policy::Flags,
}

impl ControllerFlags {
    /// The selected controllers. Every file that a flag names is checked here.
    pub fn controllers(&self, purpose: Purpose) -> Result<Controllers, FlagError> {
        let gates = &gates(&self.feature_gates)?;
        let openshift_config = self.revisions.openshift_config.as_deref();
        let selection = Selection::new(&self.controllers, gates, openshift_config.is_some())?;

        let mut identity = self.identity.clone();
        identity.openshift_config =
            openshift_config.map(|path| path.display().to_string()).unwrap_or_default();
        match purpose {
            Purpose::Acting { trusted } => identity.kubeconfig_ca = bundle(trusted),
            Purpose::Observing => identity.observing = true,
        }
        let mut controllers = [
            evenkeel_kube_replicas::controllers(&self.replicas, gates)?,
            evenkeel_kube_revisions::controllers(&self.revisions, gates)?,
            evenkeel_kube_batch::controllers(&self.batch, gates)?,
            evenkeel_kube_cleanup::controllers(&self.cleanup, gates)?,
            evenkeel_kube_networking::controllers(&self.networking, gates)?,
            evenkeel_kube_nodes::controllers(&self.nodes, gates)?,
            evenkeel_kube_storage::controllers(&self.storage, gates)?,
            evenkeel_kube_identity::controllers(&identity, gates)?,
            evenkeel_kube_policy::controllers(&self.policy, gates)?,
        ]
        .concat();
        controllers.retain(|controller| selection.includes(controller.identity().name));
        Ok(controllers)
    }
}

fn gates(settings: &[String]) -> Result<Gates, FlagError> {
    let mut gates = Gates::default();
    for setting in settings.iter().map(|setting| setting.trim()).filter(|setting| !setting.is_empty()) {
        let pair = setting.strip_prefix("kube:").unwrap_or(setting).split_once('=');
        let (name, enabled) = pair
            .and_then(|(name, value)| Some((name.trim(), boolean(value.trim()).ok()?)))
            .filter(|(name, _)| !name.is_empty() && !name.contains(':'))
            .ok_or_else(|| {
                FlagError(format!("--feature-gates: expected GATE=true or GATE=false, not {setting:?}"))
            })?;
        if ["AllAlpha", "AllBeta"].contains(&name) {
            tracing::warn!("the feature gate {name} is unsupported and has no effect: name each gate");
        }
        gates.0.insert(name.to_owned(), enabled);
    }
    Ok(gates)
}

fn bundle(certificates: &[Vec<u8>]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    certificates.iter().map(|der| pem::encode_config(&Pem::new("CERTIFICATE", der.clone()), config)).collect()
}
