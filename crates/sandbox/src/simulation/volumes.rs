//! A CSI driver with no disks: its registration, its provisioner and its attacher.

use evenkeel_model::{Controller, Identity, Key, Kind, Object, Plan, StringMap, Trigger, View, World};
use serde::Deserialize;
use serde_json::json;

use super::{STORAGE_CLASS, STORAGE_DRIVER};

const STORAGE_GROUP: &str = "storage.k8s.io";
/// The volume controller sets this on a claim that it wants an external provisioner to serve.
const WANTED_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

#[derive(Debug, PartialEq, Deserialize)]
struct Driver {}

impl View for Driver {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "CSIDriver", "csidrivers");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Class {
    reclaim_policy: String,
    volume_binding_mode: String,
    mount_options: Vec<String>,
}

impl View for Class {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "StorageClass", "storageclasses");
}

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Claim {
    spec: ClaimSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Vec<String>,
    resources: Resources,
    storage_class_name: String,
    volume_attributes_class_name: Option<String>,
    volume_mode: Option<String>,
    volume_name: String,
    selector: Option<evenkeel_model::Selector>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Resources {
    requests: StringMap,
}

impl View for Claim {
    const KIND: Kind = Kind::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Volume {
    spec: VolumeSpec,
    status: VolumeStatus,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    persistent_volume_reclaim_policy: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct VolumeStatus {
    phase: String,
}

impl View for Volume {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "PersistentVolume", "persistentvolumes");
}

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Attachment {
    spec: AttachmentSpec,
    #[serde(default)]
    status: AttachmentStatus,
}

#[derive(Debug, PartialEq, Deserialize)]
struct AttachmentSpec {
    attacher: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct AttachmentStatus {
    attached: bool,
}

impl View for Attachment {
    const KIND: Kind = Kind::cluster_scoped(STORAGE_GROUP, "v1", "VolumeAttachment", "volumeattachments");
}

/// Creates the driver's objects where they are missing. Users may edit them.
pub(super) struct Installer;

impl Controller for Installer {
    fn identity(&self) -> Identity {
        super::identity("simulated-driver")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::Always(Key::of::<Driver>("", STORAGE_DRIVER))]
    }

    fn plan(&self, world: &World, _: &Key, plan: &mut Plan) {
        if world.get::<Driver>("", STORAGE_DRIVER).is_none() {
            plan.create::<Driver>("", STORAGE_DRIVER, json!({"spec": {"attachRequired": true}}));
        }
        if world.get::<Class>("", STORAGE_CLASS).is_none() {
            let class = json!({
                "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
                "provisioner": STORAGE_DRIVER,
            });
            plan.create::<Class>("", STORAGE_CLASS, class);
        }
    }
}

/// Creates a volume for each claim that is handed to the driver.
pub(super) struct Provisioner;

fn needs_volume(claim: &Object<Claim>) -> bool {
    claim.meta.annotations.get(WANTED_PROVISIONER) == Some(STORAGE_DRIVER)
        && claim.spec.volume_name.is_empty()
        && !claim.meta.is_deleting()
}

impl Controller for Provisioner {
    fn identity(&self) -> Identity {
        super::identity("simulated-provisioner").component(STORAGE_DRIVER)
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(needs_volume)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(claim) = world.at::<Claim>(key).filter(|claim| needs_volume(claim)) else { return };
        let (meta, spec) = (&claim.meta, &claim.spec);
        let Some(class) = world.get::<Class>("", &spec.storage_class_name) else { return };
        let name = format!("pvc-{}", meta.uid);
        let awaits_node =
            class.volume_binding_mode == "WaitForFirstConsumer" && !meta.annotations.contains(SELECTED_NODE);
        if awaits_node || world.get::<Volume>("", &name).is_some() {
            return;
        }
        if spec.selector.is_some() {
            return plan.warn(claim, "ProvisioningFailed", "claim Selector is not supported");
        }
        let volume = json!({
            "metadata": {"annotations": {PROVISIONED_BY: STORAGE_DRIVER}},
            "spec": {
                "accessModes": spec.access_modes,
                "capacity": {"storage": spec.resources.requests.get("storage")},
                "claimRef": {
                    "apiVersion": "v1", "kind": Claim::KIND.name,
                    "namespace": meta.namespace, "name": meta.name, "uid": meta.uid,
                },
                "csi": {"driver": STORAGE_DRIVER, "volumeHandle": name},
                "mountOptions": class.mount_options,
                "persistentVolumeReclaimPolicy": class.reclaim_policy,
                "storageClassName": spec.storage_class_name,
                "volumeAttributesClassName": spec.volume_attributes_class_name.as_ref().filter(|name| !name.is_empty()),
                "volumeMode": spec.volume_mode,
            },
        });
        plan.create::<Volume>("", &name, volume)
            .event(claim, "ProvisioningSucceeded", format!("Successfully provisioned volume {name}"))
            .failure_event(claim, "ProvisioningFailed", "failed to provision volume: ");
    }
}

/// Deletes the driver's volumes once they are released, if their policy says so.
pub(super) struct Reclaimer;

fn is_discarded(volume: &Object<Volume>) -> bool {
    volume.meta.annotations.get(PROVISIONED_BY) == Some(STORAGE_DRIVER)
        && volume.status.phase == "Released"
        && volume.spec.persistent_volume_reclaim_policy == "Delete"
        && !volume.meta.is_deleting()
}

impl Controller for Reclaimer {
    fn identity(&self) -> Identity {
        super::identity("simulated-reclaimer").component(STORAGE_DRIVER)
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(is_discarded)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if let Some(volume) = world.at::<Volume>(key).filter(|volume| is_discarded(volume)) {
            plan.delete(volume).if_unchanged();
        }
    }
}

/// Reports the driver's volumes attached. Detaching takes no work, so it sets no finalizer.
pub(super) struct Attacher;

fn awaits_attachment(attachment: &Object<Attachment>) -> bool {
    attachment.spec.attacher == STORAGE_DRIVER
        && !attachment.status.attached
        && !attachment.meta.is_deleting()
}

impl Controller for Attacher {
    fn identity(&self) -> Identity {
        super::identity("simulated-attacher").component(STORAGE_DRIVER)
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(awaits_attachment)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if let Some(attachment) = world.at::<Attachment>(key).filter(|found| awaits_attachment(found)) {
            plan.patch(attachment, json!({"status": {"attached": true}})).status();
        }
    }
}
