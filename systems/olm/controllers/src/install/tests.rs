use serde_json::{Value, json};

use super::schema::Checker;

#[test]
fn a_misfit_is_named_by_its_path_and_never_quoted() {
    let port =
        json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]});
    let schema = json!({"type": "object", "required": ["name", "mode"], "properties": {
        "name": {"type": "string", "pattern": "^[a-z]+$", "maxLength": 5},
        "mode": {"type": "string", "enum": ["On", "Off"], "default": "On"},
        "ports": {"type": "array", "maxItems": 2, "items": port},
        "sizes": {"type": "object", "additionalProperties": {"type": "integer", "minimum": 0, "exclusiveMinimum": true}},
        "source": {"type": "object", "oneOf": [{"required": ["file"]}, {"required": ["url"]}]},
    }});
    let misfit = |patch: Value| {
        let mut object = json!({"name": "abc", "unknown": 1});
        json_patch::merge(&mut object, &patch);
        Checker::default().misfit(&schema, &object).unwrap_or_default()
    };
    assert_eq!(misfit(json!({"ports": [1, "http"], "sizes": {"a": 1}, "source": {"url": "u"}})), "");
    for (patch, expected) in [
        (json!({"name": null}), " lacks the required field name"),
        (json!({"name": "S3cret"}), ".name does not match ^[a-z]+$"),
        (json!({"name": "lengthy"}), ".name breaks maxLength 5"),
        (json!({"mode": "Maybe"}), r#".mode is not one of ["On","Off"]"#),
        (json!({"ports": [1, true]}), ".ports[1] is not of type integer or string"),
        (json!({"sizes": {"a": 0}}), ".sizes.a breaks minimum 0"),
        (json!({"sizes": {"a": 1.5}}), ".sizes.a is not of type integer"),
        (json!({"source": {"file": "f", "url": "u"}}), ".source breaks an allOf, anyOf, oneOf or not"),
    ] {
        assert_eq!(misfit(patch), expected);
    }
}
