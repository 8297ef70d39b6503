use crate::*;

#[test]
fn updates_go_hop_by_hop_up_to_the_pin() {
    let ns = Tenant::new();
    let bundles =
        ["1.0.0", "1.1.0", "1.2.0", "2.0.0"].map(|version| ns.bundle(version).with(config_map("settings")));
    ns.install(&bundles[..1], annotated("evenkeel.dev/version", "1.x"));
    let lasting = || {
        [
            "configmaps/settings",
            &format!("serviceaccounts/{}", ns.name()),
            &format!("deployments/{}", ns.name()),
        ]
        .map(|it| it.split_once('/').map(|(kind, name)| ns.get(kind, name)["metadata"]["uid"].take()))
    };
    let (before, versions) = (lasting(), ns.record("clusterserviceversions"));

    ns.offer(&bundles);
    ns.wait_for_csv(&ns.csv("1.2.0"), "Succeeded");
    ns.wait_for_count("clusterserviceversions", "", 1);
    ns.wait_for("subscriptions", ns.name(), |it| {
        it["status"]["state"] == "AtLatestKnown" && it["status"]["installedCSV"] == ns.csv("1.2.0")
    });
    ns.wait_for_count(
        "clusterroles",
        &format!("olm.owner.namespace={},olm.owner.kind=ClusterServiceVersion", ns.name()),
        1,
    );
    assert_eq!(lasting(), before);
    let last = versions.changes().into_iter().rfind(|it| name_of(&it.object) == ns.csv("1.1.0")).unwrap();
    assert!(
        reasons(&last.object).ends_with(&["InstallSucceeded", "BeingReplaced", "Replaced"]),
        "{:?}",
        reasons(&last.object)
    );
    assert_eq!(ns.list("installplans", "").len(), 3);
}

#[test]
fn a_manual_plan_waits_and_one_that_is_out_of_date_never_runs() {
    let ns = Tenant::new();
    let bundles = [ns.bundle("1.0.0"), ns.bundle("2.0.0")];
    ns.subscribe(ns.name(), &ns.offer(&bundles[..1]), manual());
    let old = ns.wait_for_plan(&ns.csv("1.0.0"), "RequiresApproval");
    ns.wait_until_said(ns.name(), "InstallPlanPending", "RequiresApproval");
    assert!(
        ns.why(&format!("sub/{}", ns.name()))
            .contains(&format!("kubectl patch installplan/{}", name_of(&old)))
    );
    ns.offer(&bundles);
    let new = ns.wait_for_plan(&ns.csv("2.0.0"), "RequiresApproval");
    assert!(ns.find("crd", &ns.widgets()).is_none());

    ns.approve(&new);
    ns.wait_for_csv(&ns.csv("2.0.0"), "Succeeded");
    ns.approve(&old);
    assert!(text(&ns.wait_for_plan(&ns.csv("1.0.0"), "Failed")["status"]["message"]).contains("out of date"));
    assert_eq!(names_of(&ns.list("csv", "")), [ns.csv("2.0.0")]);
}

#[test]
fn manual_approval_spreads_unless_the_group_says_otherwise() {
    let ns = Tenant::new();
    let eager = Bundle::new(&format!("{}-eager", ns.name()), "1.0.0");
    let catalog = ns.offer(&[ns.bundle("1.0.0"), eager.clone()]);
    ns.subscribe(ns.name(), &catalog, manual());
    ns.subscribe(&eager.package, &catalog, json!({}));
    ns.wait_for_plan(eager.name(), "RequiresApproval");

    ns.patch("operatorgroups", "group", annotated("evenkeel.dev/separate-approval", "true"));
    ns.wait_for_csv(eager.name(), "Succeeded");
    ns.wait_until_said(ns.name(), "InstallPlanPending", "RequiresApproval");
    assert_eq!(names_of(&ns.list("csv", "")), [eager.name()]);
}

#[test]
fn a_crd_that_would_strand_objects_is_refused() {
    let ns = Tenant::new();
    let (name, first) = (ns.name(), ns.bundle("1.0.0"));
    let with_version = |version: &str, patch| {
        let mut definition = crd("Widget", &format!("{name}.example.com"));
        definition["spec"]["versions"][0] = merged(definition["spec"]["versions"][0].take(), patch);
        ns.bundle(version).with(definition)
    };
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer", "maximum": 5}}});
    let strict =
        with_version("2.0.0", json!({"schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}));
    ns.install(std::slice::from_ref(&first), json!({}));
    ns.create(widget(name, "large", json!({"size": 9})));
    ns.offer(&[first, strict, with_version("3.0.0", json!({"name": "v2"}))]);

    let failed = ns.wait_until_said(name, "InstallPlanFailed", &format!("Widget {name}/large does not fit"));
    assert!(text(&condition(&failed, "InstallPlanFailed")["message"]).contains("spec.size breaks maximum 5"));
    assert_eq!(failed["status"]["state"], "UpgradeFailed");
    assert_eq!(ns.get("crd", &ns.widgets())["metadata"]["generation"], 1);
    assert_eq!(names_of(&ns.list("csv", "")), [ns.csv("1.0.0")]);

    ns.patch(&ns.widgets(), "large", json!({"spec": {"size": 5}}));
    ns.delete("installplans", text(&failed["status"]["installPlanRef"]["name"]));
    ns.wait_until_said(name, "InstallPlanFailed", r#"lacks version \"v1\""#);
    ns.wait_for_csv(&ns.csv("2.0.0"), "Succeeded");
}

#[test]
fn an_operator_holds_its_update_until_it_is_overridden() {
    let ns = Tenant::new();
    let (old, bundles) = (ns.csv("1.0.0"), [ns.bundle("1.0.0"), ns.bundle("2.0.0")]);
    ns.install(&bundles[..1], json!({}));
    let upgradeable = |status| json!([{"type": "Upgradeable", "status": status, "reason": "Busy", "message": "migrating", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
    ns.patch("operatorconditions", &old, json!({"spec": {"conditions": upgradeable("False")}}));
    ns.wait_for_condition("operatorconditions", &old, "Upgradeable", "False");
    ns.offer(&bundles);
    let held = ns.wait_for_csv(&ns.csv("2.0.0"), "Pending OperatorConditionNotUpgradeable");
    assert!(text(&held["status"]["message"]).contains("migrating"));
    assert_eq!(ns.get("deployments", ns.name())["metadata"]["generation"], 1);

    ns.patch("operatorconditions", &old, json!({"spec": {"overrides": upgradeable("True")}}));
    ns.wait_for_csv(&ns.csv("2.0.0"), "Succeeded");
    ns.wait_until_gone("csv", &old);
}

#[test]
fn a_failed_update_is_passed_only_by_failing_forward() {
    let ns = Tenant::new();
    let broken = ns.bundle("2.0.0").patched(json!({"spec": {"install": {"strategy": "wishful"}}}));
    let bundles = [ns.bundle("1.0.0"), broken, ns.bundle("3.0.0")];
    ns.install(&bundles[..1], json!({}));
    ns.offer(&bundles);
    ns.wait_for_csv(&ns.csv("2.0.0"), "Failed InvalidInstallStrategy");
    ns.wait_for("subscriptions", ns.name(), |it| it["status"]["state"] == "UpgradeFailed");
    assert_eq!(ns.list("csv", "").len(), 2);

    ns.patch("operatorgroups", "group", json!({"spec": {"upgradeStrategy": "TechPreviewUnsafeFailForward"}}));
    ns.wait_for_csv(&ns.csv("3.0.0"), "Succeeded");
    ns.wait_for_count("clusterserviceversions", "", 1);
}
