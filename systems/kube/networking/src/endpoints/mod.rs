//! The Endpoints of each Service that has a selector.

#[cfg(test)]
mod tests;

use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{
    Controller, Identity, Key, Object, Plan, Scope, Source, StringMap, Trigger, Urgency, World, changes,
};
use serde_json::json;

use crate::api::{Address, Endpoints, Port, Routes, Subset};
use crate::backends::{self, selects_pods};
use crate::pace::{Pace, Traffic};

const MANAGER_LABEL: &str = "endpoints.kubernetes.io/managed-by";
const MANAGER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const CAPACITY: usize = 1000;

pub struct EndpointsController;

/// Remembered once the Service has had its Endpoints.
struct Existed;

impl Controller for EndpointsController {
    fn identity(&self) -> Identity {
        Identity::new("endpoints-controller").account(MANAGER).component(MANAGER).queue("endpoint")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![
            Trigger::matching(selects_pods),
            Trigger::mapped::<Endpoints>(|endpoints| {
                is_ours(endpoints)
                    .then(|| Key::of::<Service>(&endpoints.meta.namespace, &endpoints.meta.name))
            }),
        ]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let stored = world.at::<Endpoints>(key);
        match (world.at::<Service>(key), stored) {
            (Some(service), _) if selects_pods(service) => publish(world, service, stored, plan),
            // A user's own Endpoints may well come before their Service.
            (None, Some(stored)) if is_ours(stored) && !stored.meta.is_deleting() => {
                plan.confirm::<Service>(Scope::object(&key.namespace, &key.name));
                plan.delete(stored).urgency(Urgency::Withdrawal);
            }
            _ => {}
        }
    }
}

fn is_ours(endpoints: &Object<Endpoints>) -> bool {
    endpoints.meta.labels.get(MANAGER_LABEL) == Some(MANAGER)
}

fn publish(world: &World, service: &Object<Service>, stored: Option<&Object<Endpoints>>, plan: &mut Plan) {
    let (namespace, name) = (&service.meta.namespace, &service.meta.name);
    let existed = world.memory::<Existed>().is_some();
    if existed || stored.is_some() {
        plan.remember(Existed);
    }
    let pods = backends::pods_of(world, service);
    let entries: Vec<_> = pods.iter().filter_map(|pod| entry(service, pod)).collect();
    let mut routes = Routes::default();
    entries.iter().for_each(|(ports, address, ready)| routes.add(ports, address, *ready));
    let labels = backends::labels_of(service).without(MANAGER_LABEL);
    if stored.is_some_and(|stored| is_current(stored, &routes, &labels)) {
        return;
    }

    let mut subsets = routes.packed();
    let truncated = truncate(&mut subsets);
    let old_subsets = stored.map_or(&[][..], |stored| &stored.subsets);
    let mut pace =
        Pace::between(service, &Traffic::of_subsets(old_subsets), &Traffic::of_subsets(&subsets), &pods);
    if stored.is_none() && !existed {
        pace.triggered = Some(service.meta.created);
    }
    let labels = labels.with(MANAGER_LABEL, MANAGER);
    let annotations = pace.stamp(&stored.map(|stored| stored.meta.annotations.clone()).unwrap_or_default());
    let annotations = if truncated {
        annotations.with(OVER_CAPACITY, "truncated")
    } else {
        annotations.without(OVER_CAPACITY)
    };
    if let Some(stored) = stored {
        let (labels, annotations) =
            (changes(&stored.meta.labels, &labels), changes(&stored.meta.annotations, &annotations));
        let change = json!({"metadata": {"labels": labels, "annotations": annotations}, "subsets": subsets});
        let failure = format!("Failed to update endpoint {namespace}/{name}: ");
        pace.apply(plan.update(stored, change)).failure_event(stored, "FailedToUpdateEndpoint", failure);
    } else if !backends::is_terminating(world, namespace) {
        if existed {
            // The server deletes them with the Service, and that news may reach us first.
            plan.confirm_object(service);
        }
        let body = json!({"metadata": {"labels": labels, "annotations": annotations}, "subsets": subsets});
        let failure = format!("Failed to create endpoint for service {namespace}/{name}: ");
        let create = plan.create::<Endpoints>(namespace, name, body);
        pace.apply(create).failure_event(service, "FailedToCreateEndpoint", failure);
    }
}

fn entry(service: &Object<Service>, pod: &Object<Pod>) -> Option<(Vec<Port>, Address, bool)> {
    let publishes_all = service.spec.publish_not_ready_addresses;
    let ports = backends::ports_of(service, pod);
    let needs_no_port = service.spec.ports.is_empty() && backends::is_headless(service);
    if pod.meta.is_deleting() && !publishes_all || ports.is_empty() && !needs_no_port {
        return None;
    }
    let address = Address {
        ip: backends::address_of(pod, backends::address_types(service).first()?)?,
        target_ref: Some(backends::target_of(&pod.meta)),
        hostname: backends::hostname_of(service, pod).unwrap_or_default(),
        node_name: Some(pod.node_name.clone()),
    };
    Some((ports, address, publishes_all || pod.is_ready()))
}

/// Managers before 1.33 did not sign their Endpoints, which alone is no reason to write.
fn is_current(stored: &Object<Endpoints>, routes: &Routes, labels: &StringMap) -> bool {
    if stored.meta.labels.without(MANAGER_LABEL) != *labels {
        return false;
    }
    let stored_routes = Routes::of(&stored.subsets);
    if !stored.meta.annotations.contains(OVER_CAPACITY) {
        let (ready, unready) = counts(&stored.subsets);
        return stored_routes == *routes && ready + unready <= CAPACITY;
    }
    // Any full selection will do.
    let mut subsets = routes.packed();
    truncate(&mut subsets) && counts(&subsets) == counts(&stored.subsets) && routes.includes(&stored_routes)
}

/// How many addresses are ready, and how many are not.
fn counts(subsets: &[Subset]) -> (usize, usize) {
    let ready = subsets.iter().map(|subset| subset.addresses.len()).sum();
    (ready, subsets.iter().map(|subset| subset.not_ready_addresses.len()).sum())
}

/// Cuts down to the capacity, keeping ready addresses first. Says whether it had to.
fn truncate(subsets: &mut Vec<Subset>) -> bool {
    let (ready, unready) = counts(subsets);
    if ready + unready <= CAPACITY {
        return false;
    }
    share(subsets.iter_mut().map(|subset| &mut subset.addresses), ready, CAPACITY.min(ready));
    share(
        subsets.iter_mut().map(|subset| &mut subset.not_ready_addresses),
        unready,
        CAPACITY.saturating_sub(ready),
    );
    subsets.retain(|subset| subset.members().next().is_some());
    true
}

/// Shortens lists that hold `total` addresses to `room` in all, each in proportion.
fn share<'a>(lists: impl Iterator<Item = &'a mut Vec<Address>>, total: usize, room: usize) {
    let mut left = room;
    for list in lists {
        list.truncate((list.len() * room).div_ceil(total.max(1)).min(left));
        left -= list.len();
    }
}
