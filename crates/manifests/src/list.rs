//! Lists, which stand for their items.

use std::collections::VecDeque;

use serde_json::Value;

use crate::Parsed;

/// For a list, the kind of its items: `Pod` for a `PodList`, and empty for a `List`.
pub(crate) fn item_kind(value: &Value) -> Option<&str> {
    let kind = value["kind"].as_str()?.strip_suffix("List")?;
    (value["items"].is_array() || (kind.is_empty() && value["items"].is_null())).then_some(kind)
}

/// Adds the documents that `parsed` stands for to `documents`, each with its line.
pub(crate) fn flatten(parsed: Parsed, documents: &mut VecDeque<(usize, Value)>) {
    let Parsed { line, mut value, item_lines } = parsed;
    let Some(kind) = item_kind(&value).map(str::to_owned) else {
        return documents.extend((!value.is_null()).then_some((line, value)));
    };
    let Value::Array(items) = value["items"].take() else { return };
    // Each item gets a copy of these, so ones that no API could have are not passed on.
    let api_version =
        value["apiVersion"].as_str().filter(|version| !kind.is_empty() && version.len() + kind.len() < 512);
    for (index, mut item) in items.into_iter().enumerate() {
        if let (Some(fields), Some(api_version)) = (item.as_object_mut(), api_version)
            && !fields.contains_key("kind")
        {
            fields.insert("kind".into(), kind.as_str().into());
            fields.entry("apiVersion").or_insert(api_version.into());
        }
        let line = item_lines.get(index).copied().unwrap_or(line);
        flatten(Parsed { line, value: item, item_lines: Vec::new() }, documents);
    }
}
