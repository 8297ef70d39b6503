//! A round: several seeds' workloads at once under one storm, then calm, then the verdicts.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use evenkeel_harness::{Cluster, Manager, secs};
use fastrand::Rng;
use parking_lot::RwLock;

use crate::checker::{unsettled, violations};
use crate::history::{History, Step, seed_in};
use crate::managers::{Managers, pause_until};
use crate::weather::{API_RESTART, Strike, Weather};
use crate::workload::{STEPS, Workload};

pub const SEEDS_PER_ROUND: u64 = 5;
const ROUNDS_PER_RESTART: u64 = 8;
const STORM: Duration = secs(5);
const SETTLING_LIMIT: Duration = secs(90);
/// A history that has not grown for this long has no steps in transit.
const STILLNESS: Duration = Duration::from_millis(300);

pub struct Arena<'a> {
    cluster: &'a Cluster,
    history: History,
    managers: Managers<'a>,
    pub weather: Arc<Weather>,
    /// Taken for writing while the API server restarts, so that the workloads' own calls never fail.
    api_is_up: RwLock<()>,
}

struct Outcome {
    seed: u64,
    history: Vec<Step>,
    deleted_by_user: HashSet<String>,
    unsettled: Vec<String>,
}

impl<'a> Arena<'a> {
    pub fn new(cluster: &'a Cluster, kind: Manager) -> Self {
        let weather = Arc::<Weather>::default();
        let managers = Managers::new(cluster, kind, weather.clone());
        Self { cluster, history: History::record(cluster), managers, weather, api_is_up: RwLock::default() }
    }

    /// Returns a line for each failure, having printed its report.
    pub fn play(&self, seeds: &[u64]) -> Vec<String> {
        let start = Instant::now();
        let played = thread::scope(|scope| {
            let game = scope.spawn(|| self.run_workloads(seeds));
            while !game.is_finished() {
                self.managers.revive();
                sleep(Duration::from_millis(100));
            }
            game.join()
        });
        let outcomes = played.unwrap_or_else(|panic| std::panic::resume_unwind(panic));

        let round = format!("{}..{}", seeds[0], seeds[seeds.len() - 1] + 1);
        let strikes = self.weather.take_strikes();
        let mut failures: Vec<_> =
            self.managers.end_round().iter().map(|why| format!("seeds {round}: {why}")).collect();
        for outcome in &outcomes {
            let mut broken = violations(&outcome.history, &outcome.deleted_by_user);
            if !outcome.unsettled.is_empty() {
                broken.push(format!("everything settles: {}", outcome.unsettled.join("; ")));
            }
            if !broken.is_empty() {
                self.report(outcome, &strikes, &round);
            }
            failures.extend(broken.iter().map(|why| format!("seed {}: {why}", outcome.seed)));
        }
        let steps: usize = outcomes.iter().map(|outcome| outcome.history.len()).sum();
        println!("seeds {round}: {steps} steps, {} faults, {:.1?}", strikes.len(), start.elapsed());
        failures.iter().for_each(|failure| println!("FAILED {failure}"));
        failures
    }

    fn run_workloads(&self, seeds: &[u64]) -> Vec<Outcome> {
        let round = seeds[0] / SEEDS_PER_ROUND;
        let mut rng = Rng::with_seed(!round);
        let mut workloads = in_parallel(seeds.iter(), |&seed| Workload::prepare(self.cluster, seed));
        let old_version = self.history.of(seeds[0]).last().map_or(1, |step| step.version);

        self.weather.begin_storm(seeds, rng.fork(), old_version);
        thread::scope(|scope| {
            scope.spawn(|| self.strike_processes(round, &mut rng));
            in_parallel(workloads.iter_mut(), |workload| {
                let start = Instant::now();
                for step in 1..=STEPS {
                    let up = self.api_is_up.read();
                    workload.step();
                    drop(up);
                    sleep((STORM * step / STEPS).saturating_sub(start.elapsed()));
                }
            });
        });
        self.weather.end_storm();

        let outcomes = in_parallel(workloads.into_iter(), |workload| self.conclude(workload));
        self.cluster.try_delete("namespaces", &bait(round), evenkeel_harness::Propagation::Background);
        outcomes
    }

    /// The blow falls early enough for the next leader to work in the same storm.
    fn strike_processes(&self, round: u64, rng: &mut Rng) {
        sleep(Duration::from_millis(rng.u64(500..2000)));
        if round.is_multiple_of(2) {
            self.managers.kill_leader(rng.u32(1..40));
        } else {
            self.managers.freeze_leader(rng.u32(1..40), &bait(round));
        }
        if round % ROUNDS_PER_RESTART == 1 {
            let _down = self.api_is_up.write();
            self.weather.note(API_RESTART, "");
            self.cluster.restart_apiserver();
        }
    }

    fn conclude(&self, mut workload: Workload) -> Outcome {
        let seed = workload.seed;
        workload.let_go();
        let mut unsettled = self.settle(seed);
        workload.delete_everything();
        if unsettled.is_empty() {
            unsettled = self.settle(seed);
        }
        let history = self.history.of(seed);
        self.history.forget(seed);
        Outcome { seed, history, deleted_by_user: workload.user.deleted, unsettled }
    }

    /// What is still unsettled when patience ends.
    fn settle(&self, seed: u64) -> Vec<String> {
        let (mut left, mut length, mut changed) = (Vec::new(), 0, Instant::now());
        pause_until(SETTLING_LIMIT, || {
            let history = self.history.of(seed);
            if history.len() != length {
                (left, length, changed) = (unsettled(&history), history.len(), Instant::now());
            }
            left.is_empty() && changed.elapsed() > STILLNESS
        });
        left
    }

    fn report(&self, outcome: &Outcome, strikes: &[Strike], round: &str) {
        let seed = outcome.seed;
        println!("--- seed {seed} (play it again with EVENKEEL_FAULT_SEEDS={round}): its faults");
        let felt = strikes.iter().filter(|strike| strike.seed.is_none_or(|struck| struck == seed));
        felt.for_each(|strike| println!("  {}", strike.line));
        println!("--- seed {seed}: its history");
        for Step { version, seen, object, gone } in &outcome.history {
            let (time, fate) = (seen.strftime("%T%.3f"), if *gone { " GONE" } else { "" });
            println!("  {time} {version} {} {}{fate}", object.meta.namespace, object.summary());
        }
        println!("--- seed {seed}: the managers' logs");
        let mentions_seed = |line: &str| line.find("seed-").and_then(|at| seed_in(&line[at..])) == Some(seed);
        self.managers.log_lines(mentions_seed).iter().take(40).for_each(|line| println!("  {line:.300}"));
    }
}

fn bait(round: u64) -> String {
    format!("bait-{round}")
}

fn in_parallel<T: Send, R: Send>(items: impl Iterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a workload to run")).collect()
    })
}
