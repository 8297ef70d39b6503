//! The storage kinds that only this crate reads.

use evenkeel_kube_api::claim::CLASS_ANNOTATION;
use evenkeel_kube_api::pod::InTreeDisk;
use evenkeel_kube_api::quantity::{Quantity, ResourceList};
use evenkeel_model::{Key, Kind, Meta, Object, View};
use serde::Deserialize;

pub const STORAGE_GROUP: &str = "storage.k8s.io";

/// The amount of storage in a request or a capacity.
pub fn size(resources: &ResourceList) -> Quantity {
    resources.get("storage").copied().unwrap_or_default()
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub spec: VolumeSpec,
    pub status: VolumeStatus,
}

impl View for Volume {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "PersistentVolume", "persistentvolumes");
}

impl Volume {
    /// Whether its claim has been seen to be gone.
    pub fn is_released(&self) -> bool {
        matches!(self.status.phase.as_str(), "Released" | "Failed")
    }

    /// Whether it is bound to this claim, or kept for a claim of this name.
    pub fn is_meant_for(&self, claim: &Meta) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|holder| {
            (&holder.namespace, &holder.name) == (&claim.namespace, &claim.name)
                && (holder.uid.is_empty() || holder.uid == claim.uid)
        })
    }

    pub fn is_bound_to(&self, claim: &Meta) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|holder| holder.uid == claim.uid)
    }
}

pub fn volume_class(volume: &Object<Volume>) -> &str {
    volume.meta.annotations.get(CLASS_ANNOTATION).unwrap_or(&volume.spec.storage_class_name)
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub capacity: ResourceList,
    pub access_modes: Vec<String>,
    pub claim_ref: Option<ClaimRef>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub reclaim_policy: String,
    pub storage_class_name: String,
    pub volume_mode: Option<String>,
    pub volume_attributes_class_name: Option<String>,
    pub csi: Option<CsiSource>,
    pub nfs: Option<Folder>,
    pub host_path: Option<Folder>,
    #[serde(flatten)]
    pub disk: Option<InTreeDisk>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    /// Empty while the volume is only kept for a claim of this name.
    pub uid: String,
}

impl ClaimRef {
    pub fn key(&self) -> Key {
        Key::of::<evenkeel_kube_api::claim::Claim>(&self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: String,
    pub volume_handle: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Folder {
    pub server: String,
    pub path: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    pub phase: String,
    pub message: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    pub provisioner: String,
    pub volume_binding_mode: String,
}

impl View for StorageClass {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "StorageClass", "storageclasses");
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct AttributesClass {}

impl View for AttributesClass {
    const KIND: Kind =
        Kind::cluster_scoped(STORAGE_GROUP, "v1", "VolumeAttributesClass", "volumeattributesclasses");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CsiDriver {
    pub spec: CsiDriverSpec,
}

impl View for CsiDriver {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "CSIDriver", "csidrivers");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiDriverSpec {
    pub attach_required: Option<bool>,
    pub se_linux_mount: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct CsiNode {}

impl View for CsiNode {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "CSINode", "csinodes");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

impl View for Attachment {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "VolumeAttachment", "volumeattachments");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub attacher: String,
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<String>,
    pub inline_volume_spec: Option<InlineSpec>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct InlineSpec {
    pub csi: CsiSource,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attach_error: Option<AttachmentError>,
    pub detach_error: Option<AttachmentError>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AttachmentError {
    pub message: String,
}
