//! A release of OpenShift's size, on a cluster that has never heard of OpenShift. The benchmark
//! times the same steps.

use std::collections::{BTreeMap, HashSet};

use evenkeel_harness::*;
use jiff::Timestamp;

use crate::{wait_for_rest, wait_until_said, writes_since};

#[test]
fn the_generated_release_has_the_shape_of_a_real_one() {
    let (payload, mut counts) = (Payload::full_size("4.12.0"), BTreeMap::new());
    for manifest in payload.manifests() {
        let kind = match manifest["kind"].as_str().unwrap() {
            kind if kind.contains("Role") => "RBAC",
            kind if kind.starts_with("Own") => "other",
            kind => kind,
        };
        *counts.entry(kind).or_insert(0) += 1;
    }
    let expected = json!({
        "CustomResourceDefinition": 99, "RBAC": 277, "ConfigMap": 57, "CredentialsRequest": 44, "Namespace": 42,
        "ServiceAccount": 41, "Service": 41, "ServiceMonitor": 40, "Deployment": 35, "ClusterOperator": 33,
        "PrometheusRule": 24, "FlowSchema": 11, "other": 85,
    });
    assert_eq!(json!(counts), expected);
}

#[test]
fn it_installs_with_one_write_each_and_then_rests() {
    let cluster = Setup::new().nodes(0).start_without_manager();
    let release = format!("--release={}", Payload::full_size("4.12.0").write(&cluster.dir().join("release")));
    let operators = Operators::play(&cluster);
    operators.hold("part-7");
    let command = cluster.version_system().flags([&release]);
    let process = command.start();
    with_patience(secs(240), || {
        wait_until_said(&cluster, "Progressing", "True", "828 of 829 done (99% complete), waiting on part-7")
    });
    // Waiting is no failure, and costs nothing.
    wait_until_said(&cluster, "Failing", "False", "");
    wait_for_rest(&cluster);
    operators.free("part-7");
    let installed = cluster.wait_for_release("4.12.0");
    assert_eq!(condition(&installed, "Available")["message"], "Done applying 4.12.0");
    assert_eq!(condition(&installed, "Progressing")["message"], "Cluster version is 4.12.0");

    let applies = cluster.requests_where(|it| it.verb == "patch" && it.resource != "events" && it.code < 300);
    let objects: HashSet<_> = applies.iter().map(|it| (&it.resource, &it.namespace, &it.name)).collect();
    assert_eq!((applies.len(), objects.len()), (829, 829));
    wait_for_rest(&cluster);

    // A new process finds nothing to do, and holds the release as the first did.
    assert_eq!(process.stop(), 0);
    let restarted = Timestamp::now();
    let _process = command.start();
    let part = cluster.within("part-3");
    part.patch("configmaps", "part-3", json!({"data": {"release": "drifted", "theirs": "kept"}}));
    let repaired = part.wait_for("configmaps", "part-3", |it| it["data"]["release"] == "4.12.0");
    assert_eq!(repaired["data"]["theirs"], "kept");
    wait_for_rest(&cluster);
    assert_eq!(writes_since(&cluster, restarted), ["patch configmaps part-3/part-3"]);
}
