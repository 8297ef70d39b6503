//! The version system on a generated release of 829 manifests. Upstream's operator has no package,
//! so this measures Evenkeel alone.

use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::*;

use crate::bench::Bench;
use crate::mirror::Mirror;
use crate::table::{Figure, Table};
use crate::usage::{cpu, peak_resident_kib};

const OLD: &str = "4.12.0";
const NEW: &str = "4.12.1";
/// At the highest level that has operators.
const LAST_OPERATOR: &str = "part-32";
const REST: Duration = secs(60);

pub fn run(bench: &Bench) -> Table {
    let mut table = Table::new("Release");
    (0..bench.runs).for_each(|_| table.add(Manager::Evenkeel, measure(bench)));
    table
}

fn measure(bench: &Bench) -> Vec<Figure> {
    let (cluster, registry) = (bench.setup(0).start_without_manager(), Registry::start());
    let [old, new] = [OLD, NEW].map(|version| Payload::full_size(version).push(&registry).by_digest);
    let operators = Operators::play(&cluster);
    let command = cluster.version_system().program(&bench.evenkeel);
    let command = command.flags(["--leader-elect=true".to_owned(), format!("--release={old}")]);
    let requests = || cluster.requests_where(|it| it.is_from_evenkeel() && it.resource != "leases");

    operators.hold(LAST_OPERATOR);
    let start = Instant::now();
    let process = command.start();
    let progress =
        Mirror::new(&cluster, "clusterversions", |it| condition(it, "Progressing")["message"].to_string());
    let said =
        |words: &str| progress.wait(&process, |all| all.values().any(|message| message.contains(words)));
    let applied = said("828 of 829") - start;
    // It must be woken from rest, as when an operator takes minutes.
    sleep(secs(3));
    let reported = Instant::now();
    operators.free(LAST_OPERATOR);
    let completed = said("Cluster version is") - reported;
    let mut figures = vec![
        Figure::time("Install", applied + completed),
        Figure::time("From the last operator's report to Completed", completed),
        Figure::count("Requests to install", requests().len()),
        Figure::count("Writes to install", requests().iter().filter(|it| it.is_write()).count()),
        Figure::time("Own CPU to install", cpu(process.pid())),
    ];

    let drifts = drifts(bench, &cluster, &process);
    figures.extend(drifts.iter().map(|time| Figure::time("Drift repaired", *time)));
    figures.extend(drifts.iter().max().map(|time| Figure::time("Drift repaired, the slowest", *time)));
    // Events may be held back for 15 s.
    sleep(secs(16));
    let not_watches = || requests().iter().filter(|it| it.verb != "watch").count();
    let before = not_watches();
    sleep(REST.mul_f64(bench.scale.min(1.0)));
    figures.push(Figure::count("Requests at rest, but for watches and the lease", not_watches() - before));
    figures.push(Figure::memory("Peak memory", peak_resident_kib(process.pid())));

    let asked = Instant::now();
    cluster.ask_for_update(json!({"image": new, "force": true}));
    figures.push(Figure::time(
        "An update of every manifest",
        said(&format!("Cluster version is {NEW}")) - asked,
    ));
    figures.push(Figure::memory("Peak memory after that", peak_resident_kib(process.pid())));
    figures
}

/// Changes objects of three kinds, each time adding a label that must stay.
fn drifts(bench: &Bench, cluster: &Cluster, process: &ManagerProcess) -> Vec<Duration> {
    let changes = [
        ("configmaps", json!({"data": {"release": "drifted"}})),
        ("deployments", json!({"spec": {"template": {"spec": {"hostname": "drifted"}}}})),
        ("servicemonitors", json!({"spec": {"field0": "drifted"}})),
    ];
    let mut times = Vec::new();
    for (resource, change) in changes {
        for name in (0..bench.scaled(3).min(33)).map(|part| format!("part-{part}")) {
            let api = cluster.within(&name);
            let is_repaired = |it: &Value| {
                it["metadata"]["labels"]["theirs"] == "kept" && !it.to_string().contains("drifted")
            };
            let repaired = Mirror::new(&api, resource, is_repaired);
            let start = Instant::now();
            api.patch(
                resource,
                &name,
                merged(change.clone(), json!({"metadata": {"labels": {"theirs": "kept"}}})),
            );
            times.push(repaired.wait(process, |all| all.get(&name) == Some(&true)) - start);
        }
    }
    times
}
