//! Which of a release's manifests are for a cluster.

use std::collections::BTreeSet;

use evenkeel_version_api::Override;
use serde_json::{Map, Value};

use crate::Manifest;

pub const DEFAULT_PROFILE: &str = "self-managed-high-availability";
const FEATURE_SETS: [&str; 5] =
    ["Default", "TechPreviewNoUpgrade", "DevPreviewNoUpgrade", "CustomNoUpgrade", "OKD"];

/// What a cluster is, as far as manifests ask.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub profile: String,
    /// The `<id>` of `exclude.release.openshift.io/<id>`.
    pub exclude: String,
    /// Empty for the default set.
    pub feature_set: String,
    pub feature_gates: BTreeSet<String>,
    /// `None` for all.
    pub capabilities: Option<BTreeSet<String>>,
    pub overrides: Vec<Override>,
}

/// A manifest's annotations on where it belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub profiles: Vec<String>,
    exclusions: Vec<String>,
    feature_sets: Option<Vec<String>>,
    feature_gates: Option<Vec<String>>,
    major_versions: Option<Vec<String>>,
    pub capabilities: Vec<String>,
}

impl Rules {
    pub fn new(annotations: &Map<String, Value>) -> Self {
        let flagged = |prefix: &str| {
            let set = annotations.iter().filter(|(_, value)| *value == "true");
            set.filter_map(|(name, _)| name.strip_prefix(prefix)).map(str::to_owned).collect()
        };
        let list = |name: &str, separator: char| {
            let parts = annotations.get(name)?.as_str()?.split(separator).map(str::trim);
            Some(parts.filter(|part| !part.is_empty()).map(str::to_owned).collect())
        };
        Self {
            profiles: flagged("include.release.openshift.io/"),
            exclusions: flagged("exclude.release.openshift.io/"),
            feature_sets: list("release.openshift.io/feature-set", ','),
            feature_gates: list("release.openshift.io/feature-gate", ','),
            major_versions: list("release.openshift.io/major-version", ','),
            capabilities: list("capability.openshift.io/name", '+').unwrap_or_default(),
        }
    }
}

impl Manifest {
    /// A mistake that keeps the manifest out of every cluster.
    pub(crate) fn contradiction(&self) -> Option<String> {
        let Rules { feature_sets, feature_gates, major_versions, .. } = &self.rules;
        if feature_sets.is_some() && feature_gates.is_some() {
            return Some("it has both a feature-set and a feature-gate annotation".to_owned());
        }
        if let Some(set) = feature_sets.iter().flatten().find(|set| !FEATURE_SETS.contains(&set.as_str())) {
            return Some(format!("{set:?} is not one of the feature sets {}", FEATURE_SETS.join(", ")));
        }
        let versions = major_versions.as_ref()?;
        if !["FeatureGate", "CustomResourceDefinition"].contains(&self.object.kind.as_str()) {
            return Some("only a FeatureGate or a CRD may have a major-version annotation".to_owned());
        }
        let is_bad = |it: &&String| it.parse::<i64>().is_err() || versions.contains(&format!("-{it}"));
        versions
            .iter()
            .find(is_bad)
            .map(|it| format!("the major version {it:?} is no number, or is also excluded"))
    }
}

impl Selection {
    /// Whether the manifest would be included with every capability on and no override.
    pub fn admits(&self, manifest: &Manifest, major_version: u64) -> bool {
        let rules = &manifest.rules;
        let feature_set = if self.feature_set.is_empty() { "Default" } else { &self.feature_set };
        let holds = |gate: &String| match gate.strip_prefix('-') {
            Some(gate) => !self.feature_gates.contains(gate),
            None => self.feature_gates.contains(gate),
        };
        let fits_major = |versions: &Vec<String>| {
            versions.contains(&major_version.to_string())
                || (versions.iter().all(|it| it.starts_with('-'))
                    && !versions.contains(&format!("-{major_version}")))
        };
        rules.profiles.contains(&self.profile)
            && !rules.exclusions.contains(&self.exclude)
            && rules.feature_sets.as_ref().is_none_or(|sets| sets.iter().any(|set| set == feature_set))
            && rules.feature_gates.iter().flatten().all(holds)
            && rules.major_versions.as_ref().is_none_or(fits_major)
            && manifest.contradiction().is_none()
    }

    pub fn has_capabilities_for(&self, manifest: &Manifest) -> bool {
        self.capabilities
            .as_ref()
            .is_none_or(|enabled| manifest.capabilities().iter().all(|it| enabled.contains(it)))
    }

    pub fn includes(&self, manifest: &Manifest, major_version: u64) -> bool {
        let object = &manifest.object;
        let overriding = self.overrides.iter().find(|it| {
            (&it.group, &it.kind, &it.name) == (&object.group, &object.kind, &object.name)
                && (object.namespace.is_empty() || it.namespace == object.namespace)
        });
        self.admits(manifest, major_version)
            && self.has_capabilities_for(manifest)
            && !overriding.is_some_and(|it| it.unmanaged)
    }
}
