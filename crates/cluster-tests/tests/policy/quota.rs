use std::thread;

use evenkeel_harness::*;

use crate::{FAST, settled};

/// Waits until admission can use it.
fn quota(ns: &Namespace, name: &str, spec: Value) {
    ns.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": spec}));
    ns.wait_for("quota", name, |quota| quota["status"]["hard"] == quota["spec"]["hard"]);
}

fn wait_for_usage(ns: &Namespace, name: &str, resource: &str, amount: &str) {
    ns.wait_for("quota", name, |quota| quota["status"]["used"][resource] == amount);
}

fn container(name: &str, cpu: &str, memory: &str) -> Value {
    let amounts = json!({"cpu": cpu, "memory": memory});
    json!({"name": name, "image": image(1), "resources": {"requests": amounts, "limits": amounts}})
}

fn pod_with(name: &str, spec: Value) -> Value {
    merged(merged(pod(name), json!({"spec": {"schedulerName": "none"}})), json!({"spec": spec}))
}

fn ample(resources: &[&str]) -> Value {
    resources.iter().map(|resource| (*resource, "1k")).collect()
}

#[test]
fn pods_are_counted_as_upstream_counts_them() {
    let state = FAST.differential(|ns| {
        ns.apply(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}));
        ns.apply(json!({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "boxed"}, "handler": "boxed",
            "overhead": {"podFixed": {"cpu": "7m", "memory": "1Mi"}},
        }));
        let sidecar = merged(container("sidecar", "30m", "8Mi"), json!({"restartPolicy": "Always"}));
        let devices = json!({"example.com/gpu": "2", "hugepages-2Mi": "4Mi", "ephemeral-storage": "1Gi"});
        let app = merged(container("app", "100m", "64Mi"), json!({"resources": {"requests": devices, "limits": devices}}));
        let term = json!({"topologyKey": "zone", "namespaceSelector": {}});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        ns.create(pod_with("plain", json!({"affinity": affinity})));
        ns.create(pod_with("devices", json!({"containers": [app], "priorityClassName": "high"})));
        ns.create(pod_with("staged", json!({
            "initContainers": [container("first", "500m", "1Mi"), sidecar, container("second", "480m", "1Mi")],
            "containers": [container("app", "100m", "32Mi")], "activeDeadlineSeconds": 9000, "runtimeClassName": "boxed",
        })));
        let pod_level = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "3"}});
        ns.create(pod_with("whole", json!({"resources": (ns.cluster().minor_version() >= 34).then_some(pod_level)})));
        ns.create(pod_with("done", json!({"containers": [container("app", "8", "1Gi")]})));
        ns.patch_status("pods", "done", json!({"status": {"phase": "Succeeded"}}));

        let hard = ample(&[
            "pods", "count/pods", "cpu", "memory", "requests.cpu", "limits.cpu", "limits.memory", "hugepages-2Mi",
            "requests.hugepages-2Mi", "requests.example.com/gpu", "limits.example.com/gpu", "limits.ephemeral-storage",
        ]);
        quota(ns, "all", json!({"hard": hard}));
        for scope in ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity"] {
            quota(ns, &scope.to_lowercase(), json!({"hard": {"pods": "9"}, "scopes": [scope]}));
        }
        let not_high = json!({"scopeName": "PriorityClass", "operator": "NotIn", "values": ["high"]});
        quota(ns, "low", json!({"hard": {"pods": "9"}, "scopeSelector": {"matchExpressions": [not_high]}}));
        settled(ns, "resourcequotas", "ResourceQuota")
    });
    assert_eq!(state["resourcequotas/all"]["status"]["used"]["pods"], "4");
}

#[test]
fn other_kinds_are_counted_as_upstream_counts_them() {
    let state = FAST.differential(|ns| {
        let ports = json!([{"name": "a", "port": 80}, {"name": "b", "port": 81}]);
        ns.create(service("inner"));
        ns.create(merged(service("ports"), json!({"spec": {"type": "NodePort", "ports": ports}})));
        ns.create(merged(service("outer"), json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}})));
        for (name, class, size) in [("gold", "gold", "1Gi"), ("bare", "", "512Mi")] {
            ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {
                "accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": size}},
                "volumeAttributesClassName": name,
            }}));
        }
        ns.patch_status("pvc", "gold", json!({"status": {"allocatedResources": {"storage": "3Gi"}}}));
        ns.create(deployment("web", 0));
        ns.create(config_map("passing"));
        let hard = ample(&[
            "services", "count/services", "services.nodeports", "services.loadbalancers", "persistentvolumeclaims",
            "requests.storage", "gold.storageclass.storage.k8s.io/requests.storage", "configmaps", "secrets",
            "gold.storageclass.storage.k8s.io/persistentvolumeclaims", "count/deployments.apps", "count/events",
            "count/nothings.example.com", "resourcequotas", "replicationcontrollers",
        ]);
        if ns.cluster().minor_version() >= 34 {
            let devices = |name, count| json!({"name": name, "deviceClassName": "gpu", "count": count});
            ns.create(json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "gpus"}, "spec": {
                "devices": {"requests": [
                    {"name": "all", "exactly": {"deviceClassName": "gpu", "allocationMode": "All"}},
                    {"name": "some", "firstAvailable": [devices("many", 4), devices("few", 1)]},
                ]},
            }}));
            let resources = ["gpu.deviceclass.resource.k8s.io/devices", "count/resourceclaims.resource.k8s.io"];
            quota(ns, "devices", json!({"hard": ample(&resources)}));
            let gold = json!({"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["gold"]});
            quota(ns, "gold", json!({"hard": {"requests.storage": "9Gi"}, "scopeSelector": {"matchExpressions": [gold]}}));
        }
        quota(ns, "all", json!({"hard": hard}));
        ns.delete("configmaps", "passing");
        ns.patch("quota", "all", json!({"spec": {"hard": {"secrets": null}}}));
        settled(ns, "resourcequotas", "ResourceQuota")
    });
    assert_eq!(state["resourcequotas/all"]["status"]["used"]["services.nodeports"], "2");
}

#[test]
fn a_kind_that_appears_later_is_counted() {
    let (ns, figure) = (FAST.namespace(), "count/gadgets.example.com");
    quota(&ns, "gadgets", json!({"hard": {figure: "1"}}));
    ns.apply(crd("Gadget", "example.com"));
    wait_for_usage(&ns, "gadgets", figure, "0");
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "a"}});
    eventually("the gadget is admitted", || ns.try_create(&gadget).code == 201);
    wait_for_usage(&ns, "gadgets", figure, "1");
    ns.delete("gadgets.example.com", "a");
    wait_for_usage(&ns, "gadgets", figure, "0");
}

#[test]
fn admission_s_charges_cause_no_write_and_a_failed_create_is_refunded() {
    let ns = FAST.namespace();
    quota(&ns, "pods", json!({"hard": {"pods": "50"}}));
    let writes = || ns.writes().iter().filter(|write| write.resource == "resourcequotas").count();
    (0..20).for_each(|index| drop(ns.create(pod_with(&format!("p{index}"), json!({})))));
    ns.assert_quiet();
    assert_eq!(writes(), 1);

    let versions = ns.record("resourcequotas");
    assert_eq!(ns.try_create(pod_with("p0", json!({}))).code, 409);
    eventually("the charge is seen", || {
        versions.changes().iter().any(|it| it.object["status"]["used"]["pods"] == "21")
    });
    wait_for_usage(&ns, "pods", "pods", "20");
}

#[test]
fn a_burst_of_creates_and_deletes_never_overshoots() {
    let ns = FAST.namespace();
    quota(&ns, "pods", json!({"hard": {"pods": "5"}}));
    thread::scope(|scope| {
        for client in 0..8 {
            let ns = &ns;
            scope.spawn(move || {
                for attempt in 0..25 {
                    let name = format!("p{client}-{attempt}");
                    if ns.try_create(pod_with(&name, json!({}))).code == 201 {
                        assert!(ns.list("pods", "").len() <= 5);
                        ns.force_delete("pods", &name);
                    }
                }
            });
        }
    });
    wait_for_usage(&ns, "pods", "pods", "0");
}
