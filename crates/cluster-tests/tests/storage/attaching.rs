use super::*;

pub fn managed_node(ns: &Namespace, name: &str) -> String {
    let name = global(ns, name);
    let annotations = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    ns.create(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "annotations": annotations}}),
    );
    ns.patch_status("nodes", &name, json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    name
}

pub fn attachments(ns: &Namespace, node: &str) -> Vec<Value> {
    ns.list("volumeattachments", "").into_iter().filter(|it| it["spec"]["nodeName"] == node).collect()
}

fn listed(ns: &Namespace, node: &str) -> Vec<Value> {
    items(&ns.get("nodes", node)["status"]["volumesAttached"]).iter().map(|it| it["name"].clone()).collect()
}

/// Plays the driver's attacher for a pod with one disk, and returns the disk's name.
pub fn attach(ns: &Namespace, pod: &str, node: &str) -> Value {
    prod_until(ns, "pods", pod, || attachments(ns, node).len() == 1);
    assert_eq!(listed(ns, node), [] as [Value; 0]);
    ns.patch_status(
        "volumeattachments",
        name_of(&attachments(ns, node)[0]),
        json!({"status": {"attached": true}}),
    );
    eventually_eq(|| listed(ns, node).len(), 1);
    listed(ns, node).remove(0)
}

pub fn report_in_use(ns: &Namespace, node: &str, disks: Value) {
    ns.patch_status("nodes", node, json!({"status": {"volumesInUse": disks}}));
}

#[test]
fn a_disk_moves_between_nodes_as_under_upstream() {
    STORAGE.differential(|ns| {
        let [a, b, c] = ["a", "b", "c"].map(|name| managed_node(ns, name));
        let state = ns.snapshot(&["nodes", "volumeattachments"]);
        bound_pair(ns, "data", json!({}));
        ns.create(user("first", &a, &["data"]));
        let disk = attach(ns, "first", &a);
        report_in_use(ns, &a, json!([disk]));
        ns.create(user("second", &b, &["data"]));
        let seen = json!([
            told(ns, "first", "SuccessfulAttachVolume"),
            told(ns, "second", "FailedAttachVolume"),
            state.now()
        ]);

        ns.force_delete("pods", "first");
        let holders = || [&a, &b, &c].map(|node| attachments(ns, node).len());
        consistently(secs(2), "a mounted disk stays", || holders() == [1, 0, 0]);
        report_in_use(ns, &a, json!([]));
        attach(ns, "second", &b);
        assert_eq!(holders(), [0, 1, 0]);

        report_in_use(ns, &b, json!([disk]));
        ns.force_delete("pods", "second");
        ns.create(user("third", &c, &["data"]));
        let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
        ns.patch("nodes", &b, json!({"spec": {"taints": taints}}));
        attach(ns, "third", &c);
        assert_eq!(holders(), [0, 0, 1]);
        (seen, state)
    });
}

#[test]
fn what_is_shared_fails_or_needs_no_attaching_matches_upstream() {
    STORAGE.differential(|ns| {
        let [a, b] = ["a", "b"].map(|name| managed_node(ns, name));
        let unmanaged = global(ns, "unmanaged");
        ns.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": unmanaged}}));
        ns.create(driver(ns.name(), json!({"attachRequired": false})));
        bound_pair(ns, "direct", json!({"csi": {"driver": ns.name()}}));
        bound_pair(ns, "nfs", nfs());
        bound_pair(ns, "shared", json!({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}));
        for (name, node) in [("unmanaged", &unmanaged), ("finishing", &a), ("failing", &b)] {
            ns.create(user(name, node, &["direct", "nfs", "shared"]));
        }
        attach(ns, "finishing", &a);
        prod_until(ns, "pods", "failing", || attachments(ns, &b).len() == 1);
        let error = json!({"status": {"attachError": {"message": "no free slot"}}});
        ns.patch_status("volumeattachments", name_of(&attachments(ns, &b)[0]), error);
        let event = told(ns, "failing", "FailedAttachVolume");
        ns.patch_status("pods", "finishing", json!({"status": {"phase": "Succeeded"}}));
        eventually_eq(|| attachments(ns, &a).len(), 0);
        (event, ns.snapshot(&["nodes", "volumeattachments"]))
    });
}

/// Kubelets work out these names for themselves, so they must be upstream's to the letter.
#[test]
fn in_tree_disks_get_upstreams_names() {
    const PLUGINS: [&str; 7] =
        ["aws-ebs", "gce-pd", "azure-disk", "azure-file", "cinder", "vsphere-volume", "portworx-volume"];
    let sources = |id: &str| {
        let uri = format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/{id}");
        // Upstream crashes on an inline vSphere disk that has a storage policy.
        let policy = if id == "inline" { "" } else { "gold" };
        [
            json!({"awsElasticBlockStore": {"volumeID": format!("aws://zone/vol-{id}"), "partition": 1, "fsType": "xfs"}}),
            json!({"gcePersistentDisk": {"pdName": id, "readOnly": true}}),
            json!({"azureDisk": {"diskName": id, "diskURI": uri, "kind": "Managed"}}),
            json!({"azureFile": {"secretName": "azure-storage-account-mine-secret", "shareName": id}}),
            json!({"cinder": {"volumeID": id, "fsType": "ext4"}}),
            json!({"vsphereVolume": {"volumePath": format!("[store] {id}.vmdk"), "storagePolicyName": policy}}),
            json!({"portworxVolume": {"volumeID": id}}),
            json!({"iscsi": {"targetPortal": "127.0.0.1:3260", "iqn": format!("iqn.2020-01.com.example:{id}"), "lun": 1}}),
            json!({"fc": {"targetWWNs": [id, "second"], "lun": 2}}),
        ]
    };
    // The translations are those of 1.34.
    if !has_release(34) {
        return;
    }
    STORAGE.differential(|ns| {
        let node = managed_node(ns, "a");
        let migrated = PLUGINS.map(|plugin| format!("kubernetes.io/{plugin}")).join(",");
        ns.create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "spec": {"drivers": []}, "metadata": {
            "name": node, "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated},
        }}));
        let names: Vec<_> = (0..9).map(|number| format!("v{number}")).collect();
        for (name, source) in names.iter().zip(sources("persistent")) {
            bound_pair(ns, name, merged(json!({"csi": null}), source));
        }
        let zones = json!({"topology.kubernetes.io/zone": "us-west1-a__us-west1-b"});
        ns.patch("pv", &global(ns, "v1"), json!({"metadata": {"labels": zones}}));
        let inline = names.iter().zip(sources("inline")).map(|(name, source)| merged(source, json!({"name": name})));
        ns.create(merged(pod("inline"), json!({"spec": {"nodeName": node, "volumes": inline.collect::<Value>()}})));
        prod_until(ns, "pods", "inline", || attachments(ns, &node).len() == 7 && listed(ns, &node).len() == 2);
        ns.create(user("persistent", &node, &names.iter().map(String::as_str).collect::<Vec<_>>()));
        prod_until(ns, "pods", "persistent", || attachments(ns, &node).len() == 14 && listed(ns, &node).len() == 4);
        ns.snapshot(&["nodes", "volumeattachments"])
    });
}
