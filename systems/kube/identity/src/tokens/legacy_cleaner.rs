//! Invalidates generated tokens that nobody has used for a long time, and later deletes them.

use std::time::Duration;

use evenkeel_kube_api::flags::FlagError;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{
    Controller, Identity, Key, Kind, Object, Plan, Query, Source, StringMap, Time, Trigger, View, World,
};
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Holder, ListedSecrets, TokenSecret};
use crate::Flags;
use crate::publishers::CONFIG_MAP;

const ACCOUNT: &str = "legacy-service-account-token-cleaner";
const LAST_USED: &str = "kubernetes.io/legacy-token-last-used";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const TRACKING: &str = "kube-apiserver-legacy-service-account-token-tracking";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DATE: &str = "%Y-%m-%d";

/// Says since when the API server has labelled tokens with their last use.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Tracking {
    data: StringMap,
}

impl View for Tracking {
    const KIND: Kind = CONFIG_MAP;
    const FIELD_SELECTOR: Option<&'static str> =
        Some("metadata.name=kube-apiserver-legacy-service-account-token-tracking");
}

/// A pod used the token, so there is no need to look again before this time.
struct MountedUntil(Time);

pub struct LegacyCleaner {
    period: Duration,
}

impl LegacyCleaner {
    pub fn new(flags: &Flags) -> Result<Self, FlagError> {
        let period = flags.legacy_service_account_token_clean_up_period;
        if period.is_zero() {
            return Err(FlagError(
                "--legacy-service-account-token-clean-up-period must be above zero".into(),
            ));
        }
        // Upstream looks once a day.
        Ok(Self { period: if flags.observing { period.saturating_add(DAY) } else { period } })
    }

    /// When the next step is due. `None` where it is not known that the token has gone unused.
    fn due(&self, world: &World, secret: &Object<TokenSecret>) -> Option<Time> {
        let labels = &secret.meta.labels;
        let tracked = end_of_day(world.get::<Tracking>("kube-system", TRACKING)?.data.get("since")?)?;
        let used = labels.get(LAST_USED).map_or(Some(secret.meta.created), end_of_day)?;
        let invalid = labels.get(INVALID_SINCE).and_then(end_of_day).unwrap_or_default();
        Some(secret.meta.created.max(tracked).max(used).max(invalid).plus(self.period))
    }
}

impl Controller for LegacyCleaner {
    /// Its account may not list pods, so it reads as the manager and only writes as the account.
    fn identity(&self) -> Identity {
        Identity::new("legacy-serviceaccount-token-cleaner-controller").own_credentials()
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<TokenSecret>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<ServiceAccount>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(secret) = world.at::<TokenSecret>(key).filter(|it| !it.meta.is_deleting()) else { return };
        let account = Holder::of(&secret.meta).find(world);
        if account.and_then(|account| ListedSecrets::if_naming(account, &key.name)).is_none() {
            return;
        }
        let Some(due) = self.due(world, secret) else { return };
        if world.now() < due {
            return plan.wake_at(due);
        }
        let known = world.memory::<MountedUntil>().map(|it| it.0).filter(|until| world.now() < *until);
        if known.is_none() {
            match is_mounted(world, secret) {
                Some(true) => {}
                Some(false) => return retire(world, secret, plan),
                None => return,
            }
        }
        let until = known.unwrap_or(world.now().plus(DAY));
        plan.remember(MountedUntil(until));
        plan.wake_at(until);
    }
}

fn retire(world: &World, secret: &Object<TokenSecret>, plan: &mut Plan) {
    let write = if secret.meta.labels.get(INVALID_SINCE).and_then(end_of_day).is_some() {
        plan.delete(secret).if_unchanged()
    } else {
        let today = world.now().0.strftime(DATE).to_string();
        plan.merge_patch(secret, json!({"metadata": {"labels": {INVALID_SINCE: today}}}))
    };
    write.as_account(ACCOUNT);
}

fn end_of_day(date: &str) -> Option<Time> {
    let start = Offset::UTC.to_timestamp(Date::strptime(DATE, date).ok()?.into()).ok()?;
    Some(Time(start).plus(DAY))
}

/// Reads the namespace's pods live: the cache's view of a pod lacks most places that name a Secret.
fn is_mounted(world: &World, secret: &Object<TokenSecret>) -> Option<bool> {
    #[derive(Deserialize)]
    struct Pods {
        items: Vec<PodWithSpec>,
    }
    #[derive(Deserialize)]
    struct PodWithSpec {
        spec: Value,
    }

    let query = Query::read(Pod::KIND.path(&secret.meta.namespace, "")).every(Duration::from_secs(60));
    let pods: Pods = world.ask(query)?.json().ok()?;
    Some(pods.items.iter().any(|pod| names_secret("", &pod.spec, &secret.meta.name)))
}

/// Goes by the fields' names, so that a kind of volume newer than this program counts too.
fn names_secret(field: &str, value: &Value, secret: &str) -> bool {
    match value {
        Value::String(name) => field == "secretName" && name == secret,
        Value::Array(items) => items.iter().any(|item| names_secret(field, item, secret)),
        Value::Object(fields) => {
            let is_reference = field.starts_with("secret") || field.contains("Secret");
            (is_reference && fields.get("name").is_some_and(|name| name == secret))
                || fields.iter().any(|(field, value)| names_secret(field, value, secret))
        }
        _ => false,
    }
}
