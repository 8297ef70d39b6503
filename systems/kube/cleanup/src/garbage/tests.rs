use evenkeel_model::{Action, Failure, Kind, Propagation, Refusal, Scene, Verb};

use super::*;
use crate::fixtures::*;
use crate::kinds::DEFINITIONS;

fn reference(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name, "name": name, "uid": format!("uid-{name}"), "blockOwnerDeletion": true})
}

fn owned(name: &str, owners: &[(Kind, &str)]) -> Value {
    let owners: Vec<_> = owners.iter().map(|(kind, name)| reference(*kind, name)).collect();
    json!({"metadata": {"name": name, "ownerReferences": owners}})
}

fn policy(plan: &Plan) -> Option<Propagation> {
    match plan.actions[0].action {
        Action::Delete { propagation, .. } => propagation,
        _ => None,
    }
}

/// An owner and its child, both ConfigMaps.
fn family() -> (Scene, Key, Key) {
    let mut scene = Scene::default();
    let owner = scene.put_kind(MAPS, named("owner"));
    let child = scene.put_kind(MAPS, owned("child", &[(MAPS, "owner")]));
    (scene, owner, child)
}

#[test]
fn a_child_goes_once_a_live_read_shows_its_owner_replaced() {
    let (mut scene, owner, child) = family();
    let plan = scene.plan(&GarbageCollector, &child);
    assert!(plan.is_quiet() && plan.confirmations.is_empty() && plan.waits.is_empty());
    scene.change(&owner, &json!({"metadata": {"uid": "namesake"}}));
    let plan = scene.plan(&GarbageCollector, &child);
    assert_eq!(confirmations(&plan), ["configmaps/default/owner"]);
    assert_eq!(policy(&plan), Some(Propagation::Background));
    assert!(plan.actions[0].pins_version && plan.events.is_empty());
}

#[test]
fn a_child_keeps_its_own_policy() {
    for (finalizer, expected) in [(ORPHAN, Propagation::Orphan), (FOREGROUND, Propagation::Foreground)] {
        let (mut scene, owner, child) = family();
        scene.remove(&owner);
        scene.change(&child, &json!({"metadata": {"finalizers": [finalizer]}}));
        assert_eq!(policy(&scene.plan(&GarbageCollector, &child)), Some(expected));
    }
}

#[test]
fn a_child_with_another_owner_only_loses_the_reference() {
    let (mut scene, ..) = family();
    let child = scene.put_kind(MAPS, owned("child", &[(MAPS, "gone"), (MAPS, "owner")]));
    let plan = scene.plan(&GarbageCollector, &child);
    assert_eq!(actions(&plan), ["Patch configmaps/child"]);
    assert_eq!(plan.actions[0].body()["metadata"]["ownerReferences"], json!([reference(MAPS, "owner")]));
}

#[test]
fn an_owner_that_cannot_be_looked_up_is_not_missing() {
    let mut scene = Scene::default();
    let child = scene.put_kind(MAPS, owned("child", &[(MAPS, "gone"), (WIDGETS, "owner")]));
    let plan = scene.plan(&GarbageCollector, &child);
    assert!(plan.is_quiet());
    assert_eq!(waits(&plan), ["UnusableOwnerReference"]);

    scene.serve(WIDGETS);
    scene.failing.push(WIDGETS);
    let plan = scene.plan(&GarbageCollector, &child);
    assert!(plan.is_quiet());
    assert_eq!(waits(&plan), ["KindUnreadable"]);

    let child = scene.put_kind(MAPS, owned("child", &[(Kind { version: "v0", ..MAPS }, "gone")]));
    assert!(scene.plan(&GarbageCollector, &child).is_quiet());
}

#[test]
fn references_do_not_cross_namespaces() {
    let (mut scene, ..) = family();
    let mut stranger = owned("stranger", &[(MAPS, "owner")]);
    stranger["metadata"]["namespace"] = "other".into();
    let stranger = scene.put_kind(MAPS, stranger);
    let plan = scene.plan(&GarbageCollector, &stranger);
    assert_eq!(actions(&plan), ["Delete configmaps/stranger"]);
    assert_eq!(plan.events[0].reason, "OwnerRefInvalidNamespace");

    let global = scene.put_kind(DEFINITIONS, owned("global", &[(MAPS, "gone")]));
    let plan = scene.plan(&GarbageCollector, &global);
    assert!(plan.is_quiet());
    assert_eq!(plan.events[0].reason, "OwnerRefInvalidNamespace");
}

#[test]
fn an_owner_of_an_unwatched_kind_is_asked_for() {
    let mut scene = Scene::default();
    scene.serve(EVENTS);
    let child = scene.put_kind(MAPS, owned("child", &[(EVENTS, "owner")]));
    scene.answer(|_| Ok(r#"{"metadata": {"uid": "uid-owner"}}"#.into()));
    assert!(scene.plan(&GarbageCollector, &child).is_quiet());
    scene.answer(|_| Err(Refusal::new(503, "ServiceUnavailable", "down")));
    assert!(scene.plan(&GarbageCollector, &child).is_quiet());
    scene.answer(|_| Err(Refusal::new(404, "NotFound", "gone")));
    assert_eq!(actions(&scene.plan(&GarbageCollector, &child)), ["Delete configmaps/child"]);
}

#[test]
fn a_withdrawn_kind_frees_children_only_if_its_definition_is_gone() {
    let without_widgets = || {
        let mut scene = Scene::default();
        let definition = scene.put_kind(DEFINITIONS, named("widgets.example.com"));
        let child = scene.put_kind(MAPS, owned("child", &[(WIDGETS, "owner")]));
        (scene, definition, child)
    };
    let (mut before, _, child) = without_widgets();
    before.put_kind(WIDGETS, named("owner"));
    before.plan(&GarbageCollector, &child);
    let (mut after, definition, _) = without_widgets();
    after.memory = before.memory;
    assert!(after.plan(&GarbageCollector, &child).is_quiet());
    after.remove(&definition);
    let plan = after.plan(&GarbageCollector, &child);
    assert_eq!(actions(&plan), ["Delete configmaps/child"]);
    assert_eq!(confirmations(&plan), ["customresourcedefinitions.apiextensions.k8s.io//widgets.example.com"]);
}

#[test]
fn orphaning_frees_dependents_and_then_confirms_that_none_is_left() {
    let (mut scene, owner, child) = family();
    let widget = scene.put_kind(WIDGETS, owned("widget", &[(MAPS, "owner")]));
    scene.change(&owner, &deleted_with(&[ORPHAN]));
    assert!(scene.plan(&GarbageCollector, &child).is_quiet());
    let plan = scene.plan(&GarbageCollector, &owner);
    assert_eq!(actions(&plan), ["Patch configmaps/child", "Patch widgets.example.com/widget"]);
    scene.remove(&child);
    scene.remove(&widget);
    let plan = scene.plan(&GarbageCollector, &owner);
    assert_eq!(actions(&plan), ["Patch configmaps/owner"]);
    assert_eq!(confirmations(&plan), ["catalog", "configmaps/default/", "widgets.example.com/default/"]);
}

#[test]
fn foreground_deletion_waits_a_while_for_a_built_in_kind_that_is_slow_to_list() {
    let (mut scene, owner, child) = family();
    let pods = Kind::namespaced("", "v1", "Pod", "pods");
    scene.remove(&child);
    scene.serve(pods);
    scene.failing.push(pods);
    scene.change(&owner, &deleted_with(&[FOREGROUND]));
    let plan = scene.plan(&GarbageCollector, &owner);
    assert!(plan.is_quiet());
    scene.now = plan.wake.unwrap();
    assert_eq!(actions(&scene.plan(&GarbageCollector, &owner)), ["Patch configmaps/owner"]);
}

#[test]
fn an_object_is_followed_to_the_version_that_is_served() {
    let mut scene = Scene::default();
    scene.serve(MAPS);
    let child = scene.put_kind(WIDGETS, owned("child", &[(MAPS, "gone")]));
    let as_first_met = Key { kind: Kind { version: "v1alpha1", ..WIDGETS }, ..child };
    assert_eq!(scene.plan(&GarbageCollector, &as_first_met).actions[0].verb(), Verb::Delete);
}

#[test]
fn an_outage_holds_up_orphaning_alone() {
    let (mut scene, owner, child) = family();
    scene.remove(&child);
    scene.serve(WIDGETS);
    for (failing, unavailable, orphans) in [
        (vec![WIDGETS], vec![], false),
        (vec![], vec!["apps.openshift.io/v1".to_owned()], false),
        (vec![], vec!["metrics.k8s.io/v1beta1".to_owned()], true),
    ] {
        (scene.failing, scene.unavailable) = (failing, unavailable);
        scene.change(&owner, &deleted_with(&[ORPHAN]));
        let plan = scene.plan(&GarbageCollector, &owner);
        assert_eq!((!plan.is_quiet(), plan.waits.is_empty()), (orphans, orphans));
        scene.change(&owner, &deleted_with(&[FOREGROUND]));
        assert_eq!(actions(&scene.plan(&GarbageCollector, &owner)), ["Patch configmaps/owner"]);
    }
    let (target, refusal) = (Key::new(WIDGETS, "default", ""), Refusal::new(500, "", "conversion failed"));
    scene.failure = Some(Failure { verb: Verb::Read, target, refusal, at: scene.now });
    assert_eq!(confirmations(&scene.plan(&GarbageCollector, &owner)), ["catalog", "configmaps/default/"]);
}

#[test]
fn foreground_deletion_is_handed_down_and_waits_for_blockers() {
    let (mut scene, owner, child) = family();
    let leaf = scene.put_kind(MAPS, owned("leaf", &[(MAPS, "child")]));
    scene.change(&owner, &deleted_with(&[FOREGROUND]));
    let plan = scene.plan(&GarbageCollector, &owner);
    assert!(plan.is_quiet());
    assert_eq!(waits(&plan), ["child"]);
    assert_eq!(policy(&scene.plan(&GarbageCollector, &child)), Some(Propagation::Foreground));
    scene.remove(&leaf);
    assert_eq!(policy(&scene.plan(&GarbageCollector, &child)), Some(Propagation::Background));
}

#[test]
fn a_foreign_finalizer_is_named_with_its_remover() {
    let (mut scene, owner, _) = family();
    scene.change(&owner, &deleted_with(&["example.com/backup"]));
    let said = format!("{:?}", scene.plan(&GarbageCollector, &owner).waits);
    assert!(
        said.contains("finalizer example.com/backup") && said.contains("operator behind example.com"),
        "{said}"
    );
}

/// In any graph, cycles included: who is deleted in the foreground goes, and who has a live owner stays.
#[test]
fn random_graphs_settle_and_lose_nothing_that_is_owned() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let names = ["a", "b", "c", "d", "e"];
        let mut graph = std::collections::BTreeMap::new();
        for name in names {
            let owners: Vec<_> = names.into_iter().filter(|_| random.u8(0..4) == 0).collect();
            graph.insert(name, (owners, random.u8(0..3) == 0));
        }
        let mut quiet_turns = 0;
        for name in names.into_iter().cycle().take(500) {
            let mut scene = Scene::default();
            for (name, (owners, deleting)) in &graph {
                let owners: Vec<_> = owners.iter().map(|owner| (MAPS, *owner)).collect();
                let key = scene.put_kind(MAPS, owned(name, &owners));
                if *deleting {
                    scene.change(&key, &deleted_with(&[FOREGROUND]));
                }
            }
            let plan = scene.plan(&GarbageCollector, &Key::new(MAPS, "default", name));
            quiet_turns = if plan.is_quiet() { quiet_turns + 1 } else { 0 };
            if quiet_turns > names.len() {
                break;
            }
            let Some(write) = plan.actions.first() else { continue };
            let mut holders = graph[name].0.clone();
            holders.retain(|owner| graph.get(owner).is_some_and(|(_, deleting)| !deleting));
            if let Some(kept) = write.body()["metadata"]["ownerReferences"].as_array() {
                assert_eq!(kept.iter().map(|owner| &owner["name"]).collect::<Vec<_>>(), holders);
                graph.insert(name, (holders, false));
                continue;
            }
            assert!(write.verb() != Verb::Delete || holders.is_empty(), "{name} of {graph:?}");
            if policy(&plan) == Some(Propagation::Foreground) {
                graph.entry(name).and_modify(|(_, deleting)| *deleting = true);
            } else {
                graph.remove(name);
            }
        }
        assert!(
            graph
                .values()
                .all(|(owners, deleting)| !deleting && owners.iter().all(|it| graph.contains_key(it)))
        );
    }
}
