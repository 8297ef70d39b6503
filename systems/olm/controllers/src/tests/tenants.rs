//! A tenant in `default`, whose group names an account, writes its own CSVs and catalogs.

use super::*;
use crate::kinds::{ACCOUNT, CRD};

const USER: Option<&str> = Some("system:serviceaccount:default:installer");

fn of_package(package: &str) -> Value {
    let properties = json!({"properties": [{"type": "olm.package", "value": {"packageName": package}}]});
    json!({"metadata": {"annotations": {marks::PROPERTIES: properties.to_string()}}})
}

fn tenant(scene: &mut Scene, package: &str, patch: &Value) -> Key {
    let key = with_csv(scene, "a.v1", &of_package(package));
    scene.change(&key, patch);
    scene.change(&key, &json!({"spec": {"installModes": [{"type": "OwnNamespace", "supported": true}]}}));
    let spec = json!({"serviceAccountName": "installer", "targetNamespaces": ["default"]});
    scene.change(&Key::of::<OperatorGroup>("default", "group"), &json!({"spec": spec}));
    scene.put_kind(ACCOUNT, json!({"metadata": {"name": "installer"}}));
    serve_components(scene);
    key
}

fn part_of(name: &str, operators: &[&str]) -> Value {
    let labels: Value = operators.iter().map(|it| (format!("{}{it}", marks::COMPONENT), "")).collect();
    json!({"metadata": {"name": name, "labels": labels}})
}

fn owning(definition: &str) -> Value {
    json!({"spec": {"customresourcedefinitions": {"owned": [{"name": definition, "version": "v1", "kind": "W"}]}}})
}

/// Cut short, its label is `victim.elsewhere`.
fn long_package() -> String {
    format!("victim.elsewhere{}", "-".repeat(60))
}

#[test]
fn a_crd_is_written_with_our_rights_only_if_it_is_the_operators_own() {
    let long = long_package();
    for (package, source, name, live, is_written) in [
        ("a", "default", "ws.example.com", None, true),
        ("a", "default", "ws.example.com", Some(&["a.default"][..]), true),
        ("a", "olm", "ws.example.com", Some(&["a.elsewhere"]), true),
        ("a", "olm", "ws.gateway.networking.k8s.io", None, true),
        ("a", "default", "roles.rbac.authorization.k8s.io", None, false),
        ("a", "default", "ws.example.com", Some(&["a.elsewhere"]), false),
        ("a", "default", "ws.example.com", Some(&["a.default", "a.elsewhere"]), false),
        ("a", "olm", "ws.example.com", Some(&[]), false),
        (&long, "default", "ws.example.com", Some(&["victim.elsewhere"]), false),
    ] {
        let mut scene = Scene::default();
        let csv = tenant(&mut scene, package, &json!({}));
        scene.remove(&csv);
        scene.serve(CRD);
        live.map(|operators| scene.put_kind(CRD, part_of(name, operators)));
        let steps =
            [(CRD, name, json!({"spec": {"scope": "Cluster"}})), (csv.kind, "a.v1", of_package(package))];
        let key = with_plan(&mut scene, source, steps);
        plan(&mut scene, "olm-install-plans", &key);
        scene.now = scene.now.plus_seconds(2);
        let plan = plan(&mut scene, "olm-install-plans", &key);
        let users: Vec<_> = plan.actions.iter().map(|it| (it.target.kind, it.user.as_deref())).collect();
        let is_refused = status(&plan)["message"].to_string().contains("forbidden");
        let expected = (Vec::from_iter(is_written.then_some((CRD, None))), !is_written);
        assert_eq!((users, is_refused), expected, "{package} from {source}: {name}, {live:?}");
    }
}

#[test]
fn claiming_a_crd_opens_it_to_nobody() {
    for (operators, user) in [(&["a.default"][..], None), (&["a.elsewhere"], USER), (&[], USER)] {
        let mut scene = Scene::default();
        let key = tenant(&mut scene, "a", &owning("ws.example.com"));
        scene.change(&key, &part_of("a.v1", operators));
        scene.change(&key, &json!({"status": {"phase": "Succeeded"}}));
        scene.put_kind(CRD, part_of("ws.example.com", operators));
        let plan = plan(&mut scene, "olm-api-roles", &key);
        assert_eq!(plan.actions.iter().map(|it| it.user.as_deref()).collect::<Vec<_>>(), [user; 4]);
    }
}

#[test]
fn an_uninstall_takes_only_what_is_the_namespaces_own() {
    let class = Kind::cluster_scoped("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses");
    for (package, label, expected) in [
        ("a", "a.default", &["own", "class"][..]),
        ("victim", "victim.elsewhere", &[]),
        (&long_package(), "victim.elsewhere", &[]),
    ] {
        let mut scene = Scene::default();
        let key = tenant(&mut scene, package, &part_of("a.v1", &[label]));
        let owner = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription", "name": "s", "uid": "gone"});
        scene.change(&key, &json!({"metadata": {
            "deletionTimestamp": scene.now, "finalizers": [marks::CLEANUP_FINALIZER], "ownerReferences": [owner],
        }}));
        scene.put::<ClusterRole>(part_of("own", &["a.default"]));
        scene.put::<ClusterRole>(part_of("shared", &["a.default", "a.elsewhere"]));
        scene.put::<ClusterRole>(part_of("theirs", &["victim.elsewhere"]));
        scene.put_kind(class, part_of("class", &["a.default"]));
        scene.put_kind(CRD, part_of("ws.example.com", &["a.default"]));
        assert_eq!(deleted(&plan(&mut scene, "olm-csvs", &key)), expected, "{package}");
    }
}

#[test]
fn an_older_csv_that_starts_to_claim_an_api_unseats_nobody() {
    let mut scene = Scene::default();
    let key = tenant(&mut scene, "a", &owning("ws.example.com"));
    scene.change(&key, &json!({"status": {"phase": "Succeeded"}}));
    let metadata = json!({"name": "b.v1", "namespace": "global", "creationTimestamp": scene.now});
    let group = Key::of::<OperatorGroup>("default", "group");
    let modes = json!([{"type": "AllNamespaces", "supported": true}]);
    let victim = scene.put::<Csv>(
        json!({"metadata": metadata, "spec": {"installModes": modes, "install": {"strategy": "deployment"}}}),
    );
    scene.change(&victim, &owning("ws.example.com"));
    let annotations = json!({marks::PROVIDED_APIS: "W.v1.example.com"});
    scene.put::<OperatorGroup>(
        json!({"metadata": {"name": "all", "namespace": "global", "annotations": annotations}}),
    );
    for csv in [&key, &victim] {
        let labels = names::owner_labels(csv.kind, &csv.namespace, &csv.name);
        scene.put::<Deployment>(
            json!({"metadata": {"name": csv.name, "namespace": csv.namespace, "labels": labels}}),
        );
    }
    assert!(deleted(&plan_csv(&mut scene, &victim)).is_empty());
    assert!(plan(&mut scene, "olm-groups", &group).actions.iter().all(|it| it.target != group));
    let plan = plan_csv(&mut scene, &key);
    assert_eq!(
        (status(&plan)["reason"].as_str(), deleted(&plan)),
        (Some("InterOperatorGroupOwnerConflict"), vec!["a.v1"])
    );
}

#[test]
fn widened_rights_are_taken_back_even_without_their_role() {
    let mut scene = Scene::default();
    let rule = |resource, verbs: &[&str]| json!({"verbs": verbs, "apiGroups": [""], "resources": [resource]});
    let permissions = json!([{"serviceAccountName": "installer", "rules": [rule("pods", &["get"])]}]);
    let key = tenant(&mut scene, "a", &json!({"spec": {"install": {"spec": {"permissions": permissions}}}}));
    let wide = [rule("pods", &["get"]), rule("namespaces", &["get", "list", "watch"])];
    for (name, rules) in [("wide", &wide[..]), ("asked", &wide[..1])] {
        let metadata = json!({"name": name, "labels": names::owner_labels(key.kind, "default", "a.v1")});
        scene.put::<ClusterRole>(json!({"metadata": metadata, "rules": rules}));
        let (role, account) =
            (json!({"kind": "ClusterRole", "name": name}), rbac::account("default", "installer"));
        scene.put::<ClusterBinding>(json!({"metadata": metadata, "roleRef": role, "subjects": [account]}));
    }
    let plan = plan_csv(&mut scene, &key);
    assert_eq!(deleted(&plan), ["wide", "wide"]);
    assert!(plan.actions.iter().all(|it| it.verb() != Verb::Delete || it.user.is_none()));
}

#[test]
fn a_role_that_has_the_csvs_name_is_not_taken_over() {
    let mut scene = Scene::default();
    let key = tenant(&mut scene, "a", &json!({}));
    scene.put::<Role>(json!({"metadata": {"name": "a.v1"}}));
    let message = status(&settle(&mut scene, &key))["message"].clone();
    assert_eq!(message, "Role default/a.v1: it exists, and belongs to something else");
}
