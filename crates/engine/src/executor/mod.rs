//! The only code that writes.

mod credentials;
mod events;
mod limits;
mod request;
mod step;

use std::sync::Arc;
use std::time::Duration;

use credentials::Credentials;
use evenkeel_client::{Client, Request};
use evenkeel_model::{
    Cache, Event, Failure, Identity, Note, Query, Question, Refusal, Severity, Stored, Time, Topic, Verb,
    Write,
};
pub use events::Events;
use futures::FutureExt;
use futures::future::join_all;
use http::Method;
use limits::Limits;
pub use limits::Rate;
pub use request::document_after;
use step::{Attempt, Verdict};

use crate::fence::Fence;
use crate::mirror::{Asker, Mirror};

use crate::{Metrics, Options};

/// The cached object that a write was planned against.
pub type Base = Option<Arc<dyn Stored>>;

pub fn base_of(cache: &Cache, write: &Write) -> Base {
    let cached = cache.find(&write.source)?.get(&write.target.namespace, &write.target.name)?;
    (cached.meta().uid == write.uid).then(|| cached.clone())
}

/// Whether two neighbouring writes belong to one batch, whose members do not wait for each other.
pub fn goes_with(first: &Write, second: &Write) -> bool {
    (first.verb(), first.target.kind, first.subresource)
        == (second.verb(), second.target.kind, second.subresource)
        && (first.target != second.target || first.has_generated_name())
}

pub struct Job {
    pub identity: Identity,
    pub fence: Fence,
    pub steps: Vec<(Base, Write)>,
    pub spare_names: Vec<String>,
}

#[derive(Default)]
pub struct Outcome {
    pub setback: Option<Setback>,
    /// Of every write in the job.
    pub fingerprints: Vec<Topic>,
    /// Of the writes that the setback should hold back.
    pub unfinished: Vec<Topic>,
    /// Writes that changed nothing.
    pub futile: Vec<Topic>,
    pub spare_names: Vec<String>,
}

pub enum Setback {
    /// The cache was out of date, and has been brought up to date.
    Stale,
    /// The server is away or busy, which says nothing about the write.
    Unavailable {
        retry_after: Duration,
    },
    Refused(Box<Failure>),
}

impl Setback {
    pub fn is_outage(refusal: &Refusal) -> bool {
        matches!(refusal.code, 0 | 401 | 429 | 502..=504)
    }

    pub fn unavailable(refusal: &Refusal) -> Self {
        Self::Unavailable {
            retry_after: Duration::from_secs(refusal.retry_after_seconds.unwrap_or(0).min(60).into()),
        }
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Stale => 0,
            Self::Unavailable { .. } => 1,
            Self::Refused(_) => 2,
        }
    }
}

pub struct Executor {
    pub mirror: Arc<Mirror>,
    credentials: Credentials,
    limits: Limits,
    pub events: Events,
    metrics: Arc<Metrics>,
    field_manager: &'static str,
}

impl Executor {
    pub fn new(client: Client, mirror: Arc<Mirror>, options: &Options) -> Self {
        Self {
            credentials: Credentials::new(client.clone(), options.account_credentials),
            limits: Limits::new(options.rate),
            events: Events::new(client),
            metrics: options.metrics.clone(),
            field_manager: options.field_manager,
            mirror,
        }
    }

    /// Asks planners' questions with their controllers' credentials.
    pub fn asker(self: Arc<Self>) -> Asker {
        Arc::new(move |query: Query| {
            let executor = self.clone();
            let ask = async move {
                let request = match query.question {
                    Question::Read(path) => Request::new(Method::GET, path),
                    Question::Review { path, body } => Request::new(Method::POST, path).json(&body),
                    Question::File(_) | Question::Outside(_) => {
                        return Err(Refusal::unanswered("not a question for the server"));
                    }
                };
                Ok(executor.credentials.send(query.account, request).await?.bytes)
            };
            ask.boxed()
        })
    }

    pub async fn execute(self: Arc<Self>, job: Job) -> Outcome {
        let Job { identity, fence, steps, spare_names } = job;
        let fingerprints = steps.iter().map(|(_, write)| write.fingerprint()).collect();
        let mut outcome = Outcome { fingerprints, spare_names, ..Outcome::default() };
        // What earlier steps made of their objects, for later steps on the same ones.
        let mut replies: foldhash::HashMap<String, Arc<dyn Stored>> = Default::default();
        for batch in steps.chunk_by(|(_, first), (_, second)| goes_with(first, second)) {
            let mut copies = batch.iter().flat_map(|step| std::iter::repeat_n(step, step.1.count as usize));
            // What refuses one create is likely to refuse them all, so they start slowly.
            let mut wave_size = if batch[0].1.verb() == Verb::Create { 1 } else { usize::MAX };
            let mut written = Vec::new();
            while outcome.setback.is_none() {
                let wave: Vec<_> = (copies.by_ref().take(wave_size))
                    .map(|(base, write)| {
                        let base = replies.get(&write.uid).or(base.as_ref()).cloned();
                        Attempt::new(write, base, &mut outcome.spare_names)
                    })
                    .collect();
                if wave.is_empty() {
                    break;
                }
                let verdicts =
                    join_all(wave.iter().map(|attempt| self.attempt(attempt, &identity, &fence))).await;
                for (attempt, verdict) in wave.into_iter().zip(verdicts) {
                    match verdict {
                        Verdict::Written(reply) => {
                            replies.extend(reply.map(|reply| (reply.meta().uid.clone(), reply)));
                            written.push((attempt.write, attempt.name));
                        }
                        Verdict::Futile => {
                            outcome.futile.extend(attempt.base.map(|base| attempt.write.attempt(&*base)))
                        }
                        Verdict::Stale => outcome.note(Setback::Stale),
                        Verdict::Failed(refusal) => self.failed(&identity, attempt, refusal, &mut outcome),
                    }
                }
                wave_size = wave_size.saturating_mul(2);
            }
            self.announce(&identity, &written);
            if outcome.setback.is_some() {
                outcome.unfinished.extend(copies.map(|(_, write)| write.fingerprint()));
                break;
            }
        }
        outcome
    }

    fn failed(
        &self,
        identity: &Identity,
        Attempt { write, name, .. }: Attempt,
        refusal: Refusal,
        outcome: &mut Outcome,
    ) {
        outcome.unfinished.push(write.fingerprint());
        if write.has_generated_name() {
            outcome.spare_names.push(name);
        }
        if Setback::is_outage(&refusal) {
            tracing::debug!(
                controller = identity.name,
                "cannot {} {}: {refusal}",
                write.verb(),
                write.target
            );
            return outcome.note(Setback::unavailable(&refusal));
        }
        let is_first = !matches!(outcome.setback, Some(Setback::Refused(_)));
        if let Some(note) =
            write.on_failure.as_ref().filter(|_| is_first && !refusal.is_namespace_terminating())
        {
            self.events.record(identity.component, event(note, Severity::Warning), Some(&refusal.message));
        }
        let at = Time(jiff::Timestamp::now());
        outcome.note(Setback::Refused(Box::new(Failure {
            verb: write.verb(),
            target: write.target.clone(),
            refusal,
            at,
        })));
    }

    /// One log line for a batch, and one Event for all of its writes that share a note.
    fn announce(&self, identity: &Identity, written: &[(&Write, String)]) {
        let names =
            |group: &[(&Write, String)]| group.iter().map(|(_, name)| &**name).collect::<Vec<_>>().join(", ");
        if let Some((first, _)) = written.first() {
            let (controller, namespace) = (identity.name, &first.target.namespace);
            let line = || format!("{} {} {}", first.verb(), first.target.kind, names(written));
            if first.urgency == evenkeel_model::Urgency::Change {
                tracing::info!(controller, namespace, "{}", line());
            } else {
                tracing::debug!(controller, namespace, "{}", line());
            }
        }
        for group in written.chunk_by(|(first, _), (second, _)| first.on_success == second.on_success) {
            if let Some(note) = &group[0].0.on_success {
                let detail = note.appends_detail.then(|| names(group));
                self.events.record(identity.component, event(note, Severity::Normal), detail.as_deref());
            }
        }
    }
}

impl Outcome {
    fn note(&mut self, setback: Setback) {
        if self.setback.as_ref().is_none_or(|earlier| earlier.gravity() < setback.gravity()) {
            self.setback = Some(setback);
        }
    }
}

fn event(note: &Note, severity: Severity) -> Event {
    Event { subject: note.subject.clone(), severity, reason: note.reason, message: note.text.clone() }
}
