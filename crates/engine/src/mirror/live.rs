//! Live reads into the cache: before irreversible steps, after conflicts, and to catch up.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::Freshness;
use evenkeel_model::{Confirmation, Refusal, Scope, Source, StoreState};
use foldhash::HashMap;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Mirror, catalog};

/// How long a finished read may stand in for a new one.
const REUSABLE_FOR: Duration = Duration::from_secs(1);
const MAX_READS_AT_ONCE: usize = 16;

pub type Read = Shared<BoxFuture<'static, Result<(), Refusal>>>;

/// Lets many keys share one read, such as the thousand pods of a deleted owner.
pub struct LiveReads {
    mirror: Arc<Mirror>,
    recent: HashMap<Confirmation, (Instant, Read)>,
    swept: Instant,
    places: Arc<Semaphore>,
}

impl LiveReads {
    pub fn new(mirror: Arc<Mirror>) -> Self {
        let places = Arc::new(Semaphore::new(MAX_READS_AT_ONCE));
        Self { mirror, recent: HashMap::default(), swept: Instant::now(), places }
    }

    /// A read that begins no earlier than `since`.
    pub fn read(&mut self, what: &Confirmation, since: Instant) -> Read {
        let usable = |(started, read): &(Instant, Read)| {
            read.peek().is_none_or(|result| result.is_ok() && started.elapsed() < REUSABLE_FOR)
        };
        if self.swept.elapsed() > REUSABLE_FOR {
            self.recent.retain(|_, entry| usable(entry));
            self.swept = Instant::now();
        }
        if let Some((_, read)) = self.recent.get(what).filter(|entry| entry.0 > since && usable(entry)) {
            return read.clone();
        }
        let (mirror, places, target) = (self.mirror.clone(), self.places.clone(), what.clone());
        let read = async move {
            let place = places.acquire().await;
            let read = async {
                match target {
                    Confirmation::Objects(source, scope) => mirror.read_live(&source, &scope).await,
                    Confirmation::Catalog => catalog::confirm(&mirror).await,
                }
            };
            crate::delay::holding_briefly(place, read).await
        };
        let read = read.boxed().shared();
        self.recent.insert(what.clone(), (Instant::now(), read.clone()));
        read
    }
}

impl Mirror {
    /// Does nothing for a kind that is not cached or not served.
    pub async fn read_live(&self, source: &Source, scope: &Scope) -> Result<(), Refusal> {
        let started = Instant::now();
        let (id, source, seen) = match self.lock().cache.find(source) {
            Some(store) if *store.state() != StoreState::Unserved => (store.id(), store.source, store.seen()),
            _ => return Ok(()),
        };
        let (listing, _) =
            self.reader.list(&source, scope, Freshness::Live).await.inspect_err(|refusal| {
                if refusal.is_not_found() {
                    self.kinds_changed.notify_one();
                }
            })?;
        self.update(|known| {
            known.check_for_restore(id, &listing, seen)?;
            let store = known.cache.store_mut(id);
            match store.state() {
                StoreState::Unserved => {}
                _ if started >= known.acting_since => store.listed_live(listing, &mut known.changes),
                _ => store.listed(listing, &mut known.changes),
            }
            Ok(())
        })
    }
}
