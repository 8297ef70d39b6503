use crate::catalogs::wait_for_state;
use crate::*;

#[test]
fn one_namespaces_login_and_what_it_pulled_serve_no_other() {
    let (ns, other, private) = (Tenant::new(), Tenant::new(), Registry::start_with_login());
    let bundles = [ns.bundle("1.0.0")];
    let spec = json!({"image": private.push_catalog("private", &bundles), "secrets": ["login"]});
    let catalog = ns.add_catalog("own", spec.clone());
    ns.create(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": private.pull_secret()},
    }));
    ns.subscribe(ns.name(), &catalog, json!({}));
    ns.wait_for_csv(bundles[0].name(), "Succeeded");

    other.add_catalog("same-image", spec);
    wait_for_state(&other, "same-image", "TRANSIENT_FAILURE", "401");
    other.subscribe(ns.name(), &catalog, json!({}));
    other.wait_until_said(ns.name(), "ResolutionFailed", "cannot be seen from here");

    other.delete("subscriptions", ns.name());
    let documents = Bundle::catalog(&bundles, |it| private.push_bundle(it).by_digest);
    let public =
        other.add_catalog("same-bundle", json!({"image": REGISTRY.push_documents(other.name(), &documents)}));
    other.subscribe(ns.name(), &public, json!({}));
    other.wait_until_said(ns.name(), "BundleUnpackFailed", "401");
    assert!(other.list("csv", "").is_empty() && other.list("secrets", "").is_empty());
    assert!(!SHARED.olm.log().contains(text(
        &serde_json::from_str::<Value>(&private.pull_secret()).unwrap()["auths"][private.host()]["auth"]
    )));
}

#[test]
fn a_groups_account_limits_what_is_installed() {
    let ns = Tenant::new();
    let (name, csv) = (ns.name(), ns.csv("1.0.0"));
    ns.patch("operatorgroups", "group", json!({"spec": {"serviceAccountName": "installer"}}));
    ns.wait_for_condition("operatorgroups", "group", "OperatorGroupServiceAccount", "True");
    let account = format!("--serviceaccount={name}:installer");
    ns.kubectl(&["create", "rolebinding", "installer", "--clusterrole=cluster-admin", &account]);
    ns.kubectl(&["create", "serviceaccount", "installer"]);

    ns.subscribe(name, &ns.offer(&[ns.bundle("1.0.0")]), json!({}));
    let plan = ns.wait_for_plan(&csv, "Failed");
    let message = text(&plan["status"]["message"]);
    assert!(
        message.contains("clusterroles")
            && message.contains(&format!("system:serviceaccount:{name}:installer")),
        "{message}"
    );
    ns.wait_for_csv(&csv, "Pending RequirementsNotMet");
    assert!(
        ns.list("clusterroles", &format!("olm.owner={csv}")).is_empty()
            && ns.list("deployments", "").is_empty()
    );

    ns.kubectl(&["create", "clusterrolebinding", name, "--clusterrole=cluster-admin", &account]);
    ns.wait_for_plan(&csv, "Complete");
    ns.wait_for_csv(&csv, "Succeeded");
}
