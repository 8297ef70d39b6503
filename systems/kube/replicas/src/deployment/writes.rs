//! Turns a step of a rollout into as few writes as it takes: at most one for each ReplicaSet.

use evenkeel_kube_api::admission::explain_refusal;
use evenkeel_kube_api::template::PodTemplate;
use evenkeel_model::{Meta, Plan, Selector, Stored, World};
use serde_json::json;

use super::annotations::{self, Annotations, MADE_FROM};
use super::family::{Family, Member, next_name, origin_mark};
use super::sizes::Step;
use super::status::{self, CREATE_ERROR};
use crate::replica_set::ReplicaSet;
use crate::template::HASH_LABEL;

const SCALING: &str = "ScalingReplicaSet";

/// Plans the current set's create and answers true, or moves on to another name if this one is taken.
pub fn create(world: &World, plan: &mut Plan, family: &Family, size: i64) -> bool {
    let deployment = family.deployment;
    let (name, hash) = next_name(deployment);
    let collisions = deployment.status.collision_count.unwrap_or(0);
    if world.get::<ReplicaSet>(&deployment.meta.namespace, &name).is_some() {
        plan.update(deployment, json!({"status": {"collisionCount": collisions.saturating_add(1)}})).status();
        return false;
    }
    let spec = &deployment.spec;
    let labels = spec.template.labels.with(HASH_LABEL, &hash);
    let selector = Selector {
        match_labels: spec.selector.match_labels.with(HASH_LABEL, &hash),
        ..spec.selector.clone()
    };
    let mut template = PodTemplate::of(deployment);
    template.metadata.insert("labels".into(), json!(labels));
    let mut annotations =
        annotations::of_current(&deployment.meta, &Meta::default(), family.highest_old_revision());
    annotations.extend(annotations::of_size(&Meta::default(), spec.bounds()));
    if collisions > 0 {
        // Whatever changed the last set's template may change this one's, at any of its writes.
        annotations.insert(MADE_FROM.into(), origin_mark(deployment, &name));
    }
    let body = json!({
        "metadata": {"labels": labels, "annotations": annotations, "ownerReferences": [deployment.as_controller()]},
        "spec": {
            "replicas": size,
            "minReadySeconds": spec.min_ready_seconds,
            "selector": selector,
            "template": {"metadata": template.metadata, "spec": template.spec},
        },
    });
    let failed = format!("Failed to create new replica set \"{name}\": ");
    let write = plan.create::<ReplicaSet>(&deployment.meta.namespace, &name, body);
    write.failure_event(deployment, CREATE_ERROR, &failed);
    if size > 0 {
        write.event(deployment, SCALING, format!("Scaled up replica set {name} from 0 to {size}"));
    }
    if let Some(refusal) = status::report_create_error(world, plan, deployment, &failed) {
        explain_refusal(plan, &deployment.key(), &refusal);
    }
    true
}

pub fn update(plan: &mut Plan, family: &Family, step: &Step) {
    let deployment = family.deployment;
    let size_of = |member: &Member| {
        step.resize.iter().find(|(it, _)| it.set.meta.uid == member.set.meta.uid).map(|it| it.1)
    };
    if let Some(current) = &family.current {
        let meta = &current.set.meta;
        let mut lacking = annotations::of_current(&deployment.meta, meta, family.highest_old_revision());
        if family.mutated().is_some() {
            let mark = origin_mark(deployment, &meta.name);
            if meta.annotations.get(MADE_FROM) != Some(&mark) {
                lacking.insert(MADE_FROM.into(), mark);
            }
            let message =
                format!("Replica set {} has a template that was changed on admission; keeping it", meta.name);
            plan.warn(deployment, "TemplateMutated", message);
        }
        let may_wait = step.may_grow && lacking.is_empty();
        update_one(
            plan,
            family,
            current,
            size_of(current),
            lacking,
            deployment.spec.min_ready_seconds,
            may_wait,
        );
    }
    for old in &family.old {
        update_one(
            plan,
            family,
            old,
            size_of(old),
            Annotations::new(),
            old.set.spec.min_ready_seconds,
            step.may_grow,
        );
    }
}

fn update_one(
    plan: &mut Plan,
    family: &Family,
    member: &Member,
    size: Option<i64>,
    mut lacking: Annotations,
    min_ready_seconds: i32,
    may_wait: bool,
) {
    let set = member.set;
    if size.is_some() {
        lacking.extend(annotations::of_size(&set.meta, family.deployment.spec.bounds()));
    }
    let (from, to) = (set.size(), size.unwrap_or(set.size()));
    if lacking.is_empty() && from == to && set.spec.min_ready_seconds == min_ready_seconds {
        return;
    }
    let change = json!({"metadata": {"annotations": lacking}, "spec": {"replicas": to, "minReadySeconds": min_ready_seconds}});
    let write = plan.update(set, change).mergeable(may_wait && from != to);
    if from != to {
        let direction = if to > from { "up" } else { "down" };
        write.event(
            family.deployment,
            SCALING,
            format!("Scaled {direction} replica set {} from {from} to {to}", set.meta.name),
        );
    }
}

/// Deletes the oldest revisions beyond the history limit, once they are empty.
pub fn prune(plan: &mut Plan, family: &Family) {
    let Some(limit) = family.deployment.spec.revision_history_limit else { return };
    let mut history: Vec<_> = family.old.iter().filter(|old| !old.set.meta.is_deleting()).collect();
    history.sort_by_key(|old| annotations::revision(&old.set.meta));
    history.truncate(history.len().saturating_sub(limit.try_into().unwrap_or(usize::MAX)));
    for old in history.into_iter().filter(|old| old.footprint() == 0 && old.has_reported()) {
        plan.delete(old.set).if_unchanged();
    }
}
