//! CustomResourceDefinitions generated from Rust types, installed where they are missing.

mod schema;

use std::sync::Arc;

use evenkeel_model::{Controller, Identity, Key, Kind, Plan, Trigger, View, World};
use schemars::JsonSchema;
use serde_json::{Value, json};

pub const DEFINITIONS: Kind = Kind::cluster_scoped(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);

/// Every object in its schema keeps fields that the type does not know.
pub struct Definition {
    kind: Kind,
    /// Run only when the definition has to be installed.
    schema: fn() -> Value,
    short_names: Vec<&'static str>,
    other_versions: Vec<&'static str>,
    columns: Vec<Value>,
    schema_patch: Value,
}

impl Definition {
    /// It has a status subresource if the view has a `status`.
    pub fn of<T: View + JsonSchema>() -> Self {
        Self {
            kind: T::KIND,
            schema: schema::structural::<T>,
            short_names: Vec::new(),
            other_versions: Vec::new(),
            columns: Vec::new(),
            schema_patch: json!({}),
        }
    }

    #[must_use]
    pub fn short_name(mut self, name: &'static str) -> Self {
        self.short_names.push(name);
        self
    }

    /// Also serves this version, with the same schema and no conversion.
    #[must_use]
    pub fn also_served_as(mut self, version: &'static str) -> Self {
        self.other_versions.push(version);
        self
    }

    /// A column of text for `kubectl get`.
    #[must_use]
    pub fn column(mut self, name: &str, json_path: &str) -> Self {
        self.columns.push(json!({"name": name, "type": "string", "jsonPath": json_path}));
        self
    }

    /// A merge patch on the schema, for what types cannot say, such as `x-kubernetes-validations`.
    #[must_use]
    pub fn patch_schema(mut self, patch: &Value) -> Self {
        json_patch::merge(&mut self.schema_patch, patch);
        self
    }

    pub fn key(&self) -> Key {
        Key::new(DEFINITIONS, "", &self.kind.to_string())
    }

    pub fn manifest(&self) -> Value {
        let mut schema = (self.schema)();
        json_patch::merge(&mut schema, &self.schema_patch);
        let subresources =
            if schema["properties"]["status"].is_null() { json!({}) } else { json!({"status": {}}) };
        let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
        let columns: Vec<_> = self.columns.iter().chain([&age]).collect();
        let versions = std::iter::once(&self.kind.version).chain(&self.other_versions).map(|version| {
            json!({
                "name": version, "served": true, "storage": *version == self.kind.version,
                "schema": {"openAPIV3Schema": schema}, "subresources": subresources, "additionalPrinterColumns": columns,
            })
        });
        json!({
            "apiVersion": DEFINITIONS.api_version(),
            "kind": DEFINITIONS.name,
            "metadata": {"name": self.key().name, "labels": {"app.kubernetes.io/created-by": "evenkeel"}},
            "spec": {
                "group": self.kind.group,
                "scope": if self.kind.namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": self.kind.name, "plural": self.kind.plural, "shortNames": self.short_names},
                "versions": versions.collect::<Vec<_>>(),
            },
        })
    }
}

/// Creates each definition that is missing. One that exists is never touched, whoever made it.
pub fn installer(identity: Identity, definitions: Vec<Definition>) -> Arc<dyn Controller> {
    Arc::new(Installer { identity, definitions })
}

struct Installer {
    identity: Identity,
    definitions: Vec<Definition>,
}

impl Controller for Installer {
    fn identity(&self) -> Identity {
        self.identity
    }

    fn triggers(&self) -> Vec<Trigger> {
        self.definitions.iter().map(|definition| Trigger::Always(definition.key())).collect()
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if let Ok(None) = world.lifecycle(key)
            && !world.is_incomplete()
            && let Some(definition) = self.definitions.iter().find(|definition| definition.key() == *key)
        {
            plan.create_at(key, definition.manifest());
        }
    }
}
