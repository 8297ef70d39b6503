//! Protection, growth, ephemeral claims and SELinux warnings.

use super::*;

#[test]
fn protection_matches_upstream() {
    STORAGE.differential(|ns| {
        let disk = global(ns, "data");
        ns.create(user("running", "somewhere", &["data"]));
        ns.create(user("unscheduled", "", &["data"]));
        bound_pair(ns, "data", json!({}));
        for (resource, name) in [("pvc", "data"), ("pv", &disk)] {
            ns.patch(resource, name, json!({"metadata": {"finalizers": null}}));
            ns.wait_for(resource, name, |object| object["metadata"]["finalizers"].is_array());
            ns.delete(resource, name);
        }
        consistently(secs(2), "both stay", || {
            ns.find("pvc", "data").is_some() && ns.find("pv", &disk).is_some()
        });
        let held = ns.snapshot(&["pv", "pvc"]).now();
        if !ns.is_upstream() {
            let why = ns.cluster().evenkeel(&["why", &format!("pv/{disk}")]).stdout;
            assert!(why.contains(&format!("running -n {}", ns.name())), "{why}");
        }
        ns.force_delete("pods", "running");
        ns.wait_until_gone("pvc", "data");
        ns.wait_until_gone("pv", &disk);
        held
    });
}

#[test]
fn attributes_class_protection_matches_upstream() {
    const CLASSES: &str = "volumeattributesclasses";
    if !has_release(34) {
        return;
    }
    STORAGE.differential(|ns| {
        let (name, spec) = (ns.name(), json!({"volumeAttributesClassName": ns.name()}));
        ns.create(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttributesClass", "metadata": {"name": name},
            "driverName": DRIVER, "parameters": {"speed": "high"},
        }));
        ns.create(volume(ns, "data", spec.clone()));
        ns.create(claim(ns, "data", spec));
        await_phase(ns, "pvc", "data", "Bound");
        ns.delete(CLASSES, name);
        let held = ns.snapshot(&[CLASSES, "pv", "pvc"]).now();
        ns.delete("pvc", "data");
        ns.wait_until_gone("pvc", "data");
        consistently(secs(1), "the volume holds its class", || ns.find(CLASSES, name).is_some());
        ns.delete("pv", &global(ns, "data"));
        ns.wait_until_gone(CLASSES, name);
        held
    });
}

#[test]
fn growing_matches_upstream() {
    STORAGE.differential(|ns| {
        ns.create(merged(class(ns.name(), DRIVER), json!({"allowVolumeExpansion": true})));
        let migrated = json!({"csi": null, "awsElasticBlockStore": {"volumeID": "vol-1"}});
        let events = [("csi", json!({})), ("migrated", migrated)].map(|(name, spec)| {
            bound_pair(ns, name, spec);
            ns.patch("pvc", name, json!({"spec": asking("2Gi")}));
            let mut event = told(ns, name, "ExternalExpanding");
            // Older managers send it as a warning.
            if ns.cluster().minor_version() < 34 {
                event[2].take();
            }
            event
        });
        let resizer = "volume.kubernetes.io/storage-resizer";
        ns.wait_for("pvc", "migrated", |claim| {
            claim["metadata"]["annotations"][resizer] == "ebs.csi.aws.com"
        });
        (json!(events), ns.snapshot(&["pv", "pvc"]))
    });
}

#[test]
fn ephemeral_volumes_match_upstream() {
    let state = STORAGE.differential(|ns| {
        let metadata = json!({"labels": {"team": "a"}, "annotations": {"note": "<&>"}});
        let template = json!({"metadata": metadata, "spec": claim(ns, "", json!({}))["spec"]});
        let volumes = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]);
        ns.create(claim(ns, "clashing-scratch", json!({})));
        told(ns, "clashing-scratch", "ProvisioningFailed");
        for name in ["kept", "deleted", "clashing"] {
            ns.create(merged(user(name, "somewhere", &[]), json!({"spec": {"volumes": volumes}})));
            ns.wait_for("pvc", &format!("{name}-scratch"), |_| true);
        }
        ns.force_delete("pods", "deleted");
        ns.wait_until_gone("pvc", "deleted-scratch");
        (told(ns, "clashing", "FailedBinding"), ns.snapshot(&["pvc"]))
    });
    assert_eq!(state[1]["pvc/kept-scratch"]["metadata"]["ownerReferences"][0]["name"], "kept");
}

#[test]
fn selinux_warnings_match_upstream() {
    if !has_release(33) {
        return;
    }
    STORAGE.differential(|ns| {
        ns.create(driver(ns.name(), json!({"seLinuxMount": true})));
        let level = |level: &str| json!({"seLinuxOptions": {"level": level}});
        for name in ["labels", "policies"] {
            bound_pair(ns, name, json!({"csi": {"driver": ns.name()}}));
        }
        for (name, claim, context) in [
            ("one", "labels", level("s0:c1")),
            ("two", "labels", level("s0:c2")),
            ("mounting", "policies", json!({})),
            ("recursive", "policies", json!({"seLinuxChangePolicy": "Recursive"})),
        ] {
            ns.create(merged(user(name, "", &[claim]), json!({"spec": {"securityContext": context}})));
        }
        let kind = if ns.is_upstream() { Manager::Upstream } else { Manager::Evenkeel };
        let _manager = ns.cluster().manager(kind).flags(["--controllers=selinux-warning-controller"]).start();
        let labels = ["one", "two"].map(|name| told(ns, name, "SELinuxLabelConflict"));
        let policies = ["mounting", "recursive"].map(|name| told(ns, name, "SELinuxChangePolicyConflict"));
        json!([labels, policies])
    });
}
