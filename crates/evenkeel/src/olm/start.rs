//! `evenkeel olm start`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgAction, Args};
use evenkeel_client::{Client, Connection};
use evenkeel_engine::Options;
use evenkeel_kube_api::flags::boolean;

use super::OlmFlags;
use crate::process;

#[derive(Args)]
pub struct Start {
    /// The cluster [default: the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The same as --global-catalog-namespace
    #[arg(long, value_name = "NAME", conflicts_with = "global_catalog_namespace")]
    namespace: Option<String>,
    /// The certificate for --olm-listen [default: a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<String>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<String>,
    /// The CAs of those who may read the metrics with a certificate [default: the cluster's]
    #[arg(long, value_name = "FILE")]
    client_ca: Option<String>,
    /// One more ClusterOperator to report on
    #[arg(long = "writePackageServerStatusName", value_name = "NAME")]
    package_server_status: Option<String>,
    /// Also log status writes and retries
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    debug: bool,
    /// Has no effect: nothing is resynced, and no helper pod is run
    #[arg(long, value_name = "VALUE", visible_aliases = ["opmImage", "util-image", "configmapServerImage"])]
    interval: Vec<String>,
    /// Has no effect
    #[arg(long, value_name = "BOOL", visible_alias = "set-workload-user-id", value_parser = boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    profiling: Vec<bool>,
    #[command(flatten)]
    flags: OlmFlags,
}

impl Start {
    pub async fn run(self) -> Result<()> {
        process::start_logging(process::level(if self.debug { 4 } else { 0 }));
        let (shutdown, mut flags) = (process::shutdown()?, self.flags);
        flags.global_catalog_namespace = self.namespace.unwrap_or(flags.global_catalog_namespace);
        flags.write_status_name.extend(self.package_server_status);
        let files = [
            ("tls-cert-file", self.tls_cert),
            ("tls-private-key-file", self.tls_key),
            ("client-ca-file", self.client_ca),
        ];
        flags.serving =
            files.into_iter().filter_map(|(flag, file)| Some(format!("--{flag}={}", file?))).collect();
        if !flags.serving.is_empty() && !flags.listens() {
            tracing::warn!("nothing is served: the TLS flags need --olm-listen");
        }
        let system = flags.system()?;

        // This must not take over whichever cluster its user last looked at.
        let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        ensure!(in_pod || self.kubeconfig.is_some(), "no cluster to talk to: pass --kubeconfig");
        let client =
            Client::connect(&Connection { kubeconfig: self.kubeconfig, ..Connection::default() }).await?;
        let options = Options::default();
        let _server = flags.serve(&client, &options).await?;
        Ok(evenkeel_engine::run(client, vec![system], options, shutdown).await?)
    }
}
