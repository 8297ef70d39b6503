use std::collections::BTreeSet;

use evenkeel_model::{Key, Scene, Verb};

use super::*;
use crate::testing::*;
use crate::views::{Attachment, CsiSource, Volume};

const DISK: &str = "kubernetes.io/csi/driver^disk";
const NODES: NodeVolumes = NodeVolumes { forces_on_timeout: true };

fn disk() -> Key {
    Key::of::<Volume>("", DISK)
}

fn attachment(node: &str) -> Key {
    Key::of::<Attachment>("", &CsiSource::from_disk_name(DISK).unwrap().attachment_name(node))
}

fn put_node(scene: &mut Scene, name: &str) -> Key {
    let annotations = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    scene.put::<Node>(json!({"metadata": {"name": name, "annotations": annotations}, "status": status}))
}

/// The disk is attached to node `a` and mounted there, and its pod has gone.
fn left_mounted() -> (Scene, Key) {
    let mut scene = Scene::default();
    put_bound_pair(&mut scene);
    let (node, pod) = (put_node(&mut scene, "a"), put_user(&mut scene, "user", "a", "data"));
    step(&mut scene, &Attacher, &disk());
    assert!(scene.plan(&NODES, &node).is_quiet(), "the driver has not attached it yet");
    scene.change(&attachment("a"), &json!({"status": {"attached": true}}));
    assert_eq!(actions(&step(&mut scene, &NODES, &node)), ["Patch a/status"]);
    scene.change(&node, &json!({"status": {"volumesInUse": [DISK]}}));
    scene.remove(&pod);
    assert!(scene.plan(&NODES, &node).is_quiet());
    (scene, node)
}

fn detaching() -> [String; 2] {
    ["Patch a/status".to_owned(), format!("Delete {}", attachment("a").name)]
}

fn unready() -> serde_json::Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
}

#[test]
fn a_ready_node_keeps_a_disk_until_it_has_unmounted_it() {
    let (mut scene, node) = left_mounted();
    scene.now = scene.now.plus_seconds(3600);
    assert!(scene.plan(&NODES, &node).is_quiet());
    scene.change(&node, &json!({"status": {"volumesInUse": null}}));
    let plan = scene.plan(&NODES, &node);
    assert_eq!(actions(&plan), detaching());
    assert!(plan.actions[0].pins_version);
    assert_eq!(confirmations(&plan), ["nodes//a"]);
    assert!(cause(&left_mounted().0.plan(&AttachWaits, &attachment("a"))).starts_with("StillMounted"));
}

#[test]
fn an_unready_node_loses_a_disk_after_six_minutes_unless_that_is_turned_off() {
    let (mut scene, node) = left_mounted();
    scene.change(&node, &unready());
    scene.now = scene.now.plus_seconds(359);
    let plan = scene.plan(&NODES, &node);
    assert!(plan.is_quiet());
    scene.now = plan.wake.unwrap();
    assert!(scene.plan(&NodeVolumes { forces_on_timeout: false }, &node).is_quiet());
    let plan = scene.plan(&NODES, &node);
    assert_eq!(actions(&plan), detaching());
    assert_eq!(confirmations(&plan), ["pods/default/", "nodes//a"]);
    scene.memory = None;
    assert!(scene.plan(&NODES, &node).is_quiet(), "a new leader waits anew");
}

#[test]
fn a_new_leader_takes_a_deleted_nodes_disks_for_mounted() {
    let (mut scene, node) = left_mounted();
    scene.remove(&node);
    scene.memory = None;
    assert!(scene.plan(&NODES, &node).is_quiet());
}

#[test]
fn deleting_a_node_unmounts_nothing() {
    let (mut scene, node) = left_mounted();
    scene.remove(&node);
    assert!(scene.plan(&NODES, &node).is_quiet());
    scene.now = scene.now.plus_seconds(360);
    assert_eq!(actions(&scene.plan(&NODES, &node)), detaching()[1..]);
}

#[test]
fn a_pod_with_a_lost_claim_stops_the_timeout_but_not_the_out_of_service_taint() {
    let (mut scene, node) = left_mounted();
    put_user(&mut scene, "other", "a", "lost");
    scene.change(&node, &unready());
    scene.now = scene.now.plus_seconds(3600);
    assert!(scene.plan(&NODES, &node).is_quiet());
    scene.change(&node, &json!({"spec": {"taints": [{"key": "node.kubernetes.io/out-of-service"}]}}));
    assert_eq!(actions(&scene.plan(&NODES, &node)), detaching());
}

#[test]
fn a_flex_volume_does_not_stop_the_timeout() {
    let (mut scene, node) = left_mounted();
    let spec = json!({"nodeName": "a", "volumes": [{"name": "v", "flexVolume": {"driver": "socket"}}]});
    scene.put::<Pod>(json!({"metadata": {"name": "daemon"}, "spec": spec}));
    scene.change(&node, &unready());
    scene.now = scene.now.plus_seconds(360);
    assert_eq!(actions(&scene.plan(&NODES, &node)), detaching());
}

#[test]
fn an_exclusive_disk_goes_to_no_second_node_even_one_that_lists_it() {
    let (mut scene, _) = left_mounted();
    let (other, pod) = (put_node(&mut scene, "b"), put_user(&mut scene, "next", "b", "data"));
    assert_eq!(reasons(&scene.plan(&AttachWaits, &pod)), ["FailedAttachVolume"]);
    scene.change(&other, &json!({"status": {"volumesAttached": [{"name": DISK}]}}));
    assert!(scene.plan(&Attacher, &disk()).is_quiet());
    scene.change(&Key::of::<Volume>("", "disk"), &json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    assert_eq!(actions(&scene.plan(&Attacher, &disk())), [format!("Create {}", attachment("b").name)]);
}

#[test]
fn what_others_attached_is_left_alone() {
    let mut scene = Scene::default();
    put_bound_pair(&mut scene);
    let node = put_node(&mut scene, "a");
    scene.change(&node, &json!({"status": {"volumesAttached": [{"name": "example.com/flex/x"}]}}));
    let spec = json!({"attacher": "driver", "nodeName": "a", "source": {"persistentVolumeName": "disk"}});
    scene.put::<Attachment>(json!({"metadata": {"name": "by-hand"}, "spec": spec}));
    assert!(scene.plan(&NODES, &node).is_quiet());
}

#[test]
fn as_pods_come_and_go_a_disk_is_never_on_two_nodes_nor_pulled_while_mounted() {
    let (mut scene, mut random) = (Scene::default(), fastrand::Rng::with_seed(1));
    put_bound_pair(&mut scene);
    let nodes = ["a", "b"].map(|name| put_node(&mut scene, name));
    let (mut attachments, mut listed, mut mounted) = (BTreeSet::new(), [false; 2], [false; 2]);
    let (mut wanted, mut mounts) = ([false; 2], 0);
    for _ in 0..3000 {
        let index = random.usize(..2);
        let (node, name) = (&nodes[index], &nodes[index].name);
        let mut writes = Vec::new();
        match random.u8(..9) {
            0 if wanted[index] => {
                scene.remove(&Key::of::<Pod>("default", name));
                wanted[index] = false;
            }
            0 => {
                put_user(&mut scene, name, name, "data");
                wanted[index] = true;
            }
            1 | 2 => {
                let needed = wanted[index] && listed[index];
                mounts += usize::from(needed && !mounted[index]);
                mounted[index] = needed;
                scene.change(node, &json!({"status": {"volumesInUse": needed.then_some([DISK])}}));
            }
            3 | 4 if attachments.contains(&attachment(name).name) => {
                scene.change(&attachment(name), &json!({"status": {"attached": true}}));
            }
            5 | 6 => writes = step(&mut scene, &NODES, node).actions,
            _ => writes = step(&mut scene, &Attacher, &disk()).actions,
        }
        for write in writes {
            match write.verb() {
                Verb::Create => assert!(attachments.insert(write.target.name)),
                Verb::Delete => assert!(attachments.remove(&write.target.name) && !mounted[index]),
                _ => listed[index] = write.body()["status"]["volumesAttached"].is_array(),
            }
        }
        assert!(attachments.len() <= 1 && listed != [true; 2]);
    }
    assert!(mounts > 10, "{mounts}");
}
