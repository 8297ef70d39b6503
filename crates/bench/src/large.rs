//! Work on a settled cluster of 10,000 pods.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::{Cluster, Manager, secs};

use crate::apps::{Fleet, Rollouts, typical_deployment};
use crate::bench::{Bench, wait_until_quiet, writes};
use crate::table::{Figure, Table};
use crate::usage::{apiserver_cpu, cpu, peak_resident_kib};

/// Costs count until this long after the first rollout, so that a lazy start hides nothing.
const AFTERMATH: Duration = secs(20);
const NEWCOMER: &str = "newcomer";
const WHY_SAMPLES: usize = 5;

/// No manager runs on it between measurements.
pub struct LargeCluster {
    cluster: Cluster,
    first_app: String,
}

impl LargeCluster {
    /// Upstream builds it whenever it takes part, since that is the cluster that an admin switches.
    pub fn build(bench: &Bench) -> Self {
        eprintln!("Building a cluster of {} pods under {:?}", bench.scaled(500) * 20, bench.managers[0]);
        let cluster = bench.setup(100).start_without_manager();
        let builder = bench.start_settled(&cluster, bench.managers[0]);
        let fleet = Fleet::prepare(&cluster, bench.scaled(10), bench.scaled(500), 20);
        fleet.create();
        fleet.rollouts.wait(&builder, &fleet.names, 1);
        fleet.wait_for_endpoints(&builder);
        wait_until_quiet(&cluster, secs(10), || ());
        builder.stop();
        Self { cluster, first_app: fleet.names[0].clone() }
    }

    pub fn cold_start(&self, bench: &Bench, manager: Manager) -> Vec<Figure> {
        let cluster = &self.cluster;
        let rollouts = Rollouts::watch(cluster);
        cluster.create(typical_deployment(NEWCOMER, 3));
        let command = bench.command(cluster, manager);
        let (earlier_writes, apiserver_before) = (writes(cluster).len(), apiserver_cpu(cluster));

        let start = Instant::now();
        let process = command.start();
        let ready = rollouts.wait(&process, &[NEWCOMER.into()], 1);
        sleep(AFTERMATH);
        let figures = vec![
            Figure::time("Until a waiting Deployment is ready", ready - start),
            Figure::time("Own CPU", cpu(process.pid())),
            Figure::time("API server's CPU", apiserver_cpu(cluster) - apiserver_before),
            Figure::memory("Peak memory", peak_resident_kib(process.pid())),
            Figure::count("Writes", writes(cluster).len() - earlier_writes),
        ];

        cluster.delete("deployments", NEWCOMER);
        cluster.wait_for_count("pods", "", 0);
        wait_until_quiet(cluster, secs(2), || ());
        process.stop();
        figures
    }

    pub fn why(&self, bench: &Bench) -> Table {
        let (deployment, namespace) = (format!("deploy/{}", self.first_app), Fleet::namespace(0));
        let time = |arguments: &[&str]| {
            let mut command = Command::new(&bench.evenkeel);
            command.args(arguments).arg("--kubeconfig").arg(self.cluster.control_plane().admin_kubeconfig());
            let start = Instant::now();
            let output = command.output().expect("evenkeel to run");
            assert!(output.status.success(), "{command:?} failed: {output:?}");
            Figure::time(format!("`evenkeel {}`", arguments.join(" ")), start.elapsed())
        };
        let mut table = Table::new("Why");
        for _ in 0..bench.runs * WHY_SAMPLES {
            table.add(
                Manager::Evenkeel,
                vec![time(&["why", &deployment, "-n", &namespace]), time(&["why", "-A"])],
            );
        }
        table
    }
}
