//! Turns a type's JSON Schema into the structural kind that the API server takes.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

pub fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    convert(settings.into_generator().into_root_schema_for::<T>().as_value())
}

fn convert(schema: &Value) -> Value {
    let alternatives =
        ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten();
    let alternatives: Vec<_> = alternatives.filter(|it| it["type"] != "null").map(convert).collect();
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let types: Vec<_> = types.iter().filter_map(Value::as_str).filter(|name| *name != "null").collect();
    let mut result = match (&types[..], &alternatives[..]) {
        (["object"], _) if schema["properties"].is_null() && schema["additionalProperties"].is_object() => {
            json!({"type": "object", "additionalProperties": convert(&schema["additionalProperties"])})
        }
        (["object"], _) => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            let properties: Map<_, _> =
                properties.map(|(name, property)| (name.clone(), convert(property))).collect();
            json!({"type": "object", "properties": properties, KEEP_UNKNOWN: true})
        }
        (["array"], _) => json!({"type": "array", "items": convert(&schema["items"])}),
        ([scalar], _) => json!({"type": scalar}),
        ([], [only]) => only.clone(),
        ([], [first, rest @ ..])
            if first["type"] == "string" && rest.iter().all(|it| it["type"] == "string") =>
        {
            json!({"type": "string"})
        }
        _ => json!({KEEP_UNKNOWN: true}),
    };
    let constraints = schema.as_object().into_iter().flatten().filter(|(word, _)| {
        ["description", "required", "minimum", "maximum", "pattern", "maxLength", "maxItems"]
            .contains(&word.as_str())
            || word.starts_with("x-kubernetes-")
    });
    constraints.for_each(|(word, value)| result[word] = value.clone());
    if let Some(values) = schema["enum"].as_array() {
        result["enum"] = values.iter().filter(|value| !value.is_null()).cloned().collect();
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    #[allow(dead_code)]
    struct Sample {
        name: String,
        parts: Option<Vec<Part>>,
        anything: Option<Value>,
    }

    #[derive(JsonSchema)]
    #[allow(dead_code)]
    enum Part {
        Left,
        Right,
    }

    #[test]
    fn every_level_has_one_type_and_keeps_unknown_fields() {
        let expected = json!({"type": "object", KEEP_UNKNOWN: true, "required": ["name"], "properties": {
            "name": {"type": "string"},
            "parts": {"type": "array", "items": {"type": "string", "enum": ["Left", "Right"]}},
            "anything": {KEEP_UNKNOWN: true},
        }});
        assert_eq!(structural::<Sample>(), expected);
    }
}
