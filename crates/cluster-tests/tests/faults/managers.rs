//! A leader and a standby, each behind its own proxy, and the faults that strike a whole process.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::*;
use parking_lot::Mutex;

use crate::weather::{FREEZE, KILL, Weather};

const MAX_LEASE_STRETCH: u32 = 6;
const POLL: Duration = Duration::from_millis(50);
/// An idle leader reaches no step at which to strike, and is then struck where it is.
const AMBUSH_LIMIT: Duration = secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Blow {
    Kill,
    Freeze,
}

/// Strikes whichever manager works, after this many more moments of its writes.
struct Ambush {
    blow: Blow,
    moments_left: u32,
}

/// What the proxies and the test both touch.
#[derive(Default)]
struct Shared {
    processes: [Option<ManagerProcess>; 2],
    ambush: Option<Ambush>,
    /// The last to renew the lease.
    leader: usize,
    frozen: Option<usize>,
    /// A manager that has lost the lease, and a namespace made since.
    trap: Option<(usize, String)>,
    complaints: Vec<String>,
    /// Grows when a manager loses its lease in calm weather, which means that the machine is too slow for it.
    lease_stretch: u32,
}

impl Shared {
    fn observe(&mut self, index: usize, call: &Call, moment: Moment, weather: &Weather) {
        if !call.is_write() {
            return;
        }
        if call.resource == "leases" {
            if matches!(moment, Moment::Reply(200..300)) {
                self.leader = index;
            }
            return;
        }
        if self.leader != index
            && self.trap.as_ref().is_some_and(|trap| (trap.0, &trap.1) == (index, &call.namespace))
        {
            self.complaints.push(format!("a deposed leader began new work: {call}"));
        }
        if let Some(ambush) = &mut self.ambush {
            ambush.moments_left = ambush.moments_left.saturating_sub(1);
            if ambush.moments_left == 0 {
                self.strike(index, weather, &format!("at {moment:?} of {call}"));
            }
        }
    }

    fn strike(&mut self, index: usize, weather: &Weather, when: &str) {
        let (Some(ambush), Some(process)) = (self.ambush.take(), &self.processes[index]) else { return };
        weather
            .note(if ambush.blow == Blow::Kill { KILL } else { FREEZE }, &format!("manager {index} {when}"));
        match ambush.blow {
            Blow::Kill => process.kill(),
            Blow::Freeze => {
                process.freeze();
                self.frozen = Some(index);
            }
        }
    }
}

pub struct Managers<'a> {
    cluster: &'a Cluster,
    kind: Manager,
    weather: Arc<Weather>,
    shared: Arc<Mutex<Shared>>,
    proxies: [Proxy; 2],
}

impl<'a> Managers<'a> {
    pub fn new(cluster: &'a Cluster, kind: Manager, weather: Arc<Weather>) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let proxies = [0, 1].map(|index| {
            let (shared, weather) = (Arc::downgrade(&shared), weather.clone());
            Proxy::start(cluster, move |call, moment| {
                shared.upgrade()?.lock().observe(index, call, moment, &weather);
                weather.fault_for(index, call, moment)
            })
        });
        Self { cluster, kind, weather, shared, proxies }
    }

    /// Starts each manager that is not running, as a kubelet would.
    pub fn revive(&self) {
        let shared = &mut *self.shared.lock();
        for (process, proxy) in shared.processes.iter_mut().zip(&self.proxies) {
            if !process.as_ref().is_some_and(ManagerProcess::is_running) {
                shared.complaints.extend(process.iter().flat_map(panic_in));
                if process.is_some() && !self.weather.is_stormy() {
                    shared.lease_stretch = (shared.lease_stretch + 2).min(MAX_LEASE_STRETCH);
                }
                let command = self.cluster.manager(self.kind).kubeconfig(proxy.kubeconfig());
                *process = Some(command.flags(lease_flags(shared.lease_stretch)).start());
            }
        }
    }

    pub fn kill_leader(&self, after_moments: u32) {
        self.ambush(Blow::Kill, after_moments);
    }

    /// Freezes the leader until the standby has the lease. Then makes the namespace `bait`, in which
    /// nothing can have been in flight, and wakes the old leader.
    pub fn freeze_leader(&self, after_moments: u32, bait: &str) {
        self.ambush(Blow::Freeze, after_moments);
        let Some(frozen) = self.shared.lock().frozen.take() else { return };
        // The frozen one may have died just before, and been replaced.
        pause_until(secs(40), || self.shared.lock().leader != frozen);
        self.shared.lock().trap = Some((frozen, bait.into()));
        self.cluster.create(bare_namespace(bait));
        self.shared.lock().processes[frozen].iter().for_each(ManagerProcess::thaw);
    }

    fn ambush(&self, blow: Blow, moments_left: u32) {
        self.shared.lock().ambush = Some(Ambush { blow, moments_left });
        pause_until(AMBUSH_LIMIT, || self.shared.lock().ambush.is_none());
        let mut shared = self.shared.lock();
        let leader = shared.leader;
        shared.strike(leader, &self.weather, "at rest");
    }

    /// Ends a round. Returns its panics and forbidden writes.
    pub fn end_round(&self) -> Vec<String> {
        let mut shared = self.shared.lock();
        shared.lease_stretch = 0;
        let mut complaints = std::mem::take(&mut shared.complaints);
        complaints.extend(shared.processes.iter().flatten().flat_map(panic_in));
        complaints
    }

    /// The lines of the running managers' logs that `wanted` picks.
    pub fn log_lines(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let logs: Vec<_> = self.shared.lock().processes.iter().flatten().map(ManagerProcess::log).collect();
        logs.iter().flat_map(|log| log.lines()).filter(|line| wanted(line)).map(String::from).collect()
    }
}

fn lease_flags(stretch: u32) -> [String; 4] {
    [
        "--leader-elect=true".into(),
        format!("--leader-elect-lease-duration={}s", 3 * (1 + stretch)),
        format!("--leader-elect-renew-deadline={}s", 2 * (1 + stretch)),
        "--leader-elect-retry-period=250ms".into(),
    ]
}

fn panic_in(process: &ManagerProcess) -> Option<String> {
    let log = process.log();
    Some(format!("a manager panicked: {:.400}", &log[log.find("panicked")?..]))
}

/// Returns whether it was reached in time.
pub fn pause_until(limit: Duration, mut reached: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !reached() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(POLL);
    }
    true
}
