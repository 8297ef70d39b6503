use evenkeel_model::Scene;
use serde_json::Value;

use super::*;

fn scene_with(expression: &str) -> (Scene, Key) {
    let mut scene = Scene::default();
    scene.serve(Kind::namespaced("example.com", "v1", "Widget", "widgets"));
    let widget = json!({
        "type": "object",
        "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}],
        "properties": {
            "size": {"type": "integer"}, "max-size": {"type": "integer"},
            "parts": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Widget"}]}},
            "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            "loop": {"$ref": "#/components/schemas/Loop"},
        },
    });
    let schemas = json!({"Widget": widget, "Loop": {"$ref": "#/components/schemas/Loop"}});
    scene.answer(move |_| Ok(json!({"components": {"schemas": schemas}}).to_string().into()));
    let rule = json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["widgets"]});
    let key = scene.put::<Policy>(json!({"metadata": {"name": "sizes"}, "spec": {
        "matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}],
    }}));
    (scene, key)
}

fn warning(expression: &str) -> Value {
    let (mut scene, key) = scene_with(expression);
    let plan = scene.plan(&PolicyStatus, &key);
    plan.actions[0].body()["status"]["typeChecking"]["expressionWarnings"][0]["warning"].clone()
}

#[test]
fn points_at_the_fault() {
    assert_eq!(
        warning("true &&\n object.parts[0].colour == 'red'"),
        "example.com/v1, Kind=Widget: ERROR: <input>:2:17: undefined field 'colour'\n \
         |  object.parts[0].colour == 'red'\n | ................^\n"
    );
    assert!(warning("request.user == 'a'").to_string().contains("undefined field 'user'"));
}

#[test]
fn what_is_unknown_never_warns() {
    for expression in [
        "object.max__dash__size > object.size",
        "object.extra.anything.at.all > 1 && object.loop.x",
        "params.limit > 1 && unknown(object).field",
        "object.parts.all(index, request, request.size > index)",
        "object.parts.map(object, object.size).all(size, size > 1)",
    ] {
        assert_eq!(warning(expression), Value::Null, "{expression}");
    }
}

#[test]
fn no_nesting_overflows_the_stack() {
    for depth in [10, 30, 250, 3000] {
        for (open, close) in
            [("(", ")"), ("[", "]"), ("f(", ")"), ("", "+1"), ("", ".a"), ("!(", ")"), ("x?1:", "")]
        {
            assert_eq!(warning(&format!("{}x{}", open.repeat(depth), close.repeat(depth))), Value::Null);
        }
    }
}

#[test]
fn a_checked_generation_is_left_alone_and_a_lost_answer_is_awaited() {
    let (mut scene, key) = scene_with("object.colour == 'red'");
    scene.change(&key, &json!({"status": {"observedGeneration": 1}}));
    assert!(scene.plan(&PolicyStatus, &key).is_quiet());
    scene.change(&key, &json!({"metadata": {"generation": 2}}));
    assert_eq!(scene.plan(&PolicyStatus, &key).actions[0].body()["status"]["observedGeneration"], 2);
    scene.answer(|_| Err(Refusal::unanswered("timed out")));
    assert!(scene.plan(&PolicyStatus, &key).is_quiet());
}
