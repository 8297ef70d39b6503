//! Copies the Endpoints that users write for a Service without a selector into EndpointSlices.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use evenkeel_kube_api::service::Service;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Stored, Trigger, Urgency, World};

use crate::api::{
    Address, Endpoint, EndpointSlice, Endpoints, Readiness, Routes, SERVICE_NAME, SLICE_MANAGER,
    TRIGGER_TIME, address_type,
};
use crate::backends::parse_ip;
use crate::packing::{Groups, Marks, Packing, all_slices_of, slices_of, sorted_ports};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct MirroringController {
    pub per_subset: usize,
}

impl Controller for MirroringController {
    fn identity(&self) -> Identity {
        Identity::new("endpointslice-mirroring-controller")
            .account("endpointslicemirroring-controller")
            .component("endpoint-slice-mirroring-controller")
            .queue("endpoint_slice_mirroring")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![
            Trigger::matching::<Service>(|service| service.spec.selector.is_empty()),
            Trigger::mapped::<EndpointSlice>(|slice| {
                let labels = &slice.meta.labels;
                let service =
                    labels.get(SERVICE_NAME).filter(|_| labels.get(SLICE_MANAGER) == Some(MANAGER))?;
                Some(Key::of::<Service>(&slice.meta.namespace, service))
            }),
        ]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Endpoints>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let stored = slices_of(world, key, MANAGER);
        let service = world.at::<Service>(key).filter(|service| service.spec.selector.is_empty());
        match world.at::<Endpoints>(key).filter(|endpoints| service.is_some() && asks_for_mirror(endpoints)) {
            Some(endpoints) => {
                let wanted = self.groups(endpoints, plan);
                let mut packing = Packing::new(endpoints, &stored, self.per_subset);
                wanted.iter().for_each(|(address_type, groups)| packing.add(address_type, groups));
                let labels = endpoints.meta.labels.with(SERVICE_NAME, &key.name).with(SLICE_MANAGER, MANAGER);
                let annotations = endpoints.meta.annotations.without(TRIGGER_TIME).without(LAST_APPLIED);
                packing.write(world, &Marks { labels, annotations: Some(annotations), pods: &[] }, plan);
            }
            None => {
                for slice in stored {
                    plan.delete(slice).urgency(Urgency::Withdrawal);
                }
            }
        }
        if let Some(service) = service.filter(|_| world.is_explaining() && plan.is_quiet()) {
            explain(world, service, plan);
        }
    }
}

impl MirroringController {
    /// By address type.
    fn groups(&self, endpoints: &Object<Endpoints>, plan: &mut Plan) -> BTreeMap<&'static str, Groups> {
        let mut wanted = BTreeMap::<_, Groups>::new();
        let (mut invalid, mut excess) = (0, 0);
        for subset in Routes::of(&endpoints.subsets).packed() {
            let ports = sorted_ports(subset.ports.clone());
            let valid: Vec<_> =
                subset.members().filter_map(|(address, ready)| mirror(address, ready)).collect();
            invalid += subset.members().count() - valid.len();
            excess += valid.len().saturating_sub(self.per_subset);
            for (address_type, endpoint) in valid.into_iter().take(self.per_subset) {
                wanted.entry(address_type).or_default().entry(ports.clone()).or_default().push(endpoint);
            }
        }
        if invalid > 0 {
            let message = format!("Skipped {invalid} invalid IP addresses when mirroring to EndpointSlices");
            plan.warn(endpoints, "InvalidIPAddress", message);
        }
        if excess > 0 {
            let message = format!(
                "A max of {} addresses can be mirrored to EndpointSlices per Endpoints subset. {} addresses were skipped",
                self.per_subset,
                excess + invalid
            );
            plan.warn(endpoints, "TooManyAddressesToMirror", message);
        }
        wanted
    }
}

/// Old programs hold their leader's lock in an Endpoints, which changes every few seconds.
fn asks_for_mirror(endpoints: &Object<Endpoints>) -> bool {
    endpoints.meta.labels.get("endpointslice.kubernetes.io/skip-mirror") != Some("true")
        && !endpoints.meta.annotations.contains("control-plane.alpha.kubernetes.io/leader")
}

fn mirror(address: &Address, ready: bool) -> Option<(&'static str, Endpoint)> {
    let ip = parse_ip(&address.ip)?;
    let endpoint = Endpoint {
        addresses: vec![ip.to_string()],
        conditions: Readiness { ready: Some(ready), ..Readiness::default() },
        hostname: Some(address.hostname.clone()).filter(|name| !name.is_empty()),
        target_ref: address.target_ref.clone(),
        node_name: address.node_name.clone(),
        ..Endpoint::default()
    };
    Some((address_type(ip), endpoint))
}

fn explain(world: &World, service: &Object<Service>, plan: &mut Plan) {
    let slices = all_slices_of(world, &service.key());
    let has_ready = slices.iter().flat_map(|slice| &slice.endpoints).any(Endpoint::is_ready);
    if !has_ready && service.spec.kind != "ExternalName" && !service.meta.is_deleting() {
        plan.blocked(
            "NoEndpoints",
            service.key(),
            "it has no selector, and nobody has given it a ready endpoint",
            format!(
                "Add a selector, or create an EndpointSlice labelled {SERVICE_NAME}={}",
                service.meta.name
            ),
        );
    }
}
