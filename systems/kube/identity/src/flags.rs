//! The flags of these controllers. An empty path means no file.

use std::time::Duration;

use evenkeel_kube_api::flags::{FlagError, duration};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The CA bundle that pods get for the API server [default: the kubeconfig's]
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) root_ca_file: String,
    /// The key that signs the tokens in Secrets. Without it, none is filled in
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) service_account_private_key_file: String,
    /// How long a generated token Secret goes unused before it is invalidated, and again before it is deleted
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = duration)]
    pub(crate) legacy_service_account_token_clean_up_period: Duration,
    /// The longest life of a signed certificate
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = duration)]
    pub(crate) cluster_signing_duration: Duration,
    /// The CA of all four signers
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_cert_file: String,
    /// The key of all four signers
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_key_file: String,
    /// The CA of kubernetes.io/kube-apiserver-client
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_kube_apiserver_client_cert_file: String,
    /// The key of kubernetes.io/kube-apiserver-client
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_kube_apiserver_client_key_file: String,
    /// The CA of kubernetes.io/kube-apiserver-client-kubelet
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_kubelet_client_cert_file: String,
    /// The key of kubernetes.io/kube-apiserver-client-kubelet
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_kubelet_client_key_file: String,
    /// The CA of kubernetes.io/kubelet-serving
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_kubelet_serving_cert_file: String,
    /// The key of kubernetes.io/kubelet-serving
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_kubelet_serving_key_file: String,
    /// The CA of kubernetes.io/legacy-unknown
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_legacy_unknown_cert_file: String,
    /// The key of kubernetes.io/legacy-unknown
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) cluster_signing_legacy_unknown_key_file: String,
    /// What the kubeconfig trusts, in PEM. It stands in for `--root-ca-file`.
    #[arg(skip)]
    pub kubeconfig_ca: String,
    /// Whether another manager runs the cluster. What it has published may then rightly differ
    /// from `kubeconfig_ca`, and its cleaners get the time that they take to come round.
    #[arg(skip)]
    pub observing: bool,
    /// The value of `--openshift-config`.
    #[arg(skip)]
    pub openshift_config: String,
}

/// Reads and parses the file that a flag names.
pub fn read_file<T>(
    flag: &str,
    path: &str,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, FlagError> {
    let parsed = std::fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes));
    parsed.map_err(|why| FlagError(format!("--{flag} {path}: {why}")))
}
