//! Keeps a node's `volumesAttached` true, and detaches the disks that its pods have done with.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Index, Key, Object, Plan, Scope, Time, Trigger, World};

use super::{IDENTITY, announce_attached, is_listed, is_managed, list_on_node, listing};
use crate::disk::{Backing, Disk, Use, backing, is_attached_by_listing, may_have_disks, volumes_of_disk};
use crate::pods::has_stopped;
use crate::views::{Attachment, CsiSource, Volume};

/// How long an unready node gets to unmount a disk.
const UNMOUNT_LIMIT: Duration = Duration::from_secs(6 * 60);

const DISK_USERS_BY_NODE: Index<Pod> = Index::new("node with disks", |pod, emit| {
    if !pod.node_name.is_empty() && may_have_disks(pod) && !has_stopped(pod) {
        emit(&pod.node_name);
    }
});

const ATTACHMENTS_BY_NODE: Index<Attachment> =
    Index::new("node", |attachment, emit| emit(&attachment.spec.node_name));

/// The disk of an attachment, if the attachment is named as this controller would have named it.
pub fn disk_of(world: &World, attachment: &Object<Attachment>) -> Option<String> {
    let source = &attachment.spec.source;
    let csi = match &source.persistent_volume_name {
        Some(name) => Disk::of_volume(world.get::<Volume>("", name)?)?.ok()?.csi?,
        None => source.inline_volume_spec.as_ref()?.csi.clone(),
    };
    (csi.attachment_name(&attachment.spec.node_name) == attachment.meta.name).then(|| csi.disk_name())
}

/// What the pods of a node need.
#[derive(Default)]
pub struct Needs<'c> {
    pub disks: BTreeMap<String, Vec<Use<'c>>>,
    /// Some pod has a claim that cannot be traced to a disk, so it may be using any of them.
    uncertain: bool,
}

impl<'c> Needs<'c> {
    pub fn of(world: &World<'c>, node: &str) -> Self {
        let mut needs = Self::default();
        for pod in world.find(&DISK_USERS_BY_NODE, "", node) {
            for volume in &pod.spec.volumes {
                match backing(world, pod, volume) {
                    Backing::Disk(Ok(disk)) if disk.needs_attaching(world, node) => {
                        let uses = needs.disks.entry(disk.name.clone()).or_default();
                        uses.push(Use { pod, volume: &volume.name, disk });
                    }
                    Backing::Unbound => needs.uncertain = true,
                    Backing::Disk(_) | Backing::Other => {}
                }
            }
        }
        needs
    }
}

#[derive(Default)]
struct Memory {
    /// Outlives the Node, whose deletion unmounts nothing.
    mounted: BTreeSet<String>,
    unneeded_since: BTreeMap<String, Time>,
}

pub struct NodeVolumes {
    pub forces_on_timeout: bool,
}

impl Controller for NodeVolumes {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![
            Trigger::matching(|node: &Object<Node>| !node.status.volumes_attached.is_empty()),
            Trigger::mapped(|it: &Object<Attachment>| Some(Key::of::<Node>("", &it.spec.node_name))),
        ]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let node = world.at::<Node>(key);
        if node.is_some_and(|node| !is_managed(node)) {
            return;
        }
        let needs = Needs::of(world, &key.name);
        let attachments = world.find(&ATTACHMENTS_BY_NODE, "", &key.name);
        let attachment_of = |disk: &str| {
            let name = CsiSource::from_disk_name(disk)?.attachment_name(&key.name);
            attachments.iter().copied().find(|attachment| attachment.meta.name == name)
        };

        // Whatever else a node lists was attached by a plugin that we know nothing of.
        let listed = node.iter().flat_map(|node| &node.status.volumes_attached).map(|disk| disk.name.clone());
        let attached: BTreeSet<_> = listed
            .filter(|disk| is_attached_by_listing(disk) || CsiSource::from_disk_name(disk).is_some())
            .chain(attachments.iter().filter_map(|attachment| disk_of(world, attachment)))
            .collect();
        let leaving = self.leaving(world, node, &needs, attached, plan);

        if let Some(node) = node {
            let mut disks = node.status.volumes_attached.clone();
            disks.retain(|disk| !leaving.contains(&disk.name));
            for (name, uses) in needs.disks.iter().filter(|(name, _)| !is_attached_by_listing(name)) {
                match attachment_of(name).filter(|attachment| attachment.status.attached) {
                    None => disks.retain(|disk| disk.name != *name),
                    Some(attachment) if attachment.meta.is_deleting() || is_listed(node, name) => {}
                    Some(_) => {
                        disks.extend(uses.first().map(|first| listing(&first.disk)));
                        uses.iter().for_each(|served| announce_attached(plan, served.pod, &served.disk));
                    }
                }
            }
            // First, so that the kubelet starts no mount of what is about to go.
            list_on_node(plan, node, &disks);
        }
        for attachment in leaving.iter().filter_map(|disk| attachment_of(disk)) {
            if !attachment.meta.is_deleting() {
                plan.delete(attachment);
            }
        }
        if !leaving.is_empty() && !plan.is_quiet() {
            plan.confirm::<Node>(Scope::object("", &key.name));
        }
        plan.confirmations.dedup();
    }
}

impl NodeVolumes {
    /// The disks among `attached` that may be detached now.
    fn leaving(
        &self,
        world: &World,
        node: Option<&Object<Node>>,
        needs: &Needs,
        attached: BTreeSet<String>,
        plan: &mut Plan,
    ) -> BTreeSet<String> {
        let past = world.memory::<Memory>();
        let mounted = match node {
            Some(node) => node.status.volumes_in_use.iter().cloned().collect(),
            // The machine may still run, and only an earlier leader saw what it had mounted.
            None => past.map_or(&attached, |past| &past.mounted).clone(),
        };
        let mut unneeded = attached;
        unneeded.retain(|disk| !needs.disks.contains_key(disk));
        let mut memory = Memory { mounted, ..Memory::default() };
        unneeded.retain(|disk| {
            if !memory.mounted.contains(disk) {
                return true;
            }
            let since = past.and_then(|past| past.unneeded_since.get(disk).copied()).unwrap_or(world.now());
            memory.unneeded_since.insert(disk.clone(), since);
            let deadline = since.plus(UNMOUNT_LIMIT);
            let expires =
                self.forces_on_timeout && !needs.uncertain && !node.is_some_and(|node| node.is_ready());
            let forced =
                node.is_some_and(|node| node.is_out_of_service()) || expires && deadline <= world.now();
            if forced {
                confirm_unneeded(world, disk, plan);
            } else if expires {
                plan.wake_at(deadline);
            }
            forced
        });
        plan.remember(memory);
        unneeded
    }
}

/// Pulling a mounted disk rests on no pod needing it.
fn confirm_unneeded(world: &World, disk: &str, plan: &mut Plan) {
    let volumes = volumes_of_disk(world, disk);
    if volumes.is_empty() {
        plan.confirm::<Pod>(Scope::all());
    }
    for claim in volumes.iter().filter_map(|volume| volume.spec.claim_ref.as_ref()) {
        plan.confirm::<Pod>(Scope::namespace(&claim.namespace));
    }
}
