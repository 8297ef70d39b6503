//! Adds up what the objects in a quota's namespace and scopes use.

use std::collections::HashSet;

use evenkeel_kube_api::claim::{Claim, storage_class};
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::quantity::Quantity;
use evenkeel_kube_api::quota::ResourceQuota;
use evenkeel_kube_api::resource_claim::{DeviceRequest, Devices, ResourceClaim};
use evenkeel_kube_api::service::Service;
use evenkeel_model::{Key, Kind, Meta, Object, Plan, Requirement, Topic, Unavailable, View, World};

use super::measure::Measure;
use super::{Obstacle, pods};

/// The UIDs of the objects that a plan counted.
pub type Seen = HashSet<Topic>;

pub struct Count {
    pub kind: Kind,
    pub total: Quantity,
    /// The part of `total` that is used by objects that the last plan did not count.
    pub arrived: Quantity,
}

pub struct Census<'a> {
    world: &'a World<'a>,
    namespace: &'a str,
    scopes: Vec<Requirement>,
    seen_before: &'a Seen,
    seen: Seen,
}

impl From<Unavailable> for Obstacle {
    fn from(Unavailable(cause): Unavailable) -> Self {
        Self::Unlistable(cause)
    }
}

impl<'a> Census<'a> {
    pub fn new(world: &'a World<'a>, quota: &'a Object<ResourceQuota>, seen_before: &'a Seen) -> Self {
        let requirement = |key: &str, operator: &str, values: &[String]| Requirement {
            key: key.to_owned(),
            operator: operator.to_owned(),
            values: values.to_vec(),
        };
        let named = quota.spec.scopes.iter().map(|scope| requirement(scope, "Exists", &[]));
        let selected = quota.spec.scope_selector.match_expressions.iter();
        let scopes = named.chain(selected.map(|it| requirement(&it.scope_name, &it.operator, &it.values)));
        let namespace = &quota.meta.namespace;
        Self { world, namespace, scopes: scopes.collect(), seen_before, seen: Seen::new() }
    }

    pub fn into_seen(self) -> Seen {
        self.seen
    }

    pub(super) fn count(&mut self, measure: &Measure, plan: &mut Plan) -> Result<Count, Obstacle> {
        let one = Quantity::from_units(1);
        let is_of =
            |claim: &Object<Claim>, class: Option<&str>| class.is_none_or(|it| it == storage_class(claim));
        match *measure {
            Measure::Objects(kind) if kind.namespaced && self.scopes.is_empty() => {
                let objects = self.world.metadata_in(kind, self.namespace)?;
                Ok(self.add_up(kind, objects.into_iter().map(|object| (object.meta(), one))))
            }
            Measure::Objects(kind) => Ok(self.add_up(kind, std::iter::empty())),
            Measure::StoredPods => self.over(pods::is_in_scope, |_| Some(one)),
            Measure::LivePods => self.over_live_pods(plan, |_| one),
            Measure::Compute(bound, resource) => {
                self.over_live_pods(plan, |pod| pods::usage(pod, bound, resource))
            }
            Measure::NodePorts => self.over(has_no_scope::<Service>, |service| Some(node_ports(service))),
            Measure::LoadBalancers => {
                self.over(has_no_scope::<Service>, |it| (it.spec.kind == "LoadBalancer").then_some(one))
            }
            Measure::Claims { class } => self.over(is_claim_in_scope, |it| is_of(it, class).then_some(one)),
            Measure::Storage { class } => {
                self.over(is_claim_in_scope, |it| storage(it).filter(|_| is_of(it, class)))
            }
            Measure::Devices { class } => {
                self.world.catalog().served(ResourceClaim::KIND).ok_or(Obstacle::UnknownResource)?;
                self.over(has_no_scope::<ResourceClaim>, |claim| Some(devices(claim, class)))
            }
        }
    }

    fn over_live_pods(
        &mut self,
        plan: &mut Plan,
        usage: impl Fn(&Pod) -> Quantity,
    ) -> Result<Count, Obstacle> {
        let now = self.world.now();
        self.over(pods::is_in_scope, |pod| match pods::written_off_at(pod) {
            _ if pod.has_finished() => None,
            Some(end) if end <= now => None,
            end => {
                end.into_iter().for_each(|end| plan.wake_at(end));
                Some(usage(pod))
            }
        })
    }

    fn over<T: View>(
        &mut self,
        is_in_scope: fn(&T, &Requirement) -> bool,
        mut usage: impl FnMut(&Object<T>) -> Option<Quantity>,
    ) -> Result<Count, Obstacle> {
        // A typed read of a failing kind would hold up the quota's other figures.
        self.world.metadata(&Key::of::<T>(self.namespace, ""))?;
        let mut objects =
            if self.world.is_incomplete() { Vec::new() } else { self.world.list::<T>(self.namespace) };
        objects.retain(|object| self.scopes.iter().all(|scope| is_in_scope(object, scope)));
        Ok(self
            .add_up(T::KIND, objects.into_iter().filter_map(|object| Some((&object.meta, usage(object)?)))))
    }

    fn add_up<'o>(&mut self, kind: Kind, usages: impl Iterator<Item = (&'o Meta, Quantity)>) -> Count {
        let mut count = Count { kind, total: Quantity::default(), arrived: Quantity::default() };
        for (meta, usage) in usages {
            let uid = Topic::of(&meta.uid);
            count.total += usage;
            if !self.seen_before.contains(&uid) {
                count.arrived += usage;
            }
            self.seen.insert(uid);
        }
        count
    }
}

fn has_no_scope<T>(_: &T, _: &Requirement) -> bool {
    false
}

fn node_ports(service: &Service) -> Quantity {
    let spec = &service.spec;
    let ports = match spec.kind.as_str() {
        "LoadBalancer" if spec.allocate_load_balancer_node_ports == Some(false) => {
            spec.ports.iter().filter(|port| port.node_port != 0).count()
        }
        "LoadBalancer" | "NodePort" => spec.ports.len(),
        _ => 0,
    };
    Quantity::from_units(ports as i64)
}

/// The most devices of a class that the claim could be given.
fn devices(claim: &ResourceClaim, class: &str) -> Quantity {
    const MOST_IN_AN_ALLOCATION: i64 = 32;
    let count = |devices: &Devices| match devices.allocation_mode.as_str() {
        _ if devices.device_class_name != class => 0,
        "ExactCount" => devices.count,
        "All" => MOST_IN_AN_ALLOCATION,
        _ => 0,
    };
    let most =
        |request: &DeviceRequest| request.exactly.iter().chain(&request.first_available).map(count).max();
    Quantity::from_units(claim.spec.devices.requests.iter().filter_map(most).fold(0, i64::saturating_add))
}

/// In whole bytes. An expansion that was taken back still holds what was allocated for it.
fn storage(claim: &Claim) -> Option<Quantity> {
    let requested = *claim.spec.resources.requests.get("storage")?;
    let size = claim.status.allocated_resources.get("storage").map_or(requested, |it| requested.max(*it));
    let whole = Quantity::from_units(size.units());
    Some(if whole > size { whole } else { size })
}

/// A claim that is moving between attribute classes is in the scope of each.
fn is_claim_in_scope(claim: &Claim, scope: &Requirement) -> bool {
    let classes = [
        claim.spec.volume_attributes_class_name.as_deref(),
        claim.status.current_volume_attributes_class_name.as_deref(),
        claim.status.modify_volume_status.as_ref().map(|it| it.target_volume_attributes_class_name.as_str()),
    ];
    let mut classes = classes.into_iter().flatten().filter(|class| !class.is_empty()).peekable();
    scope.key == "VolumeAttributesClass"
        && match classes.peek() {
            None => scope.accepts(None),
            Some(_) => classes.any(|class| scope.accepts(Some(class))),
        }
}
