//! What the cache keeps of a pod template, worked out once when its owner is decoded.

use std::hash::Hash;

use evenkeel_kube_api::quantity::Quantity;
use evenkeel_model::StringMap;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

pub const HASH_LABEL: &str = "pod-template-hash";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct TemplateSummary {
    pub labels: StringMap,
    pub service_account: String,
    /// Equal for templates that mean the same, [`HASH_LABEL`] aside.
    pub digest: u128,
}

impl From<Value> for TemplateSummary {
    fn from(mut template: Value) -> Self {
        let labels = template.pointer_mut("/metadata/labels").map(Value::take).unwrap_or_default();
        let labels = StringMap::deserialize(labels).unwrap_or_default();
        let account = template.pointer("/spec/serviceAccountName").and_then(Value::as_str);
        let mut hasher = Xxh3Default::new();
        for (key, value) in labels.iter().filter(|(key, _)| *key != HASH_LABEL) {
            feed_text(&mut hasher, key);
            feed_text(&mut hasher, value);
        }
        feed(&mut hasher, &template, [""; 3]);
        Self { labels, service_account: account.unwrap_or("default").to_owned(), digest: hasher.digest128() }
    }
}

/// `path` holds the last three field names that lead to `value`.
fn feed(hasher: &mut Xxh3Default, value: &Value, path: [&str; 3]) {
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
            fields.sort_by_key(|(name, _)| *name);
            hasher.update(b"{");
            for (name, value) in fields {
                feed_text(hasher, name);
                feed(hasher, value, [path[1], path[2], name]);
            }
            hasher.update(b"}");
        }
        Value::Array(items) => {
            hasher.update(b"[");
            items.iter().for_each(|item| feed(hasher, item, path));
            hasher.update(b"]");
        }
        Value::String(text) => match holds_quantity(path).then(|| text.parse::<Quantity>()) {
            Some(Ok(quantity)) => {
                hasher.update(b"#");
                quantity.hash(hasher);
            }
            _ => feed_text(hasher, text),
        },
        scalar => hasher.update(format!("={scalar};").as_bytes()),
    }
}

/// The marks around the text never occur in UTF-8.
fn feed_text(hasher: &mut Xxh3Default, text: &str) {
    hasher.update(&[0xfe]);
    hasher.update(text.as_bytes());
    hasher.update(&[0xff]);
}

fn holds_quantity(path: [&str; 3]) -> bool {
    matches!(
        path,
        ["resources", "limits" | "requests", _]
            | ["spec", "overhead", _]
            | [_, "emptyDir", "sizeLimit"]
            | [_, "resourceFieldRef", "divisor"]
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest(metadata: Value, container: Value) -> u128 {
        TemplateSummary::from(json!({"metadata": metadata, "spec": {"containers": [container]}})).digest
    }

    #[test]
    fn ignores_the_hash_label_null_times_and_the_spelling_of_quantities() {
        let memory = |amount: &str| json!({"resources": {"limits": {"memory": amount}}});
        assert_eq!(
            digest(json!({"labels": {"a": "b"}}), memory("1Gi")),
            digest(
                json!({"labels": {"a": "b", HASH_LABEL: "x"}, "creationTimestamp": null}),
                memory("1073741824")
            ),
        );
        assert_eq!(digest(json!({}), json!({})), digest(json!({"labels": {HASH_LABEL: "x"}}), json!({})));
    }

    #[test]
    fn tells_apart_everything_else() {
        let containers = [
            json!({}),
            json!({"securityContext": {}}),
            json!({"args": ["ab", "c"]}),
            json!({"args": ["a", "bc"]}),
            json!({"args": ["bc", "a"]}),
            json!({"env": [{"value": "1k"}]}),
            json!({"env": [{"value": "1000"}]}),
            json!({"port": 80}),
            json!({"port": "80"}),
            json!({"resources": {"limits": {"memory": "1G"}}}),
            json!({"resources": {"limits": {"memory": "1Gi"}}}),
            json!({"fieldOfTheFuture": true}),
        ];
        let metadata = [json!({}), json!({"labels": {"a": "b"}}), json!({"annotations": {"a": "b"}})];
        let pairs = metadata.iter().flat_map(|metadata| containers.iter().map(move |it| (metadata, it)));
        let digests: std::collections::HashSet<_> =
            pairs.map(|(a, b)| digest(a.clone(), b.clone())).collect();
        assert_eq!(digests.len(), containers.len() * metadata.len());
    }
}
