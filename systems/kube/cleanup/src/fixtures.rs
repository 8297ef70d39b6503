//! What the planner tests share.

use evenkeel_model::{Confirmation, Kind, Plan, Wait};
use serde_json::{Value, json};

pub const MAPS: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
pub const EVENTS: Kind = Kind::namespaced("", "v1", "Event", "events");
pub const WIDGETS: Kind = Kind::namespaced("example.com", "v1", "Widget", "widgets");

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub fn deleted_with(finalizers: &[&str]) -> Value {
    json!({"metadata": {"deletionTimestamp": "2029-12-31T00:00:00Z", "finalizers": finalizers}})
}

/// Each as `Verb resource/name`.
pub fn actions(plan: &Plan) -> Vec<String> {
    let describe = |write: &evenkeel_model::Write| {
        format!("{:?} {}/{}", write.verb(), write.target.kind, write.target.name)
    };
    plan.actions.iter().map(describe).collect()
}

/// Each as `resource/namespace/name`.
pub fn confirmations(plan: &Plan) -> Vec<String> {
    let describe = |confirmation: &Confirmation| match confirmation {
        Confirmation::Objects(source, scope) => format!("{}/{}/{}", source.kind, scope.namespace, scope.name),
        Confirmation::Catalog => "catalog".to_owned(),
    };
    plan.confirmations.iter().map(describe).collect()
}

/// A cause's reason, or the name of the object waited for.
pub fn waits(plan: &Plan) -> Vec<&str> {
    let mut waits = Vec::new();
    for wait in &plan.waits {
        waits.push(match wait {
            Wait::For { object, .. } => object.name.as_str(),
            Wait::Cause { reason, .. } => reason,
        });
    }
    waits
}
