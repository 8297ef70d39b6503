use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Scene};
use serde_json::json;

use super::*;
use crate::testing::*;

const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

fn put_pod(scene: &mut Scene, name: &str) -> Key {
    let entries = json!([{"name": "gpu", "resourceClaimTemplateName": "template"}]);
    scene
        .put::<Pod>(json!({"metadata": {"name": name}, "spec": {"nodeName": "a", "resourceClaims": entries}}))
}

fn put_allocated(scene: &mut Scene, pods: &[&str]) -> Key {
    let consumer = |name: &&str| json!({"resource": "pods", "name": name, "uid": format!("uid-{name}")});
    let status = json!({"allocation": {}, "reservedFor": pods.iter().map(consumer).collect::<Vec<_>>()});
    scene.put::<ResourceClaim>(
        json!({"metadata": {"name": "gpu", "finalizers": [FINALIZER]}, "status": status}),
    )
}

#[test]
fn a_claim_is_made_once_and_goes_when_its_pod_has_finished() {
    let mut scene = Scene::default();
    let pod = put_pod(&mut scene, "user");
    assert!(cause(&scene.plan(&PodClaims, &pod)).starts_with("ResourceClaimTemplateMissing"));
    scene.put::<ResourceClaimTemplate>(
        json!({"metadata": {"name": "template"}, "spec": {"spec": {"new": 1}}}),
    );
    let mut plan = step(&mut scene, &PodClaims, &pod);
    assert_eq!(plan.actions[0].body()["spec"], json!({"new": 1}));
    let claim = plan.actions.remove(0).target;
    assert_eq!(actions(&step(&mut scene, &PodClaims, &pod)), ["Patch user/status"]);
    assert!(scene.plan(&PodClaims, &pod).is_quiet() && scene.plan(&Reservations, &claim).is_quiet());

    scene.change(&pod, &json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(actions(&step(&mut scene, &Reservations, &claim)), ["Delete user-gpu-"]);
    assert!(scene.plan(&PodClaims, &pod).is_quiet());
}

#[test]
fn devices_are_freed_after_the_last_pod_is_confirmed_gone() {
    let mut scene = Scene::default();
    let (claim, pod) = (put_allocated(&mut scene, &["gone", "leaving"]), put_pod(&mut scene, "leaving"));
    scene.change(&pod, &deleted_with(&[]));
    let plan = step(&mut scene, &Reservations, &claim);
    assert_eq!(confirmations(&plan), ["pods/default/gone"]);
    let staying = json!([{"resource": "pods", "name": "leaving", "uid": "uid-leaving"}]);
    assert_eq!(*plan.actions[0].body(), json!({"status": {"reservedFor": staying}}));

    scene.remove(&pod);
    let freed = json!({"status": {"reservedFor": [], "allocation": null}});
    assert_eq!(*step(&mut scene, &Reservations, &claim).actions[0].body(), freed);
    assert_eq!(actions(&step(&mut scene, &Reservations, &claim)), ["Update gpu"]);
    assert!(scene.plan(&Reservations, &claim).is_quiet());
}

#[test]
fn a_claim_that_the_scheduler_or_a_stranger_is_working_on_is_left_alone() {
    for status in [
        json!({"allocation": null}),
        json!({}),
        json!({"reservedFor": [{"apiGroup": "example.com", "resource": "widgets", "name": "w", "uid": "w"}]}),
    ] {
        let mut scene = Scene::default();
        let claim = put_allocated(&mut scene, &[]);
        scene.change(&claim, &json!({"status": status}));
        assert!(scene.plan(&Reservations, &claim).is_quiet(), "{status}");
    }
}

#[test]
fn a_long_name_keeps_some_of_both_parts() {
    let prefix = pod::name_prefix(&"p".repeat(200), &"e".repeat(60));
    assert_eq!(prefix, format!("{}-{}", "p".repeat(43), "e".repeat(13)));
}
