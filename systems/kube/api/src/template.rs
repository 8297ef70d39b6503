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
