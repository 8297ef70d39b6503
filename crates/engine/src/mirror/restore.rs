//! Notices that etcd has been restored from a backup, after which no cached version means anything.

use std::time::Duration;

use evenkeel_model::{Listing, Refusal, StoreId, StoreState, Topic};
use tokio::time::Instant;

use super::Known;

/// For a shorter time, versions below ours may come from one server that trails.
const REGRESSION_IS_REAL_AFTER: Duration = Duration::from_secs(30);

impl Known {
    /// Refuses a live list that does not follow from the store, which had `seen` a version when it was asked for.
    pub(super) fn check_for_restore(
        &mut self,
        id: StoreId,
        listing: &Listing,
        seen: u64,
    ) -> Result<(), Refusal> {
        let store = self.cache.store_mut(id);
        let (kind, contradicted) = (store.source.kind, store.is_contradicted_by(listing));
        if listing.version >= seen && !contradicted {
            self.regressed.remove(&id);
            return Ok(());
        }
        let since = *self.regressed.entry(id).or_insert_with(Instant::now);
        if contradicted || since.elapsed() > REGRESSION_IS_REAL_AFTER {
            tracing::warn!(%kind, "the server's versions went back, as after a restore: reading anew");
            store.clear(StoreState::Loading, &mut self.changes);
            self.to_restart.push(id);
            self.changes.topics.insert(Topic::catalog());
        }
        Err(Refusal::unanswered(format!("the server listed {kind} as they were earlier")))
    }
}
