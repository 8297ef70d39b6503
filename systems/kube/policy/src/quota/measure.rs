//! What the names in `spec.hard` mean.

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{Catalog, Kind, View};

use super::Obstacle;
use super::pods::Bound;

#[derive(Debug, PartialEq)]
pub enum Measure<'a> {
    Objects(Kind),
    /// Unlike the other measures of pods, this includes those that have finished.
    StoredPods,
    LivePods,
    Compute(Bound, &'a str),
    NodePorts,
    LoadBalancers,
    Claims {
        class: Option<&'a str>,
    },
    Storage {
        class: Option<&'a str>,
    },
    Devices {
        class: &'a str,
    },
}

impl<'a> Measure<'a> {
    pub(super) fn named(name: &'a str, catalog: &Catalog) -> Result<Self, Obstacle> {
        if let Some((class, name)) = name.split_once(".storageclass.storage.k8s.io/") {
            return Self::of_claims(name, Some(class)).ok_or(Obstacle::UnknownResource);
        }
        if let Some(class) = name.strip_suffix(".deviceclass.resource.k8s.io/devices") {
            return Ok(Self::Devices { class });
        }
        if let Some(resource) = name.strip_prefix("count/") {
            return Self::of_objects(resource, catalog);
        }
        match name {
            "pods" => Ok(Self::LivePods),
            "services" => Ok(Self::Objects(Service::KIND)),
            "services.nodeports" => Ok(Self::NodePorts),
            "services.loadbalancers" => Ok(Self::LoadBalancers),
            "configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets" => {
                Self::of_objects(name, catalog)
            }
            _ => Self::of_claims(name, None).or(Self::of_compute(name)).ok_or(Obstacle::UnknownResource),
        }
    }

    fn of_claims(name: &str, class: Option<&'a str>) -> Option<Self> {
        match name {
            "persistentvolumeclaims" => Some(Self::Claims { class }),
            "requests.storage" => Some(Self::Storage { class }),
            _ => None,
        }
    }

    fn of_compute(name: &'a str) -> Option<Self> {
        let is_basic = |resource| matches!(resource, "cpu" | "memory" | "ephemeral-storage");
        if let Some(resource) = name.strip_prefix("limits.") {
            return is_basic(resource).then_some(Self::Compute(Bound::Limit, resource));
        }
        let requested = name.strip_prefix("requests.");
        let is_extended = requested.is_some_and(|it| it.contains('/') && !it.contains("kubernetes.io/"));
        let resource = requested.unwrap_or(name);
        (is_basic(resource) || resource.starts_with("hugepages-") || is_extended)
            .then_some(Self::Compute(Bound::Request, resource))
    }

    fn of_objects(resource: &str, catalog: &Catalog) -> Result<Self, Obstacle> {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let is = |kind: Kind| (kind.plural, kind.group) == (plural, group);
        if is(Pod::KIND) {
            return Ok(Self::StoredPods);
        }
        if is(Claim::KIND) {
            return Ok(Self::Claims { class: None });
        }
        let is_exempt = plural == "events" && matches!(group, "" | "events.k8s.io");
        let served = catalog.preferred().find(|served| is(served.kind) && !is_exempt);
        if let Some(served) = served.filter(|served| served.allows(&["create", "list", "watch", "delete"])) {
            return Ok(Self::Objects(served.kind));
        }
        let down =
            catalog.unavailable.iter().find(|it| it.split_once('/').is_some_and(|(it, _)| it == group));
        Err(down
            .map_or(Obstacle::UnknownResource, |api| Obstacle::Unlistable(format!("{api} is not answering"))))
    }
}
