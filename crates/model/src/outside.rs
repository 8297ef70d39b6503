//! The world beyond the API server: registries, clouds, other clusters.
//!
//! A planner only describes a [`Probe`] or an [`Effect`]. The engine runs it.

use std::any::{Any, TypeId};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::{Query, Question, Refusal, Topic};

pub type Pending<T> = Pin<Box<dyn Future<Output = Result<T, Refusal>> + Send>>;

/// Finds something out, and changes nothing: `shadow` and `why` run probes too.
///
/// Equal probes share one answer, so the hash must cover all that the answer depends on,
/// credentials included. A failed one is tried again with backoff. Slow work that does not await
/// belongs in `spawn_blocking`.
pub trait Probe: Hash + Send + Sync + 'static {
    /// Keys are woken only by one that differs from the last.
    type Found: PartialEq + Send + Sync + 'static;

    const TIMEOUT: Duration = Duration::from_secs(30);

    /// How often to look again, if the answer can change.
    fn refresh(&self) -> Option<Duration> {
        None
    }

    fn fetch(self: Arc<Self>) -> Pending<Self::Found>;
}

/// Changes something outside. It runs only while we lead, may be cut short at any await, and may
/// run again after a crash, so it must be safe to repeat. It needs its own time limit.
///
/// Its refusal's code says how to go on: 0 is an outage, which is retried quietly, and anything
/// else reaches the planner as the key's failure.
pub trait Effect: Send + Sync + 'static {
    /// What `shadow` prints, and what tells one effect from another. It must hold no secret.
    fn describe(&self) -> Value;

    fn perform(self: Arc<Self>) -> Pending<()>;
}

pub trait Found: Any + Send + Sync {
    fn equals(&self, other: &dyn Found) -> bool;
}

impl<T: Any + PartialEq + Send + Sync> Found for T {
    fn equals(&self, other: &dyn Found) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

/// A [`Probe`] of any type.
#[derive(Clone)]
pub struct AnyProbe {
    id: Topic,
    name: &'static str,
    pub timeout: Duration,
    pub probe: Arc<dyn Any + Send + Sync>,
    pub fetch: Arc<dyn Fn() -> Pending<Arc<dyn Found>> + Send + Sync>,
}

impl Query {
    pub(crate) fn probing<P: Probe>(probe: P) -> Self {
        let (id, refresh, probe) = (Topic::of((TypeId::of::<P>(), &probe)), probe.refresh(), Arc::new(probe));
        let question = Question::Outside(AnyProbe {
            id,
            name: std::any::type_name::<P>(),
            timeout: P::TIMEOUT,
            probe: probe.clone(),
            fetch: Arc::new(move || {
                let fetch = probe.clone().fetch();
                Box::pin(async { Ok(Arc::new(fetch.await?) as Arc<dyn Found>) })
            }),
        });
        Self { question, refresh, epoch: String::new(), account: None }
    }
}

impl PartialEq for AnyProbe {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for AnyProbe {}

impl Hash for AnyProbe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// The type alone: a probe may hold credentials.
impl fmt::Debug for AnyProbe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// An [`Effect`] of any type, known by its description.
#[derive(Clone)]
pub struct AnyEffect {
    pub description: Value,
    pub effect: Arc<dyn Effect>,
}

impl PartialEq for AnyEffect {
    fn eq(&self, other: &Self) -> bool {
        self.description == other.description
    }
}

impl Hash for AnyEffect {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.description.hash(state);
    }
}

impl fmt::Debug for AnyEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.description, f)
    }
}
