//! The difference between two values, as a JSON merge patch.

use serde::Serialize;
use serde_json::{Map, Value};

/// The merge patch that turns `old` into `new`: `{}` when they are equal. Fields that neither
/// mentions are left alone, so a lossy view can be changed without losing anything.
pub fn changes<T: Serialize + ?Sized>(old: &T, new: &T) -> Value {
    let json = |value: &T| serde_json::to_value(value).unwrap_or_default();
    difference(&json(old), json(new)).unwrap_or_else(|| Map::new().into())
}

/// [`changes`] for the field at `path`, such as `["metadata", "labels"]`.
pub fn changes_at<T: Serialize + ?Sized>(path: &[&str], old: &T, new: &T) -> Value {
    let change = changes(old, new);
    if is_empty(&change) {
        return change;
    }
    path.iter().rev().fold(change, |inner, field| Map::from_iter([((*field).to_owned(), inner)]).into())
}

pub(crate) fn is_empty(change: &Value) -> bool {
    change.as_object().is_some_and(Map::is_empty)
}

fn difference(old: &Value, new: Value) -> Option<Value> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let removed = old.iter().filter(|(key, value)| !value.is_null() && !new.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
            patch.extend(new.into_iter().filter_map(|(key, value)| {
                let change = difference(old.get(&key).unwrap_or(&Value::Null), value)?;
                Some((key, change))
            }));
            (!patch.is_empty()).then(|| patch.into())
        }
        (old, new) => (*old != new).then_some(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_object(random: &mut fastrand::Rng, depth: u32) -> Value {
        let fields = (0..random.usize(0..4)).map(|_| {
            let value = match random.u8(0..3) {
                0 if depth > 0 => random_object(random, depth - 1),
                1 => vec![random.u8(0..2)].into(),
                _ => random.u8(0..2).into(),
            };
            (random.char('a'..='d').to_string(), value)
        });
        Value::Object(fields.collect())
    }

    #[test]
    fn a_change_turns_old_into_new_and_keeps_other_fields() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut old, mut new) = (random_object(&mut random, 3), random_object(&mut random, 3));
            let change = changes(&old, &new);
            assert_eq!(is_empty(&change), old == new);
            old["unknown"] = true.into();
            new["unknown"] = true.into();
            json_patch::merge(&mut old, &change);
            assert_eq!(old, new);
        }
    }
}
