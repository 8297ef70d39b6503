use crate::*;

#[test]
fn a_subscription_brings_its_dependency_and_comes_to_rest() {
    let ns = Tenant::new();
    let (name, base) = (ns.name(), format!("{}-base", ns.name()));
    let bundles = [
        ns.bundle("1.0.0").requires(&base, "<2.0.0").with(config_map("settings")),
        Bundle::new(&base, "1.0.0"),
        Bundle::new(&base, "2.0.0"),
    ];
    let variable = json!({"name": "LEVEL", "value": "debug"});
    let config =
        json!({"env": [variable], "resources": {"limits": {"cpu": "0.5"}}, "annotations": {"team": "a"}});
    let csv = ns.install(&bundles, json!({"spec": {"config": config}}));
    ns.wait_for_csv(bundles[1].name(), "Succeeded");
    assert_eq!(reasons(&csv)[..3], ["RequirementsUnknown", "AllRequirementsMet", "InstallSucceeded"]);

    let dependency = ns.wait_for("subscriptions", &format!("{base}-stable-own-{name}"), |it| {
        it["status"]["state"] == "AtLatestKnown"
    });
    assert_eq!(dependency["status"]["installedCSV"], bundles[1].name());
    let plan = ns.wait_for_plan(&ns.csv("1.0.0"), "Complete");
    assert!(name_of(&plan).starts_with("install-"));
    assert!(items(&plan["status"]["plan"]).iter().all(|step| step["status"] == "Created"), "{plan:#}");
    ns.wait_for("subscriptions", name, |it| {
        it["status"]["installPlanRef"]["name"] == name_of(&plan) && it["status"]["state"] == "AtLatestKnown"
    });

    let template = ns.get("deployments", name)["spec"]["template"].take();
    assert_eq!(
        template["spec"]["containers"][0]["env"],
        json!([variable, {"name": "OPERATOR_CONDITION_NAME", "value": ns.csv("1.0.0")}])
    );
    assert_eq!(template["metadata"]["annotations"]["olm.targetNamespaces"], name);
    assert_eq!(template["metadata"]["annotations"]["team"], "a");
    assert_eq!(
        ns.get("configmaps", "settings")["metadata"]["ownerReferences"][0]["uid"],
        csv["metadata"]["uid"]
    );
    let apis = format!("Widget.v1.{base}.example.com,Widget.v1.{name}.example.com");
    ns.wait_for("operatorgroups", "group", |it| it["metadata"]["annotations"]["olm.providedAPIs"] == apis);
    ns.wait_for("clusterroles", "edit", |it| {
        it["rules"].to_string().contains(&format!("{name}.example.com"))
    });
    ns.wait_for("clusterroles", &format!("{}-v1-crdview", ns.widgets()), |it| {
        it["rules"][0]["resourceNames"] == json!([ns.widgets()])
    });
    ns.wait_for("operators", &format!("{name}.{name}"), |it| {
        let listed = it["status"]["components"]["refs"].to_string();
        ["Subscription", "CustomResourceDefinition", "Deployment", "Succeeded"]
            .iter()
            .all(|word| listed.contains(word))
    });
    ns.wait_for_event(&ns.csv("1.0.0"), "AllRequirementsMet");

    ns.assert_quiet();
    assert_eq!(ns.list("replicasets", "").len(), 2);
    assert_eq!(ns.list("installplans", "").len(), 1);
    assert!(ns.list("jobs", "").is_empty() && ns.list("pods", "").len() == 2);
    let refused: Vec<_> = ns
        .writes()
        .into_iter()
        .filter(|it| it.code >= 400 && it.user == "system:kube-controller-manager")
        .collect();
    assert!(refused.is_empty(), "{refused:#?}");
    let shadow = ns.shadow();
    assert_eq!((shadow.code, &*shadow.stdout), (0, ""), "{}", shadow.stderr);
    assert!(!ns.why(&format!("sub/{name}")).contains("kubectl"));
}

#[test]
fn a_conflict_is_named_and_a_mistake_blocks_nobody_else() {
    let ns = Tenant::new();
    let needy = format!("{}-needy", ns.name());
    let catalog = ns.offer(&[ns.bundle("1.0.0"), Bundle::new(&needy, "1.0.0").requires("absent", "1.0.0")]);
    ns.subscribe("misspelt", &catalog, json!({}));
    ns.subscribe(ns.name(), &catalog, json!({}));
    ns.wait_for_csv(&ns.csv("1.0.0"), "Succeeded");
    ns.wait_until_said("misspelt", "ResolutionFailed", "names package misspelt, which catalog");

    ns.subscribe(&needy, &catalog, json!({}));
    let failed = ns.wait_until_said(
        &needy,
        "ResolutionFailed",
        "requires package absent 1.0.0, which no catalog offers",
    );
    assert_eq!(condition(&failed, "ResolutionFailed")["reason"], "ConstraintsNotSatisfiable");
    assert!(ns.why(&format!("sub/{needy}")).contains("Add a CatalogSource that offers package absent"));
}

#[test]
fn an_orphan_is_adopted_and_uninstalled_only_on_request() {
    let ns = Tenant::new();
    let (name, csv) = (ns.name(), ns.csv("1.0.0"));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
    let bundles = [ns.bundle("1.0.0").with(role)];
    let installed = ns.install(&bundles, json!({}));
    ns.create(widget(name, "precious", json!({})));
    ns.delete("subscriptions", name);
    ns.wait_for_count("installplans", "", 0);

    ns.subscribe(name, &ns.offer(&bundles), json!({}));
    ns.wait_until_said(name, "ResolutionFailed", "evenkeel.dev/adopt");
    ns.patch("subscriptions", name, annotated("evenkeel.dev/adopt", "true"));
    ns.wait_for("subscriptions", name, |it| {
        it["status"]["installedCSV"] == csv && condition(it, "ResolutionFailed").is_null()
    });
    assert_eq!(ns.get("csv", &csv)["metadata"]["uid"], installed["metadata"]["uid"]);

    ns.patch("subscriptions", name, annotated("evenkeel.dev/uninstall-on-delete", "true"));
    ns.wait_for("csv", &csv, |it| it["metadata"]["ownerReferences"][0]["kind"] == "Subscription");
    ns.delete("subscriptions", name);
    ns.wait_until_gone("csv", &csv);
    ns.wait_until_gone("deployments", name);
    assert!(ns.find("clusterroles", name).is_none());
    assert!(ns.list("clusterrolebindings", &format!("olm.owner={csv}")).is_empty());
    assert!(ns.find(&ns.widgets(), "precious").is_some());
}

#[test]
fn a_bundle_with_a_forbidden_kind_installs_nothing() {
    let ns = Tenant::new();
    ns.subscribe(ns.name(), &ns.offer(&[ns.bundle("1.0.0").with(pod("stowaway"))]), json!({}));
    let plan = ns.wait_for_plan(&ns.csv("1.0.0"), "Failed");
    assert!(items(&plan["status"]["plan"]).iter().any(|step| step["status"] == "UnsupportedResource"));
    ns.wait_until_said(ns.name(), "InstallPlanFailed", "holds the Pod stowaway");
    assert!(ns.find("crd", &ns.widgets()).is_none() && ns.list("csv", "").is_empty());
}
