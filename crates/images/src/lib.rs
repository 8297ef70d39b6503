//! Files and labels of container images, straight from their registry.
//!
//! ```ignore
//! let secrets = PullSecrets::parse(&secret.data[".dockerconfigjson"])?;
//! let source = Source::new("quay.io/ocp/release:4.20".parse()?, &secrets);
//!
//! let digest = Resolve::new(source.clone()).run().await?; // "sha256:..", without any layer
//! let pull = Pull::new(source.at(digest)).folder("/manifests").folder("/release-manifests");
//! let image = pull.run().await?; // or `pull.run_blocking()`, or `world.poll(pull)`
//! for (name, bytes) in image.files_in("/manifests") { .. }
//! ```
//!
//! [`Pull`] and [`Resolve`] are probes whose hashes cover the credentials, so one tenant's answer never
//! serves another. A probe's answer stays in memory: to keep only what the files mean, hold the `Pull`
//! in a probe of your own, with `TIMEOUT = Pull::TIMEOUT`, that runs it and parses them.
//!
//! A failure is a [`Refusal`] whose message names the image. Its code is the registry's status, 0 where no
//! answer came, 413 past a limit, and 422 for an image that is corrupt, unsafe or unsupported.

mod digest;
mod layer;
mod manifest;
mod pull;
mod reference;
mod registry;
mod secrets;
mod tree;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use bytes::Bytes;
use evenkeel_model::Refusal;
pub use evenkeel_web::Network;

pub use digest::Digest;
pub use reference::Reference;
pub use secrets::PullSecrets;

/// An image, and all that it takes to reach it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    reference: Reference,
    logins: Vec<secrets::Login>,
    network: Network,
}

impl Source {
    /// Keeps only the credentials that match `reference`. `PullSecrets::default()` has none.
    pub fn new(reference: Reference, secrets: &PullSecrets) -> Self {
        Self { logins: secrets.matching(&reference), reference, network: Network::default() }
    }

    pub fn network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// The same repository, at a digest.
    pub fn at(self, digest: Digest) -> Self {
        Self { reference: self.reference.at(digest), ..self }
    }

    pub fn reference(&self) -> &Reference {
        &self.reference
    }
}

/// Finds the [`Digest`] that a reference stands for. Of a multi-arch image, that is the index's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resolve {
    source: Source,
    refresh: Option<Duration>,
}

impl Resolve {
    pub fn new(source: Source) -> Self {
        Self { source, refresh: None }
    }

    /// How often the probe asks again. Without this it asks once.
    pub fn refresh_every(self, period: Duration) -> Self {
        Self { refresh: Some(period), ..self }
    }
}

/// Finds an [`Image`], once: to follow a tag, [`Resolve`] it first. With no folder, no layer is fetched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pull {
    source: Source,
    folders: Vec<String>,
    folder_labels: Vec<String>,
    architecture: String,
    limits: Limits,
}

impl Pull {
    pub fn new(source: Source) -> Self {
        let architecture = own_architecture().to_owned();
        Self {
            source,
            folders: Vec::new(),
            folder_labels: Vec::new(),
            architecture,
            limits: Limits::default(),
        }
    }

    /// Reads every file under `path`, or the one file there. A folder that is absent gives none.
    pub fn folder(mut self, path: &str) -> Self {
        self.folders.push(path.to_owned());
        self
    }

    /// Reads the folder that this label of the image names, if it has the label.
    pub fn folder_from_label(mut self, label: &str) -> Self {
        self.folder_labels.push(label.to_owned());
        self
    }

    /// Which image of a multi-arch index to read, in place of [`own_architecture`].
    pub fn architecture(self, architecture: &str) -> Self {
        Self { architecture: architecture.to_owned(), ..self }
    }

    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// All layers, as stored.
    pub download_bytes: u64,
    /// All layers, unpacked. They are streamed, so this bounds time and not memory.
    pub unpacked_bytes: u64,
    /// The files of the chosen folders, which are held in memory.
    pub kept_bytes: u64,
    /// Those files, and the image's symbolic links.
    pub kept_files: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { download_bytes: 4 << 30, unpacked_bytes: 16 << 30, kept_bytes: 512 << 20, kept_files: 200_000 }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    /// What the reference stood for, and what a signature covers. Of a multi-arch image, the index's.
    pub digest: Digest,
    pub is_multi_arch: bool,
    pub architecture: String,
    pub labels: BTreeMap<String, String>,
    /// By path, with no leading slash: `manifests/a.yaml`. A link has its target's content.
    pub files: BTreeMap<String, Bytes>,
}

impl Image {
    /// The files under `folder` at any depth, in order, named relative to it.
    pub fn files_in(&self, folder: &str) -> impl Iterator<Item = (&str, &Bytes)> + use<'_> {
        let prefix: String = tree::components(folder).flat_map(|part| [part, "/"]).collect();
        let from = self.files.range(prefix.clone()..);
        from.map_while(move |(path, bytes)| Some((path.strip_prefix(&prefix)?, bytes)))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {} files", self.digest, self.files.len())
    }
}

/// This program's architecture, as images and Kubernetes spell it.
pub fn own_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(422, "InvalidImage", message)
}
