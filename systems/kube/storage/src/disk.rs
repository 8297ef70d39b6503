//! The device behind a volume, whatever its type, and the pods that use it.

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::{self, InTreeDisk, PODS_BY_CLAIM, Pod};
use evenkeel_model::{Index, Key, Object, Trigger, World};
use serde_json::{Value, json};

use crate::migration::{Migration, Origin, PORTWORX, translate};
use crate::views::{CsiDriver, CsiNode, CsiSource, Volume};

const CSI_PREFIX: &str = "kubernetes.io/csi/";
const ISCSI_PREFIX: &str = "kubernetes.io/iscsi/";
const FIBRE_CHANNEL_PREFIX: &str = "kubernetes.io/fc/";

/// Stands for every disk that pods declare without a PersistentVolume, since one pod may have many.
const INLINE: &str = "inline";

const VOLUMES_BY_DISK: Index<Volume> = Index::new("disk", |volume, emit| {
    if let Some(Ok(disk)) = Disk::of_volume(volume) {
        emit(&disk.name);
    }
});

const PODS_BY_INLINE_DISK: Index<Pod> = Index::new("inline disk", |pod, emit| {
    for disk in inline_disks(pod) {
        emit(&disk.name);
        emit(INLINE);
    }
});

impl CsiSource {
    /// As `volumesAttached` and `volumesInUse` spell it.
    pub fn disk_name(&self) -> String {
        format!("{CSI_PREFIX}{}^{}", self.driver, self.volume_handle)
    }

    pub fn from_disk_name(name: &str) -> Option<Self> {
        let (driver, handle) = name.strip_prefix(CSI_PREFIX)?.split_once('^')?;
        Some(Self { driver: driver.to_owned(), volume_handle: handle.to_owned() })
    }

    /// The name of its VolumeAttachment on a node.
    pub fn attachment_name(&self, node: &str) -> String {
        let text = format!("{}{}{node}", self.volume_handle, self.driver);
        format!("csi-{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes())))
    }
}

/// Whether a disk is attached merely by listing it in a node's status.
pub fn is_attached_by_listing(name: &str) -> bool {
    name.starts_with(ISCSI_PREFIX) || name.starts_with(FIBRE_CHANNEL_PREFIX)
}

pub struct Disk<'c> {
    /// As `volumesAttached` and `volumesInUse` spell it.
    pub name: String,
    pub origin: Origin<'c>,
    /// Absent for iSCSI and Fibre Channel.
    pub csi: Option<CsiSource>,
    /// Whether only one node may have it at a time.
    pub exclusive: bool,
    in_tree: Option<&'c InTreeDisk>,
}

/// A disk, or why a volume that may need attaching cannot be understood.
pub type Understood<'c> = Result<Disk<'c>, String>;

impl<'c> Disk<'c> {
    /// `None` for the types that are never attached, such as NFS.
    pub fn of_volume(volume: &'c Object<Volume>) -> Option<Understood<'c>> {
        let origin = Origin::Persistent(volume);
        let has = |wanted: &str| volume.spec.access_modes.iter().any(|mode| mode == wanted);
        let mut exclusive = !(has("ReadWriteMany") || has("ReadOnlyMany"));
        if let Some(csi) = &volume.spec.csi {
            let csi = csi.clone();
            return Some(Ok(Self {
                name: csi.disk_name(),
                origin,
                csi: Some(csi),
                exclusive,
                in_tree: None,
            }));
        }
        let in_tree = volume.spec.disk.as_ref()?;
        if matches!(in_tree, InTreeDisk::GcePersistentDisk(_)) {
            // These disks never could be written from two nodes, whatever the volume says.
            exclusive |= has("ReadWriteMany") || has("ReadWriteOnce");
        }
        Some(Self::in_tree(in_tree, origin).map(|disk| Self { exclusive, ..disk }))
    }

    fn in_tree(disk: &'c InTreeDisk, origin: Origin<'c>) -> Understood<'c> {
        let listed = |name| Self { name, origin, csi: None, exclusive: false, in_tree: Some(disk) };
        Ok(match disk {
            InTreeDisk::Iscsi(it) => {
                listed(format!("{ISCSI_PREFIX}{}:{}:{}", it.target_portal, it.iqn, it.lun))
            }
            InTreeDisk::Fc(it) => listed(match it.lun.filter(|_| !it.targets.is_empty()) {
                Some(lun) => format!("{FIBRE_CHANNEL_PREFIX}[{}]:{lun}", it.targets.join(" ")),
                None => format!("{FIBRE_CHANNEL_PREFIX}[{}]", it.wwids.join(" ")),
            }),
            _ => {
                let translated = translate(disk, origin)?;
                let exclusive = translated.access_modes == ["ReadWriteOnce"];
                let (driver, volume_handle) =
                    (translated.csi.driver.to_owned(), translated.csi.volume_handle);
                let csi = CsiSource { driver, volume_handle };
                Self { exclusive, csi: Some(csi.clone()), ..listed(csi.disk_name()) }
            }
        })
    }

    /// `spec.source` of its VolumeAttachments.
    pub fn attachment_source(&self) -> Value {
        match (self.origin, self.in_tree) {
            (Origin::Inline { .. }, Some(disk)) => {
                json!({"inlineVolumeSpec": translate(disk, self.origin).ok()})
            }
            _ => json!({"persistentVolumeName": self.origin.name()}),
        }
    }

    pub fn needs_attaching(&self, world: &World, node: &str) -> bool {
        let Some(csi) = &self.csi else { return true };
        if self.in_tree.and_then(Migration::of_disk) == Some(PORTWORX) && !has_migrated_portworx(world, node)
        {
            return false;
        }
        world
            .get::<CsiDriver>("", &csi.driver)
            .is_none_or(|driver| driver.spec.attach_required != Some(false))
    }
}

/// Kubelets may still run Portworx's own plugin, which attaches by itself.
fn has_migrated_portworx(world: &World, node: &str) -> bool {
    world
        .get::<CsiNode>("", node)
        .and_then(|node| node.meta.annotations.get("storage.alpha.kubernetes.io/migrated-plugins"))
        .is_some_and(|plugins| plugins.split(',').any(|plugin| plugin == PORTWORX.plugin))
}

fn inline_disk<'c>(pod: &'c Object<Pod>, volume: &'c pod::Volume) -> Option<Understood<'c>> {
    let origin = Origin::Inline { namespace: &pod.meta.namespace, volume: &volume.name };
    Some(Disk::in_tree(volume.source.disk.as_ref()?, origin))
}

fn inline_disks(pod: &Object<Pod>) -> impl Iterator<Item = Disk<'_>> {
    pod.spec.volumes.iter().filter_map(|volume| inline_disk(pod, volume)?.ok())
}

/// Whether any of a pod's volumes may be a disk.
pub fn may_have_disks(pod: &Pod) -> bool {
    pod.spec.volumes.iter().any(|pod::Volume { source, .. }| {
        source.persistent_volume_claim.is_some() || source.ephemeral.is_some() || source.disk.is_some()
    })
}

pub enum Backing<'c> {
    Disk(Understood<'c>),
    /// Its claim is missing, unbound or another pod's.
    Unbound,
    Other,
}

pub fn backing<'c>(world: &World<'c>, pod: &'c Object<Pod>, volume: &'c pod::Volume) -> Backing<'c> {
    let disk = match volume.claim_name(&pod.meta.name) {
        None => inline_disk(pod, volume),
        Some(name) => {
            let claim = world.get::<Claim>(&pod.meta.namespace, &name).filter(|claim| {
                claim.status.phase == "Bound"
                    && (volume.source.ephemeral.is_none() || claim.meta.is_controlled_by(&pod.meta))
            });
            let bound = claim.and_then(|claim| {
                world.get::<Volume>("", &claim.spec.volume_name).filter(|it| it.is_bound_to(&claim.meta))
            });
            let Some(bound) = bound else { return Backing::Unbound };
            Disk::of_volume(bound)
        }
    };
    disk.map_or(Backing::Other, Backing::Disk)
}

/// One volume of one pod.
pub struct Use<'c> {
    pub pod: &'c Object<Pod>,
    pub volume: &'c str,
    pub disk: Disk<'c>,
}

pub fn volumes_of_disk<'c>(world: &World<'c>, name: &str) -> Vec<&'c Object<Volume>> {
    world.find(&VOLUMES_BY_DISK, "", name)
}

/// Every use of the named disk, oldest pod first.
pub fn uses_of_disk<'c>(world: &World<'c>, name: &str) -> Vec<Use<'c>> {
    let mut pods = world.find(&PODS_BY_INLINE_DISK, "", name);
    for claim in volumes_of_disk(world, name).iter().filter_map(|volume| volume.spec.claim_ref.as_ref()) {
        if !claim.namespace.is_empty() {
            pods.extend(world.find(&PODS_BY_CLAIM, &claim.namespace, &claim.name));
        }
    }
    pods.sort_by_key(|pod| (pod.meta.created, &pod.meta.uid));
    pods.dedup_by_key(|pod| &pod.meta.uid);
    let uses = |pod: &'c Object<Pod>| {
        pod.spec.volumes.iter().filter_map(move |volume| match backing(world, pod, volume) {
            Backing::Disk(Ok(disk)) if disk.name == name => Some(Use { pod, volume: &volume.name, disk }),
            _ => None,
        })
    };
    pods.into_iter().flat_map(uses).collect()
}

/// Keys such that each disk belongs to one only, even where two volumes name it.
pub fn disk_triggers() -> Vec<Trigger> {
    vec![
        Trigger::mapped(|volume| Some(Key::of::<Volume>("", &Disk::of_volume(volume)?.ok()?.name))),
        Trigger::mapped(|pod| inline_disks(pod).next().map(|_| Key::of::<Volume>("", INLINE))),
    ]
}

/// The disks that a key of [`disk_triggers`] stands for.
pub fn disks_of_key(world: &World, key: &Key) -> Vec<String> {
    if key.name != INLINE {
        return vec![key.name.clone()];
    }
    let pods = world.find(&PODS_BY_INLINE_DISK, "", INLINE);
    let mut names: Vec<_> = pods.into_iter().flat_map(inline_disks).map(|disk| disk.name).collect();
    names.sort();
    names.dedup();
    names.retain(|name| volumes_of_disk(world, name).is_empty());
    names
}
