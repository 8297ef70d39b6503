//! Operator catalogs and bundles: their model and their formats. Nothing here does I/O.
//!
//! A [`Builder`] turns a file-based catalog, a ConfigMap or a registry's answers into a
//! [`Catalog`]. [`Manifests`] is what one bundle installs.

mod builder;
mod channel;
mod config_map;
mod description;
mod file_based;
mod manifests;
mod property;
mod requirement;
#[cfg(test)]
mod tests;
mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use builder::{Builder, MAX_BUNDLES};
pub use channel::{Channel, Entry};
pub use config_map::from_config_map;
pub use description::describe;
pub use file_based::{CONFIGS_LABEL, from_documents, from_files};
pub use manifests::{CSV_KIND, Manifests};
pub use property::{Api, Operator, Property, apis_of};
pub use requirement::Requirement;
pub use version::{Range, Version};

#[derive(Debug, Default)]
pub struct Catalog {
    pub packages: BTreeMap<String, Package>,
    /// The packages of which some bundle provides an API, by name.
    providers: foldhash::HashMap<Api, Vec<String>>,
}

#[derive(Debug, Default)]
pub struct Package {
    pub name: String,
    pub default_channel: String,
    /// The default first, then the others by name, which is the order of preference.
    pub channels: Vec<Channel>,
    pub bundles: BTreeMap<String, Bundle>,
    pub deprecation: Option<String>,
    pub icon: Option<Icon>,
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Icon {
    pub base64data: String,
    pub mediatype: String,
}

#[derive(Debug, Default)]
pub struct Bundle {
    pub operator: Operator,
    pub image: String,
    /// What it installs, where it has no image.
    pub inline: Option<Arc<Manifests>>,
    /// A PackageManifest's `currentCSVDesc`, as JSON. Kept only for the head of a channel.
    pub description: Option<Box<str>>,
    pub deprecation: Option<String>,
}

impl Catalog {
    pub fn bundle(&self, package: &str, name: &str) -> Option<&Bundle> {
        self.packages.get(package)?.bundles.get(name)
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.packages.values().flat_map(|package| package.bundles.values())
    }

    /// The packages, by name, outside which no bundle meets the requirement.
    pub fn packages_for(&self, requirement: &Requirement) -> Vec<&Package> {
        match requirement {
            Requirement::Package { name, .. } => self.packages.get(name).into_iter().collect(),
            Requirement::Api(api) => {
                self.providers.get(api).into_iter().flatten().filter_map(|it| self.packages.get(it)).collect()
            }
            Requirement::All(parts) if !parts.is_empty() => {
                parts.iter().map(|part| self.packages_for(part)).min_by_key(Vec::len).unwrap_or_default()
            }
            Requirement::Explained(inner, _) => self.packages_for(inner),
            _ => self.packages.values().collect(),
        }
    }
}

impl Package {
    pub fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.name == name)
    }
}
