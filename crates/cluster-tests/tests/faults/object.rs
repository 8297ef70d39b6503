//! The fields that the checker reads, of any kind. A field that a kind lacks is at its default.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub kind: String,
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    pub status: Status,
    pub endpoints: Option<Vec<Endpoint>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: u64,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Reference>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub block_owner_deletion: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: usize,
    pub strategy: Strategy,
    pub template: Option<Box<Template>>,
    pub containers: Vec<Container>,
    pub node_name: String,
    pub volumes: Vec<Volume>,
    pub parallelism: usize,
    pub completions: usize,
    pub volume_name: String,
    pub storage_class_name: String,
    pub claim_ref: Option<Reference>,
    pub finalizers: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub rolling_update: Bounds,
}

/// Each is a number of pods or a percentage.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bounds {
    pub max_surge: Value,
    pub max_unavailable: Value,
}

#[derive(Debug, Deserialize)]
pub struct Template {
    pub spec: Spec,
}

#[derive(Debug, Deserialize)]
pub struct Container {
    pub image: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub persistent_volume_claim: ClaimUse,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimUse {
    pub claim_name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    pub conditions: Vec<Condition>,
    pub observed_generation: u64,
    pub replicas: usize,
    pub updated_replicas: usize,
    pub available_replicas: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub completed_indexes: String,
    pub uncounted_terminated_pods: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Deserialize)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub target_ref: Reference,
}

impl Object {
    pub fn id(&self) -> String {
        format!("{}/{}", self.kind, self.meta.name)
    }

    pub fn label(&self, key: &str) -> &str {
        self.meta.labels.get(key).map_or("", String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.meta.finalizers.iter().chain(&self.spec.finalizers).any(|finalizer| finalizer == name)
    }

    pub fn reference_to(&self, owner: &Object) -> Option<&Reference> {
        self.meta.owner_references.iter().find(|reference| reference.uid == owner.meta.uid)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.status.conditions.iter().any(|found| found.r#type == condition && found.status == "True")
    }

    /// A pod's image, or its template's.
    pub fn image(&self) -> &str {
        let spec = self.spec.template.as_ref().map_or(&self.spec, |template| &template.spec);
        spec.containers.first().map_or("", |container| &container.image)
    }

    pub fn pod_has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub fn is_active_pod(&self) -> bool {
        self.kind == "Pod" && !self.is_deleting() && !self.pod_has_ended()
    }

    pub fn is_ready_pod(&self) -> bool {
        self.is_active_pod() && self.is("Ready")
    }

    pub fn completion_index(&self) -> Option<usize> {
        self.label("batch.kubernetes.io/job-completion-index").parse().ok()
    }

    pub fn job_has_finished(&self) -> bool {
        self.is("Complete") || self.is("Failed")
    }

    /// Whether a workload's status reports exactly the pods asked for, all available.
    pub fn reports_all_available(&self) -> bool {
        let Status { observed_generation, replicas, available_replicas, .. } = self.status;
        observed_generation == self.meta.generation
            && [replicas, available_replicas] == [self.spec.replicas; 2]
    }

    /// One line of a printed history.
    pub fn summary(&self) -> String {
        let (meta, spec, status) = (&self.meta, &self.spec, &self.status);
        let list = |items: Vec<&str>| items.join(",");
        let holding = status.conditions.iter().filter(|condition| condition.status == "True");
        let fields = [
            ("image", self.image().rsplit(':').next().unwrap_or_default().into()),
            ("generation", meta.generation.to_string()),
            ("observed", status.observed_generation.to_string()),
            ("want", spec.replicas.to_string()),
            ("have", status.replicas.to_string()),
            ("available", status.available_replicas.to_string()),
            ("succeeded", status.succeeded.to_string()),
            ("failed", status.failed.to_string()),
            ("uncounted", status.uncounted_terminated_pods.values().flatten().count().to_string()),
            ("phase", status.phase.clone()),
            ("is", list(holding.map(|condition| &*condition.r#type).collect())),
            ("volume", spec.volume_name.clone()),
            ("claim", spec.claim_ref.as_ref().map(|claim| claim.name.clone()).unwrap_or_default()),
            ("endpoints", self.endpoints.iter().flatten().count().to_string()),
            ("owners", list(meta.owner_references.iter().map(|owner| &*owner.name).collect())),
            ("finalizers", meta.finalizers.join(",")),
            ("deleting", u8::from(self.is_deleting()).to_string()),
        ];
        let set = fields.iter().filter(|(_, value)| !value.is_empty() && value != "0");
        set.fold(self.id(), |line, (name, value)| format!("{line} {name}={value}"))
    }
}
