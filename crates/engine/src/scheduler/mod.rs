//! Decides what becomes of each plan: which of its writes go, when, and after which live reads.

mod claims;
mod lane;
mod queue;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use claims::{Claim, Claims};
use evenkeel_model::{Confirmation, Failure, Key, Planned, Scope, StoreId, Time, Topic, Verb, Write};
use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use lane::Lane;

use queue::{Class, LONGEST_STATUS_DELAY, Queue};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::Metrics;
use crate::delay::PLACE_HELD_AT_MOST;
use crate::executor::{Executor, Job, Outcome, Setback, base_of};
use crate::fence::Fence;
use crate::mirror::{Known, LiveReads};
use crate::planning::{Planning, TaskId};
use crate::subscriptions::Subscriptions;

/// Few enough that plans wait here, where they are merged and ordered, and not in the server.
const MAX_PLANS_AT_ONCE: usize = 12;
/// Counts slow plans too, which have given up their place.
const MAX_PLANS_PER_CONTROLLER: usize = 64;
/// A store this small catches up in one list, and a larger one a namespace at a time.
const SMALL_STORE: usize = 300;
/// How long planning may keep watches and leases from running.
const TIME_SLICE: Duration = Duration::from_millis(5);
const REST_WHILE_WAITING: Duration = Duration::from_millis(200);
const GATHERING: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(20);
const WAIT_PER_GATHERING: u32 = 4;

/// What a key has in hand. Most keys have nothing.
#[derive(Default)]
struct Work {
    pending: Option<Pending>,
    actions: Lane,
    reports: Lane,
    reports_due: Option<Instant>,
    /// The Events of its last plan.
    events: Vec<Topic>,
    retry_topics: Box<[Topic]>,
    /// Generated names whose create failed. One may yet land, so the next create takes it again.
    spare_names: Vec<String>,
}

struct Pending {
    writes: Vec<Write>,
    is_report: bool,
    confirmations: Vec<Confirmation>,
    behind: Vec<(StoreId, String)>,
}

struct Running {
    controller: usize,
    started: Instant,
    claims: Vec<Claim>,
    is_report: bool,
    /// Keys to wake when it ends.
    followers: Vec<TaskId>,
    outdates: Vec<Topic>,
}

/// Live reads that have been made for a plan.
#[derive(Default)]
pub struct Confirmed {
    reads: Vec<Confirmation>,
    /// The UIDs that the plan was to delete. The reads prove nothing about objects seen since.
    doomed: HashSet<String>,
}

pub enum Done {
    Confirmed(Confirmed),
    Executed(Outcome),
}

pub struct Scheduler {
    pub planning: Planning,
    executor: Arc<Executor>,
    metrics: Arc<Metrics>,
    live: LiveReads,
    /// For each controller, `None` while it stands by.
    fences: Vec<Option<Fence>>,
    work: HashMap<TaskId, Work>,
    retries: Subscriptions,
    queue: Queue,
    claims: Claims,
    running: HashMap<TaskId, Running>,
    pub jobs: JoinSet<(TaskId, Done)>,
}

impl Scheduler {
    pub fn new(
        planning: Planning,
        controllers: usize,
        executor: Arc<Executor>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            planning,
            live: LiveReads::new(executor.mirror.clone()),
            executor,
            metrics,
            fences: vec![None; controllers],
            work: HashMap::default(),
            retries: Subscriptions::default(),
            queue: Queue::new(),
            claims: Claims::default(),
            running: HashMap::default(),
            jobs: JoinSet::new(),
        }
    }

    pub fn lead(&mut self, known: &mut Known, controllers: std::ops::Range<usize>, fence: &Fence) {
        known.begin_acting();
        self.fences[controllers.clone()].fill(Some(fence.clone()));
        self.planning.start_afresh(known, controllers);
    }

    /// Plans and starts what it can. Returns when there will be more to do, if nothing happens.
    pub fn turn(&mut self, known: &mut Known, finished: Vec<(TaskId, Done)>) -> Option<Instant> {
        let fired = self.planning.absorb(known);
        self.unblock(&fired);
        for (id, done) in finished {
            self.finish(known, id, done);
        }
        let slice_ends = Instant::now() + TIME_SLICE;
        while Instant::now() < slice_ends
            && let Some(id) = self.planning.next_stale()
        {
            // A running key is woken when it ends.
            if !self.running.contains_key(&id) {
                self.consider(known, id);
                self.shelve_if_waiting(id);
            }
        }
        let now = Instant::now();
        let next_start = loop {
            let places =
                self.running.values().map(|it| it.started + PLACE_HELD_AT_MOST).filter(|until| *until > now);
            if places.clone().count() >= MAX_PLANS_AT_ONCE {
                break places.min();
            }
            let Some((id, since)) = self.queue.pop(now) else { break self.queue.next_release(now) };
            self.metrics.dequeued(self.queue_name(id), Some(now - since));
            self.start(known, id, Confirmed::default());
        };
        let next_plan = if self.planning.has_queued() { Some(now) } else { self.planning.next_timer() };
        next_plan.into_iter().chain(next_start).min()
    }

    /// How long news may gather: a small part of what the server is making our plans wait anyway.
    pub fn gathering_time(&self) -> Option<Duration> {
        let waited: Duration = self.running.values().map(|it| it.started.elapsed()).sum();
        let time = waited / MAX_PLANS_AT_ONCE as u32 / WAIT_PER_GATHERING;
        (time >= *GATHERING.start()).then(|| time.min(*GATHERING.end()))
    }

    fn queue_name(&self, id: TaskId) -> &'static str {
        self.planning.identity(self.planning.task(id).controller).queue
    }

    fn unblock(&mut self, fired: &HashSet<Topic>) {
        for id in fired.iter().flat_map(|topic| self.retries.subscribers(*topic)) {
            if let Some(work) = self.work.get_mut(&id) {
                work.actions.unblock();
                self.planning.wake(id);
            }
        }
    }

    /// Plans a key and queues what it wants written.
    fn consider(&mut self, known: &mut Known, id: TaskId) {
        let (name, now) = (self.queue_name(id), Instant::now());
        let mut work = self.work.remove(&id).unwrap_or_default();
        let planned = self.planning.plan(known, id, work.actions.failure.as_ref(), &work.actions.futile);
        self.metrics.planned(name, planned.panicked);
        let incomplete = planned.reads.incomplete;
        work.pending = None;
        if !incomplete && self.fences[self.planning.task(id).controller].is_some() {
            self.digest(known, id, &mut work, planned);
        }
        if let Some(Pending { writes, .. }) = &work.pending {
            let urgency =
                writes.iter().map(|write| write.urgency).min().unwrap_or(evenkeel_model::Urgency::Status);
            let class = Class { urgency, mergeable: writes.iter().all(|write| write.mergeable) };
            if self.queue.push(id, &self.planning.task(id).key.namespace, class, now) {
                self.metrics.queued(name);
            }
        } else if self.queue.remove(id).is_some() {
            self.metrics.dequeued(name, None);
        }
        if work.pending.is_none() && !incomplete && self.planning.is_spent(id) {
            self.retries.replace(id, &mut work.retry_topics, Vec::new());
            self.planning.remove(known, id);
        } else if work.pending.is_some()
            || !(work.actions.is_blank() && work.reports.is_blank() && work.events.is_empty())
        {
            self.work.insert(id, work);
        } else {
            self.retries.replace(id, &mut work.retry_topics, Vec::new());
        }
    }

    /// A plan that has to wait is seldom the one that is sent, so it is not kept, and the key is
    /// not planned for every small change meanwhile.
    fn shelve_if_waiting(&mut self, id: TaskId) {
        let now = Instant::now();
        if let Some(work) =
            self.work.get_mut(&id).filter(|_| self.queue.must_wait(id, MAX_PLANS_AT_ONCE, now))
        {
            work.pending = None;
            self.planning.rest_until(id, now + REST_WHILE_WAITING);
        }
    }

    fn digest(
        &mut self,
        known: &mut Known,
        id: TaskId,
        work: &mut Work,
        Planned { mut plan, reads, .. }: Planned,
    ) {
        let now = Instant::now();
        let component = self.planning.identity(self.planning.task(id).controller).component;
        let earlier = std::mem::replace(&mut work.events, plan.events.iter().map(Topic::of).collect());
        for event in plan.events.into_iter().filter(|event| !earlier.contains(&Topic::of(event))) {
            self.executor.events.record(component, event, None);
        }

        let had_failed = work.actions.failure.is_some();
        let held = [(&mut work.actions, &mut plan.actions), (&mut work.reports, &mut plan.reports)]
            .map(|(lane, writes)| lane.sift(writes, &known.cache, now));
        held.into_iter().flatten().for_each(|until| self.planning.wake_by(id, until));
        if had_failed && work.actions.failure.is_none() {
            // The plan was made in the light of a failure that no longer applies.
            return self.planning.wake(id);
        }
        let watchers = &mut self.planning.watchers;
        let retry_triggers = plan.retry_triggers.iter().filter(|_| had_failed);
        let mut retry_topics: Vec<_> = retry_triggers
            .map(|(source, scope)| {
                let store = watchers.open(known, source);
                known.cache.scope_topic(store, scope)
            })
            .collect();
        retry_topics.sort_unstable();
        retry_topics.dedup();
        self.retries.replace(id, &mut work.retry_topics, retry_topics);

        work.reports_due =
            (!plan.reports.is_empty()).then(|| work.reports_due.unwrap_or(now + LONGEST_STATUS_DELAY));
        let is_report = plan.actions.is_empty() || work.reports_due.is_some_and(|due| due <= now);
        let (mut writes, confirmations) =
            if is_report { (plan.reports, Vec::new()) } else { (plan.actions, plan.confirmations) };
        if work.reports_due.is_some_and(|due| due <= now) {
            writes.iter_mut().for_each(|write| write.mergeable = false);
        }
        work.pending = (!writes.is_empty()).then_some(Pending {
            writes,
            is_report,
            confirmations,
            behind: reads.behind,
        });
    }

    /// Starts a key's live reads or, if `confirmed` covers them, its writes.
    fn start(&mut self, known: &mut Known, id: TaskId, mut confirmed: Confirmed) {
        let (controller, name) = (self.planning.task(id).controller, self.queue_name(id));
        if self.planning.task(id).stale || self.work.get(&id).is_some_and(|work| work.pending.is_none()) {
            self.consider(known, id);
            if self.queue.remove(id).is_some() {
                self.metrics.dequeued(name, None);
            }
        }
        let Some(fence) = self.fences[controller].clone() else { return };
        let Some(work) = self.work.get_mut(&id) else { return };
        let Some(Pending { writes, is_report, mut confirmations, behind }) = work.pending.take() else {
            return;
        };
        let task = self.planning.task(id);

        let claims = claims::needed(&task.key, &writes);
        let siblings = self.running.iter().filter(|(_, running)| running.controller == controller);
        let crowded = (siblings.clone().count() >= MAX_PLANS_PER_CONTROLLER)
            .then(|| siblings.min_by_key(|(_, running)| running.started).map(|(other, _)| *other));
        if let Some(rival) =
            self.claims.rival(&claims).or(crowded.flatten()).and_then(|it| self.running.get_mut(&it))
        {
            return rival.followers.push(id);
        }

        let doomed = || writes.iter().filter(|it| it.verb() == Verb::Delete).map(|it| &it.uid);
        if !doomed().all(|uid| confirmed.doomed.contains(uid)) {
            confirmed.reads.clear();
        }
        confirmations.retain(|confirmation| !confirmed.reads.contains(confirmation));
        let since = task.woken.max(known.acting_since());
        let mut reads: Vec<_> =
            confirmations.iter().map(|it| (it.clone(), self.live.read(it, since))).collect();
        for (store, namespace) in behind {
            let store = known.cache.store(store);
            if !store.has_caught_up(&namespace) {
                let scope =
                    if store.size() <= SMALL_STORE { Scope::all() } else { Scope::namespace(&namespace) };
                let what = Confirmation::Objects(store.source, scope);
                reads.push((what.clone(), self.live.read(&what, known.acting_since())));
            }
        }
        let mut running = Running {
            controller,
            started: Instant::now(),
            claims,
            is_report,
            followers: Vec::new(),
            outdates: Vec::new(),
        };
        if reads.is_empty() {
            running.outdates = writes.iter().flat_map(|write| &write.outdates).copied().collect();
            let job = Job {
                identity: *self.planning.identity(controller),
                fence,
                spare_names: std::mem::take(&mut work.spare_names),
                steps: writes.into_iter().map(|write| (base_of(&known.cache, &write), write)).collect(),
            };
            work.reports_due.take_if(|_| is_report);
            self.jobs
                .spawn(self.executor.clone().execute(job).map(move |outcome| (id, Done::Executed(outcome))));
        } else {
            confirmed.reads.append(&mut confirmations);
            confirmed.doomed = doomed().cloned().collect();
            running.claims.clear();
            self.jobs.spawn(confirm(reads, confirmed, writes).map(move |done| (id, done)));
        }
        self.claims.take(id, &running.claims);
        self.running.insert(id, running);
    }

    fn finish(&mut self, known: &mut Known, id: TaskId, done: Done) {
        let Some(running) = self.running.remove(&id) else { return };
        self.claims.release(id, &running.claims);
        running.outdates.into_iter().for_each(|fact| self.planning.outdate(known, fact));
        for follower in running.followers {
            self.planning.wake_if_present(follower);
        }
        self.planning.wake(id);
        match done {
            // What was read is only as good as it is fresh, so the key does not queue again.
            Done::Confirmed(confirmed) => self.start(known, id, confirmed),
            Done::Executed(mut outcome) => {
                let work = self.work.entry(id).or_default();
                work.spare_names.append(&mut outcome.spare_names);
                let lane = if running.is_report { &mut work.reports } else { &mut work.actions };
                if let Some(Setback::Refused(failure)) = &outcome.setback
                    && lane.failure.as_ref().is_none_or(|earlier| earlier.refusal != failure.refusal)
                    && !failure.refusal.is_namespace_terminating()
                {
                    let controller = self.planning.identity(running.controller).name;
                    tracing::warn!(
                        controller,
                        "cannot {} {}: {}",
                        failure.verb,
                        failure.target,
                        failure.refusal
                    );
                }
                lane.learn(outcome, Instant::now());
            }
        }
    }
}

async fn confirm(
    reads: Vec<(Confirmation, crate::mirror::Read)>,
    confirmed: Confirmed,
    writes: Vec<Write>,
) -> Done {
    let results = futures::future::join_all(reads.iter().map(|(_, read)| read.clone())).await;
    let failed = reads.iter().zip(results).find_map(|((what, _), result)| Some((what, result.err()?)));
    let Some((what, refusal)) = failed else { return Done::Confirmed(confirmed) };
    let setback = match what {
        Confirmation::Objects(source, scope) if !Setback::is_outage(&refusal) => {
            let target = Key::new(source.kind, &scope.namespace, &scope.name);
            Setback::Refused(Box::new(Failure {
                verb: Verb::Read,
                target,
                refusal,
                at: Time(jiff::Timestamp::now()),
            }))
        }
        _ => Setback::unavailable(&refusal),
    };
    let fingerprints: Vec<_> = writes.iter().map(Write::fingerprint).collect();
    Done::Executed(Outcome {
        setback: Some(setback),
        unfinished: fingerprints.clone(),
        fingerprints,
        ..Outcome::default()
    })
}
