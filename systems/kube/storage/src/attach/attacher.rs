//! Starts the attachments that a disk's pods need.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::node::Node;
use evenkeel_model::{Controller, Identity, Index, Key, Plan, Source, Trigger, World};
use serde_json::json;

use super::{IDENTITY, announce_attached, is_listed, list_on_node, listing, managed_node};
use crate::disk::{Use, disk_triggers, disks_of_key, uses_of_disk, volumes_of_disk};
use crate::pods::has_stopped;
use crate::views::{Attachment, CsiDriver};

const NODES_BY_DISK: Index<Node> =
    Index::new("disk", |node, emit| node.status.volumes_attached.iter().for_each(|disk| emit(&disk.name)));

/// By the name of the PersistentVolume, or else of the disk. Only the latter holds a slash.
const ATTACHMENTS_BY_SOURCE: Index<Attachment> = Index::new("source", |attachment, emit| {
    let source = &attachment.spec.source;
    source.persistent_volume_name.iter().for_each(|name| emit(name));
    source.inline_volume_spec.iter().for_each(|inline| emit(&inline.csi.disk_name()));
});

/// The nodes that have a disk, or may have it: an attachment that is under way counts.
pub fn holders<'c>(world: &World<'c>, disk: &str) -> BTreeSet<&'c str> {
    let volumes = volumes_of_disk(world, disk);
    let sources = volumes.iter().map(|volume| volume.meta.name.as_str()).chain([disk]);
    let attachments = sources.flat_map(|source| world.find(&ATTACHMENTS_BY_SOURCE, "", source));
    let listing = world.find(&NODES_BY_DISK, "", disk).into_iter().map(|node| node.meta.name.as_str());
    attachments.map(|attachment| attachment.spec.node_name.as_str()).chain(listing).collect()
}

pub struct Attacher;

impl Controller for Attacher {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        disk_triggers()
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Claim>(), Source::of::<CsiDriver>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let mut listings = BTreeMap::new();
        for name in disks_of_key(world, key) {
            let mut uses = uses_of_disk(world, &name);
            uses.retain(|Use { pod, .. }| !pod.node_name.is_empty() && !has_stopped(pod));
            if uses.is_empty() {
                continue;
            }
            let (mut holders, mut served) = (holders(world, &name), BTreeSet::new());
            for Use { pod, disk, .. } in &uses {
                let place = pod.node_name.as_str();
                let taken = disk.exclusive && holders.iter().any(|holder| *holder != place);
                if taken || !served.insert(place) || !disk.needs_attaching(world, place) {
                    continue;
                }
                let Some(node) = managed_node(world, place) else { continue };
                holders.insert(place);
                if let Some(csi) = &disk.csi {
                    let attachment = csi.attachment_name(place);
                    if world.get::<Attachment>("", &attachment).is_none() {
                        let spec = json!({"attacher": csi.driver, "nodeName": place, "source": disk.attachment_source()});
                        let failed =
                            format!("AttachVolume.Attach failed for volume {:?} : ", disk.origin.name());
                        plan.create::<Attachment>("", &attachment, json!({"spec": spec})).failure_event(
                            *pod,
                            "FailedAttachVolume",
                            failed,
                        );
                    }
                } else if !is_listed(node, &name) {
                    let (_, disks) =
                        listings.entry(place).or_insert_with(|| (node, node.status.volumes_attached.clone()));
                    disks.push(listing(disk));
                    for served in uses.iter().filter(|other| other.pod.node_name == place) {
                        announce_attached(plan, served.pod, &served.disk);
                    }
                }
            }
        }
        for (node, disks) in listings.into_values() {
            list_on_node(plan, node, &disks);
        }
    }
}
