//! Attaching disks to the nodes whose pods use them, and detaching them again.
//!
//! The only state is what is stored: VolumeAttachments and each node's `volumesAttached`.
//! Attaching is planned per disk, so that two nodes never race for one. Reporting and detaching
//! are planned per node, whose status they depend on.

mod attacher;
mod node;
#[cfg(test)]
mod tests;
mod waits;

pub use attacher::Attacher;
use evenkeel_kube_api::node::{AttachedVolume, Node};
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Identity, Object, Plan, World};
pub use node::NodeVolumes;
use serde_json::json;
pub use waits::AttachWaits;

use crate::disk::Disk;

const IDENTITY: Identity = Identity::new("persistentvolume-attach-detach-controller")
    .account("attachdetach-controller")
    .component("attachdetach-controller")
    .queue("pvcs");

/// The kubelet of any other node attaches by itself.
fn is_managed(node: &Object<Node>) -> bool {
    node.meta.annotations.contains("volumes.kubernetes.io/controller-managed-attach-detach")
}

fn managed_node<'c>(world: &World<'c>, name: &str) -> Option<&'c Object<Node>> {
    world.get("", name).filter(|node| is_managed(node))
}

fn is_listed(node: &Node, disk: &str) -> bool {
    node.status.volumes_attached.iter().any(|listed| listed.name == disk)
}

/// Fails if the node has changed, so a kubelet cannot have begun to mount a disk that this drops.
fn list_on_node(plan: &mut Plan, node: &Object<Node>, disks: &[AttachedVolume]) {
    if node.status.volumes_attached != disks {
        let disks = (!disks.is_empty()).then_some(disks);
        plan.merge_patch(node, json!({"status": {"volumesAttached": disks}})).status();
    }
}

fn listing(disk: &Disk) -> AttachedVolume {
    AttachedVolume { name: disk.name.clone(), device_path: String::new() }
}

fn announce_attached(plan: &mut Plan, pod: &Object<Pod>, disk: &Disk) {
    let message = format!("AttachVolume.Attach succeeded for volume {:?} ", disk.origin.name());
    plan.event(pod, "SuccessfulAttachVolume", message);
}
