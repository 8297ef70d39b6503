//! ResourceClaims: made from templates for pods, and given back when the pods have done.

mod pod;
mod reservations;
#[cfg(test)]
mod tests;

use evenkeel_kube_api::is_default;
use evenkeel_kube_api::pod::Present;
use evenkeel_model::{Identity, Kind, View};
pub use pod::PodClaims;
pub use reservations::Reservations;
use serde::{Deserialize, Serialize};

const IDENTITY: Identity = Identity::new("resourceclaim-controller")
    .account("resource-claim-controller")
    .component("resource_claim")
    .queue("resource_claim");

const GROUP: &str = "resource.k8s.io";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ResourceClaim {
    status: Status,
}

impl View for ResourceClaim {
    const KIND: Kind = Kind::namespaced(GROUP, "v1", "ResourceClaim", "resourceclaims");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Option<Present>,
    reserved_for: Vec<Consumer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Consumer {
    #[serde(skip_serializing_if = "is_default")]
    api_group: String,
    resource: String,
    name: String,
    uid: String,
}

#[derive(Debug, PartialEq, Deserialize)]
struct ResourceClaimTemplate {}

impl View for ResourceClaimTemplate {
    const KIND: Kind = Kind::namespaced(GROUP, "v1", "ResourceClaimTemplate", "resourceclaimtemplates");
}
