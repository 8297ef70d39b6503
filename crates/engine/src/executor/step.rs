//! One write: sending it, learning what became of it, and putting that in the cache.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::{Reply, Request};
use evenkeel_model::{Action, Identity, Refusal, Scope, Severity, Stored, Verb, Write};
use http::Method;
use serde_json::Value;

use super::{Base, Executor, Setback, base_of, event, request};
use crate::delay::backoff;
use crate::fence::Fence;
use crate::mirror::surviving_panics;

const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const DRAWN_LENGTH: usize = 5;
/// Leaves a generated name short enough to be a label's value.
const LONGEST_PREFIX: usize = 63 - DRAWN_LENGTH;

pub struct Attempt<'w> {
    pub write: &'w Write,
    pub base: Base,
    pub name: String,
}

pub enum Verdict {
    /// With the object as it now is, if it still exists.
    Written(Base),
    Futile,
    Stale,
    Failed(Refusal),
}

impl<'w> Attempt<'w> {
    pub fn new(write: &'w Write, base: Base, spare_names: &mut Vec<String>) -> Self {
        let mut name = write.target.name.clone();
        if write.has_generated_name() {
            name.truncate(name.floor_char_boundary(LONGEST_PREFIX));
            let fits = |spare: &String| spare.starts_with(&name) && spare.len() == name.len() + DRAWN_LENGTH;
            match spare_names.iter().position(fits) {
                Some(at) => name = spare_names.swap_remove(at),
                None => name.extend(
                    (0..DRAWN_LENGTH)
                        .filter_map(|_| fastrand::choice(NAME_ALPHABET))
                        .map(|it| char::from(*it)),
                ),
            }
        }
        Self { write, base, name }
    }

    fn scope(&self) -> Scope {
        Scope::object(&self.write.target.namespace, &self.name)
    }
}

impl Executor {
    pub(super) async fn attempt(&self, attempt: &Attempt<'_>, identity: &Identity, fence: &Fence) -> Verdict {
        let write = attempt.write;
        let account = write.account.or(identity.account);
        let place = self.limits.admit(identity, write.target.kind).await;
        let mut base = attempt.base.clone();
        if let Some(planned) = &attempt.base {
            // The object may have moved on while the write waited for its turn.
            match base_of(&self.mirror.lock().cache, write) {
                Some(now) if now.meta().resource_version == planned.meta().resource_version => {}
                Some(now) if !write.pins_version || now.looks_like(&**planned) => base = Some(now),
                _ => return Verdict::Stale,
            }
        }
        if let Action::Outside(outside) = &write.action {
            drop(place);
            let result = fence.guard(surviving_panics(outside.effect.clone().perform())).await;
            self.metrics.wrote(identity.name, write.verb(), result.as_ref().err());
            return result.map_or_else(Verdict::Failed, |()| Verdict::Written(None));
        }
        let sent = async {
            let document = self.document(attempt, base.as_deref(), account).await?;
            let Some(request) =
                request::build(write, &attempt.name, base.as_deref(), document, self.field_manager)
            else {
                return Ok(None);
            };
            let request = request.impersonating(write.user.clone());
            let reply = fence.guard(self.credentials.send(account, request)).await;
            self.metrics.wrote(identity.name, write.verb(), reply.as_ref().err());
            if let (Ok(Reply { warnings, .. }), Some(note)) = (&reply, &write.on_warning)
                && !warnings.is_empty()
            {
                self.metrics.warnings(identity.name).inc();
                self.events.record(
                    identity.component,
                    event(note, Severity::Warning),
                    Some(&warnings.join("; ")),
                );
            }
            reply.map(Some)
        };
        let sent = sent.await;
        drop(place);
        match sent {
            Ok(None) => Verdict::Futile,
            Ok(Some(reply)) => self.succeeded(attempt, base.as_deref(), &reply, fence).await,
            Err(refusal) => self.refused(attempt, base.as_deref(), refusal, fence).await,
        }
    }

    /// The whole object that an update starts from.
    async fn document(
        &self,
        attempt: &Attempt<'_>,
        base: Option<&dyn Stored>,
        account: Option<&'static str>,
    ) -> Result<Option<Value>, Refusal> {
        if !matches!(attempt.write.action, Action::Update(_)) {
            return Ok(None);
        }
        let base = base.ok_or_else(|| Refusal::new(404, "NotFound", "the object is gone"))?;
        if let Some(document) = base.document() {
            return Ok(Some(document));
        }
        let live: Value = self
            .credentials
            .send(account, Request::new(Method::GET, attempt.write.target.path()))
            .await?
            .json()?;
        if live["metadata"]["resourceVersion"] != base.meta().resource_version {
            return Err(Refusal::new(409, "Conflict", "the object has changed"));
        }
        Ok(Some(live))
    }

    async fn succeeded(
        &self,
        attempt: &Attempt<'_>,
        base: Option<&dyn Stored>,
        reply: &Reply,
        fence: &Fence,
    ) -> Verdict {
        let write = attempt.write;
        let object = match write.action {
            Action::DeleteAll | Action::Replace(_) => None,
            Action::Delete { .. } if reply.is_status() => return self.gone(write),
            // The kind is cached in a view of another version.
            _ if self.mirror.lock().cache.find(&write.source).is_some_and(|it| it.source != write.source) => {
                None
            }
            _ => reply.object(&write.source).ok(),
        };
        let Some(object) = object else {
            self.settle(attempt, fence).await;
            return Verdict::Written(None);
        };
        if write.verb() == Verb::Delete && !object.meta().is_deleting() {
            return self.gone(write);
        }
        self.mirror.update_store(&write.source, |store, changes| store.written(object.clone(), changes));
        let unchanged = base.map(Stored::meta).is_some_and(|before| {
            before.resource_version == object.meta().resource_version
                && before.finalizers == object.meta().finalizers
        });
        if unchanged { Verdict::Futile } else { Verdict::Written(Some(object)) }
    }

    fn gone(&self, write: &Write) -> Verdict {
        let target = &write.target;
        self.mirror.update_store(&write.source, |store, changes| {
            store.deleted(&target.namespace, &target.name, &write.uid, changes)
        });
        Verdict::Written(None)
    }

    async fn refused(
        &self,
        attempt: &Attempt<'_>,
        base: Option<&dyn Stored>,
        refusal: Refusal,
        fence: &Fence,
    ) -> Verdict {
        let write = attempt.write;
        if refusal.code == 429 {
            self.limits.pause(write.target.kind, &refusal);
        }
        // A patch that names a UID is answered 422 when the name has passed to another object.
        if !refusal.leaves_outcome_unknown() && !matches!(refusal.code, 404 | 409 | 422) {
            return Verdict::Failed(refusal);
        }
        self.settle(attempt, fence).await;
        let now: Option<Arc<dyn Stored>> = {
            let known = self.mirror.lock();
            known
                .cache
                .find(&write.source)
                .and_then(|store| store.get(&write.target.namespace, &attempt.name).cloned())
        };
        let version = |object: Option<&dyn Stored>| object.map(|it| it.meta().resource_version.clone());
        match write.verb() {
            Verb::Create if now.is_some() && refusal.leaves_outcome_unknown() => Verdict::Written(now),
            Verb::Create if now.is_none() && refusal.code != 409 => Verdict::Failed(refusal),
            _ if refusal.code == 409 || version(now.as_deref()) != version(base) => Verdict::Stale,
            _ => Verdict::Failed(refusal),
        }
    }

    /// Reads the object until the server says what has become of it. The key is not planned again
    /// before then.
    async fn settle(&self, attempt: &Attempt<'_>, fence: &Fence) {
        for failures in 0.. {
            match self.mirror.read_live(&attempt.write.source, &attempt.scope()).await {
                Err(refusal) if fence.is_open() && (Setback::is_outage(&refusal) || refusal.code >= 500) => {
                    tokio::time::sleep(backoff(failures, Duration::from_secs(1))).await;
                }
                _ => return,
            }
        }
    }
}
