//! What a plan that is held up says of each step.

use evenkeel_model::{Failure, Refusal, View};

use super::*;
use crate::INSTALLER_NAME;
use crate::kinds::{CRD, SECRET};

/// Trouble is told only once it has lasted a moment.
fn told(scene: &mut Scene, key: &Key) -> Value {
    plan(scene, INSTALLER_NAME, key);
    scene.now = scene.now.plus_seconds(2);
    status(&plan(scene, INSTALLER_NAME, key))["plan"][0]["status"].clone()
}

fn with_step(kind: Kind, name: &str, manifest: Value) -> (Scene, Key) {
    let mut scene = Scene::default();
    scene.put::<OperatorGroup>(json!({"metadata": {"name": "group"}}));
    scene.serve(kind);
    let key = with_plan(&mut scene, "olm", [(kind, name, manifest)]);
    (scene, key)
}

#[test]
fn a_refused_object_is_not_present() {
    let (mut scene, key) = with_step(Csv::KIND, "a.v1", json!({}));
    let (target, refusal) = (Key::of::<Csv>("default", "a.v1"), Refusal::new(403, "Forbidden", "no"));
    scene.failure = Some(Failure { verb: Verb::Create, target, refusal, at: scene.now });
    assert_eq!(told(&mut scene, &key), "NotPresent");
}

#[test]
fn a_definition_that_is_not_served_yet_is_waited_for() {
    let spec = json!({"group": "example.com", "names": {"kind": "Widget"}, "versions": [{"name": "v1", "served": true}]});
    let (mut scene, key) = with_step(CRD, "widgets.example.com", json!({"spec": spec}));
    let created = plan(&mut scene, INSTALLER_NAME, &key);
    scene.put_kind(CRD, created.actions[0].body().clone());
    assert_eq!(told(&mut scene, &key), "WaitingForApi");
}

#[test]
fn a_catalogs_secret_is_not_created() {
    let (mut scene, key) = with_step(SECRET, "login", json!({}));
    assert_eq!(told(&mut scene, &key), "NotCreated");
}
