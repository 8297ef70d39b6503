//! How many requests may be under way, and how fast they may follow each other.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{Identity, Kind, Refusal};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::delay::TokenBucket;

/// For each kind, so that one with a hanging webhook holds up no other.
const MAX_REQUESTS_PER_KIND: usize = 16;

/// A fixed limit on each controller's writes.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_second: f64,
    pub burst: u32,
}

pub struct Limits {
    rate: Option<Rate>,
    buckets: Mutex<HashMap<&'static str, TokenBucket>>,
    kinds: Mutex<HashMap<Kind, (Arc<Semaphore>, Instant)>>,
}

impl Limits {
    pub fn new(rate: Option<Rate>) -> Self {
        Self { rate, buckets: Mutex::default(), kinds: Mutex::default() }
    }

    pub async fn admit(&self, controller: &Identity, kind: Kind) -> Option<OwnedSemaphorePermit> {
        if let Some(Rate { per_second, burst }) = self.rate {
            let factor = controller.rate_factor;
            let bucket = || TokenBucket::new(per_second * f64::from(factor), burst.saturating_mul(factor));
            let turn =
                self.buckets.lock().entry(controller.name).or_insert_with(bucket).reserve(Instant::now());
            wait(turn).await;
        }
        let place = self.of(kind).0.acquire_owned().await.ok();
        wait(self.of(kind).1).await;
        place
    }

    /// Holds back a kind's writes for as long as the server asked.
    pub fn pause(&self, kind: Kind, refusal: &Refusal) {
        if let Some((_, until)) = self.kinds.lock().get_mut(&kind) {
            *until =
                Instant::now() + Duration::from_secs(refusal.retry_after_seconds.unwrap_or(0).min(60).into());
        }
    }

    fn of(&self, kind: Kind) -> (Arc<Semaphore>, Instant) {
        let fresh = || (Arc::new(Semaphore::new(MAX_REQUESTS_PER_KIND)), Instant::now());
        self.kinds.lock().entry(kind).or_insert_with(fresh).clone()
    }
}

/// A timer, even one that is due, costs up to a millisecond.
async fn wait(until: Instant) {
    if until > Instant::now() {
        sleep_until(until).await;
    }
}
