use std::net::TcpListener;

use crate::registry_server::RegistryServer;
use crate::*;

#[track_caller]
pub fn wait_for_state(ns: &Api, catalog: &str, state: &str, words: &str) {
    ns.wait_for("catalogsources", catalog, |it| {
        it["status"]["connectionState"]["lastObservedState"] == state
            && text(&it["status"]["message"]).contains(words)
    });
}

#[test]
fn a_broken_catalog_is_reported_on_itself_and_blocks_no_other() {
    let ns = Tenant::new();
    let (name, base) = (ns.name(), format!("{}-base", ns.name()));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let corrupt = REGISTRY.push_catalog_files(
        &format!("{name}-corrupt"),
        [("c.yaml".into(), b"schema: olm.channel\nentries: 7\n".into())],
    );
    let huge = [Layer::declaring("configs/huge.json", 1 << 30)];
    let huge = REGISTRY
        .push_layers(&format!("{name}-huge"), "latest", &huge, &[(Registry::CATALOG_LABEL, "/configs")])
        .by_tag;
    let failures = [
        ("dead", "127.0.0.1:1/catalog:latest".to_owned(), "127.0.0.1:1"),
        ("corrupt", corrupt, "c.yaml:1"),
        ("huge", huge, "larger than the limit"),
    ];
    failures
        .iter()
        .for_each(|(name, image, _)| _ = ns.add_catalog(name, json!({"image": image, "priority": 10})));
    ns.add_catalog("silent", json!({"image": format!("{}/catalog:latest", silent.local_addr().unwrap())}));
    ns.subscribe("stranded", &ns.get("catalogsources", "dead"), json!({}));

    ns.install(&[ns.bundle("1.0.0").requires(&base, "1.0.0"), Bundle::new(&base, "1.0.0")], json!({}));
    failures.iter().for_each(|(name, _, words)| wait_for_state(&ns, name, "TRANSIENT_FAILURE", words));
    let healthy = ns.wait_until_said(name, "CatalogSourcesUnhealthy", "corrupt");
    assert!(condition(&healthy, "ResolutionFailed").is_null());
    ns.wait_until_said("stranded", "ResolutionFailed", "cannot be read");
    assert!(ns.why("sub/stranded").contains("127.0.0.1:1"));

    REGISTRY.push_catalog(&format!("{name}-corrupt"), &[]);
    REGISTRY.push_catalog_files(name, [("c.json".into(), b"{".into())]);
    wait_for_state(&ns, "corrupt", "READY", "");
    wait_for_state(&ns, "own", "READY", "the last good catalog is in use");
}

#[test]
fn a_failed_pull_waits_as_long_as_the_group_asks() {
    let ns = Tenant::new();
    let bundle = ns.bundle("1.0.0");
    let mut documents = Bundle::catalog(std::slice::from_ref(&bundle), |it| {
        format!("{}/{}:1.0.0", REGISTRY.host(), it.package)
    });
    let note = json!({"reference": {"schema": "olm.channel", "name": "stable"}, "message": "move on"});
    documents.push(json!({"schema": "olm.deprecations", "package": ns.name(), "entries": [note]}));
    let catalog = ns.add_catalog("own", json!({"image": REGISTRY.push_documents(ns.name(), &documents)}));
    let pause = |length| {
        ns.patch(
            "operatorgroups",
            "group",
            annotated("operatorframework.io/bundle-unpack-min-retry-interval", length),
        )
    };
    pause("1h");
    ns.subscribe(ns.name(), &catalog, json!({}));
    ns.wait_until_said(ns.name(), "BundleUnpackFailed", ns.name());
    let pushed = REGISTRY.push_bundle(&bundle);
    consistently(secs(2), "the pull to pause", || ns.list("installplans", "").is_empty());
    pause("1s");
    ns.wait_for_csv(bundle.name(), "Succeeded");
    assert!(
        text(&ns.wait_for_plan(bundle.name(), "Complete")["status"]["bundleLookups"][0]["path"])
            .ends_with(&pushed.digest)
    );
    assert!(
        condition(&ns.wait_until_said(ns.name(), "ChannelDeprecated", "move on"), "BundleUnpackFailed")
            .is_null()
    );
}

#[test]
fn a_config_map_is_a_catalog() {
    let ns = Tenant::new();
    let bundle = ns.bundle("1.0.0");
    let catalog = ns.add_catalog("own", json!({"sourceType": "configmap", "configMap": "content"}));
    wait_for_state(&ns, "own", "TRANSIENT_FAILURE", "does not exist");
    let packages =
        json!([{"packageName": ns.name(), "channels": [{"name": "alpha", "currentCSV": bundle.name()}]}]);
    let definitions = json!([crd("Widget", &format!("{}.example.com", ns.name()))]);
    let data = json!({
        "packages": packages.to_string(), "clusterServiceVersions": json!([bundle.csv]).to_string(),
        "customResourceDefinitions": definitions.to_string(),
    });
    ns.create(merged(config_map("content"), json!({"data": data})));
    ns.subscribe(ns.name(), &catalog, json!({}));
    ns.wait_for_csv(bundle.name(), "Succeeded");
}

#[test]
fn an_address_is_asked_over_grpc() {
    let ns = Tenant::new();
    let base = Bundle::new(&format!("{}-base", ns.name()), "1.0.0");
    let server =
        RegistryServer::start(vec![ns.bundle("1.0.0").requires(&base.package, "1.0.0"), base.clone()]);
    ns.subscribe(ns.name(), &ns.add_catalog("own", json!({"address": server.address})), json!({}));
    ns.wait_for_csv(&ns.csv("1.0.0"), "Succeeded");
    ns.wait_for_csv(base.name(), "Succeeded");
    drop(server);
    wait_for_state(&ns, "own", "TRANSIENT_FAILURE", "127.0.0.1");
}

#[test]
fn an_image_without_a_file_based_catalog_is_run() {
    let ns = Tenant::new();
    let push = |content: &str| REGISTRY.push(ns.name(), "v1", [("database/index.db", content)], &[]);
    let image = push("one");
    // The pod never becomes ready, so the cluster's DNS name is never looked up.
    let annotations = json!({"evenkeel.dev/simulate": "unready", "olm.catalogImageTemplate": image.by_tag.replace(":v1", ":v{kube_major_version}")});
    ns.create(json!({
        "apiVersion": "operators.coreos.com/v1alpha1", "kind": "CatalogSource", "metadata": {"name": "old", "annotations": annotations},
        "spec": {"sourceType": "grpc", "grpcPodConfig": {"memoryTarget": "64Mi"}, "updateStrategy": {"registryPoll": {"interval": "1s"}}},
    }));
    let runs_only = |digest: &str| {
        ns.wait_for_list("pods", "olm.catalogSource=old", |pods| {
            pods.len() == 1 && text(&pods[0]["spec"]["containers"][0]["image"]).ends_with(digest)
        })
    };
    assert_eq!(
        runs_only(&image.digest)[0]["spec"]["containers"][0]["resources"]["requests"]["memory"],
        "64Mi"
    );
    assert_eq!(ns.wait_for("services", "old", |_| true)["spec"]["ports"][0]["port"], 50051);
    wait_for_state(&ns, "old", "TRANSIENT_FAILURE", "is not ready");
    ns.wait_for_condition("catalogsources", "old", "ResolvedImage", "True");
    runs_only(&push("two").digest);
}

#[test]
fn a_failed_pull_is_tried_again() {
    let ns = Tenant::new();
    let bundles = [ns.bundle("1.0.0")];
    let documents = Bundle::catalog(&bundles, |it| format!("{}/{}:1.0.0", REGISTRY.host(), it.package));
    let catalog = ns.add_catalog("own", json!({"image": REGISTRY.push_documents(ns.name(), &documents)}));
    ns.subscribe(ns.name(), &catalog, manual());
    ns.wait_until_said(ns.name(), "BundleUnpackFailed", ns.name());
    REGISTRY.push_bundle(&bundles[0]);
    ns.wait_for_plan(bundles[0].name(), "RequiresApproval");
}

#[test]
fn a_slow_pull_is_reported_and_then_called_failed_when_the_group_says() {
    let (ns, silent) = (Tenant::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let host = silent.local_addr().unwrap();
    let documents = Bundle::catalog(&[ns.bundle("1.0.0")], |it| format!("{host}/{}:1.0.0", it.package));
    let catalog = ns.add_catalog("own", json!({"image": REGISTRY.push_documents(ns.name(), &documents)}));
    ns.subscribe(ns.name(), &catalog, json!({}));
    ns.wait_until_said(ns.name(), "BundleUnpacking", "UnpackingInProgress");
    ns.patch("operatorgroups", "group", annotated("operatorframework.io/bundle-unpack-timeout", "1s"));
    ns.wait_until_said(ns.name(), "BundleUnpackFailed", "still being pulled after 1 s");
}

#[test]
fn a_subscription_says_when_its_plan_or_its_group_is_gone() {
    let ns = Tenant::new();
    ns.install(&[ns.bundle("1.0.0")], json!({}));
    let plan = ns.wait_for_plan(&ns.csv("1.0.0"), "Complete");
    ns.wait_for("subscriptions", ns.name(), |it| it["status"]["installPlanRef"]["name"] == name_of(&plan));
    ns.delete("installplans", name_of(&plan));
    ns.wait_until_said(ns.name(), "InstallPlanMissing", "ReferencedInstallPlanNotFound");
    ns.delete("operatorgroups", "group");
    ns.wait_until_said(ns.name(), "ResolutionFailed", "ErrorPreventedResolution");
}

#[test]
fn a_service_of_the_catalogs_name_is_left_alone() {
    let ns = Tenant::new();
    let before = ns.create(service("old"));
    let image = REGISTRY.push(ns.name(), "v1", [("database/index.db", "")], &[]);
    ns.add_catalog("old", json!({"image": image.by_tag}));
    wait_for_state(&ns, "old", "TRANSIENT_FAILURE", "belongs to something else");
    assert_eq!((ns.get("services", "old"), ns.list("pods", "").len()), (before, 0));
}

#[test]
fn a_dependency_comes_from_the_catalog_of_highest_priority() {
    let ns = Tenant::new();
    let base = format!("{}-base", ns.name());
    for (name, priority, version) in [("a", 1, "3.0.0"), ("b", 5, "1.0.0"), ("c", -1, "2.0.0")] {
        let image = REGISTRY.push_catalog(&format!("{base}-{name}"), &[Bundle::new(&base, version)]);
        ns.add_catalog(name, json!({"image": image, "priority": priority, "updateStrategy": null}));
        wait_for_state(&ns, name, "READY", "");
    }
    ns.subscribe(ns.name(), &ns.offer(&[ns.bundle("1.0.0").requires(&base, ">0.0.0")]), manual());
    let plan = ns.wait_for_plan(&format!("{base}.v1.0.0"), "RequiresApproval");
    assert_eq!(plan["status"]["catalogSources"], json!(["b", "own"]));
}
