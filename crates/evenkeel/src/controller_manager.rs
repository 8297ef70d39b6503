//! `evenkeel controller-manager`, which is also what runs under the name `kube-controller-manager`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ArgAction, Args, Command, FromArgMatches};
use evenkeel_client::{Client, Connection};
use evenkeel_engine::{Election, Metrics, Options, Rate, System};
use evenkeel_kube_api::flags::{boolean, duration};
use evenkeel_kube_manager::{ControllerFlags, Purpose, pflag};
use evenkeel_serving::{Server, Site};

use crate::process;

const UPSTREAM: &str = "kube-controller-manager";

/// Stand in for kube-controller-manager. Its flags that are not listed here are accepted too.
#[derive(Args)]
pub struct ControllerManager {
    /// The cluster and the manager's credentials [default: the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The API server's address, if not the kubeconfig's
    #[arg(long, value_name = "URL")]
    master: Option<String>,
    /// Have each controller write as its own ServiceAccount in kube-system
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    use_service_account_credentials: bool,
    /// Writes a second for each controller [default: as many as the API server takes]
    #[arg(long, value_name = "RATE")]
    kube_api_qps: Option<f64>,
    /// How many writes may go at once, under --kube-api-qps
    #[arg(long, value_name = "COUNT", default_value = "30")]
    kube_api_burst: u32,
    /// 4 or more also logs status writes and retries
    #[arg(short, long, value_name = "LEVEL", default_value = "0")]
    v: u8,
    /// Print the version
    #[arg(long, value_name = "FORM", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    version: Option<String>,
    #[command(flatten, next_help_heading = "Leader election")]
    election: ElectionFlags,
    #[command(flatten, next_help_heading = "Health checks and metrics")]
    serving: evenkeel_serving::Flags,
    #[command(flatten, next_help_heading = "Controllers")]
    controllers: ControllerFlags,
    #[arg(skip)]
    unsupported: Vec<&'static str>,
}

#[derive(Args)]
struct ElectionFlags {
    /// Act only while holding the lease
    #[arg(long, value_name = "BOOL", default_value = "true", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal before it exits
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    leader_elect_renew_deadline: Duration,
    /// How often the lease is renewed, or tried for
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    leader_elect_retry_period: Duration,
    /// The kind of the lock
    #[arg(long, value_name = "KIND", default_value = "leases")]
    leader_elect_resource_lock: String,
    /// The lease's name
    #[arg(long, value_name = "NAME", default_value = UPSTREAM)]
    leader_elect_resource_name: String,
    /// The lease's namespace
    #[arg(long, value_name = "NAME", default_value = "kube-system")]
    leader_elect_resource_namespace: String,
}

impl ElectionFlags {
    fn election(self) -> Result<Option<Election>> {
        if !self.leader_elect {
            return Ok(None);
        }
        let election = Election {
            namespace: self.leader_elect_resource_namespace,
            name: self.leader_elect_resource_name,
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        ensure!(self.leader_elect_resource_lock == "leases", "--leader-elect-resource-lock must be leases");
        ensure!(
            !election.name.is_empty() && !election.namespace.is_empty(),
            "--leader-elect-resource-name and --leader-elect-resource-namespace must not be empty"
        );
        ensure!(
            election.lease_duration > election.renew_deadline,
            "--leader-elect-lease-duration must exceed --leader-elect-renew-deadline, or two could lead at once"
        );
        ensure!(
            !election.retry_period.is_zero() && election.renew_deadline > election.retry_period,
            "--leader-elect-retry-period must be above zero and below --leader-elect-renew-deadline"
        );
        Ok(Some(election))
    }
}

impl ControllerManager {
    /// Reads the command line by upstream's rules, if it is meant for this. Exits if it is wrong.
    pub fn if_invoked() -> Option<Box<Self>> {
        let mut arguments = std::env::args_os();
        let name = if Path::new(&arguments.next()?).file_name() == Some(OsStr::new(UPSTREAM)) {
            UPSTREAM
        } else {
            (arguments.next()? == "controller-manager").then_some("evenkeel controller-manager")?
        };
        let parsed = pflag::parse(Self::augment_args(Command::new(name)), arguments).and_then(|parsed| {
            Ok(Self { unsupported: parsed.unsupported, ..Self::from_arg_matches(&parsed.matches)? })
        });
        Some(Box::new(parsed.unwrap_or_else(|error| error.exit())))
    }

    pub async fn run(self) -> Result<ExitCode> {
        if self.version.is_some_and(|form| boolean(&form) != Ok(false)) {
            println!("evenkeel {}, standing in for {UPSTREAM} 1.34", env!("CARGO_PKG_VERSION"));
            return Ok(ExitCode::SUCCESS);
        }
        process::start_logging(process::level(self.v));
        let shutdown = process::shutdown()?;
        for flag in self.unsupported {
            tracing::warn!("--{flag} is unsupported and has no effect");
        }
        let election = self.election.election()?;

        // Like upstream, this must not take over whichever cluster its user last looked at.
        let in_pod = self.kubeconfig.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        ensure!(
            in_pod || self.kubeconfig.is_some() || self.master.is_some(),
            "no cluster to talk to: pass --kubeconfig"
        );
        let connection = Connection {
            kubeconfig: self.kubeconfig,
            server: self.master,
            context: None,
            ignores_user: true,
        };
        let client = Client::connect(&connection).await?;
        let controllers =
            self.controllers.controllers(Purpose::Acting { trusted: client.root_certificates() })?;

        let limit = self.kube_api_qps.filter(|per_second| *per_second > 0.0 && per_second.is_finite());
        let options = Options {
            account_credentials: self.use_service_account_credentials,
            rate: limit.map(|per_second| Rate { per_second, burst: self.kube_api_burst.max(1) }),
            field_manager: UPSTREAM,
            ..Options::default()
        };
        let metrics = options.metrics.clone();
        let site = Site {
            name: UPSTREAM,
            metrics_type: Metrics::CONTENT_TYPE,
            metrics: Box::new(move || metrics.encode()),
        };
        let _server = Server::start(&self.serving, site, in_pod.then_some(&client)).await?;
        evenkeel_engine::run(client, vec![System { name: "kube", controllers, election }], options, shutdown)
            .await?;
        Ok(ExitCode::SUCCESS)
    }
}
