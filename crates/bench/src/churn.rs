//! Many rollouts at once.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::{Manager, secs};

use crate::apps::{Fleet, set_version};
use crate::bench::{Bench, wait_until_quiet, writes};
use crate::table::Figure;
use crate::usage::{apiserver_cpu, cpu, peak_resident_kib, resident_kib};

/// Writes and CPU count until the manager has been silent this long, so that deferring work hides nothing.
const QUIET: Duration = secs(10);
const REST: Duration = secs(15);

pub fn run(bench: &Bench, manager: Manager) -> Vec<Figure> {
    let cluster = bench.setup(20).start_without_manager();
    let process = bench.start_settled(&cluster, manager);
    let fleet = Fleet::prepare(&cluster, bench.scaled(10), bench.scaled(100), 10);
    let cpu_used = || (cpu(process.pid()), apiserver_cpu(&cluster));
    wait_until_quiet(&cluster, secs(2), || ());
    let (idle_kib, earlier_requests, cpu_before) =
        (resident_kib(process.pid()), cluster.requests().len(), cpu_used());

    let start = Instant::now();
    fleet.create();
    fleet.rollouts.wait(&process, &fleet.names, 1);
    fleet.for_each_app(|api, name| set_version(api, name, 2));
    let rolled_out = fleet.rollouts.wait(&process, &fleet.names, 2);
    let endpoints_right = fleet.wait_for_endpoints(&process);
    let cpu_after = wait_until_quiet(&cluster, QUIET, cpu_used);

    let requests =
        cluster.requests().into_iter().skip(earlier_requests).filter(|request| request.is_from_manager());
    let (work, others): (Vec<_>, Vec<_>) = requests.partition(|request| request.is_write());
    let writes_so_far = writes(&cluster).len();
    sleep(REST);
    let mut figures = vec![
        Figure::time("Until all rollouts finish", rolled_out - start),
        Figure::time("EndpointSlices then trail by", endpoints_right.saturating_duration_since(rolled_out)),
        Figure::time("Own CPU", cpu_after.0 - cpu_before.0),
        Figure::time("API server's CPU", cpu_after.1 - cpu_before.1),
        Figure::memory("Idle memory", idle_kib),
        Figure::memory("Peak memory", peak_resident_kib(process.pid())),
        Figure::count("409 conflicts", work.iter().filter(|write| write.code == 409).count()),
        Figure::count(format!("Writes in {REST:?} at rest"), writes(&cluster).len() - writes_so_far),
        Figure::count("Other requests than writes", others.len()),
        Figure::count("Writes", work.len()),
    ];
    let mut breakdown = BTreeMap::<String, usize>::new();
    for write in &work {
        *breakdown.entry(format!("… {}: {}", write.target(), write.verb)).or_default() += 1;
    }
    figures.extend(breakdown.into_iter().map(|(label, count)| Figure::count(label, count)));
    figures
}
