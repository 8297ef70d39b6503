//! Controller managers as processes that a test starts, stops, kills and freezes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use evenkeel_sandbox::{Binaries, ChildProcess, Release, Signal};

use crate::cluster::{Cluster, chosen_release};
use crate::programs::evenkeel_program;
use crate::wait::patience;

const LOG_LINES_SHOWN: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Upstream,
    Evenkeel,
}

/// A manager's command line. Both kinds get the same flags.
#[derive(Clone)]
pub struct ManagerCommand<'a> {
    cluster: &'a Cluster,
    kind: Manager,
    program: Option<PathBuf>,
    subcommand: &'static [&'static str],
    flags: Vec<String>,
}

impl Cluster {
    /// Any `evenkeel` command that keeps running, with the manager's credentials.
    pub fn command(&self, subcommand: &'static [&'static str]) -> ManagerCommand<'_> {
        ManagerCommand {
            cluster: self,
            kind: Manager::Evenkeel,
            program: None,
            subcommand,
            flags: Vec::new(),
        }
        .kubeconfig(self.control_plane().manager_kubeconfig())
    }

    /// A manager under the stock roles, unthrottled, with no leader election and no port.
    pub fn manager(&self, kind: Manager) -> ManagerCommand<'_> {
        let pki = self.control_plane().pki();
        let files = [
            ("root-ca-file", &pki.ca_cert),
            ("cluster-signing-cert-file", &pki.ca_cert),
            ("cluster-signing-key-file", &pki.ca_key),
            ("service-account-private-key-file", &pki.service_account_key),
        ];
        ManagerCommand { kind, ..self.command(&["controller-manager"]) }
            .flags(files.map(|(flag, path)| format!("--{flag}={}", path.display())))
            .flags(["--use-service-account-credentials=true", "--leader-elect=false", "--secure-port=0"])
            .flags(["--kube-api-qps=5000", "--kube-api-burst=10000"])
            // Upstream would create its default folder outside the cluster's.
            .flags([format!("--flex-volume-plugin-dir={}", self.dir().join("flex-volumes").display())])
            .flags(self.manager_flags)
    }
}

impl ManagerCommand<'_> {
    /// Adds `--name=value` flags, which replace those of the same name from earlier calls.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl ToString>) -> Self {
        let added: Vec<String> = flags.into_iter().map(|flag| flag.to_string()).collect();
        self.flags.retain(|old| added.iter().all(|new| new.split('=').next() != old.split('=').next()));
        self.flags.extend(added);
        self
    }

    /// Leads through the usual lease, on timings that a loaded machine can keep.
    pub fn leader_election(self) -> Self {
        self.flags(["--leader-elect=true", "--leader-elect-retry-period=500ms"])
    }

    pub fn kubeconfig(self, path: &Path) -> Self {
        self.flags([format!("--kubeconfig={}", path.display())])
    }

    pub fn program(mut self, path: &Path) -> Self {
        self.program = Some(path.into());
        self
    }

    /// Upstream's manager of this release, whatever the servers' is.
    pub fn release(self, release: Release) -> Self {
        self.program(&upstream_program(release))
    }

    pub fn arguments(&self) -> &[String] {
        &self.flags
    }

    /// Returns as soon as the process exists.
    pub fn start(&self) -> ManagerProcess {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        let mut command = Command::new(self.program.clone().unwrap_or_else(|| match self.kind {
            Manager::Upstream => upstream_program(self.cluster.release),
            Manager::Evenkeel => evenkeel_program(),
        }));
        if self.kind == Manager::Evenkeel {
            command.args(self.subcommand);
        }
        command.args(&self.flags);
        let name = format!("{:?}-{}", self.kind, COUNT.fetch_add(1, Ordering::Relaxed));
        let log = self.cluster.dir().join(format!("{name}.log"));
        let child = ChildProcess::spawn(&name, command, &log).expect("the manager to start");
        ManagerProcess { kind: self.kind, name, child }
    }
}

/// 1.34 is whatever is installed, if anything is, unless the run is one for another release.
pub(crate) fn binaries(release: Release) -> Binaries {
    let may_be_installed = release == Release::V1_34 && chosen_release() == release;
    let found = if may_be_installed { Binaries::locate() } else { Binaries::download(release) };
    found.expect("the server binaries")
}

fn upstream_program(release: Release) -> PathBuf {
    let downloaded = || Binaries::download(release).expect("the server binaries").kube_controller_manager;
    binaries(release).kube_controller_manager.or_else(downloaded).expect("kube-controller-manager")
}

/// Dropping it kills it, and during a failure prints the end of its log.
pub struct ManagerProcess {
    pub(crate) kind: Manager,
    name: String,
    child: ChildProcess,
}

impl ManagerProcess {
    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    pub fn is_running(&self) -> bool {
        self.child.exit_status().is_none()
    }

    /// Sends SIGTERM, and returns the exit code.
    #[track_caller]
    pub fn stop(&self) -> i32 {
        self.child.signal(Signal::TERM);
        self.wait_for_exit()
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.child.kill();
    }

    pub fn freeze(&self) {
        self.child.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.child.signal(Signal::CONT);
    }

    /// The exit code, or -1 when a signal ended it.
    #[track_caller]
    pub fn wait_for_exit(&self) -> i32 {
        self.child.wait(patience()).expect("the manager to exit").code().unwrap_or(-1)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.child.log_path()).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(failure) = self.child.failure() {
            panic!("{failure}");
        }
    }

    pub(crate) fn print_log_tail(&self, is_relevant: impl Fn(&str) -> bool) {
        let log = self.log();
        let relevant = log.lines().rev().filter(|line| is_relevant(line)).take(LOG_LINES_SHOWN);
        let tail = relevant.fold(String::new(), |later, line| format!("  {line:.400}\n{later}"));
        let state = self.child.exit_status().map_or("running".into(), |status| status.to_string());
        eprintln!("--- the log of {} ({state})\n{tail}", self.name);
    }
}

impl Drop for ManagerProcess {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_log_tail(|_| true);
        }
    }
}
