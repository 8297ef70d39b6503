//! The garbage collector, namespace deletion and the pod garbage collector.

mod garbage;
mod namespaces;
mod pods;
mod races;

use evenkeel_harness::*;

const HOLD: &str = "example.com/hold";

fn owned_by(object: Value, owners: &[&Value]) -> Value {
    let blocking = |owner: &&Value| merged(owner_reference(owner), json!({"blockOwnerDeletion": true}));
    merged(object, json!({"metadata": {"ownerReferences": owners.iter().map(blocking).collect::<Vec<_>>()}}))
}

fn held(object: Value) -> Value {
    merged(object, json!({"metadata": {"finalizers": [HOLD]}}))
}

fn release(api: &Api, resource: &str, name: &str) {
    api.patch(resource, name, json!({"metadata": {"finalizers": null}}));
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
