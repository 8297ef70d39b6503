//! etcd, kube-apiserver and kube-scheduler, run from one folder.

mod authority;
mod commands;
mod folder;
mod pki;
mod readiness;

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::{Binaries, ChildProcess, Failure};
use authority::Authority;
use commands::Ports;
use folder::Folder;
pub use pki::Pki;
use readiness::ReadinessProbe;

const ETCD: &str = "etcd";
const APISERVER: &str = "kube-apiserver";
const SCHEDULER: &str = "kube-scheduler";

const START_LIMIT: Duration = Duration::from_secs(180);
const START_POLL: Duration = Duration::from_millis(50);
/// Another program may take a port between our choosing it and a server's binding it.
const PORT_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug)]
pub struct Options {
    /// A new or empty folder, or one that an earlier start left.
    pub dir: PathBuf,
    pub scheduler: bool,
    /// Whether etcd waits for the disk. Without it, a crash of the machine may ruin the cluster.
    pub durable: bool,
    /// Added to the API server's flags; where a flag takes one value, these win.
    pub apiserver_args: Vec<String>,
}

impl Default for Options {
    fn default() -> Options {
        Options { dir: PathBuf::new(), scheduler: true, durable: true, apiserver_args: Vec::new() }
    }
}

/// Running servers, without a controller manager. Dropping this stops them.
pub struct ControlPlane {
    binaries: Binaries,
    options: Options,
    folder: Folder,
    pki: Pki,
    authority: Authority,
    probe: ReadinessProbe,
    ports: Ports,
    url: String,
    admin_kubeconfig: PathBuf,
    manager_kubeconfig: PathBuf,
    users_issued: AtomicU32,
    servers: Mutex<Servers>,
}

#[derive(Default)]
struct Servers {
    etcd: Option<ChildProcess>,
    apiserver: Option<ChildProcess>,
    scheduler: Option<ChildProcess>,
}

impl ControlPlane {
    /// Starts the servers, and returns when the API server is ready.
    pub fn start(binaries: &Binaries, options: Options) -> Result<ControlPlane> {
        let mut attempt = 1;
        loop {
            let plane = ControlPlane::prepare(binaries, options.clone())?;
            match plane.start_servers() {
                Err(error)
                    if attempt < PORT_ATTEMPTS && error.to_string().contains("address already in use") =>
                {
                    attempt += 1;
                }
                result => return result.map(|()| plane),
            }
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn admin_kubeconfig(&self) -> &Path {
        &self.admin_kubeconfig
    }

    /// Credentials of `system:kube-controller-manager`, which has its stock role and no more.
    pub fn manager_kubeconfig(&self) -> &Path {
        &self.manager_kubeconfig
    }

    /// Writes a kubeconfig for `user`, who may be in up to two `groups`.
    pub fn kubeconfig_for(&self, user: &str, groups: &[&str]) -> Result<PathBuf> {
        let number = self.users_issued.fetch_add(1, Ordering::Relaxed);
        let path = self.folder.join(&format!("users/{number}.kubeconfig"));
        self.write_kubeconfig(&path, user, groups)?;
        Ok(path)
    }

    pub fn pki(&self) -> &Pki {
        &self.pki
    }

    /// `None` after [`ControlPlane::stop`].
    pub fn apiserver_pid(&self) -> Option<u32> {
        self.servers.lock().apiserver.as_ref().map(ChildProcess::pid)
    }

    /// Kills the API server, starts it on the same port, and returns when it is ready.
    pub fn restart_apiserver(&self) -> Result<()> {
        self.servers.lock().apiserver = None;
        self.start_apiserver()
    }

    /// Stops the servers, and starts `binaries` on the same data and ports.
    pub fn upgrade(&mut self, binaries: &Binaries) -> Result<()> {
        self.stop_servers();
        self.binaries = binaries.clone();
        self.start_servers()
    }

    /// Returns once the API server has an object at each of `paths`.
    pub fn wait_for_objects(&self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        paths
            .into_iter()
            .try_for_each(|path| self.wait_for("the cluster", || self.probe.check(&self.url, &path)))
    }

    /// The first server that has died, if any.
    pub fn failure(&self) -> Option<Failure> {
        let Servers { etcd, apiserver, scheduler } = &*self.servers.lock();
        [etcd, apiserver, scheduler].into_iter().flatten().find_map(ChildProcess::failure)
    }

    /// Stops the servers and frees the folder.
    pub fn stop(&self) {
        self.stop_servers();
        self.folder.release();
    }

    fn stop_servers(&self) {
        let mut servers = self.servers.lock();
        // These two store nothing, and a graceful API server waits a minute for open watches.
        servers.scheduler = None;
        servers.apiserver = None;
        if let Some(etcd) = servers.etcd.take() {
            etcd.stop();
        }
    }

    fn prepare(binaries: &Binaries, options: Options) -> Result<ControlPlane> {
        let folder = Folder::open(&options.dir)?;
        for server in [ETCD, APISERVER, SCHEDULER] {
            folder.rotate_log(server);
        }
        let (pki, authority) = Pki::prepare(&folder.join("pki"))?;
        let ports = Ports::choose(folder.last_port)?;
        folder.remember_port(ports.apiserver)?;
        let admin = authority.issue_client("admin", &["system:masters"])?;
        let plane = ControlPlane {
            binaries: binaries.clone(),
            options,
            probe: ReadinessProbe::new(&authority, &admin)?,
            url: commands::loopback_url(ports.apiserver),
            admin_kubeconfig: folder.join("kubeconfig"),
            manager_kubeconfig: folder.join("users/controller-manager.kubeconfig"),
            folder,
            pki,
            authority,
            ports,
            users_issued: AtomicU32::new(0),
            servers: Mutex::default(),
        };
        pki::write_kubeconfig(&plane.admin_kubeconfig, &plane.url, &plane.authority, &admin)?;
        plane.write_kubeconfig(&plane.manager_kubeconfig, "system:kube-controller-manager", &[])?;
        Ok(plane)
    }

    fn write_kubeconfig(&self, path: &Path, user: &str, groups: &[&str]) -> Result<()> {
        pki::write_kubeconfig(path, &self.url, &self.authority, &self.authority.issue_client(user, groups)?)
    }

    fn start_servers(&self) -> Result<()> {
        let data = self.folder.join("etcd");
        let etcd = commands::etcd(&self.binaries.etcd, &data, &self.pki, self.ports, &self.options);
        self.servers.lock().etcd = Some(self.spawn(ETCD, etcd)?);
        // An API server that finds etcd's port closed backs off for a second.
        self.wait_for(ETCD, || Ok(TcpStream::connect(commands::etcd_address(self.ports)).map(drop)?))?;
        self.start_apiserver()?;
        if self.options.scheduler {
            let kubeconfig = self.folder.join("users/scheduler.kubeconfig");
            self.write_kubeconfig(&kubeconfig, "system:kube-scheduler", &[])?;
            let scheduler = commands::scheduler(&self.binaries.kube_scheduler, &kubeconfig);
            self.servers.lock().scheduler = Some(self.spawn(SCHEDULER, scheduler)?);
        }
        Ok(())
    }

    fn start_apiserver(&self) -> Result<()> {
        let command =
            commands::apiserver(&self.binaries.kube_apiserver, &self.pki, self.ports, &self.options);
        self.servers.lock().apiserver = Some(self.spawn(APISERVER, command)?);
        // The first namespaces are made in the background, and `/readyz` does not wait for them.
        let paths = ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-node-lease"];
        paths.into_iter().try_for_each(|path| self.wait_for(APISERVER, || self.probe.check(&self.url, path)))
    }

    fn spawn(&self, server: &str, command: Command) -> Result<ChildProcess> {
        ChildProcess::spawn(server, command, &self.folder.log(server))
    }

    fn wait_for(&self, what: &str, check: impl Fn() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        loop {
            let outcome = check();
            if let Some(failure) = self.failure() {
                return Err(failure.into());
            }
            if outcome.is_ok() || started.elapsed() > START_LIMIT {
                let logs = self.folder.join("logs");
                return outcome.with_context(|| {
                    format!("{what} is not ready after {START_LIMIT:?} (see {})", logs.display())
                });
            }
            thread::sleep(START_POLL);
        }
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.stop();
    }
}
