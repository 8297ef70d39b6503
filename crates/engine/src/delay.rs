//! How long to wait: backoff and token buckets.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(100);

/// Doubles with each earlier failure, up to `limit`.
pub fn backoff(earlier_failures: u32, limit: Duration) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(earlier_failures)).min(limit)
}

pub struct TokenBucket {
    interval: Duration,
    burst: Duration,
    /// When the bucket will be full again.
    full_at: Instant,
}

impl TokenBucket {
    pub fn new(per_second: f64, burst: u32) -> Self {
        let interval = Duration::from_secs_f64(per_second.max(0.001).recip());
        Self { interval, burst: interval * burst.saturating_sub(1), full_at: Instant::now() }
    }

    /// When the next token is there, which may be in the past.
    pub fn available_at(&self, now: Instant) -> Instant {
        now + self.full_at.saturating_duration_since(now).saturating_sub(self.burst)
    }

    /// Takes a token, from the future if need be, and says when it may be used.
    pub fn reserve(&mut self, now: Instant) -> Instant {
        let at = self.available_at(now);
        self.full_at = self.full_at.max(now) + self.interval;
        at
    }

    pub fn try_take(&mut self, now: Instant) -> bool {
        self.available_at(now) <= now && self.reserve(now) <= now
    }
}

/// Never finishes for `None`.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Work that takes longer gives up its place, so that one hanging kind cannot take them all.
pub const PLACE_HELD_AT_MOST: Duration = Duration::from_secs(1);

/// Runs `work`, holding `place` until that ends or has taken too long.
pub async fn holding_briefly<T>(place: impl Sized, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = tokio::time::timeout(PLACE_HELD_AT_MOST, &mut work).await {
        return result;
    }
    drop(place);
    work.await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_rate() {
        let mut bucket = TokenBucket::new(10.0, 3);
        let now = Instant::now();
        let waits: Vec<_> = (0..5).map(|_| (bucket.reserve(now) - now).as_millis()).collect();
        assert_eq!(waits, [0, 0, 0, 100, 200]);
        assert!(!bucket.try_take(now) && bucket.try_take(now + Duration::from_millis(300)));
    }
}
