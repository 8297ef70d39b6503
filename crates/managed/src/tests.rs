use evenkeel_model::Kind;
use serde_json::{Value, json};

use super::*;

const MANAGER: Manager = Manager { name: "us", predecessors: &["old"] };

fn desired(body: Value) -> Value {
    Desired::new(Kind::namespaced("", "v1", "Secret", "secrets"), "a", "b", body).body().clone()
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
    let owned = json!({"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}});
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
    let patch = ownership::inheritance(MANAGER, &stored).unwrap();
    json_patch::merge(&mut stored, &patch);
    assert_eq!(ownership::inheritance(MANAGER, &stored), None);
    assert!(!is_current(MANAGER, &stored, &desired(json!({}))));
}
