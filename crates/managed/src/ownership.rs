//! Reading and taking over an object's `managedFields`.

use serde_json::{Map, Value, json};

use crate::Manager;

fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

pub fn applied_by<'a>(manager: &str, live: &'a Value, api_version: &str) -> Option<&'a Map<String, Value>> {
    entries(live).find(|entry| is_apply_by(entry, manager) && entry["apiVersion"] == api_version)?["fieldsV1"]
        .as_object()
}

/// The patch that hands the predecessors' fields to the manager, if they have any.
pub fn inheritance(manager: Manager, live: &Value) -> Option<Value> {
    let is_inherited = |entry: &Value| {
        entry["subresource"].is_null()
            && entry["apiVersion"] == live["apiVersion"]
            && !is_apply_by(entry, manager.name)
            && manager.predecessors.iter().any(|name| entry["manager"] == *name)
    };
    entries(live).find(|entry| is_inherited(entry))?;
    let (ours, mut kept): (Vec<_>, Vec<_>) =
        entries(live).cloned().partition(|entry| is_inherited(entry) || is_apply_by(entry, manager.name));
    let mut fields = json!({});
    ours.iter().for_each(|entry| json_patch::merge(&mut fields, &entry["fieldsV1"]));
    kept.push(json!({
        "manager": manager.name, "operation": "Apply", "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    }));
    Some(json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": kept}}))
}
