use evenkeel_model::Kind;
use serde_json::{Value, json};

use super::compare::is_current;
use super::*;

const MANAGER: Manager = Manager { name: "us", predecessors: &["old"] };

fn desired(body: Value) -> Value {
    Desired::new(Kind::namespaced("", "v1", "Secret", "secrets"), "a", "b", body).body()
}

fn live(mut body: Value, manager: &str, operation: &str, fields: Value) -> Value {
    body = desired(body);
    body["metadata"]["managedFields"] =
        json!([{"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields}]);
    body
}

#[test]
fn defaults_spellings_and_other_peoples_fields_are_no_drift() {
    let wanted =
        json!({"stringData": {"k": "v"}, "empty": [], "ports": [{"port": 80}], "limits": {"cpu": 0.5}});
    let owned = json!({
        "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}},
        "f:data": {"f:k": {}}, "f:limits": {"f:cpu": {}},
    });
    let stored = json!({
        "data": {"k": "dg==", "theirs": "eA=="}, "limits": {"cpu": "500m"},
        "ports": [{"port": 9}, {"port": 80, "protocol": "TCP"}],
    });
    assert!(is_current(MANAGER, &live(stored, "us", "Apply", owned), &desired(wanted)));
}

#[test]
fn changed_values_longer_atomic_lists_and_leftovers_are_drift() {
    let stored = json!({"args": ["a", "b"], "value": "1000m", "old": 1});
    let stored = live(stored, "us", "Apply", json!({"f:args": {}, "f:value": {}, "f:old": {}}));
    assert!(is_current(MANAGER, &stored, &desired(json!({"args": ["a", "b"], "value": "1000m", "old": 1}))));
    for wanted in [
        json!({"args": ["a"], "value": "1000m", "old": 1}),
        json!({"args": ["a", "b"], "value": "1", "old": 1}),
        json!({"args": ["a", "b"], "value": "1000m"}),
    ] {
        assert!(!is_current(MANAGER, &stored, &desired(wanted.clone())), "{wanted}");
    }
}

#[test]
fn a_predecessors_fields_are_inherited_once() {
    let mut stored = live(json!({"old": 1}), "old", "Update", json!({"f:old": {}}));
    let patch = ownership::takeover(MANAGER, &stored, None, &json!({})).unwrap();
    json_patch::merge(&mut stored, &patch);
    assert_eq!(ownership::takeover(MANAGER, &stored, None, &json!({})), None);
    assert!(!is_current(MANAGER, &stored, &desired(json!({}))));
}

#[test]
fn an_addition_inside_an_atomic_value_is_drift() {
    let wanted = desired(json!({"type": "a", "rules": [{"verbs": ["get"]}]}));
    let stored = json!({"type": "a", "rules": [{"verbs": ["get"], "resourceNames": ["x"]}]});
    assert!(is_current(
        MANAGER,
        &live(stored.clone(), "us", "Apply", json!({"f:type": {}, "f:rules": {}})),
        &wanted
    ));
    assert!(!is_current(MANAGER, &live(stored, "us", "Apply", json!({"f:type": {}})), &wanted));
}

#[test]
fn only_what_others_add_below_an_exclusive_path_is_seized() {
    let fields =
        json!({"f:metadata": {"f:labels": {"f:a": {}}}, "f:spec": {"f:pod": {"f:x": {}}, "f:y": {}}});
    let (mut stored, wanted) = (live(json!({}), "them", "Update", fields), json!({"spec": {"pod": {}}}));
    assert!(!ownership::is_intruded(MANAGER, &stored, &["spec", "other"], &wanted));
    assert!(ownership::is_intruded(MANAGER, &stored, &["spec", "pod"], &wanted));
    let patch = ownership::takeover(MANAGER, &stored, Some(&["spec", "pod"]), &wanted).unwrap();
    json_patch::merge(&mut stored, &patch);
    let entries = &stored["metadata"]["managedFields"];
    assert_eq!(
        entries[0]["fieldsV1"],
        json!({"f:metadata": {"f:labels": {"f:a": {}}}, "f:spec": {"f:y": {}}})
    );
    assert_eq!(entries[1]["fieldsV1"], json!({"f:spec": {"f:pod": {"f:x": {}}}}));
}

#[test]
fn fields_that_the_kind_lacks_are_read_from_the_refusal_and_removed() {
    let message = "failed to create typed patch object (a/b; v1, Kind=X): errors:\n  .roleRef.namespace: field not \
                   declared in schema\n  .spec.containers[name=\"a.b\"].junk: field not declared in schema";
    let refusal = evenkeel_model::Refusal::new(500, "", message);
    let setback = setback::Setback { refusal, count: 1, retry_at: Default::default(), digest: None };
    let mut body = json!({"roleRef": {"name": "r", "namespace": "n"}, "spec": {"containers": [{"name": "a.b", "junk": 1}]}});
    setback.undeclared_fields().for_each(|path| setback::remove_field(&mut body, path));
    assert_eq!(body, json!({"roleRef": {"name": "r"}, "spec": {"containers": [{"name": "a.b"}]}}));
}

#[test]
fn what_others_fill_in_is_not_desired() {
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "r"},
        "aggregationRule": {}, "rules": [], "hook": {"caBundle": ""}, "status": {"a": 1},
        "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}],
    });
    let expected = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "r"},
        "aggregationRule": {}, "hook": {}, "env": [{"name": "A", "value": "2"}],
    });
    assert_eq!(Blueprint::new(role).unwrap().body(), expected);
}

#[test]
fn a_false_or_an_empty_text_that_was_removed_is_drift() {
    let wanted = desired(json!({"immutable": false}));
    let without = |fields| live(json!({}), "us", "Apply", fields);
    assert!(is_current(MANAGER, &without(json!({"f:immutable": {}})), &wanted), "Go left it out");
    assert!(!is_current(MANAGER, &without(json!({})), &wanted));

    for wanted in [
        json!({"metadata": {"labels": {"k": ""}}}),
        json!({"metadata": {"annotations": {"k": ""}}}),
        json!({"data": {"caBundle": ""}}),
    ] {
        let by_predecessor = |body| live(body, "old", "Update", json!({}));
        assert!(is_current(MANAGER, &by_predecessor(wanted.clone()), &desired(wanted.clone())));
        assert!(!is_current(MANAGER, &by_predecessor(json!({})), &desired(wanted.clone())), "{wanted}");
    }
}

#[test]
fn a_password_that_is_not_text_is_refused_and_not_shown() {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"pin": 4711}});
    let why = Blueprint::new(secret).unwrap_err().to_string();
    assert!(why.contains("stringData") && !why.contains("4711"), "{why}");
}
