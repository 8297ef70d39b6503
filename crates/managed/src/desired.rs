//! An object as it should be.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_model::{Catalog, Key, Kind, Stored, Topic};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub key: Key,
    body: Value,
}

/// A manifest that cannot be matched to anything that the server serves.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unplaceable {
    #[error("the manifest has no {0}")]
    Lacks(&'static str),
    #[error("the server does not serve {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
}

impl Desired {
    /// `body` needs no `apiVersion`, `kind`, name or namespace. Its status is dropped.
    pub fn new(kind: Kind, namespace: &str, name: &str, mut body: Value) -> Self {
        let key = Key::new(kind, namespace, name);
        if kind.group.is_empty() && kind.name == "Secret" {
            // The server never shows `stringData` again, so it could not be compared.
            let plain = body.get_mut("stringData").map(Value::take).unwrap_or_default();
            for (field, text) in plain.as_object().into_iter().flatten() {
                let encoded = BASE64_STANDARD.encode(text.as_str().unwrap_or_default());
                json_patch::merge(&mut body, &json!({"data": {field: encoded}}));
            }
        }
        let metadata = json!({
            "name": name, "namespace": kind.namespaced.then_some(namespace),
            "uid": null, "resourceVersion": null, "generation": null, "managedFields": null,
        });
        json_patch::merge(
            &mut body,
            &json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "status": null}),
        );
        drop_nulls(&mut body);
        Self { key, body }
    }

    /// A whole manifest. `namespace` is used if it names none.
    pub fn from_manifest(catalog: &Catalog, namespace: &str, manifest: Value) -> Result<Self, Unplaceable> {
        let text =
            |pointer| manifest.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        let api_version = text("/apiVersion").ok_or(Unplaceable::Lacks("apiVersion"))?;
        let kind = text("/kind").ok_or(Unplaceable::Lacks("kind"))?;
        let name = text("/metadata/name").ok_or(Unplaceable::Lacks("metadata.name"))?.to_owned();
        let namespace = text("/metadata/namespace").unwrap_or(namespace).to_owned();
        let resource =
            catalog.resources().iter().find(|it| it.kind.name == kind && it.api_version == api_version);
        let unknown =
            || Unplaceable::UnknownKind { api_version: api_version.to_owned(), kind: kind.to_owned() };
        let kind = resource.ok_or_else(unknown)?.kind;
        if kind.namespaced && namespace.is_empty() {
            return Err(Unplaceable::Lacks("metadata.namespace"));
        }
        Ok(Self::new(kind, &namespace, &name, manifest))
    }

    /// Makes `owner` its controller, so that it can be pruned and is collected with it.
    #[must_use]
    pub fn controlled_by(mut self, owner: &dyn Stored) -> Self {
        self.body["metadata"]["ownerReferences"] = json!([owner.as_controller()]);
        self
    }

    pub fn body(&self) -> &Value {
        &self.body
    }

    pub(crate) fn digest(&self) -> Topic {
        Topic::of(&self.body)
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
