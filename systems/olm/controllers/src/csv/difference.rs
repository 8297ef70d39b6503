//! Where a Deployment differs from the one that is rendered for it.

use serde_json::Value;

use crate::kinds::items;

/// What a Subscription can add and take away again. The server gives none of them a default.
const REMOVABLE: [&str; 8] =
    ["nodeSelector", "affinity", "tolerations", "volumes", "env", "envFrom", "volumeMounts", "resources"];

/// The paths, from `spec` on. The number of replicas is the admin's to change.
pub fn fields(live: &Value, desired: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("spec", live, desired, &mut found);
    found.retain(|path| path != "spec.replicas");
    found.dedup();
    found
}

fn compare(path: &str, live: &Value, desired: &Value, found: &mut Vec<String>) {
    match desired {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, field)| compare(&format!("{path}.{name}"), &live[name], field, found));
            if path.ends_with("template.spec")
                || path.rsplit('.').next().is_some_and(|it| it.starts_with("containers["))
            {
                let shrunk = REMOVABLE.iter().filter(|name| has_more(&live[name], &desired[name]));
                found.extend(shrunk.map(|name| format!("{path}.{name}")));
            }
        }
        Value::Array(list) if list.len() == items(live).len() => {
            list.iter()
                .enumerate()
                .for_each(|(at, item)| compare(&format!("{path}[{at}]"), &live[at], item, found));
        }
        // The server leaves zeros out.
        _ if live == desired
            || desired.is_null()
            || (live.is_null() && (desired == "" || desired == false || desired == 0)) => {}
        _ => found.push(path.to_owned()),
    }
}

fn has_more(live: &Value, desired: &Value) -> bool {
    match live {
        Value::Object(fields) => fields.iter().any(|(name, field)| has_more(field, &desired[name])),
        _ => !live.is_null() && desired.is_null(),
    }
}
