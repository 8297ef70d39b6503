//! Gathers what plans wait for, by listing just what the planners turn out to read. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::{Freshness, Reader};
use evenkeel_model::{
    Catalog, Controllers, Key, Past, Plan, Query, Scope, Source, StoreId, StoreState, Time, Topic, Trigger,
    Wait,
};
use foldhash::HashSet;
use futures::StreamExt;

use crate::Error;
use crate::mirror::Mirror;

const MAX_READS_AT_ONCE: usize = 12;
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// Far more than any planner needs, but a bound.
const MAX_ROUNDS: usize = 32;

#[derive(Debug, Default)]
pub struct Finding {
    pub exists: bool,
    /// Whether any controller plans for it.
    pub looked_after: bool,
    pub waits: Vec<Wait>,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub objects: BTreeMap<Key, Finding>,
    /// Why some kinds could not be looked at.
    pub gaps: BTreeSet<String>,
}

pub struct Explainer {
    mirror: Arc<Mirror>,
    controllers: Controllers,
    triggers: Vec<(usize, Trigger, Vec<Source>)>,
    findings: Findings,
    attempted: HashSet<(StoreId, String)>,
}

impl Explainer {
    pub async fn connect(reader: Reader, controllers: Controllers) -> Result<Self, Error> {
        let mirror = Mirror::connect(reader, Duration::ZERO).await?;
        let triggers = mirror.update(|known| {
            known.cache.explaining = true;
            let triggers = known.cache.prepare_for(&controllers).into_iter();
            triggers
                .map(|(controller, it)| (controller, it.clone(), it.sources(known.cache.catalog())))
                .collect()
        });
        Ok(Self {
            mirror,
            controllers,
            triggers,
            findings: Findings::default(),
            attempted: HashSet::default(),
        })
    }

    pub fn catalog(&self) -> Catalog {
        self.mirror.lock().cache.catalog().clone()
    }

    /// One object and all that it waits for.
    pub async fn object(mut self, key: &Key) -> Result<Findings, Error> {
        self.follow(BTreeSet::from([key.clone()])).await;
        let known = self.mirror.lock();
        match known.cache.find(&Source::metadata(key.kind)).map(|store| store.state()) {
            Some(StoreState::Failing(why)) => Err(Error(why.clone())),
            _ if self.findings.objects.get(key).is_some_and(|finding| finding.exists) => Ok(self.findings),
            _ => Err(Error(format!("{key} does not exist"))),
        }
    }

    /// Every object that a controller looks after in a namespace, or anywhere if that is empty.
    pub async fn everything(mut self, namespace: &str) -> Result<Findings, Error> {
        let in_reach = |source: &&Source| namespace.is_empty() || source.kind.namespaced;
        let sources = self.triggers.iter().flat_map(|(_, _, sources)| sources).filter(in_reach);
        self.load(sources.map(|source| (*source, namespace.to_owned())).collect(), Vec::new()).await;
        let mut keys = BTreeSet::new();
        {
            let known = self.mirror.lock();
            if !known
                .cache
                .stores()
                .iter()
                .any(|store| store.covers(namespace) && *store.state() != StoreState::Unserved)
            {
                return Err(Error(self.findings.gaps.first().cloned().unwrap_or_default()));
            }
            for (_, trigger, sources) in &self.triggers {
                let objects = sources
                    .iter()
                    .filter_map(|source| known.cache.find(source))
                    .flat_map(|store| store.objects());
                keys.extend(
                    objects.filter_map(|object| trigger.key_of(&**object).filter(|key| *key == object.key())),
                );
            }
        }
        self.follow(keys).await;
        Ok(self.findings)
    }

    async fn follow(&mut self, mut keys: BTreeSet<Key>) {
        while !keys.is_empty() {
            let places: BTreeSet<_> = keys.iter().map(|key| (key.kind, key.namespace.clone())).collect();
            let sources = places.into_iter().flat_map(|(kind, namespace)| {
                let triggering = self
                    .triggers
                    .iter()
                    .flat_map(|(_, _, sources)| sources)
                    .filter(move |it| it.kind == kind);
                triggering
                    .copied()
                    .chain([Source::metadata(kind)])
                    .map(move |source| (source, namespace.clone()))
            });
            self.load(sources.collect(), Vec::new()).await;
            let tasks = keys.iter().flat_map(|key| self.open_finding(key)).collect();
            self.plan(tasks).await;
            let waits = keys
                .iter()
                .filter_map(|key| self.findings.objects.get(key))
                .flat_map(|finding| &finding.waits);
            keys = waits
                .filter_map(
                    |wait| if let Wait::For { object, .. } = wait { Some(object.clone()) } else { None },
                )
                .filter(|key| !self.findings.objects.contains_key(key))
                .collect();
        }
    }

    /// Returns the controllers that have this object as a key.
    fn open_finding(&mut self, key: &Key) -> Vec<(usize, Key)> {
        let known = self.mirror.lock();
        let cached = |source: &Source| known.cache.find(source)?.get(&key.namespace, &key.name);
        let triggered = self.triggers.iter().filter(|(_, trigger, sources)| {
            let objects = sources.iter().filter(|source| source.kind == key.kind).filter_map(cached);
            objects.filter_map(|object| trigger.key_of(&**object)).any(|named| named == *key)
        });
        let mut tasks: Vec<_> = triggered.map(|(controller, ..)| (*controller, key.clone())).collect();
        tasks.dedup();
        let store = known.cache.find(&Source::metadata(key.kind));
        let mut finding = Finding { looked_after: !tasks.is_empty(), ..Finding::default() };
        match store.map(|store| store.state()) {
            Some(StoreState::Failing(why)) => {
                (finding.exists, finding.waits) = (true, vec![cannot_tell(key, why)])
            }
            _ => finding.exists = cached(&Source::metadata(key.kind)).is_some(),
        }
        self.findings.objects.insert(key.clone(), finding);
        tasks
    }

    async fn plan(&mut self, mut tasks: Vec<(usize, Key)>) {
        // A write that is due explains an object only if nothing else does.
        let mut overdue = Vec::new();
        for round in 0..=MAX_ROUNDS {
            let (mut missing, mut queries) = (Vec::new(), Vec::new());
            self.mirror.update(|known| {
                let now = Time(jiff::Timestamp::now());
                tasks.retain(|(controller, key)| {
                    let controller = &*self.controllers[*controller];
                    let mut planned = known.cache.plan(controller, key, now, Past::default());
                    let failing = planned.reads.missing.iter().find_map(|(source, _)| {
                        match known.cache.find(source)?.state() {
                            StoreState::Failing(why) => Some(why.clone()),
                            _ => None,
                        }
                    });
                    let unreadable =
                        planned.reads.unreadable.map(|(object, why)| format!("cannot read {object}: {why}"));
                    let waiting = planned.reads.incomplete || !planned.reads.queries.is_empty();
                    let gave_up = planned.panicked || (waiting && round == MAX_ROUNDS);
                    let waits = &mut self.findings.objects.entry(key.clone()).or_default().waits;
                    if let Some(why) =
                        failing.or(unreadable).or(gave_up.then(|| "its planner has a bug".to_owned()))
                    {
                        waits.push(cannot_tell(key, &why));
                    } else if waiting {
                        missing.append(&mut planned.reads.missing);
                        queries.append(&mut planned.reads.queries);
                        return true;
                    }
                    overdue.extend(not_yet_done(controller.identity().name, key, &planned.plan));
                    for wait in planned.plan.waits {
                        if !waits.contains(&wait) {
                            waits.push(wait);
                        }
                    }
                    false
                });
            });
            self.load(missing, queries).await;
        }
        for (key, wait) in overdue {
            if let Some(finding) =
                self.findings.objects.get_mut(&key).filter(|finding| finding.waits.is_empty())
            {
                finding.waits.push(wait);
            }
        }
    }

    async fn load(&mut self, wanted: Vec<(Source, String)>, queries: Vec<Query>) {
        let mirror = &self.mirror;
        let mut lists = Vec::new();
        mirror.update(|known| {
            for (source, namespace) in wanted {
                let id = known.cache.open(&source);
                let store = known.cache.store(id);
                if !store.covers(&namespace) && self.attempted.insert((id, namespace.clone())) {
                    lists.push((id, store.source, Scope::namespace(&namespace)));
                }
            }
        });
        let lists = futures::stream::iter(lists).map(|(id, source, scope)| async move {
            let list =
                tokio::time::timeout(READ_TIMEOUT, mirror.reader.list(&source, &scope, Freshness::Cached))
                    .await;
            let list = list
                .map_err(|_| "no answer in time".to_owned())
                .and_then(|it| it.map_err(|refusal| refusal.message));
            mirror.update(|known| {
                let (store, changes) = (known.cache.store_mut(id), &mut Default::default());
                match list {
                    Ok((listing, _)) => store.listed_live(listing, changes),
                    Err(why) => store.set_state(
                        StoreState::Failing(format!("cannot list {}: {why}", source.kind)),
                        changes,
                    ),
                }
            });
        });
        let answers =
            futures::stream::iter(queries.into_iter().collect::<HashSet<_>>()).map(|query| async move {
                let answer = mirror.fetch(&query, None).await;
                mirror.update(|known| {
                    known.cache.set_answer(Topic::of(&query), answer, &mut Default::default())
                });
            });
        tokio::join!(
            lists.buffer_unordered(MAX_READS_AT_ONCE).count(),
            answers.buffer_unordered(MAX_READS_AT_ONCE).count()
        );
        for store in mirror.lock().cache.stores() {
            if let StoreState::Failing(why) = store.state() {
                self.findings.gaps.insert(why.clone());
            }
        }
    }
}

fn cannot_tell(key: &Key, why: &str) -> Wait {
    Wait::Cause {
        reason: "CannotTell",
        culprit: Key::new(key.kind, "", ""),
        message: format!("cannot tell: {why}"),
        advice: "Ask again with credentials that may list it, or once its API is back.".to_owned(),
    }
}

fn not_yet_done(controller: &str, key: &Key, plan: &Plan) -> Option<(Key, Wait)> {
    let write = plan.actions.first()?;
    let wait = Wait::Cause {
        reason: "ControllerBehind",
        culprit: Key::new(write.target.kind, "", ""),
        message: format!("the {controller} has yet to {} {}", write.verb(), write.target),
        advice: "If this lasts, check that a controller manager is running and leading, and read its log."
            .to_owned(),
    };
    Some((key.clone(), wait))
}
