use std::collections::BTreeMap;

use clap::{Args, FromArgMatches};
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Scene};

use super::*;
use crate::testing::*;
use crate::views::StorageClass;

const CLAIMS: Claims = Claims { provisions: true };

fn recycler(arguments: &[&str]) -> Result<Recycler, evenkeel_kube_api::flags::FlagError> {
    let command = RecyclerFlags::augment_args(clap::Command::new("test").no_binary_name(true));
    Recycler::new(&RecyclerFlags::from_arg_matches(&command.get_matches_from(arguments)).unwrap())
}

fn volumes() -> Volumes {
    Volumes { recycler: recycler(&[]).unwrap() }
}

/// A released NFS volume that is to be recycled, and the key of its pod.
fn put_recyclable(scene: &mut Scene) -> (Key, Key) {
    let (claim, volume) = put_bound_pair(scene);
    scene.remove(&claim);
    let nfs = json!({"server": "localhost", "path": "/a"});
    let spec = json!({"persistentVolumeReclaimPolicy": "Recycle", "csi": null, "nfs": nfs});
    scene.change(&volume, &json!({"spec": spec, "status": {"phase": "Released"}}));
    (volume, Key::of::<Pod>("default", "recycler-for-disk"))
}

#[test]
fn a_bind_is_four_writes_each_planned_from_what_is_stored() {
    let mut scene = Scene::default();
    let (claim, volume) = (put_claim(&mut scene, "data", "1Gi"), put_volume(&mut scene, "disk", "2Gi"));
    let plans = ["Update disk", "Update disk/status", "Update data", "Update data/status"].map(|expected| {
        assert!(scene.plan(&volumes(), &volume).is_quiet());
        let plan = step(&mut scene, &CLAIMS, &claim);
        assert_eq!(actions(&plan), [expected]);
        plan
    });
    assert_eq!(confirmations(&plans[0]), ["persistentvolumeclaims/default/data"]);
    assert_eq!(plans[3].actions[0].body()["status"]["capacity"]["storage"], "2Gi");
    assert!(scene.plan(&CLAIMS, &claim).is_quiet());
}

#[test]
fn a_reserved_volume_wins_and_then_the_smallest_that_fits() {
    let mut scene = Scene::default();
    let claim = put_claim(&mut scene, "data", "2Gi");
    put_volume(&mut scene, "tiny", "1Gi");
    put_volume(&mut scene, "fitting", "3Gi");
    for (name, flaw) in [
        ("deleting", deleted_with(&[])),
        ("released", json!({"status": {"phase": "Released"}})),
        ("block", json!({"spec": {"volumeMode": "Block"}})),
        ("classy", json!({"spec": {"storageClassName": "gold"}})),
        ("attributed", json!({"spec": {"volumeAttributesClassName": "fast"}})),
        ("read-only", json!({"spec": {"accessModes": ["ReadOnlyMany"]}})),
        ("namesakes", json!({"spec": {"claimRef": {"namespace": "default", "name": "data", "uid": "old"}}})),
    ] {
        let volume = put_volume(&mut scene, name, "2Gi");
        scene.change(&volume, &flaw);
    }
    let large = put_volume(&mut scene, "large", "9Gi");
    assert_eq!(actions(&scene.plan(&CLAIMS, &claim)), ["Update fitting"]);

    scene.change(&large, &json!({"spec": {"claimRef": {"namespace": "default", "name": "data"}}}));
    let plan = scene.plan(&CLAIMS, &claim);
    assert_eq!(actions(&plan), ["Update large"]);
    assert!(plan.actions[0].body()["metadata"].is_null(), "the user bound this side");
}

#[test]
fn a_class_that_delays_binding_is_not_overtaken() {
    let mut scene = Scene::default();
    let keys = [put_claim(&mut scene, "data", "1Gi"), put_volume(&mut scene, "disk", "1Gi")];
    keys.iter().for_each(|key| scene.change(key, &json!({"spec": {"storageClassName": "local"}})));
    assert!(confirmations(&scene.plan(&CLAIMS, &keys[0])).contains(&"storageclasses//local".into()));

    scene.put::<StorageClass>(
        json!({"metadata": {"name": "local"}, "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    put_user(&mut scene, "pinned", "node", "data");
    let plan = scene.plan(&CLAIMS, &keys[0]);
    assert!(plan.is_quiet());
    assert!(cause(&plan).starts_with("ConsumerNotScheduled"), "{plan:?}");
}

#[test]
fn a_claim_without_a_volume_names_the_nearest_and_takes_the_newest_default() {
    let mut scene = Scene::default();
    let claim = put_claim(&mut scene, "data", "2Gi");
    put_volume(&mut scene, "tiny", "1Gi");
    assert!(cause(&scene.plan(&CLAIMS, &claim)).ends_with("tiny, holds 1Gi, less than 2Gi"));
    for (name, year) in [("a", 2021), ("b", 2022), ("c", 2022)] {
        scene.put::<StorageClass>(json!({"provisioner": "driver", "metadata": {
            "name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
            "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
        }}));
    }
    assert_eq!(step(&mut scene, &CLAIMS, &claim).actions[0].body()["spec"]["storageClassName"], "b");
    assert!(scene.plan(&Claims { provisions: false }, &claim).is_quiet());
    assert_eq!(actions(&scene.plan(&CLAIMS, &claim)), ["Update data"]);
}

#[test]
fn releasing_a_volume_and_losing_a_claim_need_a_live_read() {
    let mut scene = Scene::default();
    let (claim, volume) = put_bound_pair(&mut scene);
    scene.change(&claim, &json!({"metadata": {"uid": "namesake"}}));
    let plan = step(&mut scene, &volumes(), &volume);
    assert_eq!(plan.actions[0].body()["status"]["phase"], "Released");
    assert_eq!(confirmations(&plan), ["persistentvolumeclaims/default/data"]);
    assert!(scene.plan(&volumes(), &volume).is_quiet());

    scene.remove(&volume);
    let plan = scene.plan(&CLAIMS, &claim);
    assert_eq!(plan.actions[0].body()["status"]["phase"], "Lost");
    assert_eq!(confirmations(&plan), ["persistentvolumes//disk"]);
}

#[test]
fn a_recycled_volume_is_offered_only_once_its_pod_has_gone() {
    let mut scene = Scene::default();
    let (volume, pod) = put_recyclable(&mut scene);
    let user = put_user(&mut scene, "user", "node", "data");
    assert!(scene.plan(&volumes(), &volume).is_quiet());
    scene.remove(&user);
    let plan = step(&mut scene, &volumes(), &volume);
    assert_eq!(actions(&plan), ["Create recycler-for-disk"]);
    assert_eq!(
        confirmations(&plan),
        ["persistentvolumes//disk", "pods/default/", "persistentvolumeclaims/default/data"]
    );
    assert!(scene.plan(&volumes(), &volume).is_quiet());
    scene.change(&pod, &json!({"status": {"phase": "Succeeded"}}));
    for expected in ["Update disk", "Delete recycler-for-disk", "Update disk/status"] {
        assert_eq!(actions(&step(&mut scene, &volumes(), &volume)), [expected]);
    }
}

#[test]
fn a_recycler_pod_goes_when_it_is_stale_or_unwanted() {
    for change in [
        json!({"spec": {"claimRef": {"uid": "a later claim"}}}),
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
    ] {
        let mut scene = Scene::default();
        let (volume, pod) = put_recyclable(&mut scene);
        step(&mut scene, &volumes(), &volume);
        scene.change(&pod, &json!({"status": {"phase": "Succeeded"}}));
        scene.change(&volume, &change);
        assert_eq!(actions(&scene.plan(&volumes(), &volume)), ["Delete recycler-for-disk"]);
    }
}

#[test]
fn a_failed_recycling_is_tried_again_after_a_pause() {
    let mut scene = Scene::default();
    let (volume, pod) = put_recyclable(&mut scene);
    step(&mut scene, &volumes(), &volume);
    scene.change(&pod, &json!({"status": {"phase": "Failed"}}));
    assert_eq!(
        actions(&step(&mut scene, &volumes(), &volume)),
        ["Update disk/status", "Delete recycler-for-disk"]
    );
    assert!(scene.plan(&volumes(), &volume).is_quiet());
    scene.now = scene.now.plus_seconds(15);
    assert_eq!(actions(&scene.plan(&volumes(), &volume)), ["Create recycler-for-disk"]);
}

#[test]
fn an_unusable_template_names_its_flag() {
    for path in ["/nonexistent/pod.yaml", "/dev/null"] {
        let error = recycler(&["--pv-recycler-pod-template-filepath-nfs", path]).err().unwrap().0;
        assert!(error.starts_with(&format!("--pv-recycler-pod-template-filepath-nfs: {path}: ")), "{error}");
    }
}

#[test]
fn in_any_order_of_steps_each_volume_gets_one_claim() {
    let (mut random, volume_planner) = (fastrand::Rng::with_seed(1), volumes());
    for _ in 0..10 {
        let mut scene = Scene::default();
        let claims = ["a", "b", "c", "d"].map(|name| put_claim(&mut scene, name, "1Gi"));
        let free = ["x", "y", "z"].map(|name| put_volume(&mut scene, name, "1Gi"));
        let (mut claim_of, mut bound) = (BTreeMap::new(), 0);
        for _ in 0..80 {
            assert!(scene.plan(&volume_planner, &free[random.usize(..3)]).is_quiet());
            let claim = &claims[random.usize(..4)];
            for write in step(&mut scene, &CLAIMS, claim).actions {
                let spec = &write.body()["spec"];
                if spec["claimRef"].is_object() {
                    assert_eq!(claim_of.insert(write.target.name.clone(), claim), None);
                } else if let Some(volume) = spec["volumeName"].as_str() {
                    assert_eq!(claim_of[volume], claim);
                    bound += 1;
                }
            }
        }
        assert_eq!(bound, 3);
    }
}
