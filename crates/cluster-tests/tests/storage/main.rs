//! Volumes, claims, attachments and resource claims. The tests play the kubelets and CSI drivers.

mod attaching;
mod binding;
mod claims;
mod devices;
mod races;
mod reclaiming;

use evenkeel_harness::*;

const DRIVER: &str = "disks.example.com";

/// Nodes here send no heartbeats, so the controllers that would notice are off.
static STORAGE: Setup = Setup::new().nodes(0).flags(&[
    "--controllers=*,-nodelifecycle,-podgc,-ttl",
    "--pvclaimbinder-sync-period=2s",
    concat!(
        "--pv-recycler-pod-template-filepath-nfs=",
        env!("CARGO_MANIFEST_DIR"),
        "/tests/storage/recycler.yaml"
    ),
]);

/// Whether the servers are of this release or later. Says so if they are not.
fn has_release(minor: u32) -> bool {
    let has = STORAGE.shared(Manager::Evenkeel).minor_version() >= minor;
    if !has {
        eprintln!("skipped: this needs Kubernetes 1.{minor}");
    }
    has
}

/// A name for a cluster-scoped object.
fn global(ns: &Namespace, name: &str) -> String {
    format!("{}-{name}", ns.name())
}

/// Volumes and claims are of a class named after the namespace, which keeps the tests apart.
fn volume(ns: &Namespace, name: &str, spec: Value) -> Value {
    let name = global(ns, name);
    let usual = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": ns.name(),
        "csi": {"driver": DRIVER, "volumeHandle": name},
    });
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": merged(usual, spec)})
}

fn claim(ns: &Namespace, name: &str, spec: Value) -> Value {
    let usual =
        merged(json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ns.name()}), asking("1Gi"));
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": merged(usual, spec)})
}

fn asking(size: &str) -> Value {
    json!({"resources": {"requests": {"storage": size}}})
}

fn class(name: &str, provisioner: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": provisioner})
}

fn driver(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": name}, "spec": spec})
}

fn nfs() -> Value {
    json!({"csi": null, "nfs": {"server": "127.0.0.1", "path": "/export"}})
}

/// Makes a claim and a volume of this name, and waits until they are bound.
fn bound_pair(ns: &Namespace, name: &str, volume_spec: Value) {
    let holder = json!({"claimRef": {"namespace": ns.name(), "name": name}});
    ns.create(volume(ns, name, merged(volume_spec, holder)));
    await_phase(ns, "pv", &global(ns, name), "Available");
    ns.create(claim(ns, name, json!({"volumeName": global(ns, name)})));
    await_phase(ns, "pvc", name, "Bound");
}

/// A pod that mounts each of the claims. Without a node it stays unscheduled.
fn user(name: &str, node: &str, claims: &[&str]) -> Value {
    let volumes =
        claims.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let mut user = merged(
        pod(name),
        json!({"spec": {"nodeName": node, "schedulerName": "none", "volumes": volumes.collect::<Value>()}}),
    );
    user["spec"]["containers"][0]["volumeMounts"] =
        claims.iter().map(|name| json!({"name": name, "mountPath": format!("/{name}")})).collect();
    user
}

#[track_caller]
fn await_phase(api: &Api, resource: &str, name: &str, phase: &str) -> Value {
    api.wait_for(resource, name, |object| object["status"]["phase"] == phase)
}

/// Waits for an Event, and returns what both managers must agree on.
#[track_caller]
fn told(api: &Api, name: &str, reason: &str) -> Value {
    let event = api.wait_for_event(name, reason);
    json!([name, reason, event["type"], event["message"], event["source"]["component"]])
}

/// Upstream reads each kind from a cache of its own, and where one trails, it may not look again
/// for minutes. This keeps changing an object until it has.
#[track_caller]
fn prod_until(ns: &Namespace, resource: &str, name: &str, mut holds: impl FnMut() -> bool) {
    let mut count = 0;
    eventually(&format!("the manager acts on {resource}/{name}"), || {
        count += 1;
        if ns.is_upstream() && count > 5 {
            ns.patch(resource, name, json!({"metadata": {"annotations": {"prod": count.to_string()}}}));
        }
        holds()
    });
    ns.patch(resource, name, json!({"metadata": {"annotations": {"prod": null}}}));
}
