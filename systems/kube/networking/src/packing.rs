//! Spreads endpoints over EndpointSlices with as few writes as it can, since every node reads each.
//!
//! No endpoint moves between slices. New ones go first into slices that change anyway, then into
//! the one slice that they fit best, then into new slices.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Index, Key, Object, Plan, Stored, StringMap, World, Write, changes};
use serde_json::json;

use crate::api::{Endpoint, EndpointSlice, SERVICE_NAME, SLICE_MANAGER, SlicePort};
use crate::backends::is_terminating;
use crate::pace::{Pace, Traffic};

pub type Slice<'c> = &'c Object<EndpointSlice>;

/// The endpoints wanted of one address type, by their sorted ports.
pub type Groups = BTreeMap<Vec<SlicePort>, Vec<Endpoint>>;

const BY_SERVICE: Index<EndpointSlice> =
    Index::new("service", |slice, emit| slice.meta.labels.get(SERVICE_NAME).into_iter().for_each(emit));

/// The slices of a Service, whoever manages them, less those that are being deleted.
pub fn all_slices_of<'c>(world: &World<'c>, service: &Key) -> Vec<Slice<'c>> {
    let mut slices = world.find(&BY_SERVICE, &service.namespace, &service.name);
    slices.retain(|slice| !slice.meta.is_deleting());
    slices
}

pub fn slices_of<'c>(world: &World<'c>, service: &Key, manager: &str) -> Vec<Slice<'c>> {
    let mut slices = all_slices_of(world, service);
    slices.retain(|slice| slice.meta.labels.get(SLICE_MANAGER) == Some(manager));
    slices
}

pub fn sorted_ports(ports: impl IntoIterator<Item = impl Into<SlicePort>>) -> Vec<SlicePort> {
    let mut ports: Vec<_> = ports.into_iter().map(Into::into).collect();
    ports.sort();
    ports
}

/// A slice as it should be.
struct Draft<'a> {
    stored: Option<Slice<'a>>,
    address_type: &'a str,
    ports: &'a [SlicePort],
    endpoints: Vec<&'a Endpoint>,
}

impl Draft<'_> {
    fn is_as_stored(&self) -> bool {
        self.stored.is_some_and(|stored| {
            stored.endpoints.len() == self.endpoints.len()
                && stored.endpoints.iter().zip(&self.endpoints).all(|(old, new)| old.says_the_same(new))
                && has_ports(stored, self.ports)
        })
    }
}

fn has_ports(slice: Slice, ports: &[SlicePort]) -> bool {
    slice.ports.len() == ports.len() && ports.iter().all(|port| slice.ports.contains(port))
}

/// What the slices carry besides their endpoints.
pub struct Marks<'a> {
    pub labels: StringMap,
    /// The annotations that they must have. Without any, they keep theirs and get a trigger time.
    pub annotations: Option<StringMap>,
    pub pods: &'a [&'a Object<Pod>],
}

pub struct Packing<'a> {
    owner: &'a dyn Stored,
    stored: &'a [Slice<'a>],
    capacity: usize,
    drafts: Vec<Draft<'a>>,
    /// Slices that no draft has taken.
    spare: Vec<Slice<'a>>,
}

impl<'a> Packing<'a> {
    pub fn new(owner: &'a dyn Stored, stored: &'a [Slice<'a>], capacity: usize) -> Self {
        Self { owner, stored, capacity, drafts: Vec::new(), spare: stored.to_vec() }
    }

    pub fn add(&mut self, address_type: &'a str, groups: &'a Groups) {
        groups.iter().for_each(|(ports, endpoints)| self.add_group(address_type, ports, endpoints));
    }

    /// An empty slice tells proxies that there are no endpoints, as opposed to no news yet.
    pub fn add_placeholder_if_empty(&mut self, address_type: &'a str) {
        if !self.drafts.iter().any(|draft| draft.address_type == address_type) {
            self.drafts.push(Draft { stored: None, address_type, ports: &[], endpoints: Vec::new() });
        }
    }

    fn add_group(&mut self, address_type: &'a str, ports: &'a [SlicePort], endpoints: &'a [Endpoint]) {
        let mut unplaced: BTreeMap<_, _> = endpoints.iter().map(|each| (each.identity(), each)).collect();
        let mut drafts = Vec::new();
        let owner = self.owner;
        self.spare.retain(|slice| {
            if !can_reuse(owner, slice, address_type) || !has_ports(slice, ports) {
                return true;
            }
            let kept: Vec<_> =
                slice.endpoints.iter().filter_map(|old| unplaced.remove(&old.identity())).collect();
            let is_emptied = kept.is_empty() && !slice.endpoints.is_empty();
            if !is_emptied {
                drafts.push(Draft { stored: Some(*slice), address_type, ports, endpoints: kept });
            }
            is_emptied
        });

        let mut unplaced = unplaced.into_values();
        drafts.sort_by_key(|draft| Reverse(draft.endpoints.len()));
        let room = |draft: &Draft| self.capacity.saturating_sub(draft.endpoints.len());
        for draft in drafts.iter_mut().filter(|draft| !draft.is_as_stored()) {
            draft.endpoints.extend(unplaced.by_ref().take(room(draft)));
        }
        while let left @ 1.. = unplaced.len() {
            match drafts.iter_mut().find(|draft| room(draft) >= left) {
                Some(draft) => draft.endpoints.extend(unplaced.by_ref()),
                None => {
                    let endpoints = unplaced.by_ref().take(self.capacity).collect();
                    drafts.push(Draft { stored: None, address_type, ports, endpoints });
                }
            }
        }
        self.drafts.extend(drafts);
    }

    /// Plans creates, then updates, then deletes, so that an endpoint is never briefly missing.
    pub fn write(mut self, world: &World, marks: &Marks, plan: &mut Plan) {
        let owner = self.owner.meta();
        for draft in self.drafts.iter_mut().filter(|draft| draft.stored.is_none()) {
            let reusable =
                self.spare.iter().position(|slice| can_reuse(self.owner, slice, draft.address_type));
            draft.stored = reusable.map(|position| self.spare.remove(position));
        }
        if owner.is_deleting() {
            // Those that it no longer owns were orphaned on purpose.
            self.spare.retain(|slice| is_owned_by(slice, self.owner));
        }
        let is_marked = |slice: Slice| {
            slice.meta.labels == marks.labels
                && marks.annotations.as_ref().is_none_or(|wanted| slice.meta.annotations == *wanted)
        };
        let is_current = |draft: &&Draft| draft.is_as_stored() && draft.stored.is_some_and(is_marked);
        let mut due: Vec<_> = self.drafts.iter().filter(|draft| !is_current(draft)).collect();
        if due.is_empty() && self.spare.is_empty() {
            return;
        }

        let pace = self.pace(marks.pods);
        let annotations = |old: &StringMap| marks.annotations.clone().unwrap_or_else(|| pace.stamp(old));
        let failure =
            format!("Error updating Endpoint Slices for Service {}/{}: ", owner.namespace, owner.name);
        let finish = |write: &mut Write| {
            pace.apply(write).failure_event(self.owner, "FailedToUpdateEndpointSlices", &failure);
        };
        due.sort_by_key(|draft| draft.stored.is_some());
        for Draft { stored, address_type, ports, endpoints } in due {
            if let Some(stored) = *stored {
                let old = &stored.meta;
                let metadata = json!({
                    "labels": changes(&old.labels, &marks.labels),
                    "annotations": changes(&old.annotations, &annotations(&old.annotations)),
                });
                let ports = if has_ports(stored, ports) { &stored.ports } else { *ports };
                finish(
                    plan.update(
                        stored,
                        json!({"metadata": metadata, "ports": ports, "endpoints": endpoints}),
                    ),
                );
            } else if !owner.is_deleting() && !is_terminating(world, &owner.namespace) {
                let metadata = json!({
                    "labels": marks.labels,
                    "annotations": annotations(&StringMap::default()),
                    "ownerReferences": [self.owner.as_controller()],
                });
                let body = json!({"metadata": metadata, "addressType": address_type, "ports": ports, "endpoints": endpoints});
                finish(plan.create_generated::<EndpointSlice>(
                    &owner.namespace,
                    &format!("{}-", owner.name),
                    1,
                    body,
                ));
            }
        }
        self.spare.iter().for_each(|slice| finish(plan.delete(*slice)));
    }

    fn pace(&self, pods: &[&Object<Pod>]) -> Pace {
        let (mut old, mut new) = (Traffic::default(), Traffic::default());
        self.stored.iter().for_each(|slice| old.add_slice(&slice.ports, &slice.endpoints));
        self.drafts.iter().for_each(|draft| new.add_slice(draft.ports, draft.endpoints.iter().copied()));
        let mut pace = Pace::between(self.owner, &old, &new, pods);
        if self.stored.is_empty() {
            pace.triggered = Some(self.owner.meta().created);
        }
        pace
    }
}

fn is_owned_by(slice: Slice, owner: &dyn Stored) -> bool {
    slice.meta.owners.iter().any(|reference| reference.uid == owner.meta().uid)
}

/// The address type cannot be changed, and the garbage collector is about to take an earlier owner's.
fn can_reuse(owner: &dyn Stored, slice: Slice, address_type: &str) -> bool {
    slice.address_type == address_type && is_owned_by(slice, owner)
}
