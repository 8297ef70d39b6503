//! The ReplicaFailure condition.

use std::cmp::Ordering;

use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Condition, Verb, World};

use super::ReplicaSet;

pub const REPLICA_FAILURE: &str = "ReplicaFailure";
pub const FAILED_CREATE: &str = "FailedCreate";
pub const FAILED_DELETE: &str = "FailedDelete";

/// The condition for a set that lacks `missing` pods. A stored one stays while its cause may last.
pub fn condition(world: &World, set: &ReplicaSet, missing: i64) -> Option<Condition> {
    let (verb, reason, prefix) = match missing.cmp(&0) {
        Ordering::Greater => (Verb::Create, FAILED_CREATE, ""),
        Ordering::Less => (Verb::Delete, FAILED_DELETE, "unable to delete pods: "),
        Ordering::Equal => return None,
    };
    let stored = set.status.conditions.get(REPLICA_FAILURE).filter(|stored| stored.reason == reason);
    let failure = world.failure().filter(|it| it.verb == verb && !it.refusal.is_namespace_terminating());
    let Some(failure) = failure else { return stored.cloned() };
    let message = format!("{prefix}{}", failure.refusal.message);
    Some(match stored {
        Some(stored) if gist(&stored.message).eq(gist(&message)) => stored.clone(),
        Some(stored) => Condition { message, ..stored.clone() },
        None => Condition::new(REPLICA_FAILURE, true, reason, message, world.now()),
    })
}

/// The words that tell one refusal from another, a quota's name among them. The pod's name and
/// any amount change with every try.
fn gist(message: &str) -> impl Iterator<Item = &str> {
    message.split_once("\" is ").map_or(message, |(_, why)| why).split(' ').take(4)
}

/// Whether the status tells of a pod refused for want of a ServiceAccount that is still missing.
pub fn lacks_account(world: &World, namespace: &str, set: &ReplicaSet) -> bool {
    let account = &set.spec.template.service_account;
    let names_it =
        |stored: &Condition| stored.message.contains(&format!("serviceaccount \"{account}\" not found"));
    set.status.conditions.get(REPLICA_FAILURE).is_some_and(names_it)
        && world.get::<ServiceAccount>(namespace, account).is_none()
}
