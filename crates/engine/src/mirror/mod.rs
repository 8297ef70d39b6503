//! Keeps the cache in step with the server. Nothing in here can write.

mod catalog;
mod facts;
mod live;
mod restore;
mod watcher;

use std::sync::Arc;

use evenkeel_client::Reader;
use evenkeel_model::{Cache, Changes, Refusal, Source, StoreId};
pub use facts::{Asker, Facts, surviving_panics};
use foldhash::HashMap;
pub use live::{LiveReads, Read};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;
pub use watcher::Watchers;

use crate::Error;

pub struct Mirror {
    pub reader: Reader,
    known: Mutex<Known>,
    /// Rung when `changes` may hold something.
    pub changed: Notify,
    /// Rung when the list of kinds may have changed.
    kinds_changed: Notify,
    /// Keeps an older list of kinds from replacing a newer one.
    discovering: tokio::sync::Mutex<()>,
    connected: Instant,
}

pub struct Known {
    pub cache: Cache,
    /// What has changed since the planning loop last looked.
    pub changes: Changes,
    /// Stores that the server has kept refusing us.
    pub refused: HashMap<StoreId, Refusal>,
    /// Live reads that began before this say nothing about the last leader's writes.
    acting_since: Instant,
    /// Since when each store's live reads have been older than what we had already seen.
    regressed: HashMap<StoreId, Instant>,
    /// Stores whose watch must start again from a list.
    to_restart: Vec<StoreId>,
    catalog_doubted_since: Option<Instant>,
}

impl Known {
    pub fn begin_acting(&mut self) {
        self.acting_since = Instant::now();
        self.cache.forget_catching_up();
    }

    pub fn acting_since(&self) -> Instant {
        self.acting_since
    }
}

impl Mirror {
    /// Asks the server for its kinds, trying for as long as `patience`.
    pub async fn connect(reader: Reader, patience: std::time::Duration) -> Result<Arc<Self>, Error> {
        let catalog = catalog::first(&reader, patience).await?;
        let mut known = Known {
            cache: Cache::default(),
            changes: Changes::default(),
            refused: HashMap::default(),
            acting_since: Instant::now(),
            regressed: HashMap::default(),
            to_restart: Vec::new(),
            catalog_doubted_since: None,
        };
        known.cache.set_catalog(catalog, &mut known.changes);
        Ok(Arc::new(Self {
            reader,
            known: Mutex::new(known),
            changed: Notify::new(),
            kinds_changed: Notify::new(),
            discovering: Default::default(),
            connected: Instant::now(),
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }

    /// Changes what is known, and wakes the planning loop if that matters to it.
    pub fn update<T>(&self, change: impl FnOnce(&mut Known) -> T) -> T {
        let mut known = self.lock();
        let result = change(&mut known);
        if !known.changes.topics.is_empty() {
            self.changed.notify_one();
        }
        result
    }

    /// Changes the store that serves `source`, if there is one.
    pub fn update_store(
        &self,
        source: &Source,
        change: impl FnOnce(&mut evenkeel_model::Store, &mut Changes),
    ) {
        self.update(|known| {
            if let Some(id) = known.cache.find(source).map(|store| store.id()) {
                change(known.cache.store_mut(id), &mut known.changes);
            }
        });
    }
}

/// A task that ends when this is dropped.
pub struct Background(tokio::task::AbortHandle);

impl Background {
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(task).abort_handle())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}
