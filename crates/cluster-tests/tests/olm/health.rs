use crate::*;

#[test]
fn why_follows_a_subscription_down_to_its_pod() {
    let ns = Tenant::new();
    let bundle = with_template(ns.bundle("1.0.0"), annotated("evenkeel.dev/simulate", "image-pull-error"));
    ns.subscribe(ns.name(), &ns.offer(&[bundle]), json!({}));
    ns.wait_for_csv(&ns.csv("1.0.0"), "Installing InstallWaiting");
    let pod = ns
        .wait_for_list("pods", "", |pods| {
            pods.iter().any(|it| it["status"].to_string().contains("ImagePullBackOff"))
        })
        .remove(0);
    let answer = ns.why(&format!("sub/{}", ns.name()));
    assert!(
        [&ns.csv("1.0.0"), name_of(&pod), &image("1.0.0")].iter().all(|it| answer.contains(it)),
        "{answer}"
    );
}

#[test]
fn a_csv_that_waits_names_what_is_missing() {
    let ns = Tenant::new();
    let (name, group) = (ns.name(), format!("{}.example.com", ns.name()));
    let needs = json!({"spec": {
        "minKubeVersion": "1.20.0", "nativeAPIs": [{"group": "apps", "version": "v1", "kind": "Deployment"}],
        "install": {"spec": {"clusterPermissions": null}},
    }});
    let mut csv = ns.bundle("1.0.0").patched(needs).csv;
    csv["metadata"]["namespace"] = name.into();
    ns.create(csv);
    let says = |words: &str| {
        ns.wait_for("csv", &ns.csv("1.0.0"), |it| {
            it["status"]["reason"] == "RequirementsNotMet" && it["status"]["message"] == words
        })
    };
    says(&format!("the CRD widgets.{group} does not exist; ServiceAccount {name} does not exist"));

    ns.create(crd("Widget", &group));
    ns.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
    says(&format!("ServiceAccount {name} may not get configmaps in its namespace"));
    assert!(ns.why(&format!("csv/{}", ns.csv("1.0.0"))).contains("may not get configmaps"));
    ns.kubectl(&[
        "create",
        "rolebinding",
        "viewer",
        "--clusterrole=view",
        &format!("--serviceaccount={name}:{name}"),
    ]);
    ns.wait_for_csv(&ns.csv("1.0.0"), "Succeeded");
}

#[test]
fn an_operator_that_stops_or_sickens_is_reported() {
    let ns = Tenant::new();
    let (name, csv) = (ns.name(), ns.csv("1.0.0"));
    ns.install(&[ns.bundle("1.0.0")], json!({}));
    ns.patch("deployments", name, json!({"spec": {"replicas": 0}}));
    ns.wait_for_event(&csv, "ScaledToZero");
    assert!(ns.why(&format!("sub/{name}")).contains("scaled to zero"));
    ns.patch("deployments", name, json!({"spec": {"replicas": 1}}));
    ns.wait_for("csv", &csv, |it| it["status"]["message"] == "the operator is installed and available");

    let pod = ns
        .wait_for_list("pods", "", |pods| {
            pods.len() == 1 && pods[0]["metadata"]["deletionTimestamp"].is_null()
        })
        .remove(0);
    ns.patch("pods", name_of(&pod), annotated("evenkeel.dev/simulate", "unready"));
    ns.wait_for_csv(&csv, "Failed ComponentUnhealthy");
    ns.delete("pods", name_of(&pod));
    assert!(
        reasons(&ns.wait_for_csv(&csv, "Succeeded"))
            .windows(2)
            .any(|it| it == ["ComponentUnhealthy", "NeedsReinstall"])
    );

    ns.patch(
        "subscriptions",
        name,
        json!({"spec": {"config": {"nodeSelector": {"kubernetes.io/os": "linux"}}}}),
    );
    ns.wait_for("csv", &csv, |it| {
        it["status"]["phase"] == "Succeeded"
            && it.to_string().contains("changes in spec.template.spec.nodeSelector")
    });
    assert_eq!(ns.list("replicasets", "").len(), 2);
    let old = ns.get("deployments", name)["metadata"]["uid"].take();
    ns.delete("deployments", name);
    ns.wait_for("deployments", name, |it| it["metadata"]["uid"] != old);
}

#[test]
fn a_component_that_the_server_refuses_fails_its_csv() {
    for reason in ["InstallComponentFailed", "APIServiceInstallFailed"] {
        let ns = Tenant::new();
        let spec = if reason == "InstallComponentFailed" {
            let broken = merged(deployment(ns.name(), 1), json!({"spec": {"minReadySeconds": -1}}));
            json!({"install": {"spec": {"deployments": [{"name": ns.name(), "spec": broken["spec"]}]}}})
        } else {
            let api = json!({"name": "gadgets", "group": "not_a_group", "version": "v1", "kind": "Gadget", "deploymentName": ns.name()});
            json!({"apiservicedefinitions": {"owned": [api]}})
        };
        ns.subscribe(ns.name(), &ns.offer(&[ns.bundle("1.0.0").patched(json!({"spec": spec}))]), json!({}));
        ns.wait_for_csv(&ns.csv("1.0.0"), &format!("Failed {reason}"));
    }
}
