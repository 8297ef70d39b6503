//! The JSON that describes an image, in OCI's and Docker's formats.

use std::collections::BTreeMap;

use evenkeel_model::Refusal;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Digest, invalid};

pub(crate) const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

pub(crate) enum Manifest {
    Index(Vec<Descriptor>),
    Image { config: Descriptor, layers: Vec<Descriptor> },
}

#[derive(Deserialize)]
pub(crate) struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
pub(crate) struct Config {
    #[serde(default)]
    pub architecture: String,
    config: Option<Runtime>,
}

#[derive(Deserialize)]
struct Runtime {
    #[serde(rename = "Labels")]
    labels: Option<BTreeMap<String, String>>,
}

impl Manifest {
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Fields {
            manifests: Option<Vec<Descriptor>>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
        }

        // One that could be read both ways is refused: a runtime might run what we never saw.
        match parse("manifest", json)? {
            Fields { manifests: Some(images), config: None, layers: None } => Ok(Self::Index(images)),
            Fields { manifests: None, config: Some(config), layers } => {
                Ok(Self::Image { config, layers: layers.unwrap_or_default() })
            }
            _ => Err(invalid("its manifest is neither an OCI nor a Docker schema 2 image or index")),
        }
    }
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        parse("configuration", json)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        self.config.as_ref().and_then(|runtime| runtime.labels.clone()).unwrap_or_default()
    }
}

/// The index's image for Linux on `architecture`, else one that names no platform.
pub(crate) fn choose<'a>(images: &'a [Descriptor], architecture: &str) -> Result<&'a Descriptor, Refusal> {
    let fits = |platform: &Platform| platform.os == "linux" && platform.architecture == architecture;
    let exact = images.iter().find(|image| image.platform.as_ref().is_some_and(fits));
    exact.or_else(|| images.iter().find(|image| image.platform.is_none())).ok_or_else(|| {
        let platforms = images.iter().flat_map(|image| &image.platform);
        let offered: Vec<_> =
            platforms.map(|platform| format!("{}/{}", platform.os, platform.architecture)).collect();
        invalid(format!("it has no image for linux/{architecture}, only for [{:.300}]", offered.join(", ")))
    })
}

fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json)
        .map_err(|error| invalid(format!("its {what} is not valid: {:.300}", error.to_string())))
}
