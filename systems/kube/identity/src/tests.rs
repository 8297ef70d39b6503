use std::path::Path;
use std::sync::Arc;

use clap::{Args, Command, FromArgMatches};
use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_kube_api::namespace::Namespace;
use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Controller, Key, Plan, Question, Refusal, Scene};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::Flags;
use crate::aggregation::{Aggregation, ClusterRole};
use crate::default_account::DefaultAccount;
use crate::publishers::{RootCaMap, ServiceCaMap};

pub fn flags(arguments: &[&str]) -> Flags {
    let command = Flags::augment_args(Command::new("test").no_binary_name(true));
    Flags::from_arg_matches(&command.get_matches_from(arguments)).unwrap()
}

pub fn controller(name: &str, flags: &Flags) -> Arc<dyn Controller> {
    let all = crate::controllers(flags, &Gates::default()).unwrap();
    all.into_iter().find(|it| it.identity().name == format!("{name}-controller")).unwrap()
}

pub fn refusal(flags: &Flags) -> String {
    let Err(FlagError(message)) = crate::controllers(flags, &Gates::default()) else { panic!("accepted") };
    message
}

/// Writes `ca.crt` and `ca.key`, and returns their paths.
pub fn write_authority(folder: &Path, last_year: i32) -> [String; 2] {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 6, 1);
    [("ca.crt", params.self_signed(&key).unwrap().pem()), ("ca.key", key.serialize_pem())].map(
        |(name, text)| {
            std::fs::write(folder.join(name), text).unwrap();
            folder.join(name).display().to_string()
        },
    )
}

pub fn scene_with_files() -> Scene {
    let mut scene = Scene::default();
    scene.answer(|question| {
        let Question::File(path) = question else { panic!("{question:?}") };
        std::fs::read(path).map(Into::into).map_err(|error| Refusal::unanswered(error.to_string()))
    });
    scene
}

#[track_caller]
pub fn only_body(plan: &Plan) -> &Value {
    let [write] = &plan.actions[..] else { panic!("{plan:?}") };
    write.body()
}

fn active_namespace(scene: &mut Scene) -> Key {
    scene.put::<Namespace>(json!({"metadata": {"name": "default"}, "status": {"phase": "Active"}}))
}

#[test]
fn only_an_active_namespace_gets_the_default_account() {
    let mut scene = Scene::default();
    let key = active_namespace(&mut scene);
    assert_eq!(scene.plan(&DefaultAccount, &key).actions[0].target.name, "default");
    let account = scene.put::<ServiceAccount>(json!({"metadata": {"name": "default"}}));
    assert!(scene.plan(&DefaultAccount, &key).is_quiet());
    scene.remove(&account);
    scene.change(&key, &json!({"status": {"phase": "Terminating"}}));
    assert!(scene.plan(&DefaultAccount, &key).is_quiet());
}

fn publish(scene: &mut Scene, data: Value) {
    let metadata = json!({"name": "kube-root-ca.crt", "annotations": {"kubernetes.io/description": "any"}});
    scene.put::<RootCaMap>(json!({"metadata": metadata, "data": data}));
}

#[test]
fn the_root_ca_follows_its_file_but_never_a_broken_one() {
    let folder = tempfile::tempdir().unwrap();
    let [path, _] = write_authority(folder.path(), 2040);
    let publisher = controller("root-ca-certificate-publisher", &flags(&["--root-ca-file", &path]));
    let mut scene = scene_with_files();
    let key = active_namespace(&mut scene);

    write_authority(folder.path(), 2041);
    let renewed = std::fs::read_to_string(&path).unwrap();
    publish(&mut scene, json!({"ca.crt": "old", "stray": "x"}));
    assert_eq!(only_body(&scene.plan(&*publisher, &key))["data"], json!({"ca.crt": renewed, "stray": null}));
    publish(&mut scene, json!({"ca.crt": renewed}));
    assert!(scene.plan(&*publisher, &key).is_quiet());

    for broken in [String::new(), format!("{renewed}{}", &renewed[..100])] {
        std::fs::write(&path, broken).unwrap();
        assert!(scene.plan(&*publisher, &key).is_quiet());
        assert!(refusal(&flags(&["--root-ca-file", &path])).ends_with("not a bundle of PEM certificates"));
    }
}

#[test]
fn the_kubeconfig_stands_in_for_the_file_but_overrules_no_other_manager() {
    let mut scene = Scene::default();
    let key = active_namespace(&mut scene);
    let plan = |scene: &mut Scene, observing| {
        let flags = Flags { kubeconfig_ca: "ours".into(), observing, ..flags(&[]) };
        scene.plan(&*controller("root-ca-certificate-publisher", &flags), &key)
    };
    assert_eq!(only_body(&plan(&mut scene, true))["data"]["ca.crt"], "ours");
    publish(&mut scene, json!({"ca.crt": "theirs"}));
    assert!(plan(&mut scene, true).is_quiet());
    assert_eq!(only_body(&plan(&mut scene, false))["data"]["ca.crt"], "ours");
}

#[test]
fn the_service_ca_keeps_its_data() {
    let publisher = controller("service-ca-certificate-publisher", &flags(&[]));
    let mut scene = Scene::default();
    let key = active_namespace(&mut scene);
    let annotations = json!({"annotations": {"service.beta.openshift.io/inject-cabundle": "true"}});
    assert_eq!(only_body(&scene.plan(&*publisher, &key))["data"], json!({"service-ca.crt": ""}));
    let map = json!({"metadata": {"name": "openshift-service-ca.crt"}, "data": {"service-ca.crt": "filled"}});
    let map = scene.put::<ServiceCaMap>(map);
    assert_eq!(*only_body(&scene.plan(&*publisher, &key)), json!({"metadata": annotations}));
    scene.change(&map, &json!({"metadata": annotations}));
    assert!(scene.plan(&*publisher, &key).is_quiet());
}

fn aggregated(scene: &mut Scene, rules: Value) -> Key {
    let selectors = json!([{"matchLabels": {"group": "2"}}, {"matchLabels": {"group": "1"}}]);
    scene.put::<ClusterRole>(json!({
        "metadata": {"name": "all", "labels": {"group": "1"}},
        "aggregationRule": {"clusterRoleSelectors": selectors},
        "rules": rules,
    }))
}

#[test]
fn rules_are_merged_by_selector_then_by_name_and_once_each() {
    let rules = |verbs: &[&str]| verbs.iter().map(|verb| json!({"verbs": [verb]})).collect::<Value>();
    let mut scene = Scene::default();
    for (name, group, verbs) in [("b", "1", ["b", "a"]), ("a", "1", ["a", "c"]), ("c", "2", ["c", "d"])] {
        scene.put::<ClusterRole>(
            json!({"metadata": {"name": name, "labels": {"group": group}}, "rules": rules(&verbs)}),
        );
    }
    let key = aggregated(&mut scene, rules(&["stale"]));
    let merged = rules(&["c", "d", "a", "b"]);
    assert_eq!(only_body(&scene.plan(&Aggregation, &key))["rules"], merged);
    aggregated(&mut scene, merged);
    assert!(scene.plan(&Aggregation, &key).is_quiet());
}

#[test]
fn with_nothing_selected_only_our_own_rules_go() {
    for (manager, stays) in [("kubectl", true), ("clusterrole-aggregation-controller", false)] {
        let mut scene = Scene::default();
        let key = aggregated(&mut scene, json!([{"verbs": ["get"]}]));
        let owners = json!([{"manager": manager, "fieldsV1": {"f:rules": {}}}]);
        scene.change(&key, &json!({"metadata": {"managedFields": owners}}));
        assert_eq!(scene.plan(&Aggregation, &key).is_quiet(), stays);
    }
}
