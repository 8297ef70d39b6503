//! Steady churn in which no name comes twice, so that whatever is kept per name shows as growth.

use std::time::Instant;

use evenkeel_harness::{Api, Manager, ManagerProcess, bare_namespace, secs, service};

use crate::apps::{Rollouts, sequential_job, set_version, typical_deployment};
use crate::bench::Bench;
use crate::mirror::Mirror;
use crate::table::{Figure, Table};
use crate::usage::resident_kib;

/// Events are the only objects that would otherwise pile up for the whole run.
const APISERVER_FLAGS: &[&str] = &["--event-ttl=1m"];

pub fn run(bench: &Bench, minutes: u32) -> Table {
    let cluster = bench.setup(20).apiserver_flags(APISERVER_FLAGS).start_without_manager();
    let process = bench.start_settled(&cluster, Manager::Evenkeel);
    let rollouts = Rollouts::watch(&cluster.all_namespaces());
    let namespaces = Mirror::new(&cluster, "namespaces", |_| ());
    let mut figures = vec![Figure::memory("Resident at the start", resident_kib(process.pid()))];
    let start = Instant::now();
    let mut rounds = 0;
    for minute in 1..=minutes {
        while start.elapsed() < secs(60) * minute {
            rounds += 1;
            let names =
                |place| (0..bench.scaled(5)).map(|app| format!("{place}-{rounds}-{app}")).collect::<Vec<_>>();
            // Half of the objects go with their namespace, and half one by one from a namespace that stays.
            let doomed = format!("round-{rounds}");
            cluster.create(bare_namespace(&doomed));
            roll_out(&cluster.within(&doomed), &process, &rollouts, &names("inside"));
            cluster.delete("namespaces", &doomed);
            roll_out(&cluster, &process, &rollouts, &names("app"));
            for name in names("app") {
                cluster.delete("deployments", &name);
                cluster.delete("services", &name);
                cluster.delete("jobs", &format!("{name}-job"));
            }
            namespaces.wait(&process, |existing| !existing.contains_key(&doomed));
        }
        let resident = resident_kib(process.pid());
        eprintln!("Soak: minute {minute}, round {rounds}, {resident} KiB");
        figures.push(Figure::memory(format!("After minute {minute}"), resident));
    }
    figures.push(Figure::count("Deployments made, updated and deleted", rounds * bench.scaled(5) * 2));
    let mut table = Table::new("Soak");
    table.add(Manager::Evenkeel, figures);
    table
}

fn roll_out(api: &Api, manager: &ManagerProcess, rollouts: &Rollouts, names: &[String]) {
    for name in names {
        api.create(typical_deployment(name, 5));
        api.create(service(name));
        api.create(sequential_job(&format!("{name}-job"), 2));
    }
    rollouts.wait(manager, names, 1);
    names.iter().for_each(|name| set_version(api, name, 2));
    rollouts.wait(manager, names, 2);
}
