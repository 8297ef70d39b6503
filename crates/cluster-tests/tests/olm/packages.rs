use std::process::Command;

use crate::*;

pub fn manifests(ns: &Api, namespace: &str, rest: &str) -> Reply {
    ns.request(
        "GET",
        &format!("/apis/packages.operators.coreos.com/v1/namespaces/{namespace}/packagemanifests{rest}"),
        Value::Null,
    )
}

#[test]
fn package_manifests_show_the_catalogs_that_a_namespace_sees() {
    let (ns, other) = (Tenant::new(), Tenant::new());
    let (name, common) = (ns.name(), format!("{}-common", ns.name()));
    let pointless =
        merged(service("odd"), json!({"spec": {"clusterIP": "None", "sessionAffinity": "ClientIP"}}));
    let image = REGISTRY.push_catalog(&common, &[Bundle::new(&common, "1.0.0").with(pointless)]);
    let global =
        ns.within(GLOBAL).add_catalog("common", json!({"image": image, "displayName": "For everybody"}));
    ns.offer(&[ns.bundle("1.0.0"), ns.bundle("1.1.0")]);
    let seen_from = |it: &Tenant| names_of(items(&manifests(it, it.name(), "").body["items"]));
    eventually_eq(|| seen_from(&ns), [name, &common]);
    assert_eq!(seen_from(&other), [&*common]);

    let status = manifests(&ns, name, &format!("/{name}")).body["status"].take();
    assert_eq!(
        (text(&status["defaultChannel"]), text(&status["channels"][0]["currentCSV"])),
        ("stable", &*ns.csv("1.1.0"))
    );
    assert_eq!(status["channels"][0]["currentCSVDesc"]["provider"]["name"], "Example");
    assert_eq!(items(&status["channels"][0]["entries"]).len(), 2);
    assert_eq!(manifests(&other, other.name(), &format!("/{name}")).code, 404);
    assert_eq!(names_of(items(&manifests(&ns, name, "?labelSelector=catalog%3Down").body["items"])), [name]);
    eventually("kubectl to list them", || {
        ns.try_kubectl(&["get", "packagemanifests"]).stdout.contains("For everybody")
    });

    ns.kubectl(&["create", "rolebinding", "viewer", "--clusterrole=view", "--user=ada"]);
    eventually("a viewer to read them", || {
        ns.try_kubectl(&["get", "packagemanifests", "--as=ada"]).code == 0
    });
    assert_ne!(other.try_kubectl(&["get", "packagemanifests", "--as=ada"]).code, 0);

    other.patch(
        "operatorgroups",
        "group",
        annotated("olm.operatorframework.io/exclude-global-namespace-resolution", "true"),
    );
    eventually("the global catalog to be hidden", || seen_from(&other).is_empty());
    other.subscribe(&common, &global, json!({}));
    other.wait_until_said(&common, "ResolutionFailed", "cannot be seen from here");
    ns.subscribe(&common, &global, json!({}));
    ns.wait_for_csv(&format!("{common}.v1.0.0"), "Succeeded");

    let get = |path: &str, token: &str| {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--insecure", "--noproxy", "*", "--oauth2-bearer", token]);
        run(curl.arg(format!("https://{}{path}", SHARED.address))).stdout
    };
    let token = ns.kubectl(&["create", "token", "default"]);
    assert!(
        get("/apis/packages.operators.coreos.com/v1/packagemanifests", token.trim()).contains("Forbidden")
    );
    ns.kubectl(&[
        "create",
        "clusterrolebinding",
        name,
        "--clusterrole=system:monitoring",
        &format!("--serviceaccount={name}:scraper"),
    ]);
    ns.kubectl(&["create", "serviceaccount", "scraper"]);
    let token = ns.kubectl(&["create", "token", "scraper"]);
    let line = format!(r#"csv_succeeded{{namespace="{name}",name="{common}.v1.0.0",version="1.0.0"}} 1"#);
    eventually("the metrics to show the CSV", || get("/metrics", token.trim()).contains(&line));

    let ready = format!(r#"catalogsource_ready{{namespace="{name}",name="own"}} 1"#);
    for sample in [&ready, "\ncsv_upgrade_count ", "\nolm_resolution_duration_seconds_count"] {
        eventually(sample, || get("/metrics", token.trim()).contains(sample));
    }

    // Older servers do not warn of that Service.
    if ns.cluster().minor_version() < 34 {
        return;
    }
    ns.wait_for_event(name_of(&ns.list("installplans", "")[0]), "AppliedWithWarnings");
    let metrics = get("/metrics", token.trim());
    let warnings = metrics.lines().find_map(|line| line.strip_prefix("installplan_warnings_total "));
    assert!(warnings.is_some_and(|count| count != "0"), "{warnings:?}");
}
