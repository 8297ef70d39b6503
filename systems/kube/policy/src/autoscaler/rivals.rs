//! Finds other autoscalers of the same pods, which would undo each other's work.

use std::collections::BTreeSet;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Index, Key, Object, World};

use super::api::Autoscaler;
use crate::scale::group_of;

const BY_TARGET: Index<Autoscaler> =
    Index::new("target", |autoscaler, emit| emit(&autoscaler.spec.scale_target_ref.name));

/// The names of the autoscalers of any workload that `pods` descend from, this one included.
pub fn controlling<'c>(
    world: &World<'c>,
    own: &Object<Autoscaler>,
    pods: &[&'c Object<Pod>],
) -> BTreeSet<String> {
    let namespace = &own.meta.namespace;
    let (mut names, mut visited) = (BTreeSet::from([own.meta.name.clone()]), BTreeSet::new());
    let mut owners: Vec<_> = pods.iter().filter_map(|pod| pod.meta.controller()).collect();
    while let Some(owner) = owners.pop() {
        if !visited.insert(&owner.uid) {
            continue;
        }
        for other in world.find(&BY_TARGET, namespace, &owner.name) {
            let target = &other.spec.scale_target_ref;
            if target.kind == owner.kind && group_of(&target.api_version) == owner.group() {
                names.insert(other.meta.name.clone());
            }
        }
        if let Some(resource) = world.catalog().find(owner.group(), &owner.kind)
            && let Ok(Some(workload)) = world.lifecycle(&Key::new(resource.kind, namespace, &owner.name))
        {
            owners.extend(workload.meta().controller());
        }
    }
    names
}
