//! Turns a planned write into a request.

use evenkeel_client::Request;
use evenkeel_model::{Action, PatchType, Stored, Write};
use http::Method;
use serde_json::{Value, json};

/// An object after a merge patch, or `None` if that changes nothing.
pub fn document_after(mut document: Value, change: &Value) -> Option<Value> {
    has_effect(&document, change).then(|| {
        json_patch::merge(&mut document, change);
        document
    })
}

fn has_effect(old: &Value, change: &Value) -> bool {
    match (old, change) {
        (Value::Object(old), Value::Object(change)) => {
            change.iter().any(|(field, change)| has_effect(old.get(field).unwrap_or(&Value::Null), change))
        }
        _ => old != change,
    }
}

/// `None` for an update that would change nothing.
pub fn build(
    write: &Write,
    name: &str,
    base: Option<&dyn Stored>,
    document: Option<Value>,
    field_manager: &str,
) -> Option<Request> {
    let (kind, namespace) = (write.target.kind, &write.target.namespace);
    let mut path =
        kind.path(namespace, if matches!(write.action, Action::Create { .. }) { "" } else { name });
    path.extend(write.subresource.into_iter().flat_map(|subresource| ["/", subresource]));
    let mut preconditions = if write.uid.is_empty() { json!({}) } else { json!({"uid": write.uid}) };
    // A version in the body is that of a document which the planner read.
    if let Some(base) =
        base.filter(|_| write.pins_version && write.body()["metadata"]["resourceVersion"].is_null())
    {
        preconditions["resourceVersion"] = base.meta().resource_version.as_str().into();
    }
    let with = |body: &Value, additions: Value| {
        let mut body = body.clone();
        json_patch::merge(&mut body, &additions);
        body
    };
    let identified = |body: &Value, mut metadata: Value| {
        metadata["name"] = name.into();
        metadata["namespace"] = kind.namespaced.then_some(namespace.as_str()).into();
        with(body, json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata}))
    };
    let managed = |method, manager| {
        Request::new(method, &path).query("fieldManager", manager).answered_for(&write.source)
    };
    Some(match &write.action {
        Action::Create { body, generated } => {
            let metadata = if *generated { json!({"generateName": write.target.name}) } else { json!({}) };
            managed(Method::POST, field_manager).json(&identified(body, metadata))
        }
        Action::Update(change) => {
            let mut document = document_after(document?, change)?;
            json_patch::merge(&mut document, &json!({"metadata": preconditions}));
            managed(Method::PUT, field_manager).json(&document)
        }
        Action::Patch(patch_type, patch) => managed(Method::PATCH, field_manager)
            .json(&with(patch, json!({"metadata": preconditions})))
            .content_type(match patch_type {
                PatchType::Strategic => "application/strategic-merge-patch+json",
                PatchType::Merge => "application/merge-patch+json",
            }),
        Action::Apply { manager, body } => managed(Method::PATCH, manager)
            .query("force", "true")
            .json(&identified(body, preconditions))
            .content_type("application/apply-patch+yaml"),
        Action::Replace(body) => managed(Method::PUT, field_manager).json(body).accept("application/json"),
        Action::Delete { propagation, grace_seconds } => {
            let options = json!({"preconditions": preconditions, "propagationPolicy": propagation, "gracePeriodSeconds": grace_seconds});
            Request::new(Method::DELETE, path).json(&options).answered_for(&write.source)
        }
        Action::Outside(_) => return None,
        Action::DeleteAll => {
            Request::new(Method::DELETE, path).json(&json!({"propagationPolicy": "Background"}))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_keeps_unknown_fields_and_is_dropped_when_it_changes_nothing() {
        let stored = json!({"spec": {"replicas": 1, "future": {"x": 1}}});
        assert_eq!(document_after(stored.clone(), &json!({"spec": {"replicas": 1, "paused": null}})), None);
        assert_eq!(
            document_after(stored, &json!({"spec": {"replicas": 2}})),
            Some(json!({"spec": {"replicas": 2, "future": {"x": 1}}}))
        );
    }
}
