//! How much of an object is the release's, by its kind.

use serde_json::{Value, json};

/// Other people's fields stay in objects of these groups. Any other's body is the release's alone.
const MERGED_GROUPS: [&str; 8] = [
    "",
    "batch",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "admissionregistration.k8s.io",
    "security.openshift.io",
    "image.openshift.io",
    "operators.coreos.com",
];

/// The path below which other people's additions are removed.
pub fn exclusive_path(group: &str, kind: &str, manifest: &Value) -> Option<&'static [&'static str]> {
    match (group, kind) {
        ("apps", _) => Some(&["spec", "template", "spec"]),
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
        // A port with another number is another port, and its name would clash with the release's.
        ("", "Service") => Some(&["spec", "ports"]),
        ("rbac.authorization.k8s.io", _) if manifest["aggregationRule"].is_object() => None,
        _ if MERGED_GROUPS.contains(&group) => None,
        _ => Some(&[]),
    }
}

/// Defaults that hold as if the manifest had them, so that nobody can stop or expose a component
/// through a field that it leaves out.
pub fn spell_out_defaults(group: &str, kind: &str, manifest: &mut Value) {
    let defaults = match (group, kind) {
        ("apps", "Deployment") => &[("replicas", json!(1)), ("paused", json!(false))][..],
        ("batch", "CronJob") => &[("suspend", json!(false))],
        ("", "Service") => &[("type", json!("ClusterIP"))],
        _ => &[],
    };
    if let Some(spec) = manifest.get_mut("spec").filter(|spec| spec.is_object()) {
        for (field, default) in defaults {
            if spec[field].is_null() {
                spec[field] = default.clone();
            }
        }
    }
}
