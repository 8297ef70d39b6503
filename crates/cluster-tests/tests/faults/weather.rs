//! Which calls the proxies break, drawn from the seeds.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use evenkeel_harness::{Call, Fault, Moment};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::history::seed_in;

pub const API_RESTART: &str = "restart of the API server";
pub const KILL: &str = "kill -9";
pub const FREEZE: &str = "frozen leader";

/// The chance of each fault, in thousandths of the moments at which it can strike.
struct Hazard {
    name: &'static str,
    chance: u32,
    strikes: fn(&Call, Moment) -> bool,
    fault: fn(&mut Rng) -> Fault,
}

const HAZARDS: [Hazard; 12] = [
    Hazard { name: "dropped request", chance: 25, strikes: is_request, fault: |_| Fault::Drop },
    Hazard { name: "429", chance: 10, strikes: is_request, fault: |_| Fault::Fail(429) },
    Hazard { name: "5xx", chance: 25, strikes: is_request, fault: server_error },
    Hazard { name: "lost reply", chance: 60, strikes: write_has_landed, fault: |_| Fault::Drop },
    Hazard { name: "5xx after landing", chance: 30, strikes: write_has_landed, fault: server_error },
    Hazard { name: "late reply", chance: 30, strikes: write_has_landed, fault: |rng| delay(rng, 600) },
    // True when the server read it, and overtaken by other writes when it arrives.
    Hazard {
        name: "stale list",
        chance: 200,
        strikes: |call, moment| call.is_list() && moment == Moment::Reply(200),
        fault: |rng| delay(rng, 800),
    },
    Hazard { name: "delayed watch", chance: 15, strikes: is_watch_data, fault: |rng| delay(rng, 800) },
    // Outlasts a lease, so that a standby can take over with a cache that trails.
    Hazard { name: "stalled watch", chance: 3, strikes: is_watch_data, fault: |rng| delay(rng, 4000) },
    Hazard { name: "dropped watch", chance: 6, strikes: is_watch_data, fault: |_| Fault::Drop },
    Hazard { name: "410 in a watch", chance: 6, strikes: is_watch_data, fault: |_| Fault::Fail(410) },
    Hazard {
        name: "410 for a watch",
        chance: 200,
        strikes: |call, moment| call.is_watch() && moment == Moment::Request,
        fault: |_| Fault::Fail(410),
    },
];

fn is_request(_: &Call, moment: Moment) -> bool {
    moment == Moment::Request
}

fn is_watch_data(_: &Call, moment: Moment) -> bool {
    moment == Moment::WatchData
}

fn write_has_landed(call: &Call, moment: Moment) -> bool {
    call.is_write() && matches!(moment, Moment::Reply(200..300))
}

fn server_error(rng: &mut Rng) -> Fault {
    Fault::Fail([500, 503, 504][rng.usize(..3)])
}

fn delay(rng: &mut Rng, most_millis: u64) -> Fault {
    Fault::Delay(Duration::from_millis(rng.u64(most_millis / 4..most_millis)))
}

/// One injected fault, for a failure's report.
pub struct Strike {
    /// `None` for a fault that every seed of the round feels.
    pub seed: Option<u64>,
    pub line: String,
}

#[derive(Default)]
pub struct Weather(Mutex<State>);

#[derive(Default)]
struct State {
    storm: Option<Storm>,
    strikes: Vec<Strike>,
    tally: BTreeMap<&'static str, usize>,
}

struct Storm {
    /// Each seed draws the faults of its own namespaces, and the round those of shared calls.
    by_seed: HashMap<u64, Rng>,
    shared: Rng,
    /// A version from before the storm, for lists that accept any.
    old_version: u64,
}

impl Weather {
    pub fn begin_storm(&self, seeds: &[u64], shared: Rng, old_version: u64) {
        let by_seed = seeds.iter().map(|&seed| (seed, Rng::with_seed(seed).fork())).collect();
        self.0.lock().storm = Some(Storm { by_seed, shared, old_version });
    }

    pub fn end_storm(&self) {
        self.0.lock().storm = None;
    }

    pub fn is_stormy(&self) -> bool {
        self.0.lock().storm.is_some()
    }

    pub fn fault_for(&self, manager: usize, call: &Call, moment: Moment) -> Option<Fault> {
        let mut state = self.0.lock();
        let storm = state.storm.as_mut()?;
        let seed = seed_in(&call.namespace).or_else(|| seed_in(&call.name));
        let rng = seed.and_then(|seed| storm.by_seed.get_mut(&seed)).unwrap_or(&mut storm.shared);
        let (name, fault) = if moment == Moment::Request && call.accepts_stale_list() && rng.bool() {
            ("stale list", Fault::ListAt(storm.old_version))
        } else {
            let hazard = HAZARDS
                .iter()
                .find(|hazard| (hazard.strikes)(call, moment) && rng.u32(..1000) < hazard.chance)?;
            (hazard.name, (hazard.fault)(rng))
        };
        state.note(seed, name, &format!("manager {manager}, {call}: {fault:?}"));
        Some(fault)
    }

    /// Records a fault that no proxy injects.
    pub fn note(&self, name: &'static str, detail: &str) {
        self.0.lock().note(None, name, detail);
    }

    pub fn take_strikes(&self) -> Vec<Strike> {
        std::mem::take(&mut self.0.lock().strikes)
    }

    pub fn tally(&self) -> BTreeMap<&'static str, usize> {
        self.0.lock().tally.clone()
    }

    /// Of the faults that are too likely to be absent by chance.
    pub fn missing_faults(&self) -> Vec<&'static str> {
        let tally = self.tally();
        let likely = HAZARDS.iter().filter(|hazard| hazard.chance > 5).map(|hazard| hazard.name);
        likely.chain([KILL, FREEZE]).filter(|name| !tally.contains_key(name)).collect()
    }
}

impl State {
    fn note(&mut self, seed: Option<u64>, name: &'static str, detail: &str) {
        *self.tally.entry(name).or_default() += 1;
        let line = format!("{} {name}: {detail}", jiff::Timestamp::now().strftime("%T%.3f"));
        self.strikes.push(Strike { seed, line });
    }
}
