//! Until when we may write.

use std::sync::Arc;
use std::task::Poll;

use evenkeel_model::Refusal;
use parking_lot::Mutex;
use tokio::time::Instant;

/// It is read before every write, so a process that was frozen stops without having to learn
/// anything first. The default one never closes by itself.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    closes_at: Option<Instant>,
    draining: bool,
}

impl Fence {
    pub fn closes_at(&self) -> Option<Instant> {
        self.0.lock().closes_at
    }

    pub fn is_open(&self) -> bool {
        self.closes_at().is_none_or(|until| Instant::now() < until)
    }

    pub fn open_until(&self, until: Instant) {
        self.0.lock().closes_at = Some(until);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    /// Lets requests that are under way finish, and starts no more.
    pub fn drain(&self) {
        self.0.lock().draining = true;
    }

    /// Lets a request make progress only while the fence is open.
    pub async fn guard<T>(&self, request: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
        if self.0.lock().draining {
            return Err(Refusal::new(401, "Stopping", "we are stopping"));
        }
        let mut request = std::pin::pin!(request);
        let closed = || Poll::Ready(Err(Refusal::unanswered("we no longer lead")));
        std::future::poll_fn(|context| if self.is_open() { request.as_mut().poll(context) } else { closed() })
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_that_was_waiting_when_the_lease_ran_out_goes_no_further() {
        let fence = Fence::default();
        let request = async {
            fence.close();
            tokio::task::yield_now().await;
            Ok("sent")
        };
        assert_eq!(fence.guard(request).await, Err(Refusal::unanswered("we no longer lead")));
    }
}
