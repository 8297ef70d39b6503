//! Whether an object fits a CRD's schema. As upstream does, this leaves CEL rules and formats out.

use std::collections::HashMap;

use regex::Regex;
use serde_json::Value;

use crate::kinds::items;

#[derive(Default)]
pub struct Checker {
    /// `None` for a pattern that only Go can read, which is let pass.
    patterns: HashMap<String, Option<Regex>>,
}

impl Checker {
    /// The first misfit, as its path and what is wrong there.
    pub fn misfit(&mut self, schema: &Value, value: &Value) -> Option<String> {
        // The server drops a null where none is allowed.
        if value.is_null() || !schema.is_object() {
            return None;
        }
        if let Some(fault) = self.own_misfit(schema, value) {
            return Some(format!(" {fault}"));
        }
        match value {
            Value::Array(list) => (list.iter().enumerate())
                .find_map(|(at, item)| self.misfit(&schema["items"], item).map(|it| format!("[{at}]{it}"))),
            Value::Object(fields) => fields.iter().find_map(|(name, field)| {
                let below = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                self.misfit(below, field).map(|it| format!(".{name}{it}"))
            }),
            _ => None,
        }
    }

    /// It quotes the schema and never the value, which is some other tenant's.
    fn own_misfit(&mut self, schema: &Value, value: &Value) -> Option<String> {
        let is_integer = value.as_f64().is_some_and(|it| it.fract() == 0.0);
        let has_type = match schema["type"].as_str() {
            Some("object") => value.is_object(),
            Some("array") => value.is_array(),
            Some("string") => value.is_string(),
            Some("boolean") => value.is_boolean(),
            Some("number") => value.is_number(),
            Some("integer") => is_integer,
            _ => schema["x-kubernetes-int-or-string"] != true || is_integer || value.is_string(),
        };
        if !has_type {
            return Some(format!(
                "is not of type {}",
                schema["type"].as_str().unwrap_or("integer or string")
            ));
        }
        if schema["enum"].as_array().is_some_and(|all| !all.contains(value)) {
            return Some(format!("is not one of {}", schema["enum"]));
        }
        let is_missing =
            |name: &&str| value.get(name).is_none() && schema["properties"][name]["default"].is_null();
        if let Some(name) = items(&schema["required"]).iter().filter_map(Value::as_str).find(is_missing) {
            return value.is_object().then(|| format!("lacks the required field {name}"));
        }
        if let Some((pattern, text)) = schema["pattern"].as_str().zip(value.as_str()) {
            let compiled =
                self.patterns.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
            if compiled.as_ref().is_some_and(|it| !it.is_match(text)) {
                return Some(format!("does not match {pattern}"));
            }
        }
        let mut fitting = |word: &str| {
            let all = schema[word].as_array()?;
            Some((all.iter().filter(|it| self.misfit(it, value).is_none()).count(), all.len()))
        };
        let is_combined = fitting("allOf").is_none_or(|(fit, all)| fit == all)
            && fitting("anyOf").is_none_or(|(fit, _)| fit > 0)
            && fitting("oneOf").is_none_or(|(fit, _)| fit == 1)
            && (schema["not"].is_null() || self.misfit(&schema["not"], value).is_some());
        if is_combined {
            out_of_bounds(schema, value)
        } else {
            Some("breaks an allOf, anyOf, oneOf or not".to_owned())
        }
    }
}

fn out_of_bounds(schema: &Value, value: &Value) -> Option<String> {
    let (size, least, most) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum"),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength"),
        Value::Array(list) => (list.len() as f64, "minItems", "maxItems"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties"),
        _ => return None,
    };
    let touches = |limit, word: &str| size == limit && value.is_number() && schema[word] == true;
    let is_low = schema[least].as_f64().is_some_and(|it| size < it || touches(it, "exclusiveMinimum"));
    let is_high = schema[most].as_f64().is_some_and(|it| size > it || touches(it, "exclusiveMaximum"));
    let is_uneven =
        schema["multipleOf"].as_i64().zip(value.as_i64()).is_some_and(|(of, it)| of > 0 && it % of != 0);
    let (word, _) =
        [(least, is_low), (most, is_high), ("multipleOf", is_uneven)].into_iter().find(|it| it.1)?;
    Some(format!("breaks {word} {}", schema[word]))
}
