//! Reading and taking over an object's `managedFields`.

use serde_json::{Value, json};

use crate::Manager;
use crate::compare::{Fields, has_leftovers};

const ROLLING: &str = "f:rollingUpdate";

fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn is_predecessor(entry: &Value, manager: Manager) -> bool {
    manager.predecessors.iter().any(|name| entry["manager"] == *name) && !is_apply_by(entry, manager.name)
}

/// Field sets of other versions may spell the same fields differently.
fn is_comparable(entry: &Value, live: &Value) -> bool {
    entry["subresource"].is_null() && entry["apiVersion"] == live["apiVersion"]
}

pub fn applied_by<'a>(manager: &str, live: &'a Value, api_version: &str) -> Option<&'a Fields> {
    entries(live).find(|entry| is_apply_by(entry, manager) && entry["apiVersion"] == api_version)?["fieldsV1"]
        .as_object()
}

/// Moves the part of a field set that lies below `path` into a set of its own.
fn split_off(fields: &mut Value, path: &[&str]) -> Option<Value> {
    let fields = fields.as_object_mut()?;
    let Some((first, rest)) = path.split_first() else {
        let (kept, taken): (Fields, Fields) = (std::mem::take(fields).into_iter())
            .partition(|(step, _)| [".", "f:metadata", "f:status"].contains(&step.as_str()));
        *fields = kept;
        return (!taken.is_empty()).then_some(taken.into());
    };
    let step = format!("f:{first}");
    let taken = split_off(fields.get_mut(&step)?, rest)?;
    // An empty set would claim the whole field.
    if fields[&step].as_object().is_some_and(Fields::is_empty) {
        fields.remove(&step);
    }
    Some(json!({step: taken}))
}

/// Takes from a stranger's entry what it owns below `path`, if any of that is not desired.
fn seize(entry: &mut Value, path: &[&str], desired: &Value) -> Option<Value> {
    let mut rest = entry["fieldsV1"].clone();
    let taken = split_off(&mut rest, path)?;
    has_leftovers(taken.as_object()?, desired).then(|| {
        entry["fieldsV1"] = rest;
        taken
    })
}

/// Whether somebody has added a field below `path`.
pub fn is_intruded(manager: Manager, live: &Value, path: &[&str], desired: &Value) -> bool {
    entries(live)
        .filter(|it| {
            is_comparable(it, live) && !is_apply_by(it, manager.name) && !is_predecessor(it, manager)
        })
        .any(|entry| seize(&mut entry.clone(), path, desired).is_some())
}

/// The step to a workload's strategy, if it is to stop rolling. An apply would keep the settings
/// for rolling, which are defaults or somebody else's, and be refused for them.
fn abandoned_strategy(live: &Value, desired: &Value) -> Option<String> {
    let stops_rolling = |field: &&str| {
        let wanted = &desired["spec"][field];
        wanted["type"].as_str().is_some_and(|kind| kind != "RollingUpdate")
            && wanted["rollingUpdate"].is_null()
            && live["spec"][field]["rollingUpdate"].is_object()
    };
    let field = ["strategy", "updateStrategy"].into_iter().find(stops_rolling)?;
    (desired["apiVersion"] == "apps/v1").then(|| format!("f:{field}"))
}

/// The patch that hands the manager its predecessors' fields, what others added below `exclusive`
/// and an abandoned strategy's settings, if there are any. The next apply then removes those that
/// are not desired.
pub fn takeover(
    manager: Manager,
    live: &Value,
    exclusive: Option<&[&str]>,
    desired: &Value,
) -> Option<Value> {
    let (mut fields, mut kept, mut gained) = (json!({}), Vec::new(), false);
    let strategy = abandoned_strategy(live, desired);
    for mut entry in entries(live).cloned() {
        let comparable = is_comparable(&entry, live);
        if is_apply_by(&entry, manager.name) || (comparable && is_predecessor(&entry, manager)) {
            gained |= is_predecessor(&entry, manager);
            json_patch::merge(&mut fields, &entry["fieldsV1"]);
            continue;
        }
        if let Some(taken) =
            exclusive.filter(|_| comparable).and_then(|path| seize(&mut entry, path, desired))
        {
            gained = true;
            json_patch::merge(&mut fields, &taken);
        }
        let theirs =
            strategy.as_ref().and_then(|step| entry.pointer_mut(&format!("/fieldsV1/f:spec/{step}")));
        gained |= theirs.and_then(|it| it.as_object_mut()?.remove(ROLLING)).is_some();
        kept.push(entry);
    }
    if let Some(step) = strategy.filter(|step| fields["f:spec"][step][ROLLING].is_null()) {
        gained = true;
        json_patch::merge(&mut fields, &json!({"f:spec": {step: {ROLLING: {}}}}));
    }
    kept.push(json!({
        "manager": manager.name, "operation": "Apply", "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    }));
    let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": kept});
    gained.then(|| json!({"metadata": metadata}))
}
