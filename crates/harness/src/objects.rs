//! Small objects to start from, and ways to read any object.

use serde_json::{Value, json};

/// An image reference that points at loopback. Nothing pulls it: simulated nodes run no containers.
pub fn image(tag: impl std::fmt::Display) -> String {
    format!("localhost/app:{tag}")
}

/// A template labelled `app`, with one container named `app`.
pub fn pod_template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": image(1)}]},
    })
}

/// A pod labelled `app` with its own name.
pub fn pod(name: &str) -> Value {
    merged(pod_template(name), json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}))
}

/// A Deployment of pods labelled `app` with its name. Merge another `kind` in for a ReplicaSet or StatefulSet.
pub fn deployment(name: &str, replicas: usize) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name)},
    })
}

/// A Service on port 80 for the pods labelled `app` with its name.
pub fn service(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80}]},
    })
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

pub fn bare_namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A namespaced CRD of version `v1` that accepts any content. Its plural is the kind in lower case plus `s`.
pub fn crd(kind: &str, group: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// A reference to a stored object, which neither controls nor blocks.
pub fn owner_reference(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    })
}

/// The object with a JSON merge patch applied.
pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn names_of(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| name_of(object).into()).collect()
}

/// The status condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
}

/// An array's items, or none for anything else.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Whether a Deployment's status says that only its newest pods exist, and all are available.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    let is_wanted = |count: &&str| status[count].as_u64().unwrap_or(0) == wanted;
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(is_wanted)
}

pub(crate) fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
