//! What to make of a create that the server refused.

use evenkeel_model::{Key, Meta, Plan, Query, Scope, Stored, Time, Verb, World};
use serde::Deserialize;

use crate::namespace::Namespace;
use crate::quantity::Quantity;
use crate::quota::ResourceQuota;
use crate::service_account::ServiceAccount;

/// The server's message, if this key's last create was refused.
pub fn refused_create<'c>(world: &World<'c>) -> Option<&'c str> {
    world
        .failure()
        .filter(|failure| failure.verb == Verb::Create)
        .map(|failure| failure.refusal.message.as_str())
}

/// [`refused_create`] or, when explaining what another manager did, the message of the newest
/// `FailedCreate` Event about `creator`. Call it only while there is something to create.
pub fn last_refusal(world: &World, creator: &dyn Stored) -> Option<String> {
    #[derive(Deserialize)]
    struct Events {
        items: Vec<Event>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        last_timestamp: Option<Time>,
        message: String,
    }
    if !world.is_explaining() {
        return refused_create(world).map(str::to_owned);
    }
    refused_create(world).map(str::to_owned).or_else(|| {
        let Meta { namespace, uid, .. } = creator.meta();
        let selector = format!("involvedObject.uid%3D{uid},reason%3DFailedCreate");
        let answer = world
            .ask(Query::read(format!("/api/v1/namespaces/{namespace}/events?fieldSelector={selector}")))?;
        let events = answer.json::<Events>().ok()?.items.into_iter();
        events.max_by_key(|event| event.last_timestamp).map(|event| event.message)
    })
}

/// [`explain_refusal`] for the [`last_refusal`], if there is one.
pub fn explain_last_refusal(world: &World, plan: &mut Plan, creator: &dyn Stored) {
    if let Some(message) = last_refusal(world, creator) {
        explain_refusal(plan, &creator.key(), &message);
    }
}

/// Says why `creator` cannot create an object, given the server's message, and has the create
/// tried again as soon as the cause may be gone.
pub fn explain_refusal(plan: &mut Plan, creator: &Key, message: &str) {
    let namespace = creator.namespace.as_str();
    if let Some(quota) = between(message, "exceeded quota: ", ",") {
        plan.retry_on_change::<ResourceQuota>(Scope::object(namespace, quota));
        let shortfall = shortfall(message).unwrap_or_else(|| "no room".to_owned());
        let advice =
            format!("Raise the quota (kubectl edit resourcequota {quota} -n {namespace}), or use less.");
        let message = format!("quota {quota} is exceeded: {shortfall}");
        plan.blocked("QuotaExceeded", Key::of::<ResourceQuota>(namespace, quota), message, advice);
    } else if let Some(quota) = between(message, "failed quota: ", ":") {
        plan.retry_on_change::<ResourceQuota>(Scope::object(namespace, quota));
        let advice = "Set those requests and limits in the template, or give the namespace a LimitRange.";
        plan.blocked("QuotaNeedsResources", Key::of::<ResourceQuota>(namespace, quota), message, advice);
    } else if let Some(quota) = between(message, "status unknown for quota: ", ",") {
        plan.retry_on_change::<ResourceQuota>(Scope::object(namespace, quota));
        let advice = "Check that the resourcequota controller is running.";
        plan.blocked("QuotaNotCounted", Key::of::<ResourceQuota>(namespace, quota), message, advice);
    } else if let Some(account) = between(message, "serviceaccount \"", "\" not found") {
        plan.retry_on_change::<ServiceAccount>(Scope::object(namespace, account));
        let advice =
            format!("Create it (kubectl create serviceaccount {account} -n {namespace}), or name another.");
        let message = format!("ServiceAccount {account} does not exist");
        plan.blocked("ServiceAccountMissing", Key::of::<ServiceAccount>(namespace, account), message, advice);
    } else if message.contains("because it is being terminated") {
        plan.wait_for(Key::of::<Namespace>("", namespace), "its namespace is being deleted");
    } else {
        // Pod Security, the commonest refusal, is set by the namespace's labels.
        plan.retry_on_change::<Namespace>(Scope::object("", namespace));
        let advice = "Change the template, or the policy or webhook that refuses it.";
        plan.blocked("RefusedByAdmission", creator.clone(), message, advice);
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Reads `requested: pods=1, used: pods=2, limited: pods=2`.
fn shortfall(message: &str) -> Option<String> {
    let amounts = |label: &str| {
        let list = message.split_once(label)?.1.split(", ").next()?;
        let amount = |pair: &'_ str| {
            pair.split_once('=').and_then(|(name, it)| Some((name.to_owned(), it.parse().ok()?)))
        };
        list.split(',').map(amount).collect::<Option<crate::quantity::ResourceList>>()
    };
    let (requested, used, limited) = (amounts("requested: ")?, amounts("used: ")?, amounts("limited: ")?);
    let lines = requested.iter().map(|(resource, asked)| {
        let (used, limit): (Quantity, Quantity) = (*used.get(resource)?, *limited.get(resource)?);
        Some(format!(
            "{resource} is short by {} ({used} of {limit} used, {asked} more needed)",
            used + *asked - limit
        ))
    });
    Some(lines.collect::<Option<Vec<_>>>()?.join("; "))
}

#[cfg(test)]
mod tests {
    use evenkeel_model::Wait;

    use super::*;
    use crate::pod::Pod;

    #[test]
    fn names_the_quota_the_resource_and_the_shortfall() {
        let mut plan = Plan::default();
        let refusal = "pods \"a\" is forbidden: exceeded quota: team, requested: cpu=500m,pods=1, \
            used: cpu=800m,pods=2, limited: cpu=1,pods=2";
        explain_refusal(&mut plan, &Key::of::<Pod>("shop", "a"), refusal);
        let [Wait::Cause { culprit, message, .. }] = &plan.waits[..] else { panic!("{plan:?}") };
        assert_eq!(*culprit, Key::of::<ResourceQuota>("shop", "team"));
        assert_eq!(
            message,
            "quota team is exceeded: cpu is short by 300m (800m of 1 used, 500m more needed); \
             pods is short by 1 (2 of 2 used, 1 more needed)"
        );
    }
}
