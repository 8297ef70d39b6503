//! A control plane with simulated nodes, and usually a manager.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evenkeel_sandbox::{ControlPlane, Options, Release};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::api::Api;
use crate::audit::{AuditLog, Request, listing};
use crate::manager::{Manager, ManagerProcess, binaries};
use crate::normalize::Normalizer;
use crate::objects::{names_of, text};
use crate::programs::{Output, evenkeel_program, run};
use crate::scratch::Scratch;
use crate::setup::Setup;
use crate::simulation::Simulation;
use crate::wait::retry;

/// A manager that has made no ServiceAccount by then is taken to run without that controller.
const FIRST_ACCOUNT_LIMIT: Duration = Duration::from_secs(30);

/// Dropping it asserts that RBAC refused Evenkeel nothing, and removes every trace of the cluster.
pub struct Cluster {
    api: Api,
    pub(crate) release: Release,
    minor_version: u32,
    kubectl: PathBuf,
    node_names: Vec<String>,
    zones: Vec<String>,
    pub(crate) audit: AuditLog,
    refusals_allowed: AtomicBool,
    /// A refusal fails one test, not every later one.
    reported_refusals: Mutex<Vec<Timestamp>>,
    pub(crate) manager_flags: &'static [&'static str],
    pub(crate) manager_makes_accounts: bool,
    // These end in this order.
    pub(crate) own_manager: Option<ManagerProcess>,
    _simulation: Option<Simulation>,
    control_plane: ControlPlane,
    scratch: Scratch,
}

pub(crate) fn chosen_release() -> Release {
    match std::env::var("EVENKEEL_TEST_KUBERNETES").unwrap_or_default().as_str() {
        "" | "1.34" => Release::V1_34,
        "1.31" => Release::V1_31,
        other => panic!("EVENKEEL_TEST_KUBERNETES is {other}; choose 1.31 or 1.34"),
    }
}

fn minor_version(api: &Api) -> u32 {
    let version = api.request("GET", "/version", Value::Null).success();
    text(&version["minor"]).trim_end_matches('+').parse().expect("a minor version")
}

impl Cluster {
    pub(crate) fn start(setup: &Setup) -> Self {
        let release = setup.release.unwrap_or_else(chosen_release);
        let binaries = binaries(release);
        let scratch =
            Scratch::within(&if setup.in_memory { "/dev/shm".into() } else { std::env::temp_dir() });
        let audit = AuditLog::new(scratch.path());
        let extra_flags = setup.apiserver_flags.iter().map(ToString::to_string);
        let options = Options {
            dir: scratch.path().join("cluster"),
            scheduler: true,
            durable: false,
            apiserver_args: audit.apiserver_flags().into_iter().chain(extra_flags).collect(),
        };
        let control_plane = ControlPlane::start(&binaries, options).expect("the control plane to start");
        let simulation = (setup.nodes > 0).then(|| Simulation::start(&control_plane, setup.nodes));
        let api = Api::connect(control_plane.admin_kubeconfig());
        let nodes = api.list("nodes", "");
        let zone_of = |node: &Value| text(&node["metadata"]["labels"]["topology.kubernetes.io/zone"]).into();
        Self {
            release,
            minor_version: minor_version(&api),
            kubectl: binaries.kubectl,
            node_names: names_of(&nodes),
            zones: nodes.iter().map(zone_of).collect(),
            api,
            audit,
            refusals_allowed: AtomicBool::new(false),
            reported_refusals: Mutex::default(),
            manager_flags: setup.flags,
            manager_makes_accounts: false,
            own_manager: None,
            _simulation: simulation,
            control_plane,
            scratch,
        }
    }

    /// Starts the cluster's own manager, and waits for its first work.
    pub(crate) fn run_by(mut self, manager: Manager) -> Self {
        self.own_manager = Some(self.manager(manager).start());
        let first_account = retry(FIRST_ACCOUNT_LIMIT, || {
            self.assert_manager_runs();
            self.find("serviceaccounts", "default").ok_or(())
        });
        self.manager_makes_accounts = first_account.is_ok();
        self
    }

    /// Addresses, kubeconfigs and keys.
    pub fn control_plane(&self) -> &ControlPlane {
        &self.control_plane
    }

    /// A folder for the test's own files, which goes with the cluster.
    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    /// The API server's: 34 for 1.34.
    pub fn minor_version(&self) -> u32 {
        self.minor_version
    }

    /// The simulated nodes.
    pub fn node_names(&self) -> &[String] {
        &self.node_names
    }

    /// The manager that was started with the cluster.
    #[track_caller]
    pub fn own_manager(&self) -> &ManagerProcess {
        self.own_manager.as_ref().expect("a cluster that was started with a manager")
    }

    #[track_caller]
    pub fn manager_log(&self) -> String {
        self.own_manager().log()
    }

    /// Starts the servers of another release on the same data. Later managers are of that release too.
    pub fn upgrade(&mut self, release: Release) {
        self.control_plane.upgrade(&binaries(release)).expect("the new servers to start");
        self.release = release;
        self.minor_version = minor_version(&self.api);
    }

    /// Kills the API server, and returns when a new one is ready.
    pub fn restart_apiserver(&self) {
        self.control_plane.restart_apiserver().expect("the API server to restart");
    }

    #[track_caller]
    pub fn try_kubectl(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(&self.kubectl);
        command.arg("--kubeconfig").arg(self.control_plane.admin_kubeconfig());
        run(command.arg("--cache-dir").arg(self.dir().join("kubectl-cache")).args(arguments))
    }

    /// Runs an `evenkeel` command as the admin, to its end.
    #[track_caller]
    pub fn evenkeel(&self, arguments: &[&str]) -> Output {
        let kubeconfig = self.control_plane.admin_kubeconfig();
        run(Command::new(evenkeel_program()).args(arguments).arg("--kubeconfig").arg(kubeconfig))
    }

    /// Every request so far, oldest first, except those of the admin and the scheduler.
    pub fn requests(&self) -> Vec<Request> {
        self.requests_where(|_| true)
    }

    pub fn requests_where(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.audit.select(wanted)
    }

    /// For a test that takes a permission away on purpose.
    pub fn allow_refusals(&self) {
        self.refusals_allowed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn assert_nothing_refused(&self, in_scope: impl Fn(&str) -> bool) {
        if self.refusals_allowed.load(Ordering::Relaxed) {
            return;
        }
        let mut reported = self.reported_refusals.lock();
        let refusals = self.audit.select(|request| {
            (request.refused && request.is_from_evenkeel() && request.is_from_manager())
                && (in_scope(&request.namespace) && !reported.contains(&request.received))
        });
        reported.extend(refusals.iter().map(|refusal| refusal.received));
        let first = listing(&refusals[..refusals.len().min(10)]);
        assert!(refusals.is_empty(), "RBAC refused {} requests of the manager:\n{first}", refusals.len());
    }

    pub(crate) fn assert_manager_runs(&self) {
        self.own_manager.iter().for_each(ManagerProcess::assert_running);
    }

    pub(crate) fn normalizer(&self) -> Normalizer {
        let mut normalizer = Normalizer::default();
        normalizer.hide_statefulset_hashes = self.minor_version < 34;
        self.node_names.iter().for_each(|name| normalizer.replace(name, "<node>"));
        self.zones.iter().for_each(|zone| normalizer.replace(zone, "<zone>"));
        let root_ca = std::fs::read_to_string(&self.control_plane.pki().ca_cert).expect("the root CA");
        normalizer.replace(&root_ca, "<root CA>");
        normalizer
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_nothing_refused(|_| true);
        }
    }
}
