use std::collections::{BTreeMap, BTreeSet};

use evenkeel_model::{Scene, Urgency, Verb};
use serde_json::{Value, json};

use super::*;
use crate::fixtures::*;

const SLICES: SliceController = SliceController { capacity: 4, knows_prefer_same: true };

fn written(plan: &Plan) -> impl Iterator<Item = &Value> {
    plan.actions.iter().filter_map(|write| write.body()["endpoints"].as_array()).flatten()
}

#[test]
fn one_slice_serves_as_placeholder_and_for_endpoints() {
    let (mut scene, key) = web();
    assert_eq!(verbs(&settle(&mut scene, &SLICES, &key)), [Verb::Create]);
    let pod = add_pod(&mut scene, 1, true);
    assert_eq!(verbs(&settle(&mut scene, &SLICES, &key)), [Verb::Update]);

    scene.change(&pod, &deleted());
    let plan = settle(&mut scene, &SLICES, &key);
    let conditions = json!({"ready": false, "serving": true, "terminating": true});
    assert_eq!(written(&plan).map(|endpoint| &endpoint["conditions"]).collect::<Vec<_>>(), [&conditions]);
    assert_eq!(plan.actions[0].urgency, Urgency::Withdrawal);

    scene.remove(&pod);
    let plan = settle(&mut scene, &SLICES, &key);
    assert_eq!((verbs(&plan), &plan.actions[0].body()["ports"]), (vec![Verb::Update], &json!([])));
    assert_eq!(plan.actions[0].urgency, Urgency::Withdrawal, "proxies were falling back on it");
}

#[test]
fn under_a_local_policy_a_terminating_endpoint_is_withdrawn_at_once() {
    for (policy, urgency) in [("Cluster", Urgency::Announcement), ("Local", Urgency::Withdrawal)] {
        let (mut scene, key) = web();
        scene.change(&key, &json!({"spec": {"externalTrafficPolicy": policy}}));
        add_pod(&mut scene, 1, true);
        let leaving = add_pod(&mut scene, 2, true);
        scene.change(&leaving, &deleted());
        settle(&mut scene, &SLICES, &key);
        scene.remove(&leaving);
        assert_eq!(scene.plan(&SLICES, &key).actions[0].urgency, urgency);
    }
}

#[test]
fn additions_that_fit_no_slice_whole_get_a_new_one() {
    let (mut scene, key) = web();
    let mut add = |numbers: std::ops::Range<usize>| {
        numbers.for_each(|number| drop(add_pod(&mut scene, number, true)));
        verbs(&settle(&mut scene, &SLICES, &key))
    };
    assert_eq!(add(0..7), [Verb::Create, Verb::Create]);
    assert_eq!(add(7..9), [Verb::Create]);
    assert_eq!(add(9..10), [Verb::Update]);
}

/// Every pod is listed once, no slice overflows, and no pod moves to another slice.
#[test]
fn random_churn_keeps_the_packing_sound() {
    struct Census;
    impl Controller for Census {
        fn identity(&self) -> Identity {
            Identity::new("census")
        }
        fn triggers(&self) -> Vec<Trigger> {
            Vec::new()
        }
        fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
            let mut homes = BTreeMap::new();
            for slice in slices_of(world, key, MANAGER) {
                assert!(slice.endpoints.len() <= SLICES.capacity);
                for endpoint in &slice.endpoints {
                    assert_eq!(homes.insert(endpoint.addresses[0].clone(), slice.meta.name.clone()), None);
                }
            }
            plan.remember(homes);
        }
    }
    fastrand::seed(3);
    let ((mut scene, key), mut random) = (web(), fastrand::Rng::with_seed(3));
    let (mut pods, mut before) = (BTreeSet::new(), BTreeMap::<String, String>::new());
    for _ in 0..80 {
        for _ in 0..random.usize(1..6) {
            let number = random.usize(0..20);
            let pod = add_pod(&mut scene, number, random.bool());
            pods.insert(pod_ip(number));
            if random.bool() {
                scene.remove(&pod);
                pods.remove(&pod_ip(number));
            }
        }
        settle(&mut scene, &SLICES, &key);
        let memory = scene.plan(&Census, &key).memory.unwrap();
        let homes: &BTreeMap<String, String> = memory.downcast_ref().unwrap();
        assert!(homes.keys().eq(&pods));
        assert!(homes.iter().all(|(pod, home)| before.get(pod).is_none_or(|old| old == home)));
        before.clone_from(homes);
    }
}

#[test]
fn hints_follow_the_traffic_distribution() {
    let (mut scene, key) = web();
    add_pod(&mut scene, 1, true);
    add_pod(&mut scene, 2, false);
    for (distribution, expected) in [
        (json!("PreferClose"), json!({"forZones": [{"name": "a"}]})),
        (json!("PreferSameNode"), json!({"forZones": [{"name": "a"}], "forNodes": [{"name": "a"}]})),
        (Value::Null, Value::Null),
    ] {
        scene.change(&key, &json!({"spec": {"trafficDistribution": distribution}}));
        let plan = settle(&mut scene, &SLICES, &key);
        assert_eq!(
            written(&plan).map(|endpoint| &endpoint["hints"]).collect::<Vec<_>>(),
            [&expected, &Value::Null]
        );
    }
}

#[test]
fn automatic_hints_share_endpoints_between_zones_when_there_are_enough() {
    let (mut scene, key) = web();
    scene
        .change(&key, &json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}}));
    (0..4).for_each(|number| drop(add_pod(&mut scene, number, true)));
    let plan = settle(&mut scene, &SLICES, &key);
    assert!(written(&plan).all(|endpoint| endpoint["hints"].is_null()));
    assert!(plan.events[0].message.contains("overload threshold (4 endpoints, 3 zones)"));

    (4..6).for_each(|number| drop(add_pod(&mut scene, number, true)));
    let plan = settle(&mut scene, &SLICES, &key);
    let mut zones: Vec<_> =
        written(&plan).filter_map(|each| each["hints"]["forZones"][0]["name"].as_str()).collect();
    zones.sort_unstable();
    assert_eq!(zones, ["a", "a", "b", "b", "c", "c"]);
}

#[test]
fn a_service_without_ready_endpoints_says_why() {
    let (mut scene, key) = web();
    let said = |scene: &mut Scene| format!("{:?}", scene.plan(&SLICES, &key).waits);
    let pod = add_pod(&mut scene, 1, true);
    assert_eq!(said(&mut scene), "[]");
    scene.change(&pod, &json!({"metadata": {"labels": {"app": "wbe"}}}));
    assert!(said(&mut scene).contains("selector app=web (nearest: web-1 has app=wbe)"));
    add_pod(&mut scene, 1, false);
    assert!(said(&mut scene).starts_with("[For"));
    add_pod(&mut scene, 1, true);
    scene.change(&pod, &json!({"spec": {"nodeName": "gone"}}));
    assert!(said(&mut scene).contains("NodeMissing"));
    scene.change(&key, &json!({"spec": {"ports": [{"port": 80, "protocol": "TCP", "targetPort": "http"}]}}));
    assert!(said(&mut scene).contains("NamedPortMissing"));
}
