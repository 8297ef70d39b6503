//! Whether applying an object would change anything.

use evenkeel_kube_api::quantity::Quantity;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ownership;

/// Who applies.
#[derive(Clone, Copy, Debug)]
pub struct Manager {
    pub name: &'static str,
    /// The field managers of the program that we replace. What they wrote counts as ours, so that
    /// it goes when it is no longer wanted.
    pub predecessors: &'static [&'static str],
}

/// True if `live` has every desired value, and the manager owns those fields and no others.
/// Defaults and other people's fields make no difference. `live` includes `managedFields`.
pub fn is_current(manager: Manager, live: &Value, desired: &Value) -> bool {
    let owned = ownership::applied_by(manager.name, live, desired["apiVersion"].as_str().unwrap_or_default());
    covers(live, desired, owned, false)
        && has_every_key(live, desired)
        && owned.is_none_or(|owned| !has_leftovers(owned, desired) && owns_object(owned, desired))
}

/// In these maps, unlike in a struct, an empty text is not the same as none.
fn has_every_key(live: &Value, desired: &Value) -> bool {
    ["/metadata/labels", "/metadata/annotations", "/data"].into_iter().all(|map| {
        let wanted = desired.pointer(map).and_then(Value::as_object).into_iter().flatten();
        let held = live.pointer(map).unwrap_or(&Value::Null);
        wanted.filter(|(_, text)| *text == "").all(|(key, _)| held.get(key).is_some())
    })
}

/// Whoever changes or removes a field takes it from us. That shows an addition inside an atomic
/// value, which would otherwise pass for a default, and the loss of a `false` that Go does store.
fn owns_object(owned: &Fields, desired: &Value) -> bool {
    let parts = desired.as_object().into_iter().flatten();
    parts
        .filter(|(name, _)| !["apiVersion", "kind", "metadata"].contains(&name.as_str()))
        .all(|(name, part)| owns(owned.get(&format!("f:{name}")).and_then(Value::as_object), part))
}

fn owns(owned: Option<&Fields>, desired: &Value) -> bool {
    match (owned, desired) {
        (None, desired) => is_hollow(desired),
        (Some(whole), _) if whole.is_empty() => true,
        (Some(owned), Value::Object(fields)) => (fields.iter())
            .all(|(name, field)| owns(owned.get(&format!("f:{name}")).and_then(Value::as_object), field)),
        (Some(owned), Value::Array(items)) => items.iter().all(|item| owns(item_fields(owned, item), item)),
        _ => true,
    }
}

/// It has no value to own.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_hollow),
        other => other.is_null(),
    }
}

pub type Fields = Map<String, Value>;

/// Quantities come back in their canonical form, which may not be how they were written.
const HOLD_QUANTITIES: [&str; 9] = [
    "limits",
    "requests",
    "hard",
    "sizeLimit",
    "capacity",
    "overhead",
    "divisor",
    "default",
    "defaultRequest",
];

fn covers(live: &Value, desired: &Value, owned: Option<&Fields>, quantities: bool) -> bool {
    match (live, desired) {
        (Value::Null, desired) => is_zero(desired),
        (Value::Object(live), Value::Object(desired)) => desired.iter().all(|(name, desired)| {
            let owned = owned.and_then(|owned| owned.get(&format!("f:{name}"))?.as_object());
            let quantities = quantities || HOLD_QUANTITIES.contains(&name.as_str());
            covers(live.get(name).unwrap_or(&Value::Null), desired, owned, quantities)
        }),
        (Value::Array(live), Value::Array(desired)) => {
            let shared = owned.map_or_else(|| desired.iter().all(has_identity), |owned| !owned.is_empty());
            let alike = |live, desired| {
                covers(live, desired, owned.and_then(|it| item_fields(it, desired)), quantities)
            };
            if shared && !desired.is_empty() {
                desired.iter().all(|desired| live.iter().any(|live| alike(live, desired)))
            } else {
                live.len() == desired.len()
                    && live.iter().zip(desired).all(|(live, desired)| alike(live, desired))
            }
        }
        (Value::Number(live), Value::Number(desired)) => live == desired || live.as_f64() == desired.as_f64(),
        _ if live == desired => true,
        _ => {
            quantities
                && Quantity::deserialize(live)
                    .is_ok_and(|live| Quantity::deserialize(desired).ok() == Some(live))
        }
    }
}

/// Go leaves these out.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

/// Without a record of ownership, lists of such items are taken to be ones that others may add to.
fn has_identity(item: &Value) -> bool {
    item.get("uid").is_some() || (item.get("name").is_some() && item.get("kind").is_none())
}

fn item_fields<'f>(owned: &'f Fields, item: &Value) -> Option<&'f Fields> {
    owned.iter().find(|(step, _)| names_item(step, item))?.1.as_object()
}

/// Whether a step of a field set, `k:{"name":"a"}` or `v:"a"`, stands for this item.
fn names_item(step: &str, item: &Value) -> bool {
    let Some((kind, Ok(value))) =
        step.split_once(':').map(|(kind, json)| (kind, serde_json::from_str::<Value>(json)))
    else {
        return false;
    };
    match (kind, value) {
        // A part of the key may have been defaulted, as a port's protocol is.
        ("k", Value::Object(key)) => {
            key.iter().all(|(field, value)| item.get(field).is_none_or(|it| it == value))
        }
        (_, value) => kind == "v" && value == *item,
    }
}

pub fn has_leftovers(owned: &Fields, desired: &Value) -> bool {
    owned.iter().filter(|(step, _)| *step != ".").any(|(step, below)| {
        let wanted = match step.strip_prefix("f:") {
            Some(field) => desired.get(field),
            None => desired.as_array().and_then(|items| items.iter().find(|item| names_item(step, item))),
        };
        wanted.is_none_or(|wanted| below.as_object().is_some_and(|below| has_leftovers(below, wanted)))
    })
}
