//! The EndpointSlices of each Service that has a selector.

mod diagnosis;
mod hints;
#[cfg(test)]
mod tests;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Trigger, World};

use crate::api::{Endpoint, EndpointSlice, Readiness, SERVICE_NAME, SLICE_MANAGER};
use crate::backends::{self, selects_pods};
use crate::packing::{Groups, Marks, Packing, slices_of, sorted_ports};

const MANAGER: &str = "endpointslice-controller.k8s.io";
const ZONE: &str = "topology.kubernetes.io/zone";

pub struct SliceController {
    pub capacity: usize,
    /// Whether `PreferSameZone` and `PreferSameNode` mean anything.
    pub knows_prefer_same: bool,
}

impl Controller for SliceController {
    fn identity(&self) -> Identity {
        Identity::new("endpointslice-controller")
            .component("endpoint-slice-controller")
            .queue("endpoint_slice")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching(selects_pods)]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<EndpointSlice>(), Source::of::<Pod>(), Source::of::<Node>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(service) = world.at::<Service>(key).filter(|service| selects_pods(service)) else { return };
        let pods = backends::pods_of(world, service);
        let stored = slices_of(world, key, MANAGER);
        let mut wanted = Vec::new();
        for address_type in backends::address_types(service) {
            let mut groups = groups(world, service, &pods, address_type);
            hints::add(world, service, self.knows_prefer_same, &stored, (address_type, &mut groups), plan);
            wanted.push((address_type, groups));
        }

        let mut packing = Packing::new(service, &stored, self.capacity);
        for (address_type, groups) in &wanted {
            packing.add(address_type, groups);
            packing.add_placeholder_if_empty(address_type);
        }
        let labels = backends::labels_of(service).with(SERVICE_NAME, &key.name).with(SLICE_MANAGER, MANAGER);
        packing.write(world, &Marks { labels, annotations: None, pods: &pods }, plan);

        if world.is_explaining() && !service.meta.is_deleting() {
            let mut endpoints = wanted.iter().flat_map(|(_, groups)| groups.values().flatten());
            diagnosis::explain(world, service, &pods, endpoints.any(Endpoint::is_ready), plan);
        }
    }
}

fn groups(world: &World, service: &Object<Service>, pods: &[&Object<Pod>], address_type: &str) -> Groups {
    let mut groups = Groups::new();
    for pod in pods.iter().filter(|pod| !pod.status.pod_ips.is_empty()) {
        let group = groups.entry(sorted_ports(backends::ports_of(service, pod))).or_default();
        group.extend(endpoint(world, service, pod, address_type));
    }
    groups
}

fn endpoint(
    world: &World,
    service: &Object<Service>,
    pod: &Object<Pod>,
    address_type: &str,
) -> Option<Endpoint> {
    let publishes_all = service.spec.publish_not_ready_addresses;
    let node = world.get::<Node>("", &pod.node_name);
    // A pod goes on looking ready after its node is deleted, until it is collected.
    if node.is_none() && !publishes_all {
        return None;
    }
    let (serving, terminating) = (pod.is_ready(), pod.meta.is_deleting());
    Some(Endpoint {
        addresses: vec![backends::address_of(pod, address_type)?],
        conditions: Readiness {
            ready: Some(publishes_all || serving && !terminating),
            serving: Some(serving),
            terminating: Some(terminating),
        },
        hostname: backends::hostname_of(service, pod),
        target_ref: Some(backends::target_of(&pod.meta)),
        node_name: Some(pod.node_name.clone()).filter(|name| !name.is_empty()),
        zone: node.and_then(zone_of).map(str::to_owned),
        ..Endpoint::default()
    })
}

fn zone_of(node: &Object<Node>) -> Option<&str> {
    node.meta.labels.get(ZONE).filter(|zone| !zone.is_empty())
}
