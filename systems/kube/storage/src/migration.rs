//! In-tree disk types, and the CSI drivers that have taken them over.

use std::collections::BTreeMap;

use evenkeel_kube_api::is_default;
use evenkeel_kube_api::pod::InTreeDisk;
use evenkeel_model::Object;
use serde::Serialize;

use crate::views::Volume;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Migration {
    pub plugin: &'static str,
    pub driver: &'static str,
}

const AWS: Migration = Migration { plugin: "kubernetes.io/aws-ebs", driver: "ebs.csi.aws.com" };
const GCE: Migration = Migration { plugin: "kubernetes.io/gce-pd", driver: "pd.csi.storage.gke.io" };
const AZURE_DISK: Migration = Migration { plugin: "kubernetes.io/azure-disk", driver: "disk.csi.azure.com" };
const AZURE_FILE: Migration = Migration { plugin: "kubernetes.io/azure-file", driver: "file.csi.azure.com" };
const CINDER: Migration = Migration { plugin: "kubernetes.io/cinder", driver: "cinder.csi.openstack.org" };
const VSPHERE: Migration =
    Migration { plugin: "kubernetes.io/vsphere-volume", driver: "csi.vsphere.vmware.com" };
pub const PORTWORX: Migration =
    Migration { plugin: "kubernetes.io/portworx-volume", driver: "pxd.portworx.com" };

/// Whether a provisioner's name is one that only Kubernetes itself may answer to.
pub fn is_in_tree(provisioner: &str) -> bool {
    provisioner.starts_with("kubernetes.io/")
}

impl Migration {
    pub fn of_plugin(plugin: &str) -> Option<Self> {
        [AWS, GCE, AZURE_DISK, AZURE_FILE, CINDER, VSPHERE, PORTWORX]
            .into_iter()
            .find(|it| it.plugin == plugin)
    }

    pub fn of_disk(disk: &InTreeDisk) -> Option<Self> {
        match disk {
            InTreeDisk::AwsElasticBlockStore(_) => Some(AWS),
            InTreeDisk::GcePersistentDisk(_) => Some(GCE),
            InTreeDisk::AzureDisk(_) => Some(AZURE_DISK),
            InTreeDisk::AzureFile(_) => Some(AZURE_FILE),
            InTreeDisk::Cinder(_) => Some(CINDER),
            InTreeDisk::VsphereVolume(_) => Some(VSPHERE),
            InTreeDisk::PortworxVolume(_) => Some(PORTWORX),
            InTreeDisk::Iscsi(_) | InTreeDisk::Fc(_) | InTreeDisk::FlexVolume(_) => None,
        }
    }
}

/// Where a disk is declared.
#[derive(Clone, Copy)]
pub enum Origin<'c> {
    Persistent(&'c Object<Volume>),
    Inline { namespace: &'c str, volume: &'c str },
}

impl<'c> Origin<'c> {
    /// The name by which Events call the volume.
    pub fn name(self) -> &'c str {
        match self {
            Self::Persistent(volume) => &volume.meta.name,
            Self::Inline { volume, .. } => volume,
        }
    }
}

/// A migrated disk as its CSI driver sees it, in the form of `inlineVolumeSpec`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Translated {
    pub csi: TranslatedSource,
    pub access_modes: [&'static str; 1],
    volume_mode: &'static str,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TranslatedSource {
    pub driver: &'static str,
    pub volume_handle: String,
    #[serde(skip_serializing_if = "is_default")]
    read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    fs_type: String,
    #[serde(skip_serializing_if = "is_default")]
    volume_attributes: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "is_default")]
    node_stage_secret_ref: Option<SecretName>,
}

#[derive(Debug, PartialEq, Serialize)]
struct SecretName {
    namespace: String,
    name: String,
}

/// Kubelets work out the same handle, and find the attachment by it.
pub fn translate(disk: &InTreeDisk, origin: Origin) -> Result<Translated, String> {
    let driver = Migration::of_disk(disk).ok_or("FlexVolume drivers are not supported")?.driver;
    let mut csi = TranslatedSource { driver, ..TranslatedSource::default() };
    let mut access_mode = "ReadWriteOnce";
    let attributes = &mut csi.volume_attributes;
    (csi.volume_handle, csi.fs_type, csi.read_only) = match disk {
        InTreeDisk::AwsElasticBlockStore(ebs) => {
            attributes.insert("partition", ebs.partition.to_string());
            (ebs_handle(&ebs.id)?, ebs.fs_type.clone(), ebs.read_only)
        }
        InTreeDisk::GcePersistentDisk(pd) => {
            let partition = (pd.partition != 0).then(|| pd.partition.to_string());
            attributes.insert("partition", partition.unwrap_or_default());
            if pd.read_only {
                access_mode = "ReadOnlyMany";
            }
            let handle = format!("projects/UNSPECIFIED/{}/disks/{}", gce_location(origin)?, pd.id);
            (handle, pd.fs_type.clone(), pd.read_only)
        }
        InTreeDisk::AzureDisk(azure) => {
            if let Some(kind) = azure.kind.as_ref().filter(|kind| !kind.eq_ignore_ascii_case("Managed")) {
                return Err(format!("Azure disks of kind {kind} have no CSI driver"));
            }
            attributes.insert("kind", "Managed".into());
            attributes.extend(non_empty("cachingmode", &azure.caching_mode));
            attributes.extend(azure.fs_type.clone().map(|fs_type| ("fstype", fs_type)));
            (azure.uri.clone(), azure.fs_type.clone().unwrap_or_default(), azure.read_only)
        }
        InTreeDisk::AzureFile(share) => {
            let (group, namespace) = azure_home(share.secret_namespace.as_deref(), origin)?;
            let account = azure_account(&share.secret_name).unwrap_or(&share.secret_name);
            attributes.insert("sharename", share.share_name.clone());
            csi.node_stage_secret_ref =
                Some(SecretName { namespace: namespace.to_owned(), name: share.secret_name.clone() });
            access_mode = "ReadWriteMany";
            let handle = [group, account, &share.share_name, origin.name(), namespace].join("#");
            (handle, String::new(), share.read_only)
        }
        InTreeDisk::Cinder(cinder) => (cinder.id.clone(), cinder.fs_type.clone(), cinder.read_only),
        InTreeDisk::VsphereVolume(vsphere) => {
            attributes.extend(non_empty("storagepolicyname", &vsphere.storage_policy_name));
            (vsphere.volume_path.clone(), vsphere.fs_type.clone(), false)
        }
        InTreeDisk::PortworxVolume(portworx) => {
            if portworx.read_only {
                access_mode = "ReadOnlyMany";
            }
            (portworx.id.clone(), portworx.fs_type.clone(), false)
        }
        InTreeDisk::Iscsi(_) | InTreeDisk::Fc(_) | InTreeDisk::FlexVolume(_) => Default::default(),
    };
    Ok(Translated { csi, access_modes: [access_mode], volume_mode: "Filesystem" })
}

fn non_empty(key: &'static str, value: &str) -> Option<(&'static str, String)> {
    (!value.is_empty()).then(|| (key, value.to_owned()))
}

/// Takes `vol-1` and `aws://zone/vol-1`.
fn ebs_handle(id: &str) -> Result<String, String> {
    let Some(address) = id.strip_prefix("aws://") else { return Ok(id.to_owned()) };
    match address.split_once('/').map(|(_zone, path)| path.trim_matches('/')) {
        Some(volume) if volume.starts_with("vol-") && !volume.contains('/') => Ok(volume.to_owned()),
        _ => Err(format!("{id} is not the ID of an EBS volume")),
    }
}

/// A disk that is labelled with several zones is regional.
fn gce_location(origin: Origin) -> Result<String, String> {
    let label = |key| match origin {
        Origin::Persistent(volume) => volume.meta.labels.get(key).filter(|zones| !zones.is_empty()),
        Origin::Inline { .. } => None,
    };
    let zones = label("failure-domain.beta.kubernetes.io/zone").or(label("topology.kubernetes.io/zone"));
    let zones = zones.unwrap_or("UNSPECIFIED");
    if !zones.contains("__") {
        return Ok(format!("zones/{zones}"));
    }
    let mut regions = zones.split("__").map(|zone| {
        zone.rsplit_once('-').map(|(region, _)| region).filter(|region| region.matches('-').count() == 1)
    });
    match regions.next().flatten() {
        Some(region) if regions.all(|other| other == Some(region)) => Ok(format!("regions/{region}")),
        _ => Err(format!("the zones {zones} are not those of one region")),
    }
}

fn azure_account(secret_name: &str) -> Option<&str> {
    let (account, _) = secret_name.split_once("azure-storage-account-")?.1.rsplit_once("-secret")?;
    (!account.is_empty()).then_some(account)
}

/// A share's resource group, and the namespace of its Secret.
fn azure_home<'a>(declared: Option<&'a str>, origin: Origin<'a>) -> Result<(&'a str, &'a str), String> {
    match origin {
        Origin::Inline { namespace, .. } => Ok(("", namespace)),
        Origin::Persistent(volume) => {
            let group = volume.meta.annotations.get("kubernetes.io/azure-file-resource-group");
            let namespace = declared.or(volume.spec.claim_ref.as_ref().map(|claim| claim.namespace.as_str()));
            Ok((group.unwrap_or(""), namespace.ok_or("the Azure share names no namespace for its Secret")?))
        }
    }
}
