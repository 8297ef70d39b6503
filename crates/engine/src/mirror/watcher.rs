//! One watch for each store in use, restarted for as long as its kind is served.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::{Freshness, WatchEvent};
use evenkeel_model::{Changes, Refusal, Scope, Source, Store, StoreId, StoreState};
use foldhash::HashMap;
use tokio::time::{Instant, sleep};

use super::{Background, Known, Mirror, catalog};
use crate::delay::backoff;

/// A kind that takes longer to list is reported as failing meanwhile, so that planners which read
/// every kind can go on without it.
const SLOW_LIST: Duration = Duration::from_secs(10);
const LONGEST_RETRY_WHEN_UNREACHABLE: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// About three seconds of retries: a new server needs a moment to load its roles.
const FAILURES_BEFORE_SAYING_SO: u32 = 5;

pub struct Watchers {
    mirror: Arc<Mirror>,
    running: HashMap<StoreId, Background>,
    _catalog: Background,
}

impl Watchers {
    pub fn new(mirror: &Arc<Mirror>) -> Self {
        let catalog = Background::spawn(catalog::follow(mirror.clone()));
        let mut watchers = Self { mirror: mirror.clone(), running: HashMap::default(), _catalog: catalog };
        for kind in catalog::DEFINING_KINDS {
            watchers.open(&mut mirror.lock(), &Source::metadata(kind));
        }
        watchers
    }

    pub fn open(&mut self, known: &mut Known, source: &Source) -> StoreId {
        let id = known.cache.open(source);
        self.fit(known, id);
        id
    }

    /// Starts and stops watches after the kinds have changed.
    pub fn fit_all(&mut self, known: &mut Known) {
        for id in std::mem::take(&mut known.to_restart) {
            self.running.remove(&id);
        }
        for store in known.cache.stores() {
            self.fit(known, store.id());
        }
    }

    fn fit(&mut self, known: &Known, id: StoreId) {
        let store = known.cache.store(id);
        if known.cache.catalog().served(store.source.kind).is_none() {
            self.running.remove(&id);
            return;
        }
        self.running.entry(id).or_insert_with(|| {
            let freshness = if store.seen() == 0 { Freshness::Cached } else { Freshness::Live };
            let watcher = Watcher { mirror: self.mirror.clone(), id, source: store.source, failures: 0 };
            Background::spawn(watcher.run(State::Listing(freshness)))
        });
    }
}

enum State {
    /// Next: watch from the list's version.
    Listing(Freshness),
    /// Next: watch again from the last version seen, or list if the server no longer has it.
    Watching(String),
}

struct Watcher {
    mirror: Arc<Mirror>,
    id: StoreId,
    source: Source,
    failures: u32,
}

impl Watcher {
    async fn run(mut self, mut state: State) {
        loop {
            let started = Instant::now();
            let result = match &mut state {
                State::Listing(freshness) => {
                    self.list(*freshness).await.map(|version| state = State::Watching(version))
                }
                State::Watching(version) => {
                    let result = self.watch(version).await;
                    if started.elapsed() > Duration::from_secs(1) {
                        self.failures = 0;
                    }
                    // Even a watch that ends cleanly must not be reopened in a tight loop.
                    result.and(Err(Refusal::unanswered("the watch keeps ending")))
                }
            };
            if let Err(refusal) = result {
                let resumable = matches!(refusal.code, 0 | 429) && refusal.reason != "Garbled";
                if matches!(state, State::Watching(_)) && !resumable {
                    state = State::Listing(Freshness::Live);
                }
                self.fail(refusal).await;
            }
        }
    }

    async fn list(&self, freshness: Freshness) -> Result<String, Refusal> {
        let (scope, seen) = (Scope::all(), self.mirror.lock().cache.store(self.id).seen());
        let mut list = std::pin::pin!(self.mirror.reader.list(&self.source, &scope, freshness));
        let (listing, version) = match tokio::time::timeout(SLOW_LIST, &mut list).await {
            Ok(result) => result?,
            Err(_) => {
                self.set_failing(format!("listing {} is taking more than {SLOW_LIST:?}", self.source.kind));
                list.await?
            }
        };
        if freshness == Freshness::Live {
            self.mirror.update(|known| known.check_for_restore(self.id, &listing, seen))?;
        }
        self.mirror.lock().refused.remove(&self.id);
        self.update(|store, changes| store.listed(listing, changes));
        self.announce();
        Ok(version)
    }

    async fn watch(&self, version: &mut String) -> Result<(), Refusal> {
        let mut watch = self.mirror.reader.watch(&self.source, &Scope::all(), version).await?;
        self.mirror.lock().refused.remove(&self.id);
        self.update(|store, changes| store.set_state(StoreState::Ready, changes));
        while let Some(event) = watch.next().await? {
            let (WatchEvent::Changed(object) | WatchEvent::Deleted(object) | WatchEvent::Bookmark(object)) =
                &event;
            version.clone_from(&object.meta().resource_version);
            if !matches!(event, WatchEvent::Bookmark(_)) {
                self.announce();
            }
            self.update(|store, changes| match event {
                WatchEvent::Changed(object) => store.watched(object, changes),
                WatchEvent::Deleted(object) => store.watched_deletion(&*object, changes),
                WatchEvent::Bookmark(object) => store.advance(object.meta().version()),
            });
        }
        Ok(())
    }

    fn announce(&self) {
        if catalog::DEFINING_KINDS.contains(&self.source.kind) {
            self.mirror.kinds_changed.notify_one();
        }
    }

    async fn fail(&mut self, refusal: Refusal) {
        tracing::debug!(kind = %self.source.kind, "watch interrupted: {refusal}");
        if refusal.is_not_found() {
            self.mirror.kinds_changed.notify_one();
        }
        if self.failures >= FAILURES_BEFORE_SAYING_SO {
            self.set_failing(format!("cannot list {}: {refusal}", self.source.kind));
            self.mirror.lock().refused.insert(self.id, refusal.clone());
        }
        let limit = if refusal.code == 0 { LONGEST_RETRY_WHEN_UNREACHABLE } else { LONGEST_RETRY };
        let asked = Duration::from_secs(refusal.retry_after_seconds.unwrap_or(0).into()).min(LONGEST_RETRY);
        sleep(backoff(self.failures, limit).max(asked)).await;
        // An outage of the whole server must not slow the retries that follow it.
        let ceiling = if refusal.code == 0 { FAILURES_BEFORE_SAYING_SO } else { u32::MAX };
        self.failures = self.failures.saturating_add(1).min(ceiling);
    }

    fn set_failing(&self, reason: String) {
        self.update(|store, changes| store.set_state(StoreState::Failing(reason), changes));
    }

    fn update(&self, change: impl FnOnce(&mut Store, &mut Changes)) {
        self.mirror.update(|known| {
            let store = known.cache.store_mut(self.id);
            // The kind may have gone a moment before this watcher is stopped.
            if *store.state() != StoreState::Unserved {
                change(store, &mut known.changes);
            }
        });
    }
}
