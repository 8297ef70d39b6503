//! `evenkeel controller-manager`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, Args};
use evenkeel_client::{Client, Connection};
use evenkeel_engine::{Election, Options, Rate, System};
use evenkeel_kube_manager::ControllerFlags;

use crate::process;

#[derive(Args)]
#[command(args_override_self = true)]
pub struct ControllerManager {
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    #[arg(long, default_value = "true", num_args = 0..=1, default_missing_value = "true", action = ArgAction::Set)]
    leader_elect: bool,
    #[arg(long, default_value = "false", num_args = 0..=1, default_missing_value = "true", action = ArgAction::Set)]
    use_service_account_credentials: bool,
    #[arg(long, value_parser = ["0"])]
    secure_port: Option<String>,
    #[arg(long)]
    kube_api_qps: Option<f64>,
    #[arg(long, default_value = "30")]
    kube_api_burst: u32,
    #[arg(short, long, default_value = "0")]
    v: u8,
    #[command(flatten)]
    controllers: ControllerFlags,
}

impl ControllerManager {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        process::start_logging(process::level(self.v));
        let shutdown = process::shutdown()?;
        let client =
            Client::connect(&Connection { kubeconfig: self.kubeconfig, ..Connection::default() }).await?;
        let system = System {
            name: "kube",
            controllers: self.controllers.controllers(&Default::default())?,
            election: self.leader_elect.then(|| Election::new("kube-system", "kube-controller-manager")),
        };
        let options = Options {
            account_credentials: self.use_service_account_credentials,
            rate: self.kube_api_qps.map(|per_second| Rate { per_second, burst: self.kube_api_burst }),
            field_manager: "kube-controller-manager",
            ..Options::default()
        };
        evenkeel_engine::run(client, vec![system], options, shutdown).await?;
        Ok(ExitCode::SUCCESS)
    }
}
