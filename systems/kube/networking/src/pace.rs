//! How soon a change to a Service's endpoints must be written, and what set it off.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{Object, Stored, StringMap, Time, Urgency, Write};

use crate::api::{Endpoint, SlicePort, Subset, TRIGGER_TIME};

#[derive(Clone, Copy, PartialEq)]
struct State {
    ready: bool,
    serving: bool,
}

/// Where a Service's traffic may go, by target UID, address and port.
#[derive(Default)]
pub struct Traffic<'a>(BTreeMap<(&'a str, &'a str, Option<i32>), State>);

impl<'a> Traffic<'a> {
    pub fn of_subsets(subsets: &'a [Subset]) -> Self {
        let mut traffic = Self::default();
        for subset in subsets {
            for (address, ready) in subset.members() {
                let ports = subset.ports.iter().map(|port| port.port);
                traffic.add(address.target_uid(), &address.ip, ports, State { ready, serving: ready });
            }
        }
        traffic
    }

    pub fn add_slice(&mut self, ports: &[SlicePort], endpoints: impl IntoIterator<Item = &'a Endpoint>) {
        for endpoint in endpoints {
            let uid = endpoint.target_ref.as_ref().map_or("", |target| &target.uid);
            let ready = endpoint.is_ready();
            let state = State { ready, serving: endpoint.conditions.serving.unwrap_or(ready) };
            for address in &endpoint.addresses {
                self.add(uid, address, ports.iter().filter_map(|port| port.port), state);
            }
        }
    }

    fn add(&mut self, uid: &'a str, address: &'a str, ports: impl Iterator<Item = i32>, state: State) {
        // The entry without a port stands for the address in DNS.
        self.0.extend(ports.map(Some).chain([None]).map(|port| ((uid, address, port), state)));
    }

    fn has_ready(&self) -> bool {
        self.0.values().any(|state| state.ready)
    }
}

pub struct Pace {
    urgency: Urgency,
    mergeable: bool,
    /// When the first of the pods that this change is about became ready or unready.
    pub triggered: Option<Time>,
}

impl Pace {
    pub fn between(service: &dyn Stored, old: &Traffic, new: &Traffic, pods: &[&Object<Pod>]) -> Self {
        // Under a Local policy each node has only its own endpoints, so none can stand in for another.
        let is_local = service.downcast::<Service>().is_some_and(|service| {
            service.spec.internal_traffic_policy == "Local" || service.spec.external_traffic_policy == "Local"
        });
        let had_ready = old.has_ready() && !is_local;
        // Proxies fall back on terminating endpoints only while none is ready.
        let is_used = |state: &State| state.ready || state.serving && !had_ready;
        let withdraws =
            old.0.iter().any(|(key, state)| is_used(state) && !new.0.get(key).is_some_and(is_used));
        let in_flux = pods.iter().any(|pod| !pod.is_ready() || pod.meta.is_deleting());

        let changed =
            new.0.iter().filter(|(key, state)| old.0.get(key).is_none_or(|old| old.serving != state.serving));
        let changed: BTreeSet<_> = changed.map(|((uid, ..), _)| *uid).collect();
        let transitions = pods.iter().filter(|pod| changed.contains(pod.meta.uid.as_str()));
        let transitions = transitions.filter_map(|pod| Some(pod.condition("Ready")?.last_transition_time));
        Self {
            urgency: if withdraws { Urgency::Withdrawal } else { Urgency::Announcement },
            mergeable: !withdraws && in_flux && had_ready,
            triggered: transitions.filter(|time| *time != Time::default()).min(),
        }
    }

    pub fn apply<'w>(&self, write: &'w mut Write) -> &'w mut Write {
        write.urgency(self.urgency).mergeable(self.mergeable)
    }

    /// kube-proxy measures its own delay from this annotation, so an old one must not stay.
    pub fn stamp(&self, annotations: &StringMap) -> StringMap {
        match self.triggered {
            Some(time) => annotations.with(TRIGGER_TIME, &time.to_string()),
            None => annotations.without(TRIGGER_TIME),
        }
    }
}
