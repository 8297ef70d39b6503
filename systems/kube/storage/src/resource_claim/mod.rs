//! ResourceClaims: made from templates for pods, and given back when the pods have done.

mod pod;
mod reservations;
#[cfg(test)]
mod tests;

use evenkeel_kube_api::resource_claim::{Consumer, ResourceClaim};
use evenkeel_model::{Identity, Kind, View};
pub use pod::PodClaims;
pub use reservations::Reservations;
use serde::Deserialize;

const IDENTITY: Identity = Identity::new("resourceclaim-controller")
    .account("resource-claim-controller")
    .component("resource_claim")
    .queue("resource_claim");

#[derive(Debug, PartialEq, Deserialize)]
struct ResourceClaimTemplate {}

impl View for ResourceClaimTemplate {
    const KIND: Kind =
        Kind::namespaced(ResourceClaim::KIND.group, "v1", "ResourceClaimTemplate", "resourceclaimtemplates");
}
