//! PersistentVolumeClaims.

use evenkeel_model::{Conditions, Kind, Object, Selector, View};
use serde::{Deserialize, Serialize};

use crate::pod::Resources;
use crate::quantity::ResourceList;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

impl View for Claim {
    const KIND: Kind = Kind::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<String>,
    pub selector: Option<Selector>,
    pub resources: Resources,
    pub volume_name: String,
    pub storage_class_name: Option<String>,
    pub volume_mode: Option<String>,
    pub volume_attributes_class_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub phase: String,
    pub access_modes: Vec<String>,
    pub capacity: ResourceList,
    pub conditions: Conditions,
    pub allocated_resources: ResourceList,
    pub current_volume_attributes_class_name: Option<String>,
    pub modify_volume_status: Option<ModifyVolumeStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModifyVolumeStatus {
    pub target_volume_attributes_class_name: String,
}

/// The annotation that came before `storageClassName`, and that still wins over it.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// Empty for a claim without a class.
pub fn storage_class(claim: &Object<Claim>) -> &str {
    claim.meta.annotations.get(CLASS_ANNOTATION).or(claim.spec.storage_class_name.as_deref()).unwrap_or("")
}
