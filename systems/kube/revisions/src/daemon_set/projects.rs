//! OpenShift's node selectors for whole namespaces.

use std::path::Path;

use evenkeel_kube_api::flags::FlagError;
use evenkeel_kube_api::namespace::Namespace;
use evenkeel_model::{Selector, World};
use serde::Deserialize;

/// The first that a namespace has is the one that counts.
const ANNOTATIONS: [&str; 2] = ["scheduler.alpha.kubernetes.io/node-selector", "openshift.io/node-selector"];

pub struct ProjectSelectors {
    default: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    project_config: Option<ProjectConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProjectConfig {
    default_node_selector: Option<String>,
}

impl ProjectSelectors {
    pub fn read(file: &Path) -> Result<Self, FlagError> {
        std::fs::read_to_string(file)
            .map_err(|error| error.to_string())
            .and_then(|text| Self::parse(&text))
            .map_err(|error| FlagError(format!("--openshift-config {}: {error}", file.display())))
    }

    pub fn parse(yaml: &str) -> Result<Self, String> {
        let config: Option<Config> = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
        let text = config.and_then(|config| config.project_config?.default_node_selector).unwrap_or_default();
        let default = text.parse().map_err(|error| format!("projectConfig.defaultNodeSelector: {error}"))?;
        Ok(Self { default })
    }

    /// `None` until the namespace is known. An annotation that is no selector restricts nothing.
    pub fn of_namespace(&self, world: &World, namespace: &str) -> Option<Selector> {
        let annotations = &world.get::<Namespace>("", namespace)?.meta.annotations;
        let own = ANNOTATIONS.iter().find_map(|key| annotations.get(key));
        Some(own.map_or_else(|| self.default.clone(), |text| text.parse().unwrap_or_default()))
    }
}
