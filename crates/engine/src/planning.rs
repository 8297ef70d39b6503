//! Which keys exist, which need planning, and planning them.

use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{
    Change, Controllers, Failure, Identity, Key, Past, Planned, StoreId, StoreState, Stored, Time, Topic,
    Trigger,
};
use foldhash::{HashMap, HashSet};
use slab::Slab;
use tokio::time::Instant;

use crate::mirror::{Asker, Facts, Known, Mirror, Watchers};
use crate::subscriptions::Subscriptions;

/// A controller's key.
pub type TaskId = u32;

/// A key that is costly to plan rests for this many times its cost, which bounds its share of the
/// CPU however often what it reads changes.
const REST_PER_COST: u32 = 4;
const COST_WORTH_RESTING: Duration = Duration::from_micros(500);
/// Wakes are set by the wall clock, which can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

pub struct Task {
    pub controller: usize,
    pub key: Key,
    /// Whether something has changed since its last plan.
    pub stale: bool,
    /// When that last happened.
    pub woken: Instant,
    /// How many objects name this key.
    references: u32,
    queued: bool,
    topics: Box<[Topic]>,
    timer: Option<Instant>,
    rests_until: Option<Instant>,
    memory: Option<Arc<dyn Any + Send + Sync>>,
}

pub struct Planning {
    controllers: Controllers,
    identities: Vec<Identity>,
    triggers: Vec<(usize, Trigger)>,
    /// Positions in `triggers`, by the store that feeds them.
    attached: HashMap<StoreId, Vec<usize>>,
    tasks: Slab<Task>,
    ids: HashMap<Topic, TaskId>,
    subscriptions: Subscriptions,
    queue: VecDeque<TaskId>,
    timers: BTreeSet<(Instant, TaskId)>,
    pub watchers: Watchers,
    facts: Facts,
}

impl Planning {
    pub fn new(mirror: &Arc<Mirror>, controllers: Controllers, asker: Option<Asker>) -> Self {
        let triggers = mirror.lock().cache.prepare_for(&controllers);
        let mut planning = Self {
            identities: controllers.iter().map(|controller| controller.identity()).collect(),
            controllers,
            triggers,
            attached: HashMap::default(),
            tasks: Slab::new(),
            ids: HashMap::default(),
            subscriptions: Subscriptions::default(),
            queue: VecDeque::new(),
            timers: BTreeSet::new(),
            watchers: Watchers::new(mirror),
            facts: Facts::new(mirror.clone(), asker),
        };
        for (controller, trigger) in planning.triggers.clone() {
            if let Trigger::Always(key) = trigger {
                planning.refer(controller, key, 1);
            }
        }
        planning
    }

    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id as usize]
    }

    pub fn identity(&self, controller: usize) -> &Identity {
        &self.identities[controller]
    }

    /// The stores without which some controller has no keys at all.
    pub fn triggering_stores(&self) -> impl Iterator<Item = StoreId> {
        let by_name = |at: &usize| matches!(self.triggers[*at].1, Trigger::Objects(..));
        self.attached
            .iter()
            .filter(move |(_, triggers)| triggers.iter().any(by_name))
            .map(|(store, _)| *store)
    }

    /// Wakes the keys that the latest changes concern, and returns the topics that fired.
    pub fn absorb(&mut self, known: &mut Known) -> HashSet<Topic> {
        let changes = std::mem::take(&mut known.changes);
        for change in &changes.objects {
            self.follow(change);
        }
        let woken: Vec<_> =
            changes.topics.iter().flat_map(|topic| self.subscriptions.subscribers(*topic)).collect();
        woken.into_iter().for_each(|id| self.wake(id));
        if changes.topics.contains(&Topic::catalog()) {
            self.watchers.fit_all(known);
            self.attach_triggers(known);
        }
        let now = Instant::now();
        while let Some(&(_, id)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.set_timer(id, None);
            self.wake(id);
        }
        changes.topics
    }

    fn follow(&mut self, change: &Change) {
        for at in 0..self.attached.get(&change.store).map_or(0, Vec::len) {
            let (controller, trigger) = &self.triggers[self.attached[&change.store][at]];
            let key_of = |side: &Option<Arc<dyn Stored>>| trigger.key_of(side.as_deref()?);
            match (*controller, key_of(&change.old), key_of(&change.new)) {
                (controller, Some(old), Some(new)) if old == new => self.refer(controller, new, 0),
                (controller, old, new) => {
                    old.into_iter().for_each(|key| self.refer(controller, key, -1));
                    new.into_iter().for_each(|key| self.refer(controller, key, 1));
                }
            }
        }
    }

    fn attach_triggers(&mut self, known: &mut Known) {
        for (at, (controller, trigger)) in self.triggers.clone().into_iter().enumerate() {
            for source in trigger.sources(known.cache.catalog()) {
                let store = self.watchers.open(known, &source);
                let attached = self.attached.entry(store).or_default();
                if !attached.contains(&at) {
                    attached.push(at);
                    for key in
                        known.cache.store(store).objects().filter_map(|object| trigger.key_of(&**object))
                    {
                        self.refer(controller, key, 1);
                    }
                }
            }
        }
    }

    fn refer(&mut self, controller: usize, key: Key, more: i32) {
        let id = *self.ids.entry(Topic::of((controller, &key))).or_insert_with(|| {
            self.tasks.insert(Task {
                controller,
                key,
                stale: true,
                woken: Instant::now(),
                references: 0,
                queued: false,
                topics: Box::default(),
                timer: None,
                rests_until: None,
                memory: None,
            }) as TaskId
        });
        let task = &mut self.tasks[id as usize];
        task.references = task.references.saturating_add_signed(more);
        self.wake(id);
    }

    pub fn wake(&mut self, id: TaskId) {
        let task = &mut self.tasks[id as usize];
        (task.stale, task.woken) = (true, Instant::now());
        if !std::mem::replace(&mut task.queued, true) {
            self.queue.push_back(id);
        }
    }

    pub fn wake_if_present(&mut self, id: TaskId) {
        if self.tasks.contains(id as usize) {
            self.wake(id);
        }
    }

    /// Wakes the keys of these controllers, with their memories wiped.
    pub fn start_afresh(&mut self, known: &mut Known, controllers: std::ops::Range<usize>) {
        for fact in self.facts.changing() {
            if self.subscriptions.subscribers(fact).any(|id| controllers.contains(&self.task(id).controller))
            {
                self.outdate(known, fact);
            }
        }
        let chosen = self.tasks.iter_mut().filter(|(_, task)| controllers.contains(&task.controller));
        let ids: Vec<_> = chosen.map(|(id, task)| (task.memory.take(), id as TaskId).1).collect();
        ids.into_iter().for_each(|id| self.wake(id));
    }

    /// Drops a fact's answer, so that those who want it wait for a new one.
    pub fn outdate(&mut self, known: &mut Known, fact: Topic) {
        self.facts.forget(known, fact);
        let askers: Vec<_> = self.subscriptions.subscribers(fact).collect();
        askers.into_iter().for_each(|id| self.wake(id));
    }

    /// Wakes a key no later than `at`, unless it is planned before then.
    pub fn wake_by(&mut self, id: TaskId, at: Instant) {
        self.set_timer(id, Some(self.task(id).timer.map_or(at, |set| set.min(at))));
    }

    /// Puts off the key's next plan, unless that is made out of turn.
    pub fn rest_until(&mut self, id: TaskId, until: Instant) {
        let task = &mut self.tasks[id as usize];
        task.rests_until = task.rests_until.max(Some(until));
    }

    fn set_timer(&mut self, id: TaskId, at: Option<Instant>) {
        if let Some(old) = std::mem::replace(&mut self.tasks[id as usize].timer, at) {
            self.timers.remove(&(old, id));
        }
        self.timers.extend(at.map(|at| (at, id)));
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn next_stale(&mut self) -> Option<TaskId> {
        loop {
            let id = self.queue.pop_front()?;
            // The key may have been planned out of turn, and even removed, since it was queued.
            let Some(task) = self.tasks.get_mut(id as usize) else { continue };
            task.queued = false;
            match task.rests_until.filter(|until| *until > Instant::now()) {
                _ if !task.stale => {}
                Some(until) => self.wake_by(id, until),
                None => return Some(id),
            }
        }
    }

    /// Plans a key, and sets up whatever should wake it next.
    pub fn plan(
        &mut self,
        known: &mut Known,
        id: TaskId,
        failure: Option<&Failure>,
        futile: &[Topic],
    ) -> Planned {
        let (started, now) = (Instant::now(), Time(jiff::Timestamp::now()));
        let task = &mut self.tasks[id as usize];
        let past = Past { failure, futile, memory: task.memory.as_deref() };
        let mut planned = known.cache.plan(&*self.controllers[task.controller], &task.key, now, past);
        let cost = started.elapsed();
        task.stale = false;
        task.rests_until = (cost > COST_WORTH_RESTING).then(|| started + cost * REST_PER_COST);

        let mut topics = std::mem::take(&mut planned.reads.topics);
        let name = self.identities[task.controller].name;
        for (source, _) in &planned.reads.missing {
            let store = self.watchers.open(known, source);
            topics.push(known.cache.store(store).state_topic());
            task.stale |= *known.cache.store(store).state() == StoreState::Unserved;
        }
        if planned.reads.incomplete || planned.panicked {
            // The planner stopped short, so it may still want what it read the time before.
            topics.extend(&task.topics);
            if let Some((object, fault)) = &planned.reads.unreadable {
                tracing::warn!(controller = name, "{} waits: cannot read {object}: {fault}", task.key);
            } else if planned.panicked {
                tracing::error!(controller = name, "{} waits: its planner has a bug", task.key);
            }
        } else {
            task.memory = planned.plan.memory.take();
            let sleep = planned.plan.wake.map(|wake| wake.since(now).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
            self.set_timer(id, sleep.map(|sleep| started + sleep));
        }
        topics.sort_unstable();
        topics.dedup();
        planned.reads.queries.iter().for_each(|query| self.facts.want(query.clone()));
        self.subscribe(known, id, topics);
        if self.task(id).stale {
            self.wake(id);
        }
        planned
    }

    fn subscribe(&mut self, known: &mut Known, id: TaskId, topics: Vec<Topic>) {
        for dropped in self.subscriptions.replace(id, &mut self.tasks[id as usize].topics, topics) {
            if self.subscriptions.subscribers(dropped).next().is_none() {
                self.facts.forget(known, dropped);
            }
        }
    }

    /// Whether no object names the key any more, and it is waiting for nothing.
    pub fn is_spent(&self, id: TaskId) -> bool {
        let task = self.task(id);
        task.references == 0 && task.timer.is_none() && !task.stale
    }

    /// Forgets a spent key.
    pub fn remove(&mut self, known: &mut Known, id: TaskId) {
        self.subscribe(known, id, Vec::new());
        let task = self.tasks.remove(id as usize);
        self.ids.remove(&Topic::of((task.controller, &task.key)));
    }
}
