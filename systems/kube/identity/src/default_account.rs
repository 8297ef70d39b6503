//! Gives each namespace the ServiceAccount `default`.

use evenkeel_kube_api::namespace::Namespace;
use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Controller, Identity, Key, Plan, Source, Trigger, World};
use serde_json::json;

pub struct DefaultAccount;

impl Controller for DefaultAccount {
    fn identity(&self) -> Identity {
        Identity::new("serviceaccount-controller")
            .account("service-account-controller")
            .queue("serviceaccount")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Namespace>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<ServiceAccount>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if is_active(world, key) && world.get::<ServiceAccount>(&key.name, "default").is_none() {
            plan.create::<ServiceAccount>(&key.name, "default", json!({}));
        }
    }
}

/// Whether the namespace takes new objects.
pub fn is_active(world: &World, namespace: &Key) -> bool {
    world.at::<Namespace>(namespace).is_some_and(|it| it.status.phase == "Active" && !it.meta.is_deleting())
}
