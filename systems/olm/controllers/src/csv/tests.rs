use evenkeel_model::Meta;
use serde_json::{Value, json};

use super::{difference, render};

fn rendered(pod: &Value, overlay: Value, proxy: &[Value]) -> Value {
    let source = serde_json::from_value(json!({"spec": {"template": {"spec": pod}}})).unwrap();
    let csv = Meta { name: "a.v1".into(), ..Meta::default() };
    render::spec(&csv, &source, &serde_json::from_value(overlay).unwrap(), proxy, None)
}

#[test]
fn an_overlay_replaces_by_name_and_adds_the_rest() {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let pod = json!({
        "containers": [{"name": "c", "env": [variable("A", "1"), variable("B", "1")], "resources": {"limits": {"cpu": "1"}}}],
        "tolerations": [{"key": "a"}], "affinity": {"nodeAffinity": {"x": 1}, "podAffinity": {"y": 1}},
    });
    let overlay = json!({
        "env": [variable("C", "2"), variable("A", "2")], "resources": {"requests": {"cpu": "2"}},
        "tolerations": [{"key": "a"}, {"key": "b"}], "affinity": {"nodeAffinity": {}, "podAntiAffinity": {"z": 1}},
    });
    let variables =
        [("A", "2"), ("B", "1"), ("C", "2"), ("HTTP_PROXY", "p"), ("OPERATOR_CONDITION_NAME", "a.v1")];
    let expected = json!({
        "containers": [{"name": "c", "env": variables.map(|(name, value)| variable(name, value)), "resources": {"requests": {"cpu": "2"}}}],
        "tolerations": [{"key": "a"}, {"key": "b"}], "affinity": {"podAffinity": {"y": 1}, "podAntiAffinity": {"z": 1}},
    });
    assert_eq!(rendered(&pod, overlay, &[variable("HTTP_PROXY", "p")])["template"]["spec"], expected);
}

#[test]
fn defaults_and_scaling_are_no_difference_but_a_removal_is() {
    let pod = json!({"containers": [{"name": "c", "stdin": false}]});
    let (plain, mut live) = (
        rendered(&pod, json!({}), &[]),
        rendered(&json!({"containers": [{"name": "c", "resources": {}}]}), json!({}), &[]),
    );
    json_patch::merge(
        &mut live,
        &json!({"replicas": 0, "template": {"spec": {"dnsPolicy": "ClusterFirst"}}}),
    );
    assert_eq!(difference::fields(&live, &plain), [""; 0]);
    let limited =
        rendered(&pod, json!({"resources": {"limits": {"cpu": "1"}}, "nodeSelector": {"a": "b"}}), &[]);
    assert_eq!(
        difference::fields(&limited, &plain),
        ["spec.template.spec.containers[0].resources", "spec.template.spec.nodeSelector"]
    );
}
