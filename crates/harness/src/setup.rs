//! How to start a cluster, and the clusters that a test binary shares.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::cluster::Cluster;
use crate::differential::Observation;
use crate::manager::Manager;
use crate::namespace::Namespace;

static DEFAULT: Setup = Setup::new();

/// A fresh namespace on the shared cluster that Evenkeel manages.
pub fn namespace() -> Namespace<'static> {
    DEFAULT.namespace()
}

/// [`Setup::differential`] on the default clusters.
#[track_caller]
pub fn differential<O: Observation>(scenario: impl Fn(&Namespace) -> O + Sync) -> serde_json::Value {
    DEFAULT.differential(scenario)
}

pub struct Setup {
    pub(crate) nodes: usize,
    pub(crate) flags: &'static [&'static str],
    pub(crate) apiserver_flags: &'static [&'static str],
    pub(crate) in_memory: bool,
    pub(crate) release: Option<crate::Release>,
    /// `None` once a start has failed, so that each test does not try again.
    shared: [OnceLock<Option<Cluster>>; 2],
}

impl Default for Setup {
    fn default() -> Self {
        Self::new()
    }
}

impl Setup {
    /// Three simulated nodes, and no extra flags.
    pub const fn new() -> Self {
        Self {
            nodes: 3,
            flags: &[],
            apiserver_flags: &[],
            in_memory: false,
            release: None,
            shared: [const { OnceLock::new() }; 2],
        }
    }

    /// With none nothing is simulated: the test plays the nodes and volumes.
    pub const fn nodes(mut self, count: usize) -> Self {
        self.nodes = count;
        self
    }

    /// More flags for every manager of the cluster, as `--name=value`. They replace defaults of the same name.
    pub const fn flags(mut self, flags: &'static [&'static str]) -> Self {
        self.flags = flags;
        self
    }

    pub const fn apiserver_flags(mut self, flags: &'static [&'static str]) -> Self {
        self.apiserver_flags = flags;
        self
    }

    /// These servers, whatever `EVENKEEL_TEST_KUBERNETES` says.
    pub const fn release(mut self, release: crate::Release) -> Self {
        self.release = Some(release);
        self
    }

    /// Keeps the cluster's files, etcd's among them, in `/dev/shm`.
    pub const fn in_memory(mut self) -> Self {
        self.in_memory = true;
        self
    }

    /// A new cluster for the caller alone, on which the caller starts managers.
    pub fn start_without_manager(&self) -> Cluster {
        Cluster::start(self)
    }

    /// A new cluster for the caller alone.
    pub fn start(&self, manager: Manager) -> Cluster {
        Cluster::start(self).run_by(manager)
    }

    /// The cluster that everyone who uses this setup shares.
    pub fn shared(&self, manager: Manager) -> &Cluster {
        let start = || catch_unwind(AssertUnwindSafe(|| self.start(manager))).ok();
        self.shared[manager as usize].get_or_init(start).as_ref().expect("the shared cluster did not start")
    }

    /// A fresh namespace on the shared cluster that Evenkeel manages.
    pub fn namespace(&self) -> Namespace<'_> {
        self.shared(Manager::Evenkeel).namespace()
    }
}
