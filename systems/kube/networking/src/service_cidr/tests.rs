use evenkeel_model::Scene;

use super::*;
use crate::fixtures::{deleted, settle};

#[test]
fn a_range_stays_while_no_lasting_range_provides_its_addresses() {
    let mut scene = Scene::default();
    let range = |name: &str, cidr: &str| json!({"metadata": {"name": name, "finalizers": [FINALIZER]}, "spec": {"cidrs": [cidr]}});
    let key = scene.put::<ServiceCidr>(range("old", "10.1.0.0/16"));
    let labels = json!({"ipaddress.kubernetes.io/managed-by": ALLOCATOR});
    scene.put_kind(ADDRESSES, json!({"metadata": {"name": "10.1.0.255", "labels": labels}}));
    scene.change(&key, &deleted());
    let plan = settle(&mut scene, &ServiceCidrController, &key);
    assert_eq!(plan.reports[0].body()["status"]["conditions"][0]["reason"], "Terminating");

    scene.put::<ServiceCidr>(range("new", "10.1.0.0/24"));
    assert!(scene.plan(&ServiceCidrController, &key).is_quiet(), "that is its broadcast address");
    let new = scene.put::<ServiceCidr>(range("new", "10.1.0.0/23"));
    let plan = scene.plan(&ServiceCidrController, &key);
    assert_eq!((plan.actions.len(), plan.confirmations.len()), (1, 2));
    scene.change(&new, &deleted());
    assert!(scene.plan(&ServiceCidrController, &key).is_quiet(), "both are going");
}
