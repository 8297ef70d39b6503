//! Leader election through a Lease, by the same rules as the programs that we replace.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::{Client, Freshness, Reader, Request};
use evenkeel_model::{Key, Kind, Refusal, Scope, Source};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Error;
use crate::fence::Fence;

const LEASES: Kind = Kind::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
/// A server that has only just started refuses everybody until it has loaded its roles.
const REFUSALS_ARE_FINAL_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Election {
    pub namespace: String,
    pub name: String,
    /// How long others wait for a silent leader.
    pub lease_duration: Duration,
    /// How long the leader goes on without a renewal. Less than `lease_duration`.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Election {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    holder_identity: String,
    lease_duration_seconds: u64,
    lease_transitions: i32,
}

impl Record {
    fn of(lease: &Value) -> Self {
        Self::deserialize(&lease["spec"]).unwrap_or_default()
    }
}

pub struct Candidate {
    client: Client,
    election: Election,
    pub key: Key,
    pub identity: String,
    pub fence: Fence,
    /// The lease as we last wrote it.
    held: Option<Value>,
}

impl Candidate {
    pub fn new(client: Client, election: Election) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!(
            "{host}_{}",
            uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).into_uuid()
        );
        let key = Key::new(LEASES, &election.namespace, &election.name);
        Self { client, election, key, identity, fence: Fence::default(), held: None }
    }

    pub fn lease_uid(&self) -> &str {
        self.held.as_ref().and_then(|lease| lease["metadata"]["uid"].as_str()).unwrap_or_default()
    }

    /// Returns once we lead.
    pub async fn acquire(&mut self) -> Result<(), Error> {
        let changed = Arc::new(Notify::new());
        let _watch = crate::mirror::Background::spawn(watch(
            (*self.client).clone(),
            self.key.clone(),
            changed.clone(),
        ));
        // Expiry counts from when we saw the record change: the holder's clock is not ours.
        let mut seen: Option<(Value, Instant)> = None;
        let (started, mut was_answered) = (Instant::now(), false);
        loop {
            let mut wait = self.election.retry_period;
            let patience = self.election.renew_deadline;
            let attempt = async {
                let Some(lease) = self.read().await? else { return self.write(None).await.map(|()| true) };
                let record = Record::of(&lease);
                if seen.as_ref().is_none_or(|(spec, _)| *spec != lease["spec"]) {
                    if seen.as_ref().is_none_or(|(spec, _)| spec["holderIdentity"] != record.holder_identity)
                    {
                        tracing::info!("{} is held by {:?}", self.key, record.holder_identity);
                    }
                    seen = Some((lease["spec"].clone(), Instant::now()));
                }
                let silent_for = seen.as_ref().map_or(Duration::ZERO, |(_, since)| since.elapsed());
                let left = Duration::from_secs(record.lease_duration_seconds).saturating_sub(silent_for);
                if record.holder_identity.is_empty()
                    || record.holder_identity == self.identity
                    || left.is_zero()
                {
                    return self.write(Some(lease)).await.map(|()| true);
                }
                wait = wait.min(left);
                Ok(false)
            };
            match timeout(patience, attempt).await {
                Ok(Ok(true)) if self.fence.is_open() => {
                    tracing::info!("leading: took {} as {}", self.key, self.identity);
                    return Ok(());
                }
                Ok(Err(refusal)) if matches!(refusal.code, 401 | 403 | 404 | 422) && !was_answered => {
                    if started.elapsed() >= REFUSALS_ARE_FINAL_AFTER {
                        return Err(Error(format!("cannot take {}: {refusal}", self.key)));
                    }
                    wait = wait.min(Duration::from_millis(500));
                }
                Ok(Ok(_)) => was_answered = true,
                Ok(Err(refusal)) => tracing::debug!("cannot take {}: {refusal}", self.key),
                Err(_) => {}
            }
            let _ = timeout(wait, changed.notified()).await;
        }
    }

    /// Renews the lease, and returns only when it is lost.
    pub async fn keep(&mut self) -> Error {
        let mut why = "the API server did not answer in time".to_owned();
        let mut pause = self.election.retry_period;
        loop {
            let deadline = self.fence.closes_at().unwrap_or_else(Instant::now);
            let patience = self.election.renew_deadline / 3;
            let renewal = async {
                sleep(pause).await;
                // A connection that has died silently must not use up the whole deadline.
                timeout(patience, self.renew()).await
            };
            let renewal = timeout_at(deadline, renewal).await;
            pause = self.election.retry_period;
            match renewal {
                Ok(Ok(Ok(None))) => continue,
                Ok(Ok(Ok(Some(holder)))) => why = format!("it is now held by {holder:?}"),
                Ok(failed) => {
                    why = failed
                        .map_or(why.clone(), |result| result.err().map_or(why, |refusal| refusal.message));
                    pause /= 4;
                    continue;
                }
                Err(_) => {}
            }
            self.fence.close();
            self.held = None;
            return Error(format!("lost {}: {why}", self.key));
        }
    }

    /// Returns the holder if it is no longer us.
    async fn renew(&mut self) -> Result<Option<String>, Refusal> {
        if !self.fence.is_open() {
            return std::future::pending().await;
        }
        match self.write(self.held.clone()).await {
            Err(refusal) if matches!(refusal.code, 404 | 409) => {}
            result => return result.map(|()| None),
        }
        let lease = self.read().await?;
        match lease.as_ref().map(|lease| Record::of(lease).holder_identity) {
            Some(holder) if holder != self.identity => Ok(Some(holder)),
            _ => self.write(lease).await.map(|()| None),
        }
    }

    /// Lets a standby take over at once. Our writes must have ended.
    pub async fn release(&mut self) {
        self.fence.close();
        if self.held.take().is_none() {
            return;
        }
        let release = async {
            // A renewal may have been cut short, so our copy can be out of date.
            let Some(mut lease) =
                self.read().await?.filter(|lease| Record::of(lease).holder_identity == self.identity)
            else {
                return Ok(());
            };
            json_patch::merge(
                &mut lease,
                &json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}}),
            );
            self.client.send(Request::new(Method::PUT, self.key.path()).json(&lease)).await.map(drop)
        };
        if !matches!(
            timeout(self.election.retry_period.max(Duration::from_secs(2)), release).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("could not release {}: a standby will wait for it to expire", self.key);
        }
    }

    async fn read(&self) -> Result<Option<Value>, Refusal> {
        match self.client.send(Request::new(Method::GET, self.key.path())).await {
            Err(refusal) if refusal.is_not_found() => Ok(None),
            reply => reply?.json().map(Some),
        }
    }

    /// Takes or renews `lease`, or creates one.
    async fn write(&mut self, lease: Option<Value>) -> Result<(), Refusal> {
        let (started, now) = (Instant::now(), format!("{:.6}", jiff::Timestamp::now()));
        let seconds = self.election.lease_duration.as_secs_f64().ceil() as u64;
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        let record = lease.as_ref().map(Record::of);
        if record.as_ref().is_none_or(|record| record.holder_identity != self.identity) {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] =
                record.map_or(0, |record| record.lease_transitions.saturating_add(1)).into();
        }
        let request = match lease {
            Some(_) => Request::new(Method::PUT, self.key.path()),
            None => Request::new(Method::POST, LEASES.path(&self.key.namespace, "")),
        };
        let mut lease = lease.unwrap_or_else(|| json!({"metadata": {"name": self.key.name}}));
        json_patch::merge(&mut lease, &json!({"spec": spec}));
        self.held = Some(self.client.send(request.json(&lease)).await?.json()?);
        self.fence.open_until(started + self.election.renew_deadline);
        Ok(())
    }
}

/// Only hastens a takeover: the candidate also polls.
async fn watch(reader: Reader, lease: Key, changed: Arc<Notify>) {
    let (source, scope) = (Source::metadata(LEASES), Scope::object(&lease.namespace, &lease.name));
    loop {
        if let Ok((_, version)) = reader.list(&source, &scope, Freshness::Cached).await
            && let Ok(mut watch) = reader.watch(&source, &scope, &version).await
        {
            while let Ok(Some(_)) = watch.next().await {
                changed.notify_one();
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
}
