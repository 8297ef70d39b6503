//! Spares a registry the engine's quick retries.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_model::{Pending, Probe, Refusal};
use parking_lot::Mutex;

/// A probe whose failure stands for at least `pause`.
pub struct Paced<P> {
    probe: Arc<P>,
    pause: Duration,
    failure: Mutex<Option<(Instant, Refusal)>>,
}

impl<P> Paced<P> {
    pub fn new(probe: P, pause: Duration) -> Self {
        Self { probe: Arc::new(probe), pause, failure: Mutex::default() }
    }
}

impl<P: Hash> Hash for Paced<P> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.probe, self.pause).hash(state);
    }
}

impl<P: Probe> Probe for Paced<P> {
    type Found = P::Found;

    const TIMEOUT: Duration = P::TIMEOUT;

    fn fetch(self: Arc<Self>) -> Pending<P::Found> {
        Box::pin(async move {
            let recent = self.failure.lock().clone().filter(|(at, _)| at.elapsed() < self.pause);
            if let Some((_, why)) = recent {
                return Err(why);
            }
            let result = self.probe.clone().fetch().await;
            result.inspect_err(|why| *self.failure.lock() = Some((Instant::now(), why.clone())))
        })
    }
}
