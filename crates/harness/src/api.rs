//! Reading and writing objects.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::discovery::{Discovery, Resource};
use crate::objects::{name_of, text};
use crate::transport::{Reply, Transport};

/// What happens to a deleted object's dependents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

/// A client whose namespaced calls go to one namespace.
#[derive(Clone)]
pub struct Api {
    pub(crate) transport: Transport,
    discovery: Arc<Discovery>,
    pub(crate) namespace: String,
}

impl Api {
    /// A client in the namespace `default`.
    pub fn connect(kubeconfig: impl AsRef<Path>) -> Self {
        let transport = Transport::connect(kubeconfig.as_ref());
        Self { transport, discovery: Arc::default(), namespace: "default".into() }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn all_namespaces(&self) -> Self {
        self.within("")
    }

    #[track_caller]
    pub(crate) fn resource(&self, name: &str) -> Resource {
        self.discovery.by_name(&self.transport, name)
    }

    /// An object's path, or with an empty name its collection's. The name may end in a subresource.
    #[track_caller]
    pub fn path(&self, resource: &str, name: &str) -> String {
        let collection = self.resource(resource).path(&self.namespace);
        if name.is_empty() { collection } else { format!("{collection}/{name}") }
    }

    /// Any request. `Value::Null` sends no body, and a PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: Value) -> Reply {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request_raw(method, path, &[("content-type", media)], body.as_bytes())
    }

    pub fn request_raw(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        self.transport.send(method, path, headers, body)
    }

    /// Applies each document on the server, and returns the last.
    #[track_caller]
    pub fn apply(&self, manifests: impl ToString) -> Value {
        let mut last = Value::Null;
        for object in documents(&manifests.to_string()) {
            let path =
                format!("{}/{}?fieldManager=test&force=true", self.collection_of(&object), name_of(&object));
            let headers = [("content-type", "application/apply-patch+yaml")];
            last = self.request_raw("PATCH", &path, &headers, object.to_string().as_bytes()).success();
        }
        last
    }

    /// Creates each document, and returns the last.
    #[track_caller]
    pub fn create(&self, manifests: impl ToString) -> Value {
        self.try_create(manifests).success()
    }

    /// Creates each document up to the first refusal, and returns the last answer.
    #[track_caller]
    pub fn try_create(&self, manifests: impl ToString) -> Reply {
        let mut last = None;
        for object in documents(&manifests.to_string()) {
            let path = format!("{}?fieldValidation=Strict", self.collection_of(&object));
            if !last.insert(self.request("POST", &path, object)).is_success() {
                break;
            }
        }
        last.expect("a manifest with at least one document")
    }

    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        self.discovery.by_type(&self.transport, object).path(namespace)
    }

    #[track_caller]
    pub fn get(&self, resource: &str, name: &str) -> Value {
        self.request("GET", &self.path(resource, name), Value::Null).success()
    }

    #[track_caller]
    pub fn find(&self, resource: &str, name: &str) -> Option<Value> {
        let reply = self.request("GET", &self.path(resource, name), Value::Null);
        if reply.code == 404 { None } else { Some(reply.success()) }
    }

    /// The objects that match a label selector, in order of name.
    #[track_caller]
    pub fn list(&self, resource: &str, selector: &str) -> Vec<Value> {
        self.list_by(resource, "labelSelector", selector).0
    }

    /// The matching objects and the list's version.
    #[track_caller]
    pub(crate) fn list_by(&self, resource: &str, parameter: &str, selector: &str) -> (Vec<Value>, String) {
        let resource = self.resource(resource);
        let query = form_urlencoded::Serializer::new(String::new()).append_pair(parameter, selector).finish();
        let path = format!("{}?{query}", resource.path(&self.namespace));
        let mut list = self.request("GET", &path, Value::Null).success();
        let mut objects = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        objects.iter_mut().for_each(|object| resource.stamp(object));
        (objects, text(&list["metadata"]["resourceVersion"]).into())
    }

    /// The Events about objects of this name, or about everything for `""`. Those about a cluster-scoped
    /// object are in the namespace `default`.
    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Value> {
        let selector = if name.is_empty() { String::new() } else { format!("involvedObject.name={name}") };
        self.list_by("events", "fieldSelector", &selector).0
    }

    #[track_caller]
    pub fn patch(&self, resource: &str, name: &str, merge: Value) -> Value {
        self.try_patch(resource, name, merge).success()
    }

    #[track_caller]
    pub fn try_patch(&self, resource: &str, name: &str, merge: Value) -> Reply {
        self.request("PATCH", &self.path(resource, name), merge)
    }

    /// Merges `{"status": {..}}`, or just what is inside it, into the status subresource.
    #[track_caller]
    pub fn patch_status(&self, resource: &str, name: &str, merge: Value) -> Value {
        let merge = if merge.get("status").is_some() { merge } else { json!({"status": merge}) };
        self.patch(resource, &format!("{name}/status"), merge)
    }

    /// Deletes as kubectl does, in the background, without waiting.
    #[track_caller]
    pub fn delete(&self, resource: &str, name: &str) {
        self.delete_with(resource, name, Propagation::Background);
    }

    #[track_caller]
    pub fn delete_with(&self, resource: &str, name: &str, propagation: Propagation) {
        self.try_delete(resource, name, propagation).success();
    }

    #[track_caller]
    pub fn try_delete(&self, resource: &str, name: &str, propagation: Propagation) -> Reply {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        self.request("DELETE", &self.path(resource, name), options)
    }

    /// Deletes with no grace period.
    #[track_caller]
    pub fn force_delete(&self, resource: &str, name: &str) {
        self.request("DELETE", &self.path(resource, name), json!({"gracePeriodSeconds": 0})).success();
    }
}

#[track_caller]
fn documents(manifests: &str) -> Vec<Value> {
    if let Ok(object) = serde_json::from_str(manifests) {
        return vec![object];
    }
    match serde_saphyr::from_multiple(manifests) {
        Ok(documents) => documents,
        Err(error) => panic!("the manifest is not valid YAML: {error}"),
    }
}
