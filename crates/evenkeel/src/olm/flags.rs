//! The olm system's flags, and its port.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser};
use evenkeel_client::Client;
use evenkeel_engine::{Election, Metrics, Options, System};
use evenkeel_kube_api::flags::duration;
use evenkeel_olm_controllers::{Endpoint, INSTALLER_NAME, Route, Settings};
use evenkeel_olm_packages::Packages;
use evenkeel_olm_sources::Board;
use evenkeel_serving::{Resources, Server, Site};

#[derive(Args)]
pub struct OlmFlags {
    /// The namespace whose catalogs every namespace sees
    #[arg(long, value_name = "NAME", default_value = "olm")]
    pub(super) global_catalog_namespace: String,
    /// Act only in these namespaces [default: all]
    #[arg(long, alias = "watchedNamespaces", value_name = "NAMES", value_delimiter = ',')]
    watched_namespaces: Vec<String>,
    /// Namespaces that get copies of CSVs even if the OLMConfig turns those off
    #[arg(long, alias = "protectedCopiedCSVNamespaces", value_name = "NAMES", value_delimiter = ',')]
    protected_copied_csv_namespaces: Vec<String>,
    /// Logins for every namespace's catalogs, used if the Secret exists. Empty for none
    #[arg(long, value_name = "NAMESPACE/NAME", default_value = "openshift-config/pull-secret")]
    cluster_pull_secret: String,
    /// When a Subscription says that its bundles are overdue. The pull goes on
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    bundle_unpack_timeout: Duration,
    /// How long a step may be refused before its InstallPlan fails
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    install_plan_retry_timeout: Duration,
    /// How long an installed operator may be unhealthy before its CSV fails
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    unhealthy_operator_grace: Duration,
    /// The ClusterOperators to report on. The first says whether OpenShift may be upgraded
    #[arg(long, alias = "writeStatusName", value_name = "NAMES", value_delimiter = ',')]
    pub(super) write_status_name: Vec<String>,
    /// Where to serve health, metrics and PackageManifests over HTTPS [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    olm_listen: Option<SocketAddr>,
    /// Register PackageManifests with the API server, which reaches --olm-listen at this host name
    #[arg(long, value_name = "HOST", requires = "olm_listen")]
    packages_host: Option<String>,
    /// The same, through a Service that has the port of --olm-listen
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "olm_listen", conflicts_with = "packages_host")]
    packages_service: Option<String>,
    /// Further flags for the port, as a Kubernetes component takes them.
    #[arg(skip)]
    pub(super) serving: Vec<String>,
    #[arg(skip)]
    board: Board,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct ServingLine {
    #[command(flatten)]
    flags: evenkeel_serving::Flags,
}

/// For an API server on this machine.
pub fn loopback_flags() -> Result<[String; 2]> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    Ok([format!("--olm-listen={address}"), "--packages-host=localhost".to_owned()])
}

fn namespaced(flag: &str, text: &str) -> Result<(String, String)> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts
        .map(|(namespace, name)| (namespace.to_owned(), name.to_owned()))
        .with_context(|| format!("{flag} must be NAMESPACE/NAME"))
}

impl OlmFlags {
    pub fn listens(&self) -> bool {
        self.olm_listen.is_some()
    }

    fn route(&self) -> Result<Option<Route>> {
        let service =
            self.packages_service.as_deref().map(|it| namespaced("--packages-service", it)).transpose()?;
        let service = service.map(|(namespace, name)| Route::Service { namespace, name });
        Ok(service.or(self.packages_host.clone().map(Route::Host)))
    }

    pub fn system(&self) -> Result<System> {
        ensure!(self.olm_listen.is_none_or(|it| it.port() != 0), "--olm-listen needs a port other than 0");
        let named = |names: &[String]| names.iter().filter(|it| !it.is_empty()).cloned().collect();
        let secret = Some(&self.cluster_pull_secret).filter(|it| !it.is_empty());
        let settings = Settings {
            global_namespace: self.global_catalog_namespace.clone(),
            watched_namespaces: named(&self.watched_namespaces),
            protected_namespaces: named(&self.protected_copied_csv_namespaces),
            cluster_pull_secret: secret.map(|it| namespaced("--cluster-pull-secret", it)).transpose()?,
            unpack_timeout: self.bundle_unpack_timeout,
            retry_timeout: self.install_plan_retry_timeout,
            unhealthy_grace: self.unhealthy_operator_grace,
            status_names: named(&self.write_status_name),
            release_version: std::env::var("RELEASE_VERSION").unwrap_or_default(),
            is_serving: self.listens(),
            packages: self
                .route()?
                .zip(self.olm_listen)
                .map(|(route, address)| Endpoint { route, port: address.port() }),
            board: self.board.clone(),
        };
        // Upstream holds no lease, so there is none to share with it.
        let election = Some(Election::new("kube-system", "evenkeel-olm"));
        Ok(System {
            name: super::SYSTEM,
            controllers: evenkeel_olm_controllers::controllers(settings),
            election,
        })
    }

    pub async fn serve(&self, client: &Client, options: &Options) -> Result<Option<Server>> {
        let Some(address) = self.olm_listen else { return Ok(None) };
        let line = [format!("--bind-address={}", address.ip()), format!("--secure-port={}", address.port())];
        let flags = ServingLine::try_parse_from(line.iter().chain(&self.serving))
            .context("a TLS flag is wrong")?
            .flags;
        let (board, own) = (self.board.clone(), options.metrics.clone());
        let help = "Steps of InstallPlans that the API server warned of";
        own.register("installplan_warnings", help, own.warnings(INSTALLER_NAME));
        let site = Site {
            name: "olm",
            metrics_type: Metrics::CONTENT_TYPE,
            metrics: Box::new(move || board.metrics() + &own.encode()),
        };
        let packages = self.route()?.map(|route| -> Arc<dyn Resources> {
            let service = route.service();
            Arc::new(Packages {
                board: self.board.clone(),
                global_namespace: self.global_catalog_namespace.clone(),
                server_name: format!("{}.{}.svc", service.name, service.namespace),
            })
        });
        Server::start_with(&flags, site, Some(client), packages).await.map(Some)
    }
}
