//! Planners that play the kubelets and a storage driver. They report; they run nothing.
//!
//! They read the cluster through views of their own, so a fault in a view of the controllers under
//! test cannot hide itself here.

mod behavior;
mod command;
mod container;
mod node;
mod pod;
mod pod_status;
mod pod_view;
#[cfg(test)]
mod tests;
mod volumes;

use std::sync::Arc;

use evenkeel_model::{Controller, Identity, View};

/// On a pod or a node, chooses how it behaves.
pub const ANNOTATION: &str = "evenkeel.dev/simulate";
/// On a node, stands in for [`ANNOTATION`] on the pods that lack it.
pub const POD_DEFAULT_ANNOTATION: &str = "evenkeel.dev/simulate-pods";
/// Marks the nodes that are simulated.
pub const NODE_LABEL: &str = "evenkeel.dev/simulated";
/// The default StorageClass.
pub const STORAGE_CLASS: &str = "simulated";
pub const STORAGE_DRIVER: &str = "simulated.evenkeel.dev";
pub const MAX_NODES: u32 = 5000;

/// Everything that simulates `nodes` nodes and their volumes. It needs an admin's credentials.
pub fn controllers(nodes: u32) -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(node::Nodes::new(nodes.min(MAX_NODES))),
        Arc::new(pod::Pods),
        Arc::new(volumes::Installer),
        Arc::new(volumes::Provisioner),
        Arc::new(volumes::Reclaimer),
        Arc::new(volumes::Attacher),
    ]
}

/// The API paths of the objects that exist once the simulation is ready for pods and claims.
pub fn registered_objects(nodes: u32) -> impl Iterator<Item = String> {
    let of_node = |name: String| {
        [node::Node::KIND.path("", &name), node::NodeLease::KIND.path(node::LEASE_NAMESPACE, &name)]
    };
    (1..=nodes).map(node_name).flat_map(of_node).chain([volumes::Class::KIND.path("", STORAGE_CLASS)])
}

/// The name of a simulated node. Numbers start at 1.
pub fn node_name(number: u32) -> String {
    format!("node-{number}")
}

const fn identity(name: &'static str) -> Identity {
    Identity::new(name).own_credentials()
}
