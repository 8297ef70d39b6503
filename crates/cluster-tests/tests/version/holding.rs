//! Keeping a release as it is.

use evenkeel_harness::*;
use jiff::Timestamp;

use crate::stage::{CLUSTER, Stage};
use crate::{annotated, wait_for_rest, wait_until_said, writes_since};

#[test]
fn drift_is_repaired_and_other_peoples_keys_stay() {
    let stage = Stage::take("drift");
    let once =
        annotated(stage.settings("once", json!({"a": "1"})), "release.openshift.io/create-only", "true");
    let secret = json!({"kind": "Secret", "data": null, "stringData": {"password": "not-for-logs"}});
    // Real manifests have fields that their kinds lack.
    let stray = merged(stage.settings("stray", json!({})), json!({"unknownField": true}));
    let payload = stage.payload("4.1.0").with(90, "more", once).with(90, "more", stray);
    let payload = payload.with(90, "more", merged(stage.settings("secret", json!({})), secret));
    let process = stage.install(&payload, &["--leader-elect=true", "--verbosity=4"]);
    assert!(
        CLUSTER.within("openshift-cluster-version").get("leases", "version")["spec"]["holderIdentity"]
            .is_string()
    );

    let theirs = json!({"labels": {"theirs": "kept"}, "annotations": {"theirs": "kept"}});
    let is_theirs_kept =
        |it: &Value| ["labels", "annotations"].map(|map| &it["metadata"][map]["theirs"]) == ["kept"; 2];
    stage.patch("configmaps", "once", json!({"data": {"a": "2"}}));
    stage.patch(
        "configmaps",
        "settings",
        json!({"metadata": theirs, "data": {"release": null, "theirs": "kept"}}),
    );
    let map = stage
        .wait_for("configmaps", "settings", |it| it["data"] == json!({"release": "4.1.0", "theirs": "kept"}));
    assert!(is_theirs_kept(&map));

    let original = stage.get("deployments", "drift-a")["spec"].clone();
    let mut changed = original.clone();
    changed["replicas"] = 0.into();
    let containers = changed["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers[0]["image"] = image("other").into();
    containers.push(json!({"name": "intruder", "image": image(1)}));
    stage.patch("deployments", "drift-a", json!({"metadata": theirs, "spec": changed}));
    assert!(is_theirs_kept(&stage.wait_for("deployments", "drift-a", |it| it["spec"] == original)));

    // A custom resource's body is the release's alone.
    let widgets = "widgets.drift.example.com";
    stage.patch(widgets, "widget", json!({"metadata": theirs, "spec": {"added": 1}}));
    assert!(is_theirs_kept(&stage.wait_for(widgets, "widget", |it| it["spec"] == json!({"size": "4.1.0"}))));

    stage.delete("secrets", "secret");
    stage.wait_for("secrets", "secret", |it| it["data"]["password"].is_string());
    stage.delete("crd", widgets);
    stage.wait_for(widgets, "widget", |it| !is_theirs_kept(it));

    let unmanaged = json!({"group": "", "kind": "ConfigMap", "namespace": "drift", "name": "settings", "unmanaged": true});
    stage.change_spec(json!({"overrides": [unmanaged], "fromTheFuture": 1}));
    assert_eq!(wait_until_said(&stage, "Upgradeable", "False", "")["reason"], "ClusterVersionOverridesSet");
    stage.patch("configmaps", "settings", json!({"data": {"release": "mine"}}));
    wait_for_rest(&CLUSTER);
    assert_eq!(stage.get("configmaps", "settings")["data"]["release"], "mine");
    assert_eq!(stage.get("configmaps", "once")["data"]["a"], "2");

    stage.patch_status("clusterversions", "version", json!({"fromTheFuture": 2}));
    stage.change_spec(json!({"overrides": null}));
    stage.wait_for("configmaps", "settings", |it| it["data"]["release"] == "4.1.0");
    let version = stage.wait_for("clusterversions", "version", |it| condition(it, "Upgradeable").is_null());
    assert_eq!([&version["spec"]["fromTheFuture"], &version["status"]["fromTheFuture"]], [1, 2]);
    assert!(!process.log().contains("not-for-logs"));
    assert_eq!(process.stop(), 0);
}

#[test]
fn changes_that_an_apply_alone_would_miss_or_be_refused_for_are_made() {
    let stage = Stage::take("subtle");
    let placed = |object| merged(object, json!({"metadata": {"namespace": "subtle"}}));
    let payload = |version, strategy: Value| {
        let pod = json!({"spec": {"automountServiceAccountToken": false}});
        let workload = json!({"spec": {"replicas": null, "strategy": strategy, "template": pod}});
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
            "metadata": {"name": "app", "labels": {"empty": ""}}, "roleRef": {"kind": "Role", "name": "none"},
        });
        let objects = [
            merged(deployment("app", 1), workload),
            merged(service("app"), json!({"spec": {"ports": [{"name": "web", "port": 80}]}})),
            binding,
        ];
        objects.into_iter().fold(stage.payload(version), |payload, it| payload.with(90, "x", placed(it)))
    };
    let assert_undone = |resource, change: Value| {
        let body = |it: &Value| json!([it["metadata"]["labels"], it["spec"], it["subjects"]]);
        let original = body(&stage.get(resource, "app"));
        assert_ne!(body(&stage.patch(resource, "app", change)), original);
        stage.wait_for(resource, "app", |it| body(it) == original);
    };
    let _process = stage.install(&payload("4.1.0", Value::Null), &[]);
    assert_undone(
        "deployments",
        json!({"spec": {"template": {"spec": {"automountServiceAccountToken": null}}}}),
    );
    assert_undone("deployments", json!({"spec": {"replicas": 0, "paused": true}}));
    assert_undone("services", json!({"spec": {"ports": [{"name": "web", "port": 81}]}}));
    assert_undone("services", json!({"spec": {"type": "NodePort"}}));
    assert_undone("rolebindings", json!({"subjects": [{"kind": "User", "name": "other"}]}));
    assert_undone("rolebindings", json!({"metadata": {"labels": null}}));

    let recreate = json!({"type": "Recreate"});
    stage.update_to(&payload("4.1.1", recreate.clone()));
    stage.wait_for_release("4.1.1");
    assert_eq!(stage.get("deployments", "app")["spec"]["strategy"], recreate);
    assert_undone("deployments", json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
}

#[test]
fn a_refused_manifest_is_named_and_holds_up_only_its_component() {
    let stage = Stage::take("refused");
    let invalid = merged(
        service("invalid"),
        json!({"metadata": {"namespace": "refused"}, "spec": {"ports": [{"port": 0}]}}),
    );
    let orphan =
        json!({"apiVersion": "absent.example.com/v1", "kind": "Gadget", "metadata": {"name": "orphan"}});
    let payload =
        stage.payload("4.1.0").with(20, "bad", invalid).with(20, "bad", stage.settings("after", json!({})));
    let _process = stage.command(&payload.with(20, "worse", orphan)).start();
    stage.wait_for("configmaps", "settings", |_| true);
    let failing = wait_until_said(&stage, "Failing", "True", "Service refused/invalid was refused");
    assert_eq!(failing["reason"], "MultipleErrors");
    assert_eq!(stage.find("configmaps", "after"), None);
    let why = CLUSTER.evenkeel(&["why", "clusterversion/version"]).success();
    assert!(why.contains("spec.ports[0].port") && why.contains("does not serve Gadget"), "{why}");

    let unmanaged =
        json!({"group": "", "kind": "Service", "namespace": "refused", "name": "invalid", "unmanaged": true});
    stage.change_spec(json!({"overrides": [unmanaged]}));
    stage.wait_for("configmaps", "after", |_| true);
    assert_eq!(
        wait_until_said(&stage, "Failing", "True", "Gadget")["reason"],
        "UpdatePayloadResourceTypeMissing"
    );
    stage.create(merged(crd("Gadget", "absent.example.com"), json!({"spec": {"scope": "Cluster"}})));
    stage.wait_for_release("4.1.0");
}

#[test]
fn without_a_release_it_waits_and_capabilities_never_go_off() {
    let stage = Stage::take("parts");
    let under = |name, capability| {
        annotated(stage.settings(name, json!({})), "capability.openshift.io/name", capability)
    };
    let payload = |version| stage.payload(version).with(90, "x", under("both", "Console+Build"));
    let _process = CLUSTER.version_system().start();
    assert_eq!(wait_until_said(&stage, "Progressing", "False", "")["reason"], "NoRelease");

    let enable = |names: &[&str]| {
        stage.change_spec(json!({"capabilities": {"baselineCapabilitySet": "None", "additionalEnabledCapabilities": names}}));
    };
    enable(&["Console"]);
    let first = stage.publish(&payload("4.1.0").with(90, "y", stage.settings("claimed", json!({}))));
    stage.ask_for_update(json!({"image": first.by_digest}));
    wait_until_said(&stage, "ReleaseAccepted", "False", "has a verification ConfigMap");
    stage.ask_for_update(json!({"image": first.by_digest, "force": true}));
    stage.wait_for_release("4.1.0");
    assert_eq!(stage.find("configmaps", "both"), None);

    enable(&["Build"]);
    stage.wait_for("configmaps", "both", |_| true);
    wait_until_said(&stage, "ImplicitlyEnabledCapabilities", "True", "Console");

    stage.update_to(&payload("4.1.1").with(90, "y", under("claimed", "Insights")).with(
        90,
        "y",
        under("new", "Storage"),
    ));
    let enabled = stage.wait_for_release("4.1.1")["status"]["capabilities"]["enabledCapabilities"].clone();
    assert_eq!(enabled, json!(["Build", "Console", "Insights"]));
    assert_eq!(stage.find("configmaps", "new"), None);
}

#[test]
fn it_takes_over_from_upstreams_operator_without_rewriting_anything() {
    let stage = Stage::take("heir");
    let old = |version| {
        stage.payload(version).with(90, "x", stage.settings("slim", json!({"a": "1", "dropped": "1"})))
    };
    let (payload, flags) = (old("4.1.0"), loopback_flags());
    let bare = CLUSTER.version_system().start();
    wait_until_said(&stage, "Progressing", "False", "Waiting for a release");
    bare.stop();
    // As upstream's operator leaves things.
    stage.patch(
        "crd",
        "clusteroperators.config.openshift.io",
        json!({"spec": {"names": {"categories": ["theirs"]}}}),
    );
    for manifest in payload.manifests() {
        let group = manifest["apiVersion"].as_str().unwrap().rsplit_once('/').map_or("", |(group, _)| group);
        let path = stage.path(&format!("{}.{group}", manifest["kind"].as_str().unwrap()), "");
        let manifest =
            merged(json!({"spec": (group == "config.openshift.io").then(|| json!({}))}), manifest.clone());
        stage.request("POST", &format!("{path}?fieldManager=cluster-version-operator"), manifest).success();
    }
    let image = stage.publish(&payload).by_digest;
    let release = json!({"version": "4.1.0", "image": image});
    let entry = merged(release.clone(), json!({"state": "Completed", "startedTime": "2026-01-01T00:00:00Z"}));
    stage.patch_status("clusterversions", "version", json!({"desired": release, "history": [entry]}));

    stage.patch("configmaps", "settings", json!({"data": {"release": "drifted"}}));
    let shadow = ["shadow", "--once", "--systems=version", "--output=json"];
    let pending = CLUSTER.evenkeel(&[&shadow[..], &flags.each_ref().map(String::as_str)].concat());
    let names =
        pending.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["name"].clone());
    assert_eq!((pending.code, names.collect()), (1, json!(["settings", "version"])), "{pending:?}");

    let since = Timestamp::now();
    let _process = stage.command(&payload).start();
    stage.wait_for("configmaps", "settings", |it| it["data"]["release"] == "4.1.0");
    wait_for_rest(&CLUSTER);
    let mut writes = writes_since(&CLUSTER, since);
    writes.retain(|write| !write.ends_with("heir/settings") && !write.contains("clusterversions/status"));
    assert_eq!(writes, [""; 0]);
    let settled = CLUSTER.evenkeel(&[&shadow[..], &flags.each_ref().map(String::as_str)].concat());
    assert_eq!(settled.success(), "");

    // What upstream's operator wrote goes when a release no longer has it.
    stage.update_to(&stage.payload("4.1.1").with(90, "x", stage.settings("slim", json!({"a": "1"}))));
    stage.wait_for_release("4.1.1");
    assert_eq!(stage.get("configmaps", "slim")["data"], json!({"a": "1"}));
}
