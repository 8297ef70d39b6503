//! The objects that a bundle installs, and the steps that stand for them.

use evenkeel_model::{Kind, View, World};
use evenkeel_olm_api::marks::PROPERTIES;
use evenkeel_olm_api::{BundleLookup, Csv, CsvSpec, Permission, Step, StepResource};
use evenkeel_olm_catalog::Manifests;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kinds::ACCOUNT;
use crate::names;
use crate::rbac::{self, Binding, ClusterBinding, ClusterRole, Role};

/// The kinds that a bundle may hold, by group, in the order in which they are installed.
const KINDS: [(&str, &[&str]); 10] = [
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    (evenkeel_olm_api::GROUP, &["ClusterServiceVersion", "Subscription"]),
    ("", &["ServiceAccount", "BundleSecret", "Secret", "ConfigMap", "Service"]),
    (rbac::GROUP, &["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"]),
    ("policy", &["PodDisruptionBudget"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("networking.k8s.io", &["NetworkPolicy"]),
    ("autoscaling.k8s.io", &["VerticalPodAutoscaler"]),
    ("monitoring.coreos.com", &["PrometheusRule", "ServiceMonitor", "PodMonitor"]),
    (
        "console.openshift.io",
        &["ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin"],
    ),
];

pub fn served_kinds(world: &World) -> impl Iterator<Item = Kind> {
    let all = KINDS.into_iter().flat_map(|(group, names)| names.iter().map(move |name| (group, name)));
    all.filter_map(|(group, name)| Some(world.catalog().find(group, name)?.kind))
}

/// `None` for a kind that is not supported.
pub fn rank(step: &Step) -> Option<(usize, usize)> {
    let StepResource { group, kind, .. } = &step.resource;
    let at = KINDS.iter().position(|(name, _)| name == group)?;
    Some((at, KINDS[at].1.iter().position(|name| name == kind)?))
}

pub fn step(lookup: &BundleLookup, object: &Value, is_inline: bool) -> Step {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let api_version = text(&object["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    let resource = StepResource {
        source_name: lookup.catalog_source_ref.name.clone(),
        source_namespace: lookup.catalog_source_ref.namespace.clone(),
        group: group.to_owned(),
        version: version.to_owned(),
        // To upstream, a step of the kind Secret copies a catalog's pull secret.
        kind: if object["kind"] == "Secret" { "BundleSecret".to_owned() } else { text(&object["kind"]) },
        name: text(&object["metadata"]["name"]),
        manifest: if is_inline { object.to_string() } else { String::new() },
    };
    Step { resolving: lookup.identifier.clone(), resource, ..Step::default() }
}

/// The bundle's own objects, and the accounts and roles that its CSV asks for.
pub fn objects(manifests: &Manifests, lookup: &BundleLookup, namespace: &str) -> Result<Vec<Value>, String> {
    let (mut csv, name) = (manifests.csv.value(), &lookup.identifier);
    if manifests.csv.name != *name {
        return Err(format!("the bundle's CSV is named {}", manifests.csv.name));
    }
    let spec = CsvSpec::deserialize(&csv["spec"]).map_err(|why| format!("its CSV is not valid: {why}"))?;
    let replaces = Some(&lookup.replaces).filter(|it| !it.is_empty());
    let changes = json!({
        "apiVersion": Csv::KIND.api_version(),
        "metadata": {"annotations": {PROPERTIES: lookup.properties}},
        "spec": {"replaces": replaces},
    });
    json_patch::merge(&mut csv, &changes);
    let mut all: Vec<_> = [csv].into_iter().chain(manifests.others.iter().map(|it| it.value())).collect();

    let strategy = &spec.install.spec;
    let own = strategy.permissions.iter().map(|it| (it, false));
    for (permission, is_wide) in own.chain(strategy.cluster_permissions.iter().map(|it| (it, true))) {
        for object in grant(name, namespace, permission, is_wide) {
            let is_same = |it: &Value| {
                it["kind"] == object["kind"] && it["metadata"]["name"] == object["metadata"]["name"]
            };
            if !all.iter().any(is_same) {
                all.push(object);
            }
        }
    }
    Ok(all)
}

fn grant(csv: &str, namespace: &str, permission: &Permission, is_wide: bool) -> Vec<Value> {
    #[derive(Serialize)]
    struct Identity<'a> {
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'a str>,
        permission: &'a Permission,
    }
    let account = &permission.service_account_name;
    let (base, role_kind, binding_kind) = match is_wide {
        true => (csv.to_owned(), ClusterRole::KIND, ClusterBinding::KIND),
        false => (format!("{csv}-{account}"), Role::KIND, Binding::KIND),
    };
    let name =
        names::hashed(&base, &Identity { name: csv, namespace: is_wide.then_some(namespace), permission });
    let metadata = json!({"name": name, "labels": names::owner_labels(Csv::KIND, namespace, csv)});
    let mut objects = vec![
        (role_kind, json!({"metadata": metadata, "rules": permission.rules})),
        (binding_kind, rbac::binding(&metadata, role_kind, &name, &[rbac::account(namespace, account)])),
    ];
    objects.extend((account != "default").then(|| (ACCOUNT, json!({"metadata": {"name": account}}))));
    let typed = |(kind, mut object): (Kind, Value)| {
        (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.name.into());
        object
    };
    objects.into_iter().map(typed).collect()
}
