//! Empties a namespace that is being deleted, and then lets it go.
//!
//! An API server can admit a create just before the deletion and store it later. Upstream waits
//! five seconds for those. Here, every kind is listed live just before the namespace is finalized,
//! and whatever lands after that is deleted as it appears, for longer than a request can last.

mod conditions;
mod content;
#[cfg(test)]
mod tests;

use std::time::Duration;

use evenkeel_kube_api::namespace::Namespace;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{
    Controller, Failure, Identity, Key, Kind, Object, Plan, Propagation, Scope, Stored, Time, Trigger, Verb,
    View, World,
};
use serde_json::json;

use self::content::Content;
use crate::kinds::blame_unavailable_group;

const FINALIZER: &str = "kubernetes";
/// Twice the API server's default limit on a request.
const LATE_ARRIVAL_PERIOD: Duration = Duration::from_secs(120);

pub struct NamespaceDeletion;

struct Memory {
    /// The kinds that the server would not list or delete, with its reasons, the latest last.
    refusals: Vec<(Kind, String)>,
    seen_empty: Option<Time>,
}

impl Controller for NamespaceDeletion {
    fn identity(&self) -> Identity {
        Identity::new("namespace-controller").queue("namespace").rate_factor(20)
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<Namespace>(|namespace| namespace.meta.is_deleting())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        match world.at::<Namespace>(key) {
            Some(namespace) if !namespace.meta.is_deleting() => {}
            Some(namespace) if namespace.status.phase != "Terminating" => {
                plan.update(namespace, json!({"status": {"phase": "Terminating"}})).status();
            }
            Some(namespace) if !namespace.spec.finalizers.is_empty() => empty(world, namespace, plan),
            _ => sweep_late_arrivals(world, key, plan),
        }
    }
}

fn empty(world: &World, namespace: &Object<Namespace>, plan: &mut Plan) {
    let name = &namespace.meta.name;
    let mut refusals = refusals(world);
    // Pods go first, so that none outlives the policies that confine it.
    let pods = Content::of_pods(world, name);
    let awaits_pods = !pods.is_empty();
    let content = if awaits_pods { pods } else { Content::of_everything(world, name) };

    content.delete(&refusals, plan);
    if !plan.actions.is_empty() {
        // The name may belong to a new namespace by now.
        plan.confirm_object(namespace);
        if !awaits_pods {
            plan.confirm_metadata(Pod::KIND, Scope::namespace(name));
        }
    }
    let unavailable = &world.catalog().unavailable;
    let is_empty = content.is_empty() && unavailable.is_empty();
    if !is_empty {
        refusals.retain(|(kind, _)| content.has_undeleted(*kind));
    }
    let status = conditions::status(world, &namespace.status, &content, &refusals, awaits_pods);
    let others: Vec<_> = namespace.spec.finalizers.iter().filter(|held| *held != FINALIZER).collect();
    // Once our finalizer is off, nobody corrects the conditions of a namespace that others hold.
    let will_linger = !others.is_empty() || !namespace.meta.finalizers.is_empty();
    let reports_first = will_linger && refusals.is_empty() && status != namespace.status;
    if is_empty && others.len() < namespace.spec.finalizers.len() && !reports_first {
        content.confirm_and_delete_unseen(plan);
        finalize(namespace, &others, plan);
    }
    if !is_empty || will_linger || !refusals.is_empty() {
        let is_passing = awaits_pods && refusals.is_empty() && unavailable.is_empty();
        plan.report(namespace, &namespace.status, &status).mergeable(is_passing);
    }
    plan.remember(Memory { refusals, seen_empty: is_empty.then(|| world.now()) });

    content.explain(conditions::stored_failure(&namespace.status), plan);
    for api in unavailable {
        blame_unavailable_group(plan, api, "nobody can tell whether the namespace is empty");
    }
    if is_empty {
        others.iter().for_each(|finalizer| explain_finalizer(namespace, finalizer, plan));
    }
}

/// The reply does not say whether the namespace went, so this is a write that reads it again.
fn finalize(namespace: &Object<Namespace>, kept: &[&String], plan: &mut Plan) {
    let Some(mut document) = namespace.document() else { return };
    document["spec"]["finalizers"] = json!(kept);
    plan.confirm_object(namespace);
    plan.replace(namespace, "finalize", document);
}

fn refusals(world: &World) -> Vec<(Kind, String)> {
    let is_about_content = |failure: &&Failure| {
        matches!(failure.verb, Verb::Delete | Verb::Read) && !failure.refusal.is_not_found()
    };
    let Some(failure) = world.failure().filter(is_about_content) else { return Vec::new() };
    let mut refusals = world.memory::<Memory>().map(|memory| memory.refusals.clone()).unwrap_or_default();
    refusals.retain(|(kind, _)| *kind != failure.target.kind);
    refusals.push((failure.target.kind, failure.refusal.message.clone()));
    refusals
}

/// Only for a namespace that we saw empty: what an admin strands by force is theirs to recover.
fn sweep_late_arrivals(world: &World, namespace: &Key, plan: &mut Plan) {
    let Some(emptied) = world.memory::<Memory>().and_then(|memory| memory.seen_empty) else { return };
    let end = emptied.plus(LATE_ARRIVAL_PERIOD);
    if world.now() >= end {
        return;
    }
    plan.remember(Memory { refusals: Vec::new(), seen_empty: Some(emptied) });
    plan.wake_at(end);
    for object in Content::of_watched_kinds(world, &namespace.name).undeleted() {
        plan.delete(object).propagation(Propagation::Background);
    }
    if !plan.actions.is_empty() {
        plan.confirm::<Namespace>(Scope::object("", &namespace.name));
    }
}

fn explain_finalizer(namespace: &Object<Namespace>, finalizer: &str, plan: &mut Plan) {
    plan.blocked(
        "Finalizer",
        namespace.key(),
        format!("it is empty, but spec.finalizers still holds {finalizer}"),
        format!(
            "See that the program behind that finalizer runs. If it is gone for good, remove the entry with \
             kubectl replace --raw {}/finalize",
            namespace.key().path()
        ),
    );
}
