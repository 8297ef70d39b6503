//! The manifests of five real operators, under OpenShift's own CRDs.

use std::fs;

use evenkeel_harness::*;
use jiff::Timestamp;

use crate::{annotated, upstream_data, wait_for_rest, wait_until_said, writes_since};

const OPERATORS: [&str; 4] = ["dns", "service-ca", "console", "marketplace"];
/// Kinds whose CRDs come with other components: group, version, kind and plural.
const OTHER_KINDS: [[&str; 4]; 6] = [
    ["operator.openshift.io", "v1", "Console", "consoles"],
    ["operator.openshift.io", "v1", "ServiceCA", "servicecas"],
    ["config.openshift.io", "v1", "OperatorHub", "operatorhubs"],
    ["console.openshift.io", "v1", "ConsoleCLIDownload", "consoleclidownloads"],
    ["helm.openshift.io", "v1beta1", "HelmChartRepository", "helmchartrepositories"],
    ["migration.k8s.io", "v1alpha1", "StorageVersionMigration", "storageversionmigrations"],
];

/// Adds a folder as OpenShift's release builder does, but with images on loopback.
fn add(mut payload: Payload, source: &str, folder: &str) -> Payload {
    let component = source.rsplit('/').next().unwrap().trim_end_matches("-4.12");
    for entry in fs::read_dir(upstream_data(source)).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if name.ends_with(".yaml") {
            let prefix =
                if name.starts_with("000") { String::new() } else { format!("0000_50_{component}_") };
            let text = fs::read_to_string(&path).unwrap().replace("0.0.1-snapshot", &payload.version);
            let text = text
                .replace("image: quay.io/", "image: localhost/")
                .replace("image: openshift/", "image: localhost/");
            payload = payload.file(&format!("{folder}/{prefix}{name}"), text);
        }
    }
    payload
}

fn release(version: &str, suffix: &str) -> Payload {
    let mut payload = add(
        Payload::new(version),
        &format!("release-manifests/cluster-version-operator{suffix}"),
        "manifests",
    );
    for operator in [
        &format!("cluster-dns-operator{suffix}"),
        "service-ca-operator",
        "console-operator",
        "operator-marketplace",
    ] {
        payload = add(payload, &format!("release-manifests/{operator}"), "release-manifests");
    }
    // Other components make these, and service-ca's operator its own.
    for namespace in
        ["openshift-config", "openshift-config-managed", "openshift-monitoring", "openshift-service-ca"]
    {
        payload = payload.with(0, "base", bare_namespace(namespace));
    }
    for [group, version, kind, plural] in OTHER_KINDS {
        let names = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {"scope": "Cluster", "names": {"plural": plural}}});
        let mut definition =
            annotated(merged(crd(kind, group), names), "api-approved.kubernetes.io", "unapproved");
        definition["spec"]["versions"][0]["name"] = version.into();
        payload = payload.with(0, "base", definition);
    }
    payload
}

#[test]
#[cfg_attr(not(upstream_data), ignore = "needs ../shared/upstream")]
fn the_real_manifests_of_4_12_install_and_update_to_the_current_ones() {
    let (cluster, registry) = (Setup::new().nodes(0).start_without_manager(), Registry::start());
    cluster.try_kubectl(&["create", "-f", upstream_data("crds/monitoring").to_str().unwrap()]).success();
    let old = release("4.12.0", "-4.12").push(&registry);
    // This one replaces the generated CRDs with OpenShift's, in the middle of the update.
    let new = add(release("4.13.0", ""), "crds/openshift", "release-manifests").push(&registry);
    let checked =
        run(std::process::Command::new(evenkeel_program()).args(["release", "check", &new.by_digest]));
    assert!(checked.success().contains("it runs upstream's operator"));

    let command = cluster.version_system().flags([format!("--release={}", old.by_digest)]);
    let process = command.start();
    let report = |version| OPERATORS.iter().for_each(|name| Operators::report(&cluster, name, version, None));
    report("4.12.0");
    cluster.wait_for_release("4.12.0");

    let gate = "ack-4.12-kube-1.26-api-removals-in-4.13";
    assert_eq!(wait_until_said(&cluster, "Upgradeable", "False", gate)["reason"], "AdminAckRequired");
    cluster.within("openshift-config").patch("configmaps", "admin-acks", json!({"data": {gate: "true"}}));
    cluster.wait_for("clusterversions", "version", |it| condition(it, "Upgradeable").is_null());

    cluster.ask_for_update(json!({"image": new.by_digest, "force": true}));
    wait_until_said(&cluster, "Progressing", "True", "waiting on console, marketplace, service-ca");
    let running = &cluster.get("clusterversions", "version")["status"]["history"][0];
    assert_eq!(running.get("completionTime"), Some(&Value::Null), "OpenShift's definition requires it");
    let dns = cluster.within("openshift-dns-operator");
    assert!(dns.get("deployments", "dns-operator").to_string().contains("4.12.0"), "level 70 must wait");
    report("4.13.0");
    let updated = cluster.wait_for_release("4.13.0");
    assert_eq!(condition(&updated, "Failing")["status"], "False");
    assert!(!dns.get("deployments", "dns-operator").to_string().contains("4.12.0"));
    assert_eq!(cluster.within("openshift-cluster-version").list("deployments", ""), [Value::Null; 0]);
    let definition = cluster.get("crd", "clusterversions.config.openshift.io");
    assert!(definition.to_string().contains("x-kubernetes-validations"), "OpenShift's CRD is in force");

    wait_for_rest(&cluster);
    process.stop();
    let restarted = Timestamp::now();
    let _process = command.start();
    dns.delete("services", "metrics");
    dns.wait_for("services", "metrics", |_| true);
    wait_for_rest(&cluster);
    let mut writes = writes_since(&cluster, restarted);
    // Its schema has a word that the server drops, which a new process learns from one idle write.
    writes.retain(|write| !write.ends_with("/dnses.operator.openshift.io"));
    assert_eq!(writes, ["patch services openshift-dns-operator/metrics"]);

    // The cluster's proxy and feature set take effect without a restart.
    let setting = |kind, spec| json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": {"name": "cluster"}, "spec": spec});
    cluster.create(setting("Proxy", json!({})));
    cluster.patch_status("proxies", "cluster", json!({"noProxy": ".direct.example.com"}));
    let has_proxy = |it: &Value| it["spec"].to_string().contains(".direct.example.com");
    cluster.within("openshift-marketplace").wait_for("deployments", "marketplace-operator", has_proxy);
    let previewed = "dnsnameresolvers.network.openshift.io";
    assert_eq!(cluster.find("crd", previewed), None);
    cluster.create(setting("FeatureGate", json!({"featureSet": "TechPreviewNoUpgrade"})));
    cluster.wait_for("crd", previewed, |_| true);

    // OpenShift's definition takes the status of a cluster that starts afresh, too.
    cluster.ask_for_update(Value::Null);
    cluster.delete("clusterversions", "version");
    wait_until_said(&cluster, "ReleaseAccepted", "False", "LowDesiredVersion");
}
