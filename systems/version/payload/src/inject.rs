//! What a manifest takes from the cluster: its proxy, its TLS profile and its API server's address.

use evenkeel_managed::Blueprint;
use evenkeel_version_api::{ProxyStatus, TlsProfile};
use serde_json::{Value, json};

use crate::Manifest;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    pub proxy: ProxyStatus,
    pub tls: TlsProfile,
    /// Or empty.
    pub internal_api_url: String,
}

impl Surroundings {
    pub(crate) fn fit(&self, manifest: &Manifest) -> Result<Blueprint, String> {
        let is_workload = manifest.object.group == "apps";
        let proxied =
            is_workload && self.proxy != ProxyStatus::default() && !manifest.proxied_containers.is_empty();
        let secured = manifest.injects_tls && manifest.object.kind == "ConfigMap";
        let address = self.api_address().filter(|_| manifest.is_own_deployment());
        if !proxied && !secured && address.is_none() {
            return Ok(manifest.object.clone());
        }
        let mut body = manifest.object.body();
        let ProxyStatus { http_proxy, https_proxy, no_proxy } = &self.proxy;
        for name in manifest.proxied_containers.iter().filter(|_| proxied) {
            let variables =
                [("HTTP_PROXY", &**http_proxy), ("HTTPS_PROXY", https_proxy), ("NO_PROXY", no_proxy)];
            if !set_variables(&mut body, |container| container == name, &variables) {
                return Err(format!("inject-proxy names the container {name:?}, which it does not have"));
            }
        }
        if let Some((host, port)) = address {
            set_variables(
                &mut body,
                |_| true,
                &[("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)],
            );
        }
        let data = body.get_mut("data").and_then(Value::as_object_mut).filter(|_| secured);
        for text in data.into_iter().flat_map(|data| data.values_mut()) {
            if let Some(config) = text.as_str().and_then(|config| self.with_tls(config)) {
                *text = config.into();
            }
        }
        Blueprint::new(body).map_err(|error| error.to_string())
    }

    fn api_address(&self) -> Option<(&str, &str)> {
        let authority = self.internal_api_url.split_once("://")?.1.split('/').next()?;
        let (host, port) =
            authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((authority, "443"));
        Some((host.trim_matches(['[', ']']), port))
    }

    /// `None` for text that is not an operator's configuration.
    fn with_tls(&self, text: &str) -> Option<String> {
        let mut config = evenkeel_manifests::read("", text.as_bytes()).ok()?.pop()?.value;
        let kind = (config["apiVersion"].as_str()?, config["kind"].as_str()?);
        let kinds = [
            ("operator.openshift.io/v1alpha1", "GenericOperatorConfig"),
            ("config.openshift.io/v1", "GenericControllerConfig"),
        ];
        kinds.contains(&kind).then_some(())?;
        if !config["servingInfo"].is_object() {
            config["servingInfo"] = json!({});
        }
        let (version, ciphers) = self.tls.settings();
        config["servingInfo"]["minTLSVersion"] = version.into();
        config["servingInfo"]["cipherSuites"] = ciphers.into();
        serde_saphyr::to_string(&config).ok()
    }
}

/// Returns whether any container was chosen. A later variable overrides an earlier one.
fn set_variables(workload: &mut Value, chosen: impl Fn(&str) -> bool, variables: &[(&str, &str)]) -> bool {
    let mut found = false;
    for list in ["/spec/template/spec/containers", "/spec/template/spec/initContainers"] {
        let containers = workload.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter(|container| container["name"].as_str().is_some_and(&chosen)) {
            let mut all = container["env"].as_array().cloned().unwrap_or_default();
            for (name, value) in variables {
                let variable = json!({"name": name, "value": value});
                match all.iter_mut().rfind(|it| it["name"] == *name) {
                    Some(earlier) => *earlier = variable,
                    None => all.push(variable),
                }
            }
            (container["env"], found) = (all.into(), true);
        }
    }
    found
}
