//! The controllers that fit in one file each.

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Scene};
use serde_json::json;

use crate::ephemeral::EphemeralVolumes;
use crate::expander::Expander;
use crate::protection::{
    AttributesClassProtection, ClaimProtection, Protection, Protector, VolumeProtection,
};
use crate::selinux::SeLinuxWarnings;
use crate::testing::*;
use crate::views::{AttributesClass, CsiDriver, Volume};

#[test]
fn a_claim_is_held_by_scheduled_pods_even_finished_ones() {
    let (mut scene, protector) = (Scene::default(), Protector(ClaimProtection));
    let claim = put_claim(&mut scene, "data", "1Gi");
    scene.change(&claim, &deleted_with(&["other", ClaimProtection::FINALIZER]));
    put_user(&mut scene, "unscheduled", "", "data");
    let user = put_user(&mut scene, "user", "a", "data");
    scene.change(&user, &json!({"status": {"phase": "Succeeded"}}));
    let plan = scene.plan(&protector, &claim);
    assert!(plan.is_quiet() && cause(&plan).starts_with("StillInUse"));

    scene.remove(&user);
    let plan = scene.plan(&protector, &claim);
    assert_eq!(plan.actions[0].body()["metadata"]["finalizers"], json!(["other"]));
    assert_eq!(confirmations(&plan), ["pods/default/"]);
}

#[test]
fn a_volume_is_held_by_its_claim_even_if_its_phase_trails() {
    let (mut scene, protector) = (Scene::default(), Protector(VolumeProtection));
    let (claim, volume) = put_bound_pair(&mut scene);
    scene.change(&volume, &deleted_with(&[VolumeProtection::FINALIZER]));
    scene.change(&volume, &json!({"status": {"phase": "Pending"}}));
    assert!(scene.plan(&protector, &volume).is_quiet());
    scene.remove(&claim);
    let plan = scene.plan(&protector, &volume);
    assert_eq!(actions(&plan), ["Update disk"]);
    assert_eq!(confirmations(&plan), ["persistentvolumeclaims/default/data"]);
}

#[test]
fn an_attributes_class_is_held_by_every_field_that_names_it() {
    let protector = Protector(AttributesClassProtection);
    for (side, mention) in [
        (0, json!({"spec": {"volumeAttributesClassName": "fast"}})),
        (0, json!({"status": {"currentVolumeAttributesClassName": "fast"}})),
        (0, json!({"status": {"modifyVolumeStatus": {"targetVolumeAttributesClassName": "fast"}}})),
        (1, json!({"spec": {"volumeAttributesClassName": "fast"}})),
    ] {
        let mut scene = Scene::default();
        let pair: [Key; 2] = put_bound_pair(&mut scene).into();
        let class = scene.put::<AttributesClass>(json!({"metadata": {"name": "fast"}}));
        scene.change(&class, &deleted_with(&[AttributesClassProtection::FINALIZER]));
        assert_eq!(actions(&scene.plan(&protector, &class)), ["Update fast"]);
        scene.change(&pair[side], &mention);
        assert!(scene.plan(&protector, &class).is_quiet(), "{mention}");
    }
}

#[test]
fn an_ephemeral_claim_is_made_whole_and_let_go_once_its_pod_has_shut_down() {
    let (mut scene, protector) = (Scene::default(), Protector(ClaimProtection));
    let volumes = json!([{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {"new": 1}}}}]);
    let pod = scene
        .put::<Pod>(json!({"metadata": {"name": "user"}, "spec": {"nodeName": "a", "volumes": volumes}}));
    assert_eq!(step(&mut scene, &EphemeralVolumes, &pod).actions[0].body()["spec"], json!({"new": 1}));
    assert!(scene.plan(&EphemeralVolumes, &pod).is_quiet());

    let claim = Key::of::<Claim>("default", "user-v");
    scene.change(&claim, &deleted_with(&[ClaimProtection::FINALIZER]));
    scene.change(&pod, &deleted_with(&["foregroundDeletion"]));
    assert!(scene.plan(&protector, &claim).is_quiet());
    scene.change(&pod, &json!({"metadata": {"deletionGracePeriodSeconds": 0}}));
    assert_eq!(actions(&scene.plan(&protector, &claim)), ["Update user-v"]);
    scene.remove(&claim);
    assert!(scene.plan(&EphemeralVolumes, &pod).is_quiet());
}

#[test]
fn a_claim_that_waits_to_grow_says_for_whom() {
    let mut scene = Scene::default();
    let (claim, _) = put_bound_pair(&mut scene);
    assert!(scene.plan(&Expander, &claim).events.is_empty());
    scene.change(&claim, &json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    let plan = scene.plan(&Expander, &claim);
    assert!(plan.is_quiet());
    assert_eq!(cause(&plan), "AwaitingResize: it holds 1Gi of 2Gi: driver has not grown it");
}

#[test]
fn labels_conflict_only_where_the_driver_mounts_with_them() {
    let (mut scene, disk) = (Scene::default(), Key::of::<Volume>("", "kubernetes.io/csi/driver^disk"));
    put_bound_pair(&mut scene);
    for name in ["c1", "c2"] {
        let pod = put_user(&mut scene, name, "a", "data");
        scene.change(
            &pod,
            &json!({"spec": {
                "securityContext": {"seLinuxOptions": {"level": format!("s0:{name}")}},
                "containers": [{"volumeMounts": [{"name": "v"}]}],
            }}),
        );
    }
    assert!(scene.plan(&SeLinuxWarnings, &disk).events.is_empty());
    scene.put::<CsiDriver>(json!({"metadata": {"name": "driver"}, "spec": {"seLinuxMount": true}}));
    assert_eq!(reasons(&scene.plan(&SeLinuxWarnings, &disk)), ["SELinuxLabelConflict"; 2]);
}
