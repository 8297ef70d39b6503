use evenkeel_model::Verb;

use super::*;
use crate::fixtures::*;

#[test]
fn order_versions_and_a_missing_signature_cause_no_write() {
    let (mut scene, key) = web();
    add_pod(&mut scene, 1, true);
    add_pod(&mut scene, 2, true);
    let mut body = scene.plan(&EndpointsController, &key).actions[0].body().clone();
    let addresses = body["subsets"][0]["addresses"].as_array_mut().unwrap();
    addresses.reverse();
    addresses[0]["targetRef"]["resourceVersion"] = "7".into();
    body["metadata"] = json!({"name": "web"});
    scene.put::<Endpoints>(body);
    assert!(scene.plan(&EndpointsController, &key).is_quiet());
}

#[test]
fn only_an_addition_in_the_middle_of_a_change_may_wait() {
    let (mut scene, key) = web();
    add_pod(&mut scene, 1, false);
    add_pod(&mut scene, 2, false);
    add_pod(&mut scene, 3, false);
    settle(&mut scene, &EndpointsController, &key);
    let mut pace_of = |pod, ready| {
        add_pod(&mut scene, pod, ready);
        let write = settle(&mut scene, &EndpointsController, &key).actions.remove(0);
        (write.urgency, write.mergeable)
    };
    assert_eq!(pace_of(1, true), (Urgency::Announcement, false), "the first");
    assert_eq!(pace_of(2, true), (Urgency::Announcement, true));
    assert_eq!(pace_of(3, true), (Urgency::Announcement, false), "the last");
    assert_eq!(pace_of(3, false), (Urgency::Withdrawal, false));
}

#[test]
fn ready_addresses_are_kept_first_when_over_capacity() {
    let (mut scene, key) = web();
    let pods: Vec<_> = (0..1002).map(|number| add_pod(&mut scene, number, number >= 10)).collect();
    let plan = settle(&mut scene, &EndpointsController, &key);
    let body = plan.actions[0].body();
    assert_eq!(body["metadata"]["annotations"][OVER_CAPACITY], "truncated");
    assert_eq!(counts(&serde_json::from_value::<Vec<Subset>>(body["subsets"].clone()).unwrap()), (992, 8));
    pods[..2].iter().for_each(|pod| scene.remove(pod));
    let plan = settle(&mut scene, &EndpointsController, &key);
    assert_eq!(plan.actions[0].body()["metadata"]["annotations"].get(OVER_CAPACITY), Some(&json!(null)));
}

#[test]
fn only_our_endpoints_follow_their_service() {
    let (mut scene, key) = web();
    settle(&mut scene, &EndpointsController, &key);
    scene.remove(&key);
    let plan = scene.plan(&EndpointsController, &key);
    assert_eq!((verbs(&plan), plan.confirmations.len()), (vec![Verb::Delete], 1));
    scene.put::<Endpoints>(json!({"metadata": {"name": "web"}}));
    assert!(scene.plan(&EndpointsController, &key).is_quiet());
}
