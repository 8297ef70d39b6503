//! A Deployment's status: its counts, its conditions and its progress deadline.

use evenkeel_model::{Action, Condition, Conditions, Object, Plan, Time, Verb, World};
use serde_json::json;

use super::annotations::{REVISION, REVISION_HISTORY};
use super::family::{Family, Member};
use super::view::{Deployment, Status};
use crate::Features;
use crate::replica_set::REPLICA_FAILURE;

pub const PROGRESSING: &str = "Progressing";
pub const CREATE_ERROR: &str = "ReplicaSetCreateError";
pub const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const COMPLETE: &str = "NewReplicaSetAvailable";
const PAUSED: &str = "DeploymentPaused";

pub fn is_complete(family: &Family) -> bool {
    let desired = i64::from(family.deployment.spec.replicas);
    family.current.as_ref().is_some_and(|current| current.census.available == desired)
        && family.total(|member| member.census.active) == desired
}

pub fn report(world: &World, plan: &mut Plan, family: &Family, features: Features) {
    let deployment = family.deployment;
    let is_complete = is_complete(family);
    // Whoever waits for the Deployment goes on to read its ReplicaSets.
    if is_complete && !family.members().all(Member::has_reported) {
        return;
    }
    let revision = family.current.as_ref().and_then(|current| current.set.meta.annotations.get(REVISION));
    let new_revision =
        revision.filter(|revision| deployment.meta.annotations.get(REVISION) != Some(revision));
    let mut status = counts(family, features);
    let is_live = !deployment.meta.is_deleting();
    if is_live {
        note_start(&mut status.conditions, family, new_revision.is_some(), world.stamp());
    }
    set(&mut status.conditions, availability(deployment, status.available_replicas, world.stamp()));
    if is_live && !deployment.spec.paused {
        note_progress(world, plan, family, &mut status);
        match family.members().find_map(Member::failure) {
            Some(failure) => {
                let copy = Condition { last_update_time: failure.last_transition_time, ..failure.clone() };
                set(&mut status.conditions, copy);
            }
            None => status.conditions.remove(REPLICA_FAILURE),
        }
    }
    let failures = |status: &Status| {
        (status.conditions.is_true(REPLICA_FAILURE), reason(&status.conditions) == TIMED_OUT)
    };
    let is_in_between =
        !is_complete && !deployment.spec.paused && failures(&status) == failures(&deployment.status);
    let write = plan.report(deployment, &deployment.status, &status).mergeable(is_in_between);
    // Through the status, an annotation costs no write of its own and does not raise the generation.
    if let (Some(revision), Action::Update(serde_json::Value::Object(change))) =
        (new_revision, &mut write.action)
    {
        change.insert("metadata".into(), json!({"annotations": {REVISION: revision}}));
    }
}

/// Records that the current set could not be created, and answers with the server's message.
pub fn report_create_error(
    world: &World,
    plan: &mut Plan,
    deployment: &Object<Deployment>,
    prefix: &str,
) -> Option<String> {
    let Some(failure) = world.failure().filter(|failure| failure.verb == Verb::Create) else {
        let stored =
            deployment.status.conditions.get(PROGRESSING).filter(|stored| stored.reason == CREATE_ERROR)?;
        return stored.message.split_once("\": ").map(|(_, refusal)| refusal.to_owned());
    };
    let refusal = &failure.refusal;
    if deployment.spec.progress_deadline().is_some() && !refusal.is_namespace_terminating() {
        let mut status = deployment.status.clone();
        set(
            &mut status.conditions,
            progressing("False", CREATE_ERROR, format!("{prefix}{refusal}"), world.stamp()),
        );
        plan.report(deployment, &deployment.status, &status);
    }
    Some(refusal.message.clone())
}

fn counts(family: &Family, features: Features) -> Status {
    let available = family.total(|member| member.census.available);
    Status {
        observed_generation: family.deployment.meta.generation,
        replicas: family.total(|member| member.census.active),
        updated_replicas: family.current.as_ref().map_or(0, |current| current.census.active),
        ready_replicas: family.total(|member| member.census.ready),
        available_replicas: available,
        unavailable_replicas: (family.total(Member::size) - available).max(0),
        terminating_replicas: features
            .terminating_replicas
            .then(|| family.total(|member| member.census.terminating)),
        ..family.deployment.status.clone()
    }
}

fn availability(deployment: &Deployment, available: i64, now: Time) -> Condition {
    let holds = available >= deployment.spec.bounds().min_available;
    let (reason, message) = if holds {
        ("MinimumReplicasAvailable", "Deployment has minimum availability.")
    } else {
        ("MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
    };
    Condition { last_update_time: Some(now), ..Condition::new("Available", holds, reason, message, now) }
}

/// Stops the deadline's clock on a pause, and starts it on a resume or a new revision.
fn note_start(conditions: &mut Conditions, family: &Family, is_new_revision: bool, now: Time) {
    let spec = &family.deployment.spec;
    if spec.progress_deadline().is_none() {
        return;
    }
    if spec.paused {
        if reason(conditions) != TIMED_OUT {
            set(conditions, progressing("Unknown", PAUSED, "Deployment is paused".into(), now));
        }
        return;
    }
    if reason(conditions) == PAUSED {
        set(conditions, progressing("Unknown", "DeploymentResumed", "Deployment is resumed".into(), now));
    }
    let Some(current) = &family.current else { return };
    let name = format!("\"{}\"", current.set.meta.name);
    // A client that replaces the Deployment drops the revision, so that alone proves nothing.
    let is_stale = |stored: &Condition| {
        stored.reason == CREATE_ERROR || (is_new_revision && !stored.message.contains(&name))
    };
    if conditions.get(PROGRESSING).is_none_or(is_stale) {
        let (reason, verb) = if is_new_revision && !current.set.meta.annotations.contains(REVISION_HISTORY) {
            ("NewReplicaSetCreated", "Created")
        } else {
            ("FoundNewReplicaSet", "Found")
        };
        renew(conditions, progressing("True", reason, format!("{verb} new replica set {name}"), now));
    }
}

fn note_progress(world: &World, plan: &mut Plan, family: &Family, status: &mut Status) {
    let deployment = family.deployment;
    let Some(deadline_seconds) = deployment.spec.progress_deadline() else {
        return status.conditions.remove(PROGRESSING);
    };
    // Pods that come and go after a rollout has finished are not a rollout.
    if reason(&status.conditions) == COMPLETE && status.replicas == status.updated_replicas {
        return;
    }
    let says = |truth, reason, text: &str| {
        let subject = match &family.current {
            Some(current) => format!("ReplicaSet \"{}\"", current.set.meta.name),
            None => format!("Deployment \"{}\"", deployment.meta.name),
        };
        progressing(truth, reason, format!("{subject} {text}."), world.stamp())
    };
    if is_complete(family) {
        return set(&mut status.conditions, says("True", COMPLETE, "has successfully progressed"));
    }
    if has_progressed(&deployment.status, status) {
        renew(&mut status.conditions, says("True", "ReplicaSetUpdated", "is progressing"));
    }
    let running =
        status.conditions.get(PROGRESSING).filter(|it| ![COMPLETE, TIMED_OUT].contains(&it.reason.as_str()));
    let Some(running) = running else { return };
    // The stored time was cut to a whole second, which must not shorten the deadline.
    let due = running.last_update_time.unwrap_or_default().plus_seconds(deadline_seconds + 1);
    if due <= world.now() {
        set(&mut status.conditions, says("False", TIMED_OUT, "has timed out progressing"));
    } else {
        plan.wake_at(due);
    }
}

fn has_progressed(before: &Status, now: &Status) -> bool {
    now.updated_replicas > before.updated_replicas
        || now.replicas - now.updated_replicas < before.replicas - before.updated_replicas
        || now.ready_replicas > before.ready_replicas
        || now.available_replicas > before.available_replicas
}

pub fn reason(conditions: &Conditions) -> &str {
    conditions.get(PROGRESSING).map_or("", |condition| &condition.reason)
}

fn progressing(truth: &str, reason: &str, message: String, now: Time) -> Condition {
    Condition {
        status: truth.into(),
        last_update_time: Some(now),
        ..Condition::new(PROGRESSING, true, reason, message, now)
    }
}

/// Unlike [`Conditions::set`], this takes no notice of a change in the message alone.
fn set(conditions: &mut Conditions, new: Condition) {
    if conditions.get(&new.kind).is_none_or(|old| (&old.status, &old.reason) != (&new.status, &new.reason)) {
        renew(conditions, new);
    }
}

/// Puts the condition last, where readers of a Deployment expect the latest to be.
fn renew(conditions: &mut Conditions, mut new: Condition) {
    if let Some(old) = conditions.get(&new.kind).filter(|old| old.status == new.status) {
        new.last_transition_time = old.last_transition_time;
    }
    conditions.remove(&new.kind);
    conditions.0.push(new);
}
