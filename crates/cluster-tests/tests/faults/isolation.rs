//! One bad object, or one kind that cannot be read, holds up nothing else.

use evenkeel_harness::{protobuf_field as field, *};

/// Rolls a Deployment out behind a Service, then has its pods collected.
fn assert_other_work_goes_on(api: &Api) {
    api.create(service("healthy"));
    api.create(deployment("healthy", 2));
    api.wait_for_rollout("healthy");
    let lists_both = |slices: &[Value]| slices.iter().any(|slice| items(&slice["endpoints"]).len() == 2);
    api.wait_for_list("endpointslices", "kubernetes.io/service-name=healthy", lists_both);
    api.delete("deployments", "healthy");
    api.wait_for_count("pods", "app=healthy", 0);
}

#[test]
fn odd_and_enormous_objects_hold_up_nothing() {
    let ns = namespace();
    let huge =
        json!([{"name": "app", "image": image(1), "env": [{"name": "HUGE", "value": "x".repeat(1 << 20)}]}]);
    ns.create(merged(
        deployment("enormous", 1),
        json!({"spec": {"template": {"spec": {"containers": huge}}}}),
    ));

    let nonsense = json!({"deployment.kubernetes.io/revision": "9".repeat(40), "deployment.kubernetes.io/max-replicas": "-1"});
    let owner = ns.create(merged(deployment("odd", 0), json!({"metadata": {"annotations": nonsense}})));
    let controller = merged(owner_reference(&owner), json!({"controller": true}));
    let metadata = json!({"name": "odd-old", "labels": {"app": "odd"}, "annotations": nonsense, "ownerReferences": [controller]});
    ns.create(merged(deployment("odd", 0), json!({"kind": "ReplicaSet", "metadata": metadata})));

    // Never admitted, so it asks for two thousand million pods for ever.
    let refused =
        json!({"kind": "ReplicaSet", "spec": {"template": {"spec": {"serviceAccountName": "absent"}}}});
    ns.create(merged(deployment("endless", i32::MAX as usize), refused));

    let stranger =
        json!({"apiVersion": "nowhere.example.com/v9", "kind": "?", "name": "a/b c", "uid": "none"});
    ns.create(merged(config_map("lost"), json!({"metadata": {"ownerReferences": [stranger]}})));

    assert_other_work_goes_on(&ns);
    ns.wait_for_rollout("enormous");
    assert!(ns.find("configmaps", "lost").is_some(), "an unknown kind of owner is not a missing owner");
    assert!(!ns.cluster().manager_log().contains("panicked"));
}

/// Only protobuf can carry text that is not UTF-8, and the server stores it as it comes.
fn create_as_protobuf(api: &Api, resource: &str, kind: &str, fields: &[Vec<u8>]) {
    let type_meta = [field(1, "v1"), field(2, kind)].concat();
    let body = [b"k8s\0".to_vec(), field(1, type_meta), field(2, fields.concat())].concat();
    let headers = [("content-type", "application/vnd.kubernetes.protobuf")];
    api.request_raw("POST", &api.path(resource, ""), &headers, &body).success();
}

#[test]
fn text_that_is_not_utf8_holds_up_nothing_and_frees_no_claim() {
    const CUT_SHORT: &[u8] = b"caf\xc3";
    let ns = namespace();
    let annotation = field(12, [field(1, "note"), field(2, CUT_SHORT)].concat());
    create_as_protobuf(
        &ns,
        "configmaps",
        "ConfigMap",
        &[field(1, [field(1, "odd"), annotation.clone()].concat())],
    );

    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim}));
    let volume = field(1, [field(1, "data"), field(2, field(10, field(1, "data")))].concat());
    let container = field(2, [field(1, "app"), field(2, CUT_SHORT)].concat());
    let spec = field(2, [volume, container, field(10, "node-1")].concat());
    create_as_protobuf(&ns, "pods", "Pod", &[field(1, [field(1, "odd"), annotation].concat()), spec]);
    ns.delete("pvc", "data");

    assert_other_work_goes_on(&ns);
    assert!(ns.find("pvc", "data").is_some(), "a pod that cannot be read still uses its claim");
    ns.force_delete("pods", "odd");
    ns.wait_until_gone("pvc", "data");
}

#[test]
fn a_kind_that_is_down_from_the_start_holds_up_nothing() {
    let cluster = Setup::new().start_without_manager();
    cluster.create(crd("Widget", "example.com"));
    let proxy = Proxy::start(&cluster, |call, moment| match (&*call.resource, moment) {
        ("widgets" | "cronjobs", Moment::Request) => Some(Fault::Fail(503)),
        ("horizontalpodautoscalers", Moment::Request) => Some(Fault::Delay(secs(3600))),
        _ => None,
    });
    let _manager = cluster.manager(Manager::Evenkeel).kubeconfig(proxy.kubeconfig()).start();
    let ns = cluster.namespace();
    let owner =
        ns.create(json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "owner"}}));
    ns.create(merged(
        config_map("child"),
        json!({"metadata": {"ownerReferences": [owner_reference(&owner)]}}),
    ));

    assert_other_work_goes_on(&ns);
    assert!(ns.find("configmaps", "child").is_some(), "an owner that cannot be read is not a missing owner");
}
