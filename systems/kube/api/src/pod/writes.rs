//! Creates and deletes a workload's pods, with the Events that go with that.

use evenkeel_model::{Object, Plan, Stored};
use serde_json::Value;

use super::Pod;

pub fn create_pods(plan: &mut Plan, owner: &dyn Stored, prefix: &str, count: u32, body: Value) {
    plan.create_generated::<Pod>(&owner.meta().namespace, prefix, count, body)
        .event_naming(owner, "SuccessfulCreate", "Created pod: ")
        .failure_event(owner, "FailedCreate", "Error creating: ");
}

pub fn delete_pod(plan: &mut Plan, owner: &dyn Stored, pod: &Object<Pod>) {
    plan.delete(pod).event_naming(owner, "SuccessfulDelete", "Deleted pod: ").failure_event(
        owner,
        "FailedDelete",
        "Error deleting: ",
    );
}
