//! Runs the planners beside a cluster's real controllers. It holds a [`Reader`] and no executor,
//! so it cannot write.

mod pending;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::Reader;
use evenkeel_model::{Controllers, Key, StoreState, Topic, Verb, Write};
use foldhash::HashMap;
pub use pending::PendingWrite;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use crate::delay::until;
use crate::executor::{Base, base_of, document_after};
use crate::mirror::{Known, Mirror};
use crate::planning::{Planning, TaskId};
use crate::{Error, Metrics};

const LOOK_EVERY: Duration = Duration::from_millis(200);

struct Wanted {
    write: Write,
    base: Base,
    since: Instant,
    announced: bool,
}

/// The same errand, even if its details change from plan to plan.
fn errand(write: &Write) -> Topic {
    Topic::of((write.verb(), &write.target, write.subresource))
}

pub struct Shadow {
    mirror: Arc<Mirror>,
    planning: Planning,
    wanted: HashMap<TaskId, Vec<Wanted>>,
    /// Keys that cannot be planned yet, with the reason if waiting will not help.
    unplanned: HashMap<TaskId, Option<String>>,
    overdue: Family<[(&'static str, &'static str); 1], Gauge>,
    names: Vec<&'static str>,
}

impl Shadow {
    pub async fn start(reader: Reader, controllers: Controllers, metrics: &Metrics) -> Result<Self, Error> {
        let mirror = Mirror::connect(reader, Duration::ZERO).await?;
        let overdue = Family::default();
        let help = "Writes that the real controllers have not made within the grace period";
        metrics.register("evenkeel_shadow_pending_writes", help, overdue.clone());
        Ok(Self {
            names: controllers.iter().map(|controller| controller.identity().name).collect(),
            planning: Planning::new(&mirror, controllers, None),
            mirror,
            wanted: HashMap::default(),
            unplanned: HashMap::default(),
            overdue,
        })
    }

    /// Waits until every key has been planned. Fails if some cannot be, since a report of nothing
    /// pending would then mean nothing.
    pub async fn load(&mut self) -> Result<(), Error> {
        loop {
            self.follow(Instant::now() + Duration::from_millis(20)).await;
            let known = self.mirror.lock();
            let refused = known.refused.iter().filter(|(store, _)| {
                let source = known.cache.store(**store).source;
                // Another server's kinds come and go, and planners allow for that.
                known.cache.catalog().served(source.kind).is_some_and(|resource| !resource.aggregated)
            });
            if let Some(refusal) = refused.map(|(_, refusal)| &refusal.message).min() {
                return Err(Error(refusal.clone()));
            }
            if let Some(why) = self.unplanned.values().flatten().next() {
                return Err(Error(why.clone()));
            }
            let loading = known.cache.stores().iter().any(|store| match store.state() {
                StoreState::Loading => true,
                StoreState::Failing(_) => {
                    !known.refused.contains_key(&store.id())
                        && known.cache.catalog().served(store.source.kind).is_some()
                }
                _ => false,
            });
            if !loading && self.unplanned.is_empty() && known.changes.topics.is_empty() {
                return Ok(());
            }
        }
    }

    /// Gives the real controllers up to `grace` to do what is pending now, and returns the rest.
    pub async fn once(mut self, grace: Duration) -> Vec<PendingWrite> {
        let loaded = Instant::now();
        while loaded.elapsed() < grace && self.wanted.values().flatten().any(|it| it.since <= loaded) {
            self.follow((Instant::now() + LOOK_EVERY).min(loaded + grace)).await;
        }
        self.announce(loaded).await
    }

    /// Waits for writes that have been pending for `grace`. Each is returned once.
    pub async fn next(&mut self, grace: Duration) -> Vec<PendingWrite> {
        loop {
            self.follow(Instant::now() + LOOK_EVERY).await;
            let Some(before) = Instant::now().checked_sub(grace) else { continue };
            let writes = self.announce(before).await;
            if !writes.is_empty() {
                return writes;
            }
        }
    }

    async fn announce(&mut self, wanted_before: Instant) -> Vec<PendingWrite> {
        let mut counts: BTreeMap<_, i64> = self.names.iter().map(|name| (*name, 0)).collect();
        let mut new: Vec<(&str, Key, &mut Wanted)> = Vec::new();
        for (id, writes) in &mut self.wanted {
            let task = self.planning.task(*id);
            let controller = self.planning.identity(task.controller).name;
            for wanted in writes.iter_mut().filter(|wanted| wanted.since <= wanted_before) {
                *counts.entry(controller).or_default() += i64::from(wanted.write.count);
                if !std::mem::replace(&mut wanted.announced, true) {
                    new.push((controller, task.key.clone(), wanted));
                }
            }
        }
        for (controller, count) in counts {
            self.overdue.get_or_create(&[("controller", controller)]).set(count);
        }
        new.sort_by(|a, b| (&a.1.namespace, a.0, &a.1).cmp(&(&b.1.namespace, b.0, &b.1)));
        let mut writes = Vec::new();
        for (controller, _, Wanted { write, base, .. }) in new {
            writes
                .push(PendingWrite::describe(&self.mirror.reader, controller, write, base.as_deref()).await);
        }
        writes
    }

    async fn follow(&mut self, deadline: Instant) {
        let mirror = self.mirror.clone();
        loop {
            self.plan_all(&mut mirror.lock());
            tokio::select! {
                biased;
                () = until(Some(deadline)) => return self.plan_all(&mut mirror.lock()),
                () = mirror.changed.notified() => {}
                () = until(self.planning.next_timer()) => {}
            }
        }
    }

    fn plan_all(&mut self, known: &mut Known) {
        self.planning.absorb(known);
        while let Some(id) = self.planning.next_stale() {
            let planned = self.planning.plan(known, id, None, &[]);
            let is_waiting = !planned.reads.queries.is_empty() || !planned.reads.missing.is_empty();
            if planned.reads.incomplete || is_waiting || planned.panicked {
                let key = &self.planning.task(id).key;
                let unreadable =
                    planned.reads.unreadable.map(|(object, why)| format!("cannot read {object}: {why}"));
                self.unplanned
                    .insert(id, unreadable.or(planned.panicked.then(|| format!("planning {key} hit a bug"))));
                continue;
            }
            self.unplanned.remove(&id);
            let earlier: HashMap<_, _> = (self.wanted.remove(&id).into_iter().flatten())
                .map(|wanted| (errand(&wanted.write), (wanted.since, wanted.announced)))
                .collect();
            let writes = planned.plan.actions.into_iter().chain(planned.plan.reports);
            let wanted: Vec<_> = writes
                .map(|write| {
                    let (since, announced) =
                        earlier.get(&errand(&write)).copied().unwrap_or((Instant::now(), false));
                    Wanted { base: base_of(&known.cache, &write), write, since, announced }
                })
                .filter(|Wanted { write, base, .. }| {
                    let document = base
                        .as_ref()
                        .filter(|_| matches!(write.verb(), Verb::Update | Verb::Patch))
                        .and_then(|base| base.document());
                    document.is_none_or(|document| document_after(document, write.body()).is_some())
                })
                .collect();
            if !wanted.is_empty() {
                self.wanted.insert(id, wanted);
            } else if self.planning.is_spent(id) {
                self.planning.remove(known, id);
            }
        }
    }
}
