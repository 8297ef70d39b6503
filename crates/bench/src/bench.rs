//! What every workload shares: the managers, the scale, and taking turns.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::{Cluster, Manager, ManagerCommand, ManagerProcess, Request, Setup, secs};

use crate::table::{Figure, Table};

pub const PATIENCE: Duration = secs(1200);
const QUIET_POLL: Duration = Duration::from_millis(500);

pub struct Bench {
    pub evenkeel: PathBuf,
    pub managers: Vec<Manager>,
    pub runs: usize,
    pub scale: f64,
}

impl Bench {
    pub fn scaled(&self, count: usize) -> usize {
        (count as f64 * self.scale).ceil() as usize
    }

    pub fn setup(&self, nodes: usize) -> Setup {
        Setup::new().in_memory().nodes(self.scaled(nodes))
    }

    pub fn command<'a>(&self, cluster: &'a Cluster, manager: Manager) -> ManagerCommand<'a> {
        match manager {
            Manager::Upstream => cluster.manager(manager),
            Manager::Evenkeel => cluster.manager(manager).program(&self.evenkeel),
        }
    }

    /// Starts a manager on a new cluster, and returns when it has done its first chores.
    pub fn start_settled(&self, cluster: &Cluster, manager: Manager) -> ManagerProcess {
        let process = self.command(cluster, manager).start();
        cluster.wait_for_list("serviceaccounts", "", |accounts| {
            process.assert_running();
            !accounts.is_empty()
        });
        wait_until_quiet(cluster, secs(3), || ());
        process
    }

    /// The managers take turns, so that a drift in the machine's speed falls on both.
    pub fn compare(&self, title: &str, measure: impl Fn(Manager) -> Vec<Figure>) -> Table {
        let mut table = Table::new(title);
        for run in 1..=self.runs {
            for &manager in &self.managers {
                eprintln!("{title}: {manager:?}, run {run} of {}", self.runs);
                table.add(manager, measure(manager));
            }
        }
        table
    }
}

/// Every write that a manager has sent to this cluster.
pub fn writes(cluster: &Cluster) -> Vec<Request> {
    cluster.requests_where(|request| request.is_from_manager() && request.is_write())
}

/// Waits until the manager has written nothing for `period`. Returns a sample from just after its last write.
pub fn wait_until_quiet<T>(cluster: &Cluster, period: Duration, sample: impl Fn() -> T) -> T {
    let start = Instant::now();
    let (mut count, mut sampled, mut since) = (writes(cluster).len(), sample(), start);
    while since.elapsed() < period {
        assert!(start.elapsed() < PATIENCE, "the manager never stops writing");
        sleep(QUIET_POLL);
        let now = writes(cluster).len();
        if now != count {
            (count, sampled, since) = (now, sample(), Instant::now());
        }
    }
    sampled
}
