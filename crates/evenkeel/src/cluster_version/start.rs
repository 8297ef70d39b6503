//! `evenkeel cluster-version start`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Args, Parser};
use evenkeel_client::{Client, Connection};
use evenkeel_engine::{Election, Metrics, Options};
use evenkeel_kube_api::flags::boolean;
use evenkeel_serving::{Server, Site};
use evenkeel_version_operator::{LocalRelease, Settings};
use evenkeel_version_payload::RELEASE_FOLDER;

use super::PayloadRoot;
use crate::process;
use crate::version::{self, OperatorFlags};

/// Upstream's, which outlast the restart of a single API server.
const LEASE_DURATION: Duration = Duration::from_secs(137);
const RENEW_DEADLINE: Duration = Duration::from_secs(107);
const RETRY_PERIOD: Duration = Duration::from_secs(26);

#[derive(Args)]
pub struct Start {
    /// The release to install. It is pulled unless its files are here
    #[arg(long, value_name = "IMAGE")]
    release_image: String,
    #[command(flatten)]
    root: PayloadRoot,
    /// The cluster [default: the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve metrics, or empty for nowhere
    #[arg(long, value_name = "IP:PORT", default_value = "0.0.0.0:9099")]
    listen: String,
    /// The certificate for --listen
    #[arg(long, value_name = "FILE")]
    serving_cert_file: Option<String>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    serving_key_file: Option<String>,
    /// The oldest TLS to speak
    #[arg(long, value_name = "VERSION")]
    tls_min_version: Option<String>,
    /// Limits the cipher suites of TLS 1.2
    #[arg(long, value_name = "NAMES")]
    tls_cipher_suites: Option<String>,
    /// Unsupported: the groups are always X25519, P-256 and P-384
    #[arg(long, value_name = "IDS")]
    tls_curve_preferences: Option<String>,
    /// Run in a hosted control plane, where anybody who can reach the metrics may read them
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hypershift: bool,
    /// Has no effect, as no helper pod is run
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// Unsupported: Prometheus is always found by the name in --metrics-url
    #[arg(long, value_name = "NAME")]
    metrics_namespace: Option<String>,
    /// Unsupported, likewise
    #[arg(long, value_name = "NAME")]
    metrics_service: Option<String>,
    /// Always true
    #[arg(long, value_name = "BOOL", value_parser = boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    use_dns_for_services: Option<bool>,
    /// 4 or more also logs status writes and retries
    #[arg(short, long, value_name = "LEVEL", default_value = "0")]
    v: u8,
    #[command(flatten)]
    operator: OperatorFlags,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct ServingLine {
    #[command(flatten)]
    flags: evenkeel_serving::Flags,
}

impl Start {
    pub async fn run(self) -> Result<()> {
        process::start_logging(process::level(self.v));
        let shutdown = process::shutdown()?;
        if self.metrics_namespace.is_some()
            || self.metrics_service.is_some()
            || self.use_dns_for_services == Some(false)
        {
            tracing::warn!(
                "finding Prometheus by its Service is unsupported: the name in --metrics-url is used"
            );
        }
        if self.tls_curve_preferences.is_some() {
            tracing::warn!("--tls-curve-preferences is unsupported: X25519, P-256 and P-384 are used");
        }
        let serving = self.serving()?;
        ensure!(!self.release_image.is_empty(), "--release-image must not be empty");
        let folder = Some(self.root.payload_dir).filter(|root| root.join(RELEASE_FOLDER).is_dir());
        let local = match folder {
            Some(_) => LocalRelease { image: self.release_image, folder },
            None => version::locate(&self.release_image)?,
        };
        let settings = Settings {
            hosted: self.hypershift,
            serves_metrics: serving.is_some(),
            ..self.operator.settings(Some(local))?
        };

        // Like upstream, this must not take over whichever cluster its user last looked at.
        let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        ensure!(in_pod || self.kubeconfig.is_some(), "no cluster to talk to: pass --kubeconfig");
        let client =
            Client::connect(&Connection { kubeconfig: self.kubeconfig, ..Connection::default() }).await?;
        let options = Options::default();
        let (board, own) = (settings.board.clone(), options.metrics.clone());
        let site = Site {
            name: "cluster-version-operator",
            metrics_type: Metrics::CONTENT_TYPE,
            metrics: Box::new(move || board.text() + &own.encode()),
        };
        let _server = match serving {
            Some(flags) => Some(Server::start(&flags, site, Some(&client)).await?),
            None => None,
        };
        let mut system = version::system(settings);
        system.election = system.election.map(|election| Election {
            lease_duration: LEASE_DURATION,
            renew_deadline: RENEW_DEADLINE,
            retry_period: RETRY_PERIOD,
            ..election
        });
        let systems = vec![system];
        version::make_room_for_lease(&client, &systems).await?;
        Ok(evenkeel_engine::run(client, systems, options, shutdown).await?)
    }

    /// The same, in the flags of a Kubernetes component.
    fn serving(&self) -> Result<Option<evenkeel_serving::Flags>> {
        if self.listen.is_empty() {
            return Ok(None);
        }
        let (host, port) =
            self.listen.rsplit_once(':').context("--listen must be IP:PORT, :PORT or empty")?;
        ensure!(
            self.serving_cert_file.is_some() && self.serving_key_file.is_some(),
            "pass --serving-cert-file and --serving-key-file, or an empty --listen"
        );
        let flags = [
            ("bind-address", Some(host.trim_matches(['[', ']']))),
            ("secure-port", Some(port)),
            ("tls-cert-file", self.serving_cert_file.as_deref()),
            ("tls-private-key-file", self.serving_key_file.as_deref()),
            ("tls-min-version", self.tls_min_version.as_deref()),
            ("tls-cipher-suites", self.tls_cipher_suites.as_deref()),
            (
                "authorization-always-allow-paths",
                self.hypershift.then_some("/metrics,/healthz,/readyz,/livez"),
            ),
        ];
        let line = flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        Ok(Some(ServingLine::try_parse_from(line).context("--listen or a TLS flag is wrong")?.flags))
    }
}
