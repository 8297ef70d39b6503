use crate::catalogs::wait_for_state;
use crate::resolve::resolve;
use crate::*;

fn files_under(root: &Path, folder: &Path) -> Vec<(String, Vec<u8>)> {
    let paths = folder.read_dir().unwrap().map(|it| it.unwrap().path());
    let read = |path: PathBuf| match path.is_dir() {
        true => files_under(root, &path),
        false => vec![(path.strip_prefix(root).unwrap().display().to_string(), std::fs::read(path).unwrap())],
    };
    paths.flat_map(read).collect()
}

/// Nothing subscribes to them, since their bundles are in public registries.
#[test]
#[cfg_attr(not(upstream_data), ignore = "needs ../shared/upstream")]
fn every_real_catalog_loads() {
    let ns = Tenant::new();
    for folder in upstream_data("catalogs").read_dir().unwrap().flatten() {
        let name = folder.file_name().to_string_lossy().replace('.', "-");
        ns.add_catalog(
            &name,
            json!({"image": REGISTRY.push_catalog_files(&name, files_under(&folder.path(), &folder.path()))}),
        );
        wait_for_state(&ns, &name, "READY", "");
    }
    let listed = || {
        crate::packages::manifests(
            &ns,
            ns.name(),
            &format!("?labelSelector=catalog-namespace%3D{}", ns.name()),
        )
        .body
    };
    eventually_eq(|| items(&listed()["items"]).len(), 6);
    assert!(
        items(&listed()["items"])
            .iter()
            .all(|it| it["status"]["channels"][0]["currentCSVDesc"]["displayName"].is_string())
    );

    let folder = upstream_data("catalogs/community-v4.19");
    let answer =
        resolve(&["rabbitmq-messaging-topology-operator", "--catalog", folder.to_str().unwrap()]).success();
    assert!(answer.contains("\nrabbitmq-cluster-operator.v"), "{answer}");
}

/// Oldest first.
fn real(packages: &[(&str, &[&str])]) -> Vec<Bundle> {
    let read =
        |package, version| Bundle::read(package, &upstream_data(&format!("bundles/{package}/{version}")));
    packages
        .iter()
        .flat_map(|(package, versions)| versions.iter().map(move |version| read(package, version)))
        .collect()
}

#[track_caller]
fn wait_for_exactly(ns: &Tenant, csvs: &[&str]) {
    with_patience(secs(180), || {
        csvs.iter().for_each(|name| _ = ns.wait_for_csv(name, "Succeeded"));
        ns.wait_for_count("clusterserviceversions", "", csvs.len());
    });
}

#[test]
#[cfg_attr(not(upstream_data), ignore = "needs ../shared/upstream")]
fn kuadrant_installs_with_its_dependencies_and_updates() {
    let ns = Tenant::on(&APART);
    ns.add_group(json!({}));
    let _olm = olm_for(&APART, &[ns.name()]).start();
    let dependencies = real(&[
        ("authorino-operator", &["0.22.0", "0.23.0", "0.23.1"]),
        ("limitador-operator", &["0.16.0", "0.17.0", "0.17.1"]),
        ("dns-operator", &["0.15.0", "0.16.0"]),
    ]);
    let offer =
        |versions| ns.offer(&[real(&[("kuadrant-operator", versions)]), dependencies.clone()].concat());
    let uninstall = || {
        ns.kubectl(&["delete", "subscriptions,clusterserviceversions", "--all"]);
        ns.wait_for_count("replicasets", "", 0);
    };

    ns.subscribe(
        "kuadrant-operator",
        &offer(&["1.3.1", "1.4.0"]),
        json!({"spec": {"startingCSV": "kuadrant-operator.v1.3.1", "installPlanApproval": "Manual"}}),
    );
    ns.approve(&ns.wait_for_plan("kuadrant-operator.v1.3.1", "RequiresApproval"));
    wait_for_exactly(
        &ns,
        &[
            "kuadrant-operator.v1.3.1",
            "authorino-operator.v0.22.0",
            "limitador-operator.v0.16.0",
            "dns-operator.v0.15.0",
        ],
    );
    uninstall();

    ns.subscribe("kuadrant-operator", &ns.get("catalogsources", "own"), json!({}));
    wait_for_exactly(
        &ns,
        &[
            "kuadrant-operator.v1.4.0",
            "authorino-operator.v0.23.0",
            "limitador-operator.v0.17.0",
            "dns-operator.v0.16.0",
        ],
    );
    assert_eq!(
        (
            ns.list("deployments", "").len(),
            ns.list("replicasets", "").len(),
            ns.list("subscriptions", "").len()
        ),
        (4, 4, 4)
    );
    let instance = ns.create(json!({"apiVersion": "kuadrant.io/v1beta1", "kind": "Kuadrant", "metadata": {"name": "kuadrant"}, "spec": {}}));

    offer(&["1.3.1", "1.4.0", "1.4.3"]);
    wait_for_exactly(
        &ns,
        &[
            "kuadrant-operator.v1.4.3",
            "authorino-operator.v0.23.1",
            "limitador-operator.v0.17.1",
            "dns-operator.v0.16.0",
        ],
    );
    assert_eq!(ns.list("replicasets", "").len(), 7);
    assert_eq!(ns.get("kuadrants", "kuadrant")["metadata"]["uid"], instance["metadata"]["uid"]);
    ns.assert_quiet();
}

#[test]
#[cfg_attr(not(upstream_data), ignore = "needs ../shared/upstream")]
fn developer_hub_updates_through_every_version() {
    let ns = Tenant::on(&APART);
    ns.add_group(json!({}));
    let _olm = olm_for(&APART, &[ns.name()]).start();
    let catalog = ns.offer(&real(&[("rhdh", &["1.9.0", "1.10.0", "1.10.3"])]));
    ns.subscribe("rhdh", &catalog, json!({"spec": {"startingCSV": "rhdh-operator.v1.9.0"}}));
    wait_for_exactly(&ns, &["rhdh-operator.v1.10.3"]);
    assert_eq!(ns.list("installplans", "").len(), 3);
}
