//! Drops the reservations of pods that have done, and frees the devices after the last.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Scope, Stored, Trigger, View, World};
use serde_json::json;

use super::{IDENTITY, ResourceClaim};

/// The scheduler adds it just before it allocates.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

/// Tells a claim (by UID) that we have deallocated from one that the scheduler is about to allocate.
struct Deallocated(String);

pub struct Reservations;

fn has_done(pod: &Object<Pod>) -> bool {
    pod.has_finished() || pod.meta.is_deleting() && pod.node_name.is_empty()
}

impl Controller for Reservations {
    fn identity(&self) -> Identity {
        IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<ResourceClaim>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(claim) = world.at::<ResourceClaim>(key) else { return };
        let consumers = &claim.status.reserved_for;
        // Whoever made such a reservation manages the claim.
        if consumers.iter().any(|consumer| !consumer.api_group.is_empty() || consumer.resource != "pods") {
            return explain_deletion(claim, plan);
        }
        let (staying, gone): (Vec<_>, Vec<_>) = consumers.iter().partition(|consumer| {
            let pod = world.get::<Pod>(&key.namespace, &consumer.name);
            pod.is_some_and(|pod| pod.meta.uid == consumer.uid && !has_done(pod))
        });
        let protected = claim.meta.has_finalizer(FINALIZER);
        let released = protected && staying.is_empty() && (!gone.is_empty() || claim.meta.is_deleting());
        let deallocates = released && claim.status.allocation.is_some();
        if deallocates || !gone.is_empty() {
            gone.iter().for_each(|it| plan.confirm::<Pod>(Scope::object(&key.namespace, &it.name)));
            let mut status = json!({"reservedFor": staying});
            if deallocates {
                status["allocation"] = json!(null);
                plan.remember(Deallocated(claim.meta.uid.clone()));
            }
            plan.update(claim, json!({"status": status})).status();
        } else if !staying.is_empty() {
            explain_deletion(claim, plan);
        } else if released || protected && was_deallocated(world, claim) {
            plan.remember(Deallocated(claim.meta.uid.clone()));
            plan.update(claim, Plan::without_finalizer(claim, FINALIZER));
        } else if !claim.meta.is_deleting() {
            delete_if_outlived(world, claim, plan);
        }
    }
}

fn was_deallocated(world: &World, claim: &Object<ResourceClaim>) -> bool {
    claim.status.allocation.is_none()
        && world.memory::<Deallocated>().is_some_and(|it| it.0 == claim.meta.uid)
}

/// A claim whose pod is gone altogether is left to the garbage collector.
fn delete_if_outlived(world: &World, claim: &Object<ResourceClaim>, plan: &mut Plan) {
    if let Some(owner) = claim.meta.controller().filter(|owner| owner.is(Pod::KIND))
        && let Some(pod) = world.get::<Pod>(&claim.meta.namespace, &owner.name)
        && (pod.meta.uid != owner.uid || has_done(pod))
    {
        plan.confirm_object(pod);
        plan.delete(claim).if_unchanged();
    }
}

fn explain_deletion(claim: &Object<ResourceClaim>, plan: &mut Plan) {
    if let Some(consumer) = claim.status.reserved_for.first().filter(|_| claim.meta.is_deleting()) {
        let message =
            format!("it is being deleted, but is reserved for {}/{}", consumer.resource, consumer.name);
        plan.blocked("StillInUse", claim.key(), message, "It goes once that has finished or is deleted.");
    }
}
