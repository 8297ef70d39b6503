//! Getting at what a CatalogSource offers. Every key that asks shares one copy.

use std::time::Duration;

use evenkeel_images::{PullSecrets, Reference, Source};
use evenkeel_model::{Key, Object, World};
use evenkeel_olm_api::marks::{self, EXCLUDE_GLOBAL};
use evenkeel_olm_api::{CatalogSource, OperatorGroup};
use evenkeel_olm_sources::{AskRegistry, PullCatalog, ReadConfigMap, Snapshot};
use serde_json::Value;

use super::pod::Server;
use crate::Settings;
use crate::kinds::{ACCOUNT, CONFIG_MAP, Data, SECRET, items};

/// Upstream's, for an interval that cannot be read.
const DEFAULT_POLL: Duration = Duration::from_secs(15 * 60);
const SHORTEST_POLL: Duration = Duration::from_secs(1);
/// How long a server's answers are trusted, as upstream has it.
const SERVER_POLL: Duration = Duration::from_secs(5 * 60);
const SERVER_ERROR: &str = "RegistryServerError";

pub enum State {
    Loading,
    Ready(Snapshot),
    /// With a reason and a message.
    Failed(&'static str, String),
}

pub struct Loaded<'c> {
    pub source: &'c Object<CatalogSource>,
    pub state: State,
    /// Why it is older than it could be.
    pub stale: Option<&'c str>,
    /// For an image that has to be run.
    pub server: Option<Server>,
}

impl Loaded<'_> {
    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let State::Ready(snapshot) = &self.state { Some(snapshot) } else { None }
    }
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

/// The namespaces whose catalogs a namespace may use.
pub fn visible_namespaces<'a>(settings: &'a Settings, world: &World, namespace: &'a str) -> Vec<&'a str> {
    let is_secluded =
        world.list::<OperatorGroup>(namespace).iter().any(|it| marks::is_set(&it.meta, EXCLUDE_GLOBAL));
    let global =
        Some(&*settings.global_namespace).filter(|it| *it != namespace && !it.is_empty() && !is_secluded);
    [namespace].into_iter().chain(global).collect()
}

/// A namespace's catalogs, in order of preference.
pub fn visible<'c>(settings: &Settings, world: &World<'c>, namespace: &str) -> Vec<Loaded<'c>> {
    let namespaces = visible_namespaces(settings, world, namespace);
    let mut sources: Vec<_> = namespaces.into_iter().flat_map(|it| world.list::<CatalogSource>(it)).collect();
    sources.sort_by_key(|it| std::cmp::Reverse(it.spec.priority));
    sources.into_iter().map(|source| load(settings, world, source)).collect()
}

pub fn load<'c>(settings: &Settings, world: &World<'c>, source: &'c Object<CatalogSource>) -> Loaded<'c> {
    let (spec, mut loaded) =
        (&source.spec, Loaded { source, state: State::Loading, stale: None, server: None });
    let invalid = |message: &str| State::Failed("SpecInvalidError", message.to_owned());
    loaded.state = match spec.source_type.as_str() {
        "grpc" if !spec.image.is_empty() => from_image(settings, world, &mut loaded),
        "grpc" if !spec.address.is_empty() => from_server(world, source, &spec.address, ""),
        "grpc" => invalid("a grpc source needs spec.image or spec.address"),
        "configmap" | "internal" if spec.config_map.is_empty() => invalid("it needs spec.configMap"),
        "configmap" | "internal" => from_config_map(world, source),
        _ => invalid("spec.sourceType must be grpc, configmap or internal"),
    };
    loaded
}

fn poll_interval(source: &CatalogSource) -> Option<Duration> {
    let interval = &source.spec.update_strategy.registry_poll.as_ref()?.interval;
    Some(parse_duration(interval).unwrap_or(DEFAULT_POLL))
        .filter(|it| !it.is_zero())
        .map(|it| it.max(SHORTEST_POLL))
}

fn from_image<'c>(settings: &Settings, world: &World<'c>, loaded: &mut Loaded<'c>) -> State {
    let (source, spec) = (loaded.source, &loaded.source.spec);
    let image = match access(settings, world, source, &spec.image) {
        None => return State::Loading,
        Some(Err(why)) => return State::Failed(SERVER_ERROR, why),
        Some(Ok(image)) => image,
    };
    let (reference, folder) = (image.reference().clone(), &spec.grpc_pod_config.extract_content.catalog_dir);
    let content = match world.poll(PullCatalog::new(
        image,
        folder,
        poll_interval(source),
        &source.meta.uid,
        &settings.board,
    )) {
        None => return State::Loading,
        Some(Err(refusal)) => return State::Failed(SERVER_ERROR, refusal.to_string()),
        Some(Ok(content)) => content,
    };
    loaded.stale = content.stale.as_deref();
    if let Some(snapshot) = &content.snapshot {
        return State::Ready(snapshot.clone());
    }
    let server =
        loaded.server.insert(Server::of(world, source, reference.at(content.digest.clone()).to_string()));
    match server.epoch.is_empty() {
        true => State::Failed(
            SERVER_ERROR,
            format!("the image has to be run, and its pod {} is not ready", server.pod),
        ),
        false => from_server(world, source, &server.address, &server.epoch),
    }
}

fn from_server(world: &World, source: &CatalogSource, address: &str, epoch: &str) -> State {
    let every = poll_interval(source).map_or(SERVER_POLL, |it| it.min(SERVER_POLL));
    match world.poll(AskRegistry { address: address.to_owned(), every, epoch: epoch.to_owned() }) {
        None => State::Loading,
        Some(Ok(snapshot)) => State::Ready(snapshot.clone()),
        Some(Err(refusal)) => State::Failed(SERVER_ERROR, refusal.to_string()),
    }
}

fn from_config_map(world: &World, source: &Object<CatalogSource>) -> State {
    let key = Key::new(CONFIG_MAP, &source.meta.namespace, &source.spec.config_map);
    let failed = |why: &dyn std::fmt::Display| State::Failed("ConfigMapError", format!("{key}: {why}"));
    match world.document::<Data>(&key) {
        Err(why) => failed(&why),
        Ok(None) => failed(&"it does not exist"),
        Ok(Some(Data { data })) => match world.poll(ReadConfigMap(data)) {
            None => State::Loading,
            Some(Ok(Ok(snapshot))) => State::Ready(snapshot.clone()),
            Some(Ok(Err(why))) => failed(why),
            Some(Err(why)) => failed(why),
        },
    }
}

/// The Secrets in its namespace that a catalog's pod would pull with.
pub fn secret_names(world: &World, source: &Object<CatalogSource>) -> Vec<String> {
    let account = world.document::<Value>(&Key::new(ACCOUNT, &source.meta.namespace, "default"));
    let account = account.ok().flatten().unwrap_or_default();
    let inherited = items(&account["imagePullSecrets"]).iter().filter_map(|it| it["name"].as_str());
    let names = source.spec.secrets.iter().map(String::as_str).chain(inherited);
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// An image of a catalog or of one of its bundles, with that catalog's logins and no other tenant's.
/// `None` until they are known, so that no pull starts without them.
pub fn access(
    settings: &Settings,
    world: &World,
    source: &Object<CatalogSource>,
    image: &str,
) -> Option<Result<Source, String>> {
    let own = secret_names(world, source).into_iter().map(|name| (source.meta.namespace.clone(), name));
    let mut logins = PullSecrets::default();
    for (namespace, name) in own.chain(settings.cluster_pull_secret.clone()) {
        let key = Key::new(SECRET, &namespace, &name);
        let secret = match world.document::<Data>(&key) {
            Ok(secret) => secret.unwrap_or_default(),
            Err(why) => return Some(Err(why.to_string())),
        };
        match PullSecrets::KEYS
            .iter()
            .find_map(|field| secret.decoded(field))
            .map(|it| PullSecrets::parse(&it))
        {
            Some(Ok(more)) => logins.add(more),
            Some(Err(why)) => return Some(Err(format!("{key}: {why}"))),
            // As the kubelet does, try without one that is missing.
            None => {}
        }
    }
    let reference = image.parse::<Reference>().map_err(|why| why.to_string());
    (!world.is_incomplete()).then(|| reference.map(|it| Source::new(it, &logins)))
}
