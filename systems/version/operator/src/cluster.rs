//! What the cluster says about how to fetch, trust and fit a release.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_images::{Digest, PullSecrets, Reference, Source};
use evenkeel_model::{Key, Kind, Refusal, World};
use evenkeel_version_api::{ApiServer, ClusterVersion, FeatureGate, Infrastructure, Proxy};
use evenkeel_version_payload::{Manifest, Payload, Role, Selection, Surroundings};
use evenkeel_version_sources::{Load, Location, Network, Trust};
use serde_json::Value;

use crate::Settings;

const CONFIG_MAP: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
const SECRET: Kind = Kind::namespaced("", "v1", "Secret", "secrets");
pub const CONFIG: &str = "openshift-config";
pub const MANAGED_CONFIG: &str = "openshift-config-managed";
pub const SIGNATURES_LABEL: &str = "release.openshift.io/verification-signatures";
const SETTING: &str = "cluster";

/// Null if it is missing.
pub fn config_map(world: &World, namespace: &str, name: &str) -> Result<Value, String> {
    let document = world.document(&Key::new(CONFIG_MAP, namespace, name));
    document.map(Option::unwrap_or_default).map_err(|why| why.0)
}

/// With every capability on.
pub fn selection(world: &World, settings: &Settings, cluster: &ClusterVersion, version: &str) -> Selection {
    let gates = world.get::<FeatureGate>("", SETTING);
    let earlier = cluster.status.history.iter().map(|entry| entry.version.as_str());
    Selection {
        profile: settings.profile.clone(),
        exclude: settings.exclude.clone(),
        feature_set: gates.map_or("", |gates| gates.feature_set()).to_owned(),
        feature_gates: gates
            .map_or_else(BTreeSet::new, |it| it.enabled([version].into_iter().chain(earlier))),
        capabilities: None,
        overrides: cluster.spec.overrides.clone(),
    }
}

pub fn surroundings(world: &World) -> Surroundings {
    Surroundings {
        proxy: world.get::<Proxy>("", SETTING).map(|it| it.status.clone()).unwrap_or_default(),
        tls: world.get::<ApiServer>("", SETTING).map(|it| it.tls_profile().clone()).unwrap_or_default(),
        internal_api_url: world
            .get::<Infrastructure>("", SETTING)
            .map_or("", |it| it.internal_api_url())
            .to_owned(),
    }
}

pub fn network(world: &World, settings: &Settings) -> Network {
    if settings.hosted {
        return Network::default();
    }
    let (proxy, bundle) = (surroundings(world).proxy, config_map(world, MANAGED_CONFIG, "trusted-ca-bundle"));
    let ca_bundle =
        bundle.unwrap_or_default()["data"]["ca-bundle.crt"].as_str().unwrap_or_default().to_owned();
    Network { ca_bundle, https_proxy: proxy.https_proxy, no_proxy: proxy.no_proxy }
}

/// Only the command line can name a folder.
pub fn load(world: &World, settings: &Settings, image: &str) -> Result<Load, Refusal> {
    let folder =
        settings.local.as_ref().filter(|local| local.image == image).and_then(|local| local.folder.clone());
    let location = match folder {
        Some(folder) => Location::Folder(folder),
        None if image.starts_with("file:") => {
            return Err(Refusal::unanswered(format!("{image} is a folder that --release does not name")));
        }
        None => {
            let reference =
                image.parse::<Reference>().map_err(|error| Refusal::unanswered(error.to_string()))?;
            Location::Registry(
                Source::new(reference, &pull_secrets(world)?).network(network(world, settings)),
            )
        }
    };
    Ok(Load { location, image: image.to_owned(), profile: settings.profile.clone() })
}

fn pull_secrets(world: &World) -> Result<PullSecrets, Refusal> {
    let key = Key::new(SECRET, CONFIG, "pull-secret");
    let secret: Value = world.document(&key).map_err(|why| Refusal::unanswered(why.0))?.unwrap_or_default();
    match PullSecrets::KEYS.iter().find_map(|name| decoded(&secret["data"][name])) {
        Some(json) => PullSecrets::parse(&json).map_err(|why| Refusal::unanswered(format!("{key}: {why}"))),
        None => Ok(PullSecrets::default()),
    }
}

fn decoded(text: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.as_str()?).ok()
}

fn managed_config_maps(world: &World, is_wanted: impl Fn(&evenkeel_model::Meta) -> bool) -> Vec<Value> {
    let all = world.metadata_in(CONFIG_MAP, MANAGED_CONFIG).unwrap_or_default();
    let wanted = all.into_iter().map(|map| map.meta()).filter(|meta| is_wanted(meta));
    wanted.filter_map(|meta| config_map(world, MANAGED_CONFIG, &meta.name).ok()).collect()
}

/// The keys of the current release or, if it has none, those that the cluster holds.
pub fn trust(world: &World, current: Option<&Payload>, selection: &Selection) -> Option<Trust> {
    let own = current.and_then(|payload| {
        let mut admitted = payload.manifests.iter().filter(|it| selection.admits(it, payload.version.major));
        admitted.find(|manifest| manifest.role == Role::Verification)
    });
    match own {
        Some(manifest) => Trust::new(&manifest.object.body()["data"]),
        None => managed_config_maps(world, |meta| meta.annotations.contains(Manifest::VERIFICATION))
            .iter()
            .find_map(|map| Trust::new(&map["data"])),
    }
}

pub fn signatures(world: &World, digest: &Digest) -> BTreeMap<String, Vec<u8>> {
    let prefix = format!("{}-{}", digest.algorithm(), digest.hex());
    let mut found = BTreeMap::new();
    for map in managed_config_maps(world, |meta| meta.labels.contains(SIGNATURES_LABEL)) {
        let name = map["metadata"]["name"].as_str().unwrap_or_default();
        for (key, value) in map["binaryData"].as_object().into_iter().flatten() {
            let signature = key.starts_with(&prefix).then(|| decoded(value)).flatten();
            found.extend(signature.map(|bytes| (format!("{key} in ConfigMap {name}"), bytes)));
        }
    }
    found
}
