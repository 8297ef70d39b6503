//! Marks each range of Service addresses ready, and keeps it while an address needs it.

#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::time::Duration;

use evenkeel_model::{
    Condition, Conditions, Controller, Identity, Key, Kind, Object, Plan, Scope, Stored, Time, Trigger, View,
    World,
};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
const ADDRESSES: Kind = Kind::cluster_scoped("networking.k8s.io", "v1", "IPAddress", "ipaddresses");
const ALLOCATOR: &str = "ipallocator.k8s.io";
/// Time for every API server to hear of the deletion and stop allocating from the range.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ServiceCidr {
    spec: Spec,
    status: Status,
}

impl View for ServiceCidr {
    const KIND: Kind = Kind::cluster_scoped("networking.k8s.io", "v1", "ServiceCIDR", "servicecidrs");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Spec {
    cidrs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl ServiceCidr {
    /// A range's first address is never handed out, nor is an IPv4 range's last.
    fn provides(&self, ip: IpAddr) -> bool {
        let mut ranges = self.spec.cidrs.iter().filter_map(|text| text.parse::<IpNet>().ok());
        ranges.any(|range| {
            range.contains(&ip) && ip != range.network() && (ip.is_ipv6() || ip != range.broadcast())
        })
    }
}

pub struct ServiceCidrController;

impl Controller for ServiceCidrController {
    fn identity(&self) -> Identity {
        Identity::new("service-cidr-controller").account("service-cidrs-controller").queue("ipaddresses")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<ServiceCidr>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(range) = world.at::<ServiceCidr>(key) else { return };
        match (range.meta.deleted, range.meta.has_finalizer(FINALIZER)) {
            (None, false) => {
                plan.patch(range, json!({"metadata": {"finalizers": [FINALIZER]}}));
            }
            (None, true) => {
                report(
                    range,
                    Condition::new("Ready", true, "", "Kubernetes Service CIDR is ready", world.now()),
                    plan,
                );
            }
            (Some(deleted), true) => release(world, range, deleted, plan),
            (Some(_), false) => {}
        }
    }
}

fn release(world: &World, range: &Object<ServiceCidr>, deleted: Time, plan: &mut Plan) {
    let Ok(mut addresses) = world.metadata_in(ADDRESSES, "") else { return };
    let mut lasting = world.list_all::<ServiceCidr>();
    lasting.retain(|other| !other.meta.is_deleting());
    addresses.retain(|address| {
        let needs_range = |ip| range.provides(ip) && !lasting.iter().any(|other| other.provides(ip));
        address.meta().labels.get("ipaddress.kubernetes.io/managed-by") == Some(ALLOCATOR)
            && address.meta().name.parse().is_ok_and(needs_range)
    });
    if let Some(first) = addresses.first() {
        let message = "There are still IPAddresses referencing the ServiceCIDR, please remove them or create a new ServiceCIDR";
        report(range, Condition::new("Ready", false, "Terminating", message, world.now()), plan);
        plan.blocked(
            "AddressesInUse",
            range.key(),
            format!("{} Service addresses lie in no other range, such as {}", addresses.len(), first.meta().name),
            "Delete their Services (kubectl get ipaddresses names them), or create a ServiceCIDR that covers them",
        );
    } else if world.now() < deleted.plus(GRACE_PERIOD) {
        plan.wake_at(deleted.plus(GRACE_PERIOD));
    } else {
        plan.confirm::<ServiceCidr>(Scope::all());
        plan.confirm_metadata(ADDRESSES, Scope::all());
        plan.merge_patch(range, Plan::without_finalizer(range, FINALIZER));
    }
}

fn report(range: &Object<ServiceCidr>, ready: Condition, plan: &mut Plan) {
    let mut status = range.status.clone();
    status.conditions.set(ready);
    plan.report(range, &range.status, &status);
}
