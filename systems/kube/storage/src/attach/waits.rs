//! Says why a pod's disk is not attached, and why an attachment does not finish.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::{InTreeDisk, Pod};
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Stored, Trigger, View, World};

use super::attacher::holders;
use super::node::{Needs, disk_of};
use super::{IDENTITY, is_listed, managed_node};
use crate::disk::{Backing, Disk, backing, may_have_disks, uses_of_disk};
use crate::pods::has_stopped;
use crate::views::Attachment;

const FAILED: &str = "FailedAttachVolume";

pub struct AttachWaits;

fn awaits_disks(pod: &Object<Pod>) -> bool {
    !pod.node_name.is_empty() && pod.status.phase == "Pending" && may_have_disks(pod) && !has_stopped(pod)
}

impl Controller for AttachWaits {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(awaits_disks), Trigger::each::<Attachment>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if key.kind == Pod::KIND {
            if let Some(pod) = world.at::<Pod>(key).filter(|pod| awaits_disks(pod)) {
                explain_pod(world, pod, plan);
            }
        } else if world.is_explaining()
            && let Some(attachment) = world.at::<Attachment>(key)
        {
            explain_attachment(world, attachment, plan);
        }
    }
}

fn explain_pod<'c>(world: &World<'c>, pod: &'c Object<Pod>, plan: &mut Plan) {
    let Some(node) = managed_node(world, &pod.node_name) else { return };
    for volume in &pod.spec.volumes {
        match backing(world, pod, volume) {
            Backing::Disk(Err(cause)) => {
                let message = format!("Volume {:?} will not be attached: {cause}", volume.name);
                plan.warn(pod, FAILED, &message);
                // Many FlexVolume drivers need no attaching, and only the driver knows.
                if !matches!(volume.source.disk, Some(InTreeDisk::FlexVolume(_))) {
                    plan.blocked(
                        "VolumeUnsupported",
                        pod.key(),
                        message,
                        "Use a CSI driver for this volume.",
                    );
                }
            }
            Backing::Disk(Ok(disk))
                if !is_listed(node, &disk.name) && disk.needs_attaching(world, &pod.node_name) =>
            {
                explain_disk(world, pod, &disk, plan);
            }
            _ => {}
        }
    }
}

fn explain_disk(world: &World, pod: &Object<Pod>, disk: &Disk, plan: &mut Plan) {
    let volume = disk.origin.name();
    let attachment_on = |node: &str| world.get::<Attachment>("", &disk.csi.as_ref()?.attachment_name(node));
    if let Some(attachment) = attachment_on(&pod.node_name) {
        if let Some(error) = &attachment.status.attach_error {
            plan.warn(
                pod,
                FAILED,
                format!("AttachVolume.Attach failed for volume {volume:?} : {}", error.message),
            );
        }
        return plan.wait_for(attachment.key(), format!("volume {volume} is not attached yet"));
    }
    let holders = holders(world, &disk.name);
    let Some(holder) = holders.iter().find(|holder| disk.exclusive && **holder != pod.node_name) else {
        return;
    };
    let mut rivals: Vec<_> = uses_of_disk(world, &disk.name).into_iter().map(|other| other.pod).collect();
    rivals.retain(|rival| rival.node_name == *holder && !has_stopped(rival));
    rivals.dedup_by_key(|rival| &rival.meta.uid);
    plan.warn(pod, FAILED, format!("Multi-Attach error for volume {volume:?} {}", who_has_it(pod, &rivals)));

    let message = format!("volume {volume} can be on one node at a time, and node {holder} has it");
    match (rivals.first(), attachment_on(holder)) {
        (Some(rival), _) if rival.meta.is_deleting() => plan.wait_for(rival.key(), message),
        (Some(rival), _) => {
            let advice = "Stop that pod or run both on one node. A Deployment needs the Recreate strategy.";
            plan.blocked("MultiAttach", rival.key(), format!("{message} for {}", rival.key()), advice);
        }
        (None, Some(attachment)) => plan.wait_for(attachment.key(), message),
        (None, None) => {
            plan.blocked("MultiAttach", Key::of::<Node>("", holder), message, out_of_service_advice(holder));
        }
    }
}

/// Names no pod of another namespace, since the Event's readers may not see those.
fn who_has_it(pod: &Object<Pod>, rivals: &[&Object<Pod>]) -> String {
    let near = rivals.iter().filter(|rival| rival.meta.namespace == pod.meta.namespace);
    let near: Vec<_> = near.map(|rival| rival.meta.name.as_str()).collect();
    match (near.join(", "), rivals.len() - near.len()) {
        (_, 0) if near.is_empty() => {
            "Volume is already exclusively attached to one node and can't be attached to another".to_owned()
        }
        (_, far) if near.is_empty() => {
            format!("Volume is already used by {far} pod(s) in different namespaces")
        }
        (near, 0) => format!("Volume is already used by pod(s) {near}"),
        (near, far) => {
            format!("Volume is already used by pod(s) {near} and {far} pod(s) in different namespaces")
        }
    }
}

fn out_of_service_advice(node: &str) -> String {
    format!(
        "Check the kubelet on {node}. Only if the machine is switched off: \
         kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    )
}

fn explain_attachment(world: &World, attachment: &Object<Attachment>, plan: &mut Plan) {
    let (driver, node, status) = (&attachment.spec.attacher, &attachment.spec.node_name, &attachment.status);
    let deleting = attachment.meta.is_deleting();
    if deleting || !status.attached {
        let (reason, verb, error) = match deleting {
            true => ("DetachPending", "detached it from", &status.detach_error),
            false => ("AttachPending", "attached it to", &status.attach_error),
        };
        let error = error.as_ref().map(|error| format!(": {}", error.message)).unwrap_or_default();
        let advice = format!("Check that the CSI controller of {driver} runs, and read its attacher's log.");
        return plan.blocked(
            reason,
            attachment.key(),
            format!("{driver} has not {verb} node {node}{error}"),
            advice,
        );
    }
    if let Some(disk) = disk_of(world, attachment)
        && managed_node(world, node).is_some_and(|node| node.status.volumes_in_use.contains(&disk))
        && !Needs::of(world, node).disks.contains_key(&disk)
    {
        let message = format!("no pod on node {node} needs the volume, but the node has not unmounted it");
        plan.blocked("StillMounted", Key::of::<Node>("", node), message, out_of_service_advice(node));
    }
}
