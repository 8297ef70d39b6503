//! Pod templates, which are carried as the server's own JSON so that no field is lost.

use evenkeel_model::{Object, Stored};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::pod::PodSpec;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub metadata: Map<String, Value>,
    pub spec: Map<String, Value>,
}

impl PodTemplate {
    /// Reads `spec.template`. That parses the object again, so do it only when about to write.
    pub fn of<T>(workload: &Object<T>) -> Self {
        #[derive(Deserialize)]
        struct Workload {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            template: PodTemplate,
        }
        workload.read::<Workload>().map(|workload| workload.spec.template).unwrap_or_default()
    }

    pub fn pod_spec(&self) -> Option<PodSpec> {
        PodSpec::deserialize(&self.spec).ok()
    }

    pub fn labels(&self) -> evenkeel_model::StringMap {
        self.metadata
            .get("labels")
            .and_then(|labels| Deserialize::deserialize(labels).ok())
            .unwrap_or_default()
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.set_entry("labels", key, value);
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.set_entry("annotations", key, value);
    }

    fn set_entry(&mut self, map: &str, key: &str, value: &str) {
        if let Value::Object(entries) = self.metadata.entry(map).or_insert_with(|| Map::new().into()) {
            entries.insert(key.to_owned(), value.into());
        }
    }

    /// The body of a pod made from this template and controlled by `owner`.
    pub fn into_pod(mut self, owner: &dyn Stored) -> Value {
        self.metadata.retain(|field, _| ["labels", "annotations", "finalizers"].contains(&field.as_str()));
        self.metadata.insert("ownerReferences".into(), serde_json::json!([owner.as_controller()]));
        Map::from_iter([("metadata".into(), self.metadata.into()), ("spec".into(), self.spec.into())]).into()
    }
}

/// The `generateName` of an owner's pods. The dash is left off a name that has no room for it.
pub fn name_prefix(owner_name: &str) -> String {
    if owner_name.len() < 253 { format!("{owner_name}-") } else { owner_name.to_owned() }
}
