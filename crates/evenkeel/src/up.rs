//! `evenkeel up`: a sandbox's servers, the controllers and the simulation, in the foreground.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser, ValueEnum};
use evenkeel_client::{Client, Connection};
use evenkeel_engine::System;
use evenkeel_sandbox::{Binaries, ControlPlane, Failure, Pki, find_on_path, simulation};
use tokio::sync::{oneshot, watch};
use tracing::Level;

use crate::olm;
use crate::systems::{SystemFlags, SystemName};
use crate::{process, version};

const SERVER_CHECK_PERIOD: Duration = Duration::from_millis(250);
/// Admission refuses pods until this exists.
const DEFAULT_ACCOUNT: &str = "/api/v1/namespaces/default/serviceaccounts/default";

#[derive(Args)]
pub struct Up {
    /// Where the cluster is kept: a new or empty folder, or one from an earlier `up`
    #[arg(long, default_value = ".evenkeel")]
    dir: PathBuf,
    /// How many simulated nodes there are
    #[arg(long, value_name = "N", default_value = "3")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(simulation::MAX_NODES)))]
    nodes: u32,
    /// The systems to run
    #[arg(long, value_delimiter = ',', default_value = "kube")]
    systems: Vec<SystemName>,
    /// The release that the version system installs: a folder or an image
    #[arg(long, value_name = "DIR|IMAGE")]
    release: Option<String>,
    /// 1 or more logs changes; 4 or more also status writes and retries
    #[arg(short, long = "verbosity", value_name = "LEVEL", default_value = "0")]
    verbosity: u8,
    /// Flags for the controllers, as `evenkeel run` takes them
    #[arg(last = true, value_name = "CONTROLLER FLAGS")]
    controller_flags: Vec<String>,
}

#[derive(Parser)]
#[command(name = "evenkeel up --", no_binary_name = true, args_override_self = true)]
struct ControllerLine {
    #[command(flatten)]
    flags: SystemFlags,
}

impl Up {
    pub async fn run(self) -> Result<ExitCode> {
        process::start_logging(if self.verbosity == 0 {
            Level::WARN
        } else {
            process::level(self.verbosity)
        });
        let mut shutdown = pin!(process::shutdown()?);
        // A mistyped flag should not cost a start.
        self.system_flags(Vec::new()).observers()?;

        let options = evenkeel_sandbox::Options { dir: self.dir.clone(), ..Default::default() };
        let starting = in_background(move || {
            let binaries = Binaries::locate()?;
            eprintln!("Starting etcd, kube-apiserver and kube-scheduler in {}", options.dir.display());
            Ok((Arc::new(ControlPlane::start(&binaries, options)?), binaries.kubectl))
        });
        let (plane, kubectl) = tokio::select! {
            started = starting => started?,
            () = &mut shutdown => return Ok(ExitCode::SUCCESS),
        };

        let outcome = tokio::select! {
            outcome = self.run_controllers(&plane, shutdown) => outcome,
            Err(error) = self.announce(plane.clone(), &kubectl) => Err(error),
            failure = first_failure(&plane) => Err(failure.into()),
        };
        // A controller's complaint about a dead server says less than the server did.
        let outcome = outcome.map_err(|error| plane.failure().map_or(error, Into::into));
        plane.stop();
        outcome?;
        say(&format!("\nStopped. The cluster is kept in {}", plane.dir().display()));
        Ok(ExitCode::SUCCESS)
    }

    /// The user's flags come last, and so override `defaults`. Exits on one that is wrong.
    fn system_flags(&self, defaults: Vec<String>) -> SystemFlags {
        let names = self.systems.iter().filter_map(ValueEnum::to_possible_value);
        let systems = names.map(|name| format!("--systems={}", name.get_name()));
        let systems = systems.chain(self.release.iter().map(|release| format!("--release={release}")));
        ControllerLine::parse_from(systems.chain(defaults).chain(self.controller_flags.iter().cloned())).flags
    }

    async fn run_controllers(&self, plane: &ControlPlane, shutdown: impl Future<Output = ()>) -> Result<()> {
        let mut defaults = key_flags(plane.pki())?;
        if self.systems.contains(&SystemName::Olm) {
            defaults.extend(olm::loopback_flags()?);
        }
        let flags = self.system_flags(defaults);
        let mut systems = flags.systems(evenkeel_kube_manager::Purpose::Acting { trusted: &[] })?;
        // The folder's lock keeps out a second `up`, and a lease left by kill -9 would delay the next.
        systems.iter_mut().for_each(|system| system.election = None);
        // A release or a bundle may hold anything, which only the admin may write.
        let (releases, systems): (Vec<_>, _) =
            systems.into_iter().partition(|it| [version::SYSTEM, olm::SYSTEM].contains(&it.name));
        let simulated =
            System { name: "simulation", controllers: simulation::controllers(self.nodes), election: None };

        let (stop, stopping) = watch::channel(());
        let engine = async |kubeconfig: &Path, systems: Vec<System>, options| {
            if systems.is_empty() {
                return Ok(());
            }
            let connection = Connection { kubeconfig: Some(kubeconfig.into()), ..Connection::default() };
            let stopped = async { drop(stopping.clone().changed().await) };
            anyhow::Ok(
                evenkeel_engine::run(Client::connect(&connection).await?, systems, options, stopped).await?,
            )
        };
        let options = evenkeel_engine::Options::default;
        let as_manager = evenkeel_engine::Options {
            account_credentials: true,
            field_manager: "kube-controller-manager",
            ..options()
        };
        let as_kubelet = evenkeel_engine::Options { field_manager: "kubelet", ..options() };
        let as_admin = options();
        let admin = Connection { kubeconfig: Some(plane.admin_kubeconfig().into()), ..Connection::default() };
        let _server = flags.olm.serve(&Client::connect(&admin).await?, &as_admin).await?;
        tokio::try_join!(
            engine(plane.manager_kubeconfig(), systems, as_manager),
            engine(plane.admin_kubeconfig(), vec![simulated], as_kubelet),
            engine(plane.admin_kubeconfig(), releases, as_admin),
            async {
                shutdown.await;
                drop(stop);
                Ok(())
            },
        )?;
        Ok(())
    }

    /// Says what to type next, once that will work.
    async fn announce(&self, plane: Arc<ControlPlane>, kubectl: &Path) -> Result<()> {
        let (url, nodes) = (plane.url(), self.nodes);
        let commands = next_commands(plane.admin_kubeconfig(), kubectl, find_on_path("kubectl").is_some());
        let plural = if nodes == 1 { "" } else { "s" };
        let message = format!(
            "The cluster is ready at {url}, with {nodes} simulated node{plural}.\n\
             Simulated nodes run no containers: they only report pods as running.\n\n\
             In another terminal, type:\n\n{commands}\n\n\
             Press Ctrl-C to stop. The next `evenkeel up` on this folder finds the cluster as it was."
        );
        let account = self.systems.contains(&SystemName::Kube).then(|| DEFAULT_ACCOUNT.to_owned());
        in_background(move || plane.wait_for_objects(simulation::registered_objects(nodes).chain(account)))
            .await?;
        say(&message);
        Ok(())
    }
}

/// Unlike one of tokio's blocking tasks, the thread does not hold up our exit.
async fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, result) = oneshot::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    result.await?
}

async fn first_failure(plane: &ControlPlane) -> Failure {
    loop {
        if let Some(failure) = plane.failure() {
            return failure;
        }
        tokio::time::sleep(SERVER_CHECK_PERIOD).await;
    }
}

/// Unlike `println!`, does not end the cluster when nobody reads.
fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

fn key_flags(pki: &Pki) -> Result<Vec<String>> {
    let files = [
        ("root-ca-file", &pki.ca_cert),
        ("cluster-signing-cert-file", &pki.ca_cert),
        ("cluster-signing-key-file", &pki.ca_key),
        ("service-account-private-key-file", &pki.service_account_key),
    ];
    let flag = |(name, path): (&str, &PathBuf)| {
        Ok(format!("--{name}={}", path.to_str().context("the path of --dir must be valid UTF-8")?))
    };
    files.into_iter().map(flag).collect()
}

/// Shell lines, indented, that end with a first `kubectl` command.
fn next_commands(kubeconfig: &Path, kubectl: &Path, kubectl_is_on_path: bool) -> String {
    let program = if kubectl_is_on_path { "kubectl".to_owned() } else { quoted(kubectl) };
    // A colon separates the entries of KUBECONFIG and PATH, and cannot be escaped.
    let fits_a_list = |path: &&Path| !path.to_string_lossy().contains(':');
    if !fits_a_list(&kubeconfig) {
        return format!("  {program} --kubeconfig {} get nodes", quoted(kubeconfig));
    }
    let export = format!("  export KUBECONFIG={}", quoted(kubeconfig));
    match kubectl.parent().filter(fits_a_list).filter(|_| !kubectl_is_on_path) {
        Some(folder) => format!("{export} PATH=\"$PATH\":{}\n  kubectl get nodes", quoted(folder)),
        None => format!("{export}\n  {program} get nodes"),
    }
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let plain = text.chars().all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character));
    if plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_commands_survive_a_shell() {
        let commands =
            |kubeconfig, kubectl, on_path| next_commands(Path::new(kubeconfig), Path::new(kubectl), on_path);
        assert_eq!(commands("/a/k", "/b/kubectl", true), "  export KUBECONFIG=/a/k\n  kubectl get nodes");
        assert_eq!(
            commands("/it's/k", "/b c/kubectl", false),
            "  export KUBECONFIG='/it'\\''s/k' PATH=\"$PATH\":'/b c'\n  kubectl get nodes"
        );
        assert_eq!(commands("/a:b/k", "/b/kubectl", false), "  /b/kubectl --kubeconfig '/a:b/k' get nodes");
    }
}
