//! Random workloads under seeded faults, judged by a checker that shares no code with the planners.

mod checker;
mod history;
mod isolation;
mod managers;
mod object;
mod release;
mod round;
mod weather;
mod workload;

use std::ops::Range;

use evenkeel_harness::{Manager, Setup};

use crate::round::{Arena, SEEDS_PER_ROUND};

/// Without a watch cache or compaction a watch can resume after a restart, so the history has no gap.
const APISERVER_FLAGS: &[&str] = &["--watch-cache=false", "--etcd-compaction-interval=0", "--event-ttl=1m"];

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("EVENKEEL_FAULT_SEEDS") else { return 0..2 * SEEDS_PER_ROUND };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("EVENKEEL_FAULT_SEEDS must be a range such as 0..200")
}

/// Upstream's manager is a way to try the checker on another program.
fn chosen_manager() -> Manager {
    match std::env::var("EVENKEEL_FAULT_MANAGER").unwrap_or_default().as_str() {
        "" | "evenkeel" => Manager::Evenkeel,
        "upstream" => Manager::Upstream,
        other => panic!("EVENKEEL_FAULT_MANAGER is {other}; choose evenkeel or upstream"),
    }
}

#[test]
fn invariants_hold_under_faults() {
    let seeds: Vec<_> = chosen_seeds().collect();
    let cluster = Setup::new().apiserver_flags(APISERVER_FLAGS).start_without_manager();
    // A restarted API server refuses everyone until it has loaded the roles.
    cluster.allow_refusals();
    let arena = Arena::new(&cluster, chosen_manager());
    let rounds = seeds.chunk_by(|a, b| a / SEEDS_PER_ROUND == b / SEEDS_PER_ROUND);
    let failures: Vec<_> = rounds.flat_map(|seeds| arena.play(seeds)).collect();
    println!("faults injected: {:?}", arena.weather.tally());
    assert!(
        failures.is_empty(),
        "{} failures in {} seeds:\n{}",
        failures.len(),
        seeds.len(),
        failures.join("\n")
    );
    if seeds.len() as u64 >= 2 * SEEDS_PER_ROUND {
        assert_eq!(arena.weather.missing_faults(), [""; 0], "these faults never happened");
    }
}
