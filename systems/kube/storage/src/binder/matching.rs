//! Which volume a claim gets.

use evenkeel_kube_api::claim::{Claim, storage_class};
use evenkeel_kube_api::hash::fnv1a;
use evenkeel_model::{Index, Object, World};

use crate::views::{Volume, size, volume_class};

const VOLUMES_BY_CLAIM: Index<Volume> = Index::new("claim", |volume, emit| {
    if let Some(claim) = &volume.spec.claim_ref {
        emit(&format!("{}/{}", claim.namespace, claim.name));
    }
});

const FREE_VOLUMES_BY_CLASS: Index<Volume> = Index::new("free", |volume, emit| {
    if is_free(volume) {
        emit(volume_class(volume));
    }
});

fn is_free(volume: &Volume) -> bool {
    volume.spec.claim_ref.is_none() && volume.status.phase == "Available"
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misfit {
    Deleting,
    TooSmall,
    Class,
    AttributesClass,
    VolumeMode,
    AccessModes,
    Labels,
    NotFree,
}

impl Misfit {
    /// Whether it rules out a volume that is kept for the claim.
    fn bars_reserved(self) -> bool {
        !matches!(self, Self::Class | Self::Labels | Self::NotFree)
    }

    /// The words of a `VolumeMismatch` Event, if it rules out a volume that the claim names.
    pub fn bars_named(self, volume: &str) -> Option<String> {
        Some(match self {
            Self::Deleting => format!("the volume is marked for deletion {volume:?}"),
            Self::TooSmall => "requested PV is too small".into(),
            Self::Class => "storageClassName does not match".into(),
            Self::AttributesClass => "volumeAttributesClassName does not match".into(),
            Self::VolumeMode => "incompatible volumeMode".into(),
            Self::AccessModes => "incompatible accessMode".into(),
            Self::Labels | Self::NotFree => return None,
        })
    }

    pub fn describe(self, volume: &Object<Volume>, claim: &Object<Claim>) -> String {
        let (has, wants) = (&volume.spec, &claim.spec);
        let differs = |what, has: &str, wants: &str| format!("has {what} {has:?}, not {wants:?}");
        match self {
            Self::Deleting => "is being deleted".into(),
            Self::TooSmall => {
                format!("holds {}, less than {}", size(&has.capacity), size(&wants.resources.requests))
            }
            Self::Class => differs("class", volume_class(volume), storage_class(claim)),
            Self::AttributesClass => differs(
                "attributes class",
                name(&has.volume_attributes_class_name),
                name(&wants.volume_attributes_class_name),
            ),
            Self::VolumeMode => differs("volume mode", mode(&has.volume_mode), mode(&wants.volume_mode)),
            Self::AccessModes => {
                differs("access modes", &has.access_modes.join(","), &wants.access_modes.join(","))
            }
            Self::Labels => format!("is not selected by {}", wants.selector.clone().unwrap_or_default()),
            Self::NotFree => match &has.claim_ref {
                Some(holder) if volume.is_released() => {
                    format!("is {} and still names {} in spec.claimRef", volume.status.phase, holder.key())
                }
                Some(holder) => format!("belongs to {}", holder.key()),
                None => format!("is {}", volume.status.phase),
            },
        }
    }
}

fn name(optional: &Option<String>) -> &str {
    optional.as_deref().unwrap_or("")
}

fn mode(optional: &Option<String>) -> &str {
    optional.as_deref().unwrap_or("Filesystem")
}

pub fn misfits(volume: &Object<Volume>, claim: &Object<Claim>) -> impl Iterator<Item = Misfit> + use<> {
    let (has, wants) = (&volume.spec, &claim.spec);
    let same_attributes =
        name(&has.volume_attributes_class_name) == name(&wants.volume_attributes_class_name);
    let checks = [
        (Misfit::Deleting, !volume.meta.is_deleting()),
        (Misfit::TooSmall, size(&has.capacity) >= size(&wants.resources.requests)),
        (Misfit::Class, volume_class(volume) == storage_class(claim)),
        (Misfit::AttributesClass, same_attributes),
        (Misfit::VolumeMode, mode(&has.volume_mode) == mode(&wants.volume_mode)),
        (Misfit::AccessModes, wants.access_modes.iter().all(|mode| has.access_modes.contains(mode))),
        (
            Misfit::Labels,
            wants.selector.as_ref().is_none_or(|selector| selector.matches(&volume.meta.labels)),
        ),
        (Misfit::NotFree, is_free(volume) || volume.is_meant_for(&claim.meta)),
    ];
    checks.into_iter().filter_map(|(misfit, fits)| (!fits).then_some(misfit))
}

/// A volume that was kept, provisioned or half bound for this claim.
pub fn reserved_volume<'c>(world: &World<'c>, claim: &Object<Claim>) -> Option<&'c Object<Volume>> {
    world
        .find(&VOLUMES_BY_CLAIM, "", &format!("{}/{}", claim.meta.namespace, claim.meta.name))
        .into_iter()
        .filter(|volume| {
            volume.is_meant_for(&claim.meta) && !misfits(volume, claim).any(Misfit::bars_reserved)
        })
        .min_by_key(|volume| (!volume.is_bound_to(&claim.meta), volume.spec.access_modes.len()))
}

/// The fewest access modes, then the smallest. Each claim breaks ties its own way, so that a crowd
/// of claims does not queue for one of many equal volumes.
pub fn best_free_volume<'c>(world: &World<'c>, claim: &Object<Claim>) -> Option<&'c Object<Volume>> {
    let free = world.find(&FREE_VOLUMES_BY_CLASS, "", storage_class(claim));
    free.into_iter().filter(|volume| misfits(volume, claim).next().is_none()).min_by_key(|volume| {
        let draw = fnv1a(volume.meta.name.bytes().chain(claim.meta.uid.bytes()));
        (volume.spec.access_modes.len(), size(&volume.spec.capacity), draw)
    })
}

/// Why the volume that comes closest does not fit. It reads every volume.
pub fn nearest_miss(world: &World, claim: &Object<Claim>) -> String {
    let volumes = world.list_all::<Volume>().into_iter();
    let in_use =
        |volume: &Object<Volume>| volume.status.phase == "Bound" && !volume.is_meant_for(&claim.meta);
    let nearest = volumes
        .filter(|volume| !in_use(volume))
        .min_by_key(|volume| (!volume.is_meant_for(&claim.meta), misfits(volume, claim).count()));
    let Some(nearest) = nearest else { return "no PersistentVolume is free".to_owned() };
    let reasons: Vec<_> = misfits(nearest, claim).map(|misfit| misfit.describe(nearest, claim)).collect();
    match reasons.is_empty() {
        true => format!("PersistentVolume {} would fit", nearest.meta.name),
        false => format!("the nearest PersistentVolume, {}, {}", nearest.meta.name, reasons.join(" and ")),
    }
}
