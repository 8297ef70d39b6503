//! Events. On a quiet cluster each goes at once. Under load, those for one object and reason wait
//! a bounded time and go as one, with all that they said.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::{Client, Request};
use evenkeel_model::{Event, Kind, Severity, Time, Topic};
use foldhash::HashMap;
use http::Method;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Setback;
use crate::delay::{TokenBucket, backoff, until};

const EVENTS: Kind = Kind::namespaced("", "v1", "Event", "events");
const QUIET_PER_SECOND: f64 = 2.0;
const QUIET_BURST: u32 = 25;
const LONGEST_DELAY: Duration = Duration::from_secs(15);
const MAX_WAITING: usize = 20_000;
const MAX_MERGED_BYTES: usize = 4096;
const MAX_REMEMBERED: usize = 2048;
const MAX_TRIES: u32 = 8;

struct Waiting {
    component: &'static str,
    event: Event,
    /// The last part merged in, without its detail.
    last_prefix: String,
    count: u32,
    first: Time,
    last: Time,
    due: Instant,
}

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<Waiting>,
    /// How many have left `waiting`, which turns a sequence number into a position.
    taken: usize,
    /// For each object and reason, the sequence number of the Event that can still take more.
    open: HashMap<Topic, usize>,
    hurry: bool,
}

fn series(component: &str, event: &Event) -> Topic {
    Topic::of((component, &event.subject, event.severity, event.reason))
}

impl Backlog {
    fn add(&mut self, component: &'static str, mut event: Event, detail: Option<&str>, now: Time) {
        let (series, prefix) = (series(component, &event), event.message.clone());
        event.message.push_str(detail.unwrap_or_default());
        let is_full = self.waiting.len() >= MAX_WAITING;
        let open =
            self.open.get(&series).and_then(|number| self.waiting.get_mut(number.checked_sub(self.taken)?));
        match open {
            Some(same) if same.event.message == event.message => {
                (same.count, same.last) = (same.count + 1, now)
            }
            Some(earlier)
                if event.severity == Severity::Normal && earlier.event.message.len() < MAX_MERGED_BYTES =>
            {
                earlier.event.message.extend(match detail {
                    Some(names) if earlier.last_prefix == prefix => [", ", names],
                    _ => ["; ", &event.message],
                });
                (earlier.last_prefix, earlier.last) = (prefix, now);
            }
            _ if is_full => tracing::debug!("dropped an Event: {}", event.reason),
            _ => {
                self.open.insert(series, self.taken + self.waiting.len());
                let due = Instant::now() + LONGEST_DELAY;
                self.waiting.push_back(Waiting {
                    component,
                    event,
                    last_prefix: prefix,
                    count: 1,
                    first: now,
                    last: now,
                    due,
                });
            }
        }
    }

    fn take(&mut self) -> Option<Waiting> {
        let next = self.waiting.pop_front()?;
        let series = series(next.component, &next.event);
        if self.open.get(&series) == Some(&self.taken) {
            self.open.remove(&series);
        }
        self.taken += 1;
        Some(next)
    }
}

#[derive(Clone)]
pub struct Events(Arc<Shared>);

struct Shared {
    client: Client,
    backlog: Mutex<Backlog>,
    added: Notify,
}

/// Names and counts of Events sent lately, so that a repeat raises a count.
type Sent = HashMap<Topic, (String, u32)>;

impl Events {
    pub fn new(client: Client) -> Self {
        Self(Arc::new(Shared { client, backlog: Mutex::default(), added: Notify::new() }))
    }

    /// `detail` follows the message.
    pub fn record(&self, component: &'static str, event: Event, detail: Option<&str>) {
        self.0.backlog.lock().add(component, event, detail, Time(jiff::Timestamp::now()));
        self.0.added.notify_one();
    }

    /// Has [`Self::deliver`] send all that is left, and then end.
    pub fn hurry(&self) {
        self.0.backlog.lock().hurry = true;
        self.0.added.notify_one();
    }

    pub async fn deliver(self) {
        let (mut quiet, mut sent) = (TokenBucket::new(QUIET_PER_SECOND, QUIET_BURST), Sent::default());
        loop {
            let now = Instant::now();
            let (next, due) = {
                let mut backlog = self.0.backlog.lock();
                match backlog.waiting.front().map(|next| next.due) {
                    None if backlog.hurry => return,
                    Some(due) if backlog.hurry || due <= now || quiet.try_take(now) => (backlog.take(), None),
                    due => (None, due),
                }
            };
            match next {
                Some(next) => self.send(next, &mut sent).await,
                None => tokio::select! {
                    () = self.0.added.notified() => {}
                    () = until(due.map(|due| due.min(quiet.available_at(now)))) => {}
                },
            }
        }
    }

    async fn send(&self, Waiting { component, event, count, first, last, .. }: Waiting, sent: &mut Sent) {
        let (key, id) = (&event.subject.key, Topic::of((component, &event)));
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        if let Some((name, total)) = sent.get_mut(&id) {
            *total += count;
            let patch = Request::new(Method::PATCH, EVENTS.path(namespace, name))
                .content_type("application/merge-patch+json")
                .json(&json!({"count": total, "lastTimestamp": last}));
            if !self.0.client.send(patch).await.is_err_and(|refusal| refusal.is_not_found()) {
                return;
            }
        }
        // Some kinds allow names that an Event's may not have.
        let stem: String = key.name.chars().filter(char::is_ascii).take(200).collect();
        let stem = stem.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let name = format!("{}.{:x}", stem.trim_matches('-'), jiff::Timestamp::now().as_nanosecond());
        let body = json!({
            "metadata": {"name": name.trim_start_matches('.')},
            "involvedObject": {
                "apiVersion": key.kind.api_version(), "kind": key.kind.name,
                "namespace": key.namespace, "name": key.name, "uid": event.subject.uid,
            },
            "type": event.severity, "reason": event.reason, "message": event.message,
            "source": {"component": component}, "reportingComponent": component,
            "count": count, "firstTimestamp": first, "lastTimestamp": last,
        });
        for failures in 0..MAX_TRIES {
            match self.0.client.send(Request::new(Method::POST, EVENTS.path(namespace, "")).json(&body)).await
            {
                Err(refusal) if Setback::is_outage(&refusal) => {
                    tokio::time::sleep(backoff(failures, LONGEST_DELAY)).await
                }
                Err(refusal) => return tracing::debug!("cannot send an Event about {key}: {refusal}"),
                Ok(_) => break,
            }
        }
        if sent.len() >= MAX_REMEMBERED {
            sent.clear();
        }
        sent.insert(id, (name, count));
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_model::{Key, Subject};

    use super::*;

    #[test]
    fn waiting_events_merge_without_losing_what_they_said() {
        let mut backlog = Backlog::default();
        let mut add = |severity, reason, message: &str, detail| {
            let subject = Subject { key: Key::new(EVENTS, "a", "b"), uid: "1".into() };
            backlog.add(
                "c",
                Event { subject, severity, reason, message: message.into() },
                detail,
                Time::default(),
            );
        };
        add(Severity::Normal, "Create", "Created pod: ", Some("x, y"));
        add(Severity::Normal, "Scale", "Up to 1", None);
        add(Severity::Normal, "Create", "Created pod: ", Some("z"));
        add(Severity::Normal, "Scale", "Up to 2", None);
        add(Severity::Warning, "Failed", "Error: ", Some("quota"));
        add(Severity::Warning, "Failed", "Error: ", Some("quota"));
        add(Severity::Warning, "Failed", "Error: ", Some("webhook"));
        let sent: Vec<_> = std::iter::from_fn(|| backlog.take())
            .map(|it| format!("{} x{}", it.event.message, it.count))
            .collect();
        assert_eq!(
            sent,
            ["Created pod: x, y, z x1", "Up to 1; Up to 2 x1", "Error: quota x2", "Error: webhook x1"]
        );
        assert!(backlog.open.is_empty());
    }
}
