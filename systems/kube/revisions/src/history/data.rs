//! A revision's `data`, which upstream hashes and compares byte for byte.

use evenkeel_model::{Object, Topic};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// Tells whether two pod templates are the same, without keeping either.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TemplateId {
    digest: Option<Topic>,
    /// Whether it holds `"creationTimestamp":null`, as Kubernetes wrote until 1.33.
    is_old_form: bool,
}

impl TemplateId {
    pub fn of(mut template: Value) -> Self {
        template.as_object_mut().map(|fields| fields.remove("$patch"));
        let is_old_form = normalize(&mut template);
        Self { digest: Some(Topic::of(&template)), is_old_form }
    }

    pub fn is_same_as(self, other: Self) -> bool {
        self.digest == other.digest
    }
}

impl<'de> Deserialize<'de> for TemplateId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Value::deserialize(from).map(Self::of)
    }
}

/// The `data` that records a workload's present template.
pub fn revision_data<T>(workload: &Object<T>) -> Value {
    let mut template = take(workload.read().unwrap_or_default(), "/spec/template");
    normalize(&mut template);
    if let Some(fields) = template.as_object_mut() {
        fields.insert("$patch".into(), "replace".into());
    }
    let mut data = json!({"spec": {"template": template}});
    data.sort_all_objects();
    data
}

pub fn take(mut value: Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

/// Brings a template to the form that 1.34 records, and says whether it was in the old one.
fn normalize(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let was_old = fields.get("creationTimestamp").is_some_and(Value::is_null);
            if was_old {
                fields.remove("creationTimestamp");
            }
            fields.values_mut().fold(was_old, |was_old, field| normalize(field) | was_old)
        }
        Value::Array(items) => items.iter_mut().fold(false, |was_old, item| normalize(item) | was_old),
        Value::Number(number) => {
            // Upstream passes every number through a float, which rounds those beyond 2^53.
            if let Some(huge) = number.as_f64().filter(|float| float.abs() >= 9e15)
                && let Ok(rounded) = huge.to_string().parse()
            {
                *number = rounded;
            }
            false
        }
        _ => false,
    }
}
