//! `evenkeel run`.

use std::process::ExitCode;

use clap::{ArgAction, Args};
use evenkeel_client::Client;
use evenkeel_engine::Options;
use evenkeel_kube_manager::Purpose;

use crate::systems::{ClusterFlags, SystemFlags};
use crate::{process, version};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Act only while holding the lease of the program that is replaced
    #[arg(long, default_value = "true", num_args = 0..=1, default_missing_value = "true", action = ArgAction::Set)]
    leader_elect: bool,
    /// Have each controller write as its own ServiceAccount in kube-system
    #[arg(long, default_value = "false", num_args = 0..=1, default_missing_value = "true", action = ArgAction::Set)]
    use_service_account_credentials: bool,
    /// 4 or more also logs status writes and retries
    #[arg(short, long = "verbosity", value_name = "LEVEL", default_value = "0")]
    verbosity: u8,
    #[command(flatten)]
    systems: SystemFlags,
}

impl Run {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        process::start_logging(process::level(self.verbosity));
        let shutdown = process::shutdown()?;
        let client = Client::connect(&self.cluster.connection()).await?;
        let mut systems = self.systems.systems(Purpose::Acting { trusted: client.root_certificates() })?;
        for system in &mut systems {
            system.election.take_if(|_| !self.leader_elect);
        }
        version::make_room_for_lease(&client, &systems).await?;
        let options =
            Options { account_credentials: self.use_service_account_credentials, ..Options::default() };
        let _server = self.systems.olm.serve(&client, &options).await?;
        evenkeel_engine::run(client, systems, options, shutdown).await?;
        Ok(ExitCode::SUCCESS)
    }
}
