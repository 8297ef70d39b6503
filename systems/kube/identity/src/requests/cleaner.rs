//! Deletes requests that are of no more use.

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Time, Trigger, World};

use super::{SigningRequest, identity};
use crate::{Flags, pki};

const HOUR: i64 = 60 * 60;

pub struct Cleaner {
    slack_seconds: i64,
}

impl Cleaner {
    pub fn new(flags: &Flags) -> Self {
        // Upstream looks once an hour.
        Self { slack_seconds: if flags.observing { HOUR } else { 0 } }
    }
}

impl Controller for Cleaner {
    fn identity(&self) -> Identity {
        identity("certificatesigningrequest-cleaner-controller")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<SigningRequest>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(csr) = world.at::<SigningRequest>(key).filter(|csr| !csr.meta.is_deleting()) else { return };
        match useless_from(csr).map(|time| time.plus_seconds(self.slack_seconds)) {
            Some(due) if due <= world.now() => _ = plan.delete(csr).if_unchanged(),
            Some(due) => plan.wake_at(due),
            None => {}
        }
    }
}

/// Never, for one that is approved and still waits for its signer.
fn useless_from(csr: &Object<SigningRequest>) -> Option<Time> {
    let conditions = &csr.status.conditions;
    if conditions.is_empty() {
        return Some(csr.meta.created.plus_seconds(24 * HOUR));
    }
    let an_hour_after = |kind| Some(conditions.get(kind)?.last_update_time?.plus_seconds(HOUR));
    let mut ends = vec![an_hour_after("Denied"), an_hour_after("Failed")];
    if csr.has("Approved") && csr.is_issued() {
        let chain = BASE64_STANDARD.decode(&csr.status.certificate).unwrap_or_default();
        ends.extend([an_hour_after("Approved"), pki::expiry(&chain)]);
    }
    ends.into_iter().flatten().min()
}
