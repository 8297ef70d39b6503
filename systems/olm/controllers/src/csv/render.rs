//! An operator's Deployment, whole: the CSV's, with all that is laid over it.

use evenkeel_model::{Key, Meta, World};
use evenkeel_olm_api::{DeploymentSpec, Overlay};
use serde_json::{Value, json};

use crate::certificates::{CA_HASH, Issued};
use crate::kinds::{PROXY, items};

const PROXY_VARIABLES: [(&str, &str); 3] =
    [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("NO_PROXY", "noProxy")];
/// A volume, where it is mounted, and the stem of its files.
const CERTIFICATE_MOUNTS: [(&str, &str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
];

/// The cluster's proxy, unless the Subscription says anything of one.
pub fn proxy_variables(world: &World, overlay: &Overlay) -> Result<Vec<Value>, String> {
    if overlay.env.iter().any(|it| PROXY_VARIABLES.iter().any(|(name, _)| it["name"] == *name)) {
        return Ok(Vec::new());
    }
    let proxy = world
        .document::<Value>(&Key::new(PROXY, "", "cluster"))
        .map_err(|it| it.to_string())?
        .unwrap_or_default();
    let value = |field: &str| proxy["status"][field].as_str().filter(|it| !it.is_empty());
    Ok(PROXY_VARIABLES
        .iter()
        .filter_map(|(name, field)| Some(json!({"name": name, "value": value(field)?})))
        .collect())
}

/// Puts each item in the place of one that `is_same` matches, or else at the end.
fn lay(object: &mut Value, field: &str, added: &[Value], is_same: impl Fn(&Value, &Value) -> bool) {
    let mut list = items(&object[field]).to_vec();
    for item in added {
        match list.iter_mut().find(|it| is_same(it, item)) {
            Some(place) => place.clone_from(item),
            None => list.push(item.clone()),
        }
    }
    if !added.is_empty() {
        object[field] = list.into();
    }
}

fn by_name(one: &Value, other: &Value) -> bool {
    one["name"] == other["name"]
}

/// The Deployment's spec. The strategy has been checked, so its pod and containers are objects.
pub fn spec(
    csv: &Meta,
    source: &DeploymentSpec,
    overlay: &Overlay,
    proxy: &[Value],
    issued: Option<&Issued>,
) -> Value {
    let mut spec = source.spec.clone();
    let mut annotations = json!(overlay.annotations);
    let own = spec["template"]["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    for layer in [own.into(), json!({CA_HASH: issued.map(|it| &it.authority_hash)}), json!(csv.annotations)] {
        json_patch::merge(&mut annotations, &layer);
    }
    json_patch::merge(
        &mut spec,
        &json!({"revisionHistoryLimit": 1, "template": {"metadata": {"annotations": annotations}}}),
    );

    let (pod, mounts) = (
        &mut spec["template"]["spec"],
        issued.iter().flat_map(|it| CERTIFICATE_MOUNTS.map(|mount| (it, mount))),
    );
    for (issued, (name, _, stem)) in mounts.clone() {
        let files =
            ["crt", "key"].map(|end| json!({"key": format!("tls.{end}"), "path": format!("{stem}.{end}")}));
        lay(
            pod,
            "volumes",
            &[json!({"name": name, "secret": {"secretName": issued.secret, "items": files}})],
            by_name,
        );
    }
    lay(pod, "volumes", &overlay.volumes, by_name);
    lay(pod, "tolerations", &overlay.tolerations, Value::eq);
    if let Some(selector) = &overlay.node_selector {
        pod["nodeSelector"] = json!(selector);
    }
    lay_affinity(pod, &overlay.affinity);

    let condition = [json!({"name": "OPERATOR_CONDITION_NAME", "value": csv.name})];
    for container in pod["containers"].as_array_mut().into_iter().flatten() {
        for (_, (name, path, _)) in mounts.clone() {
            if items(&container["volumeMounts"]).iter().all(|it| it["name"] != name) {
                lay(container, "volumeMounts", &[json!({"name": name, "mountPath": path})], |a, b| {
                    a["mountPath"] == b["mountPath"]
                });
            }
        }
        lay(container, "volumeMounts", &overlay.volume_mounts, by_name);
        lay(container, "env", &[&overlay.env, proxy, &condition].concat(), by_name);
        lay(container, "envFrom", &overlay.env_from, Value::eq);
        if overlay.resources.is_object() {
            container["resources"] = overlay.resources.clone();
        }
    }
    spec
}

/// Each part replaces the CSV's, and an empty one removes it.
fn lay_affinity(pod: &mut Value, overlay: &Value) {
    let Some(parts) = overlay.as_object() else { return };
    let mut affinity = pod["affinity"].as_object().filter(|_| !parts.is_empty()).cloned().unwrap_or_default();
    affinity.extend(parts.clone());
    affinity.retain(|_, part| part.as_object().is_some_and(|it| !it.is_empty()));
    pod["affinity"] = if affinity.is_empty() { Value::Null } else { affinity.into() };
}
