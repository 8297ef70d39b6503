//! A planned write, made fit to show.

use evenkeel_client::Reader;
use evenkeel_model::{Action, PatchType, Stored, Verb, Write};
use serde::Serialize;
use serde_json::{Value, json};

/// Holds no Secret's values.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingWrite {
    pub controller: &'static str,
    pub verb: Verb,
    pub api_version: String,
    pub kind: &'static str,
    pub namespace: String,
    /// Ends in `*` where the rest would be drawn at random, or where every object is meant.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<&'static str>,
    pub count: u32,
    /// The fields that would change, as they are. Null for a create or a delete.
    pub before: Value,
    /// Those fields as they would be. Where `before` is null, this is the request itself.
    pub after: Value,
}

impl PendingWrite {
    pub(super) async fn describe(
        reader: &Reader,
        controller: &'static str,
        write: &Write,
        base: Option<&dyn Stored>,
    ) -> Self {
        let (target, change) = (&write.target, write.body());
        let is_secret = target.kind.group.is_empty() && target.kind.name == "Secret";
        let merges = match write.action {
            Action::Patch(PatchType::Strategic, _) => !has_list(change),
            Action::Update(_) | Action::Patch(..) | Action::Apply { .. } => true,
            _ => false,
        };
        let document = match base.filter(|_| merges).map(Stored::document) {
            Some(None) if !is_secret => {
                reader.get(&target.path()).await.ok().and_then(|it| serde_json::from_slice(&it).ok())
            }
            document => document.flatten(),
        };
        let (mut before, mut after) = match document {
            Some(document) => {
                let before = touched(&document, change);
                let mut after = before.clone();
                json_patch::merge(&mut after, change);
                (before, after)
            }
            None => (Value::Null, change.clone()),
        };
        if is_secret {
            hide_values(&mut before, "(hidden)");
            hide_values(&mut after, "(hidden, new)");
        }
        let is_pattern = write.has_generated_name() || write.action == Action::DeleteAll;
        Self {
            controller,
            verb: write.verb(),
            api_version: target.kind.api_version(),
            kind: target.kind.name,
            namespace: target.namespace.clone(),
            name: format!("{}{}", target.name, if is_pattern { "*" } else { "" }),
            subresource: write.subresource,
            count: write.count,
            before,
            after,
        }
    }
}

/// A strategic patch merges lists by rules that only the server knows.
fn has_list(value: &Value) -> bool {
    value.is_array() || value.as_object().is_some_and(|fields| fields.values().any(has_list))
}

/// The parts of `document` that a merge patch names.
fn touched(document: &Value, change: &Value) -> Value {
    match (document, change) {
        (Value::Object(fields), Value::Object(change)) => change
            .iter()
            .filter_map(|(name, change)| Some((name.clone(), touched(fields.get(name)?, change))))
            .collect(),
        _ => document.clone(),
    }
}

/// Annotations too: kubectl keeps a copy of the whole Secret in one.
fn hide_values(secret: &mut Value, placeholder: &str) {
    for part in ["/data", "/stringData", "/metadata/annotations"] {
        let values = secret
            .pointer_mut(part)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|it| it.values_mut());
        values.for_each(|value| *value = json!(placeholder));
    }
}
