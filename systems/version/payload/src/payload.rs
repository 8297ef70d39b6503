//! A release, read from the files of its two folders.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use evenkeel_version_api::Release;
use semver::Version;
use serde_json::Value;

use crate::template::{self, Values};
use crate::{Fault, Manifest, Selection};

/// Its files are templates.
pub const TEMPLATE_FOLDER: &str = "manifests";
pub const RELEASE_FOLDER: &str = "release-manifests";
const METADATA: &str = "release-manifests/release-metadata";
const REFERENCES: &str = "release-manifests/image-references";

#[derive(Debug, PartialEq)]
pub struct Payload {
    pub release: Release,
    pub version: Version,
    pub is_multi_arch: bool,
    /// When it was built, or empty.
    pub created: String,
    /// By short name.
    pub images: BTreeMap<String, String>,
    /// By level, and within one as the folders and file names have them.
    pub manifests: Vec<Manifest>,
}

impl Payload {
    /// `files` are paths such as `manifests/a.yaml`, which `open` reads one at a time. Every fault is
    /// returned, not only the first.
    pub fn read<B: AsRef<[u8]>>(
        files: &BTreeSet<String>,
        open: impl Fn(&str) -> Result<B, String>,
        image: &str,
        profile: &str,
    ) -> Result<Self, Vec<Fault>> {
        let bytes_of = |file: &str| {
            let bytes = if files.contains(file) { open(file) } else { Err("the file is missing".to_owned()) };
            bytes.map_err(|message| Fault { file: file.into(), line: 1, message })
        };
        let single = |file: &str| {
            let mut documents = evenkeel_manifests::read(file, bytes_of(file)?.as_ref())?;
            let fault = || Fault { file: file.into(), line: 1, message: "expected one document".to_owned() };
            documents.pop().filter(|_| documents.is_empty()).ok_or_else(fault)
        };
        let (metadata, references) = match (single(METADATA), single(REFERENCES)) {
            (Ok(metadata), Ok(references)) => (metadata, references),
            (metadata, references) => {
                return Err(metadata.err().into_iter().chain(references.err()).collect());
            }
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (name, mut faults) = (text(&metadata.value["version"]), Vec::new());
        if metadata.value["kind"] != "cincinnati-metadata-v0" {
            faults.push(metadata.error("its kind must be cincinnati-metadata-v0"));
        }
        let version = Version::parse(&name).unwrap_or_else(|_| {
            faults.push(metadata.error(format!("{name:?} is not a semantic version")));
            Version::new(0, 0, 0)
        });
        if references.value["kind"] != "ImageStream" || references.value["metadata"]["name"] != *name {
            faults
                .push(references.error(format!("it must be an ImageStream named after the version, {name}")));
        }
        let tags = references.value["spec"]["tags"].as_array().into_iter().flatten();
        let tags = tags.filter(|tag| tag["from"]["kind"] == "DockerImage");
        let images = tags.map(|tag| (text(&tag["name"]), text(&tag["from"]["name"]))).collect();

        let values = Values { release_image: image, profile, images: &images };
        let mut manifests = Vec::new();
        for file in files.iter().filter(|file| evenkeel_manifests::is_manifest(file)) {
            let documents = bytes_of(file).and_then(|bytes| match file.split_once('/') {
                Some((_, name)) if name.contains('/') => Ok(Vec::new()),
                Some((TEMPLATE_FOLDER, _)) => evenkeel_manifests::read(
                    file,
                    template::render(file, bytes.as_ref(), &values)?.as_bytes(),
                ),
                _ => evenkeel_manifests::read(file, bytes.as_ref()),
            });
            for document in documents.map_err(|fault| faults.push(fault)).into_iter().flatten() {
                manifests.extend(Manifest::new(document).map_err(|fault| faults.push(fault)));
            }
        }
        manifests.sort_by_key(|manifest| manifest.level);
        let details = &metadata.value["metadata"];
        let payload = Self {
            release: Release::described(&name, image, details),
            is_multi_arch: details["release.openshift.io/architecture"] == "multi",
            created: text(&references.value["metadata"]["creationTimestamp"]),
            version,
            images,
            manifests,
        };
        if faults.is_empty() { Ok(payload) } else { Err(faults) }
    }

    /// Frees the manifests that are for other profiles.
    pub fn narrow(&mut self, profile: &str) {
        self.manifests.retain(|manifest| manifest.rules.profiles.iter().any(|it| it == profile));
        self.manifests.shrink_to_fit();
    }

    pub fn included<'p>(&'p self, selection: &Selection) -> impl Iterator<Item = &'p Manifest> {
        self.manifests.iter().filter(|manifest| selection.includes(manifest, self.version.major))
    }

    pub fn hash(&self) -> String {
        let digests: Vec<u8> =
            self.manifests.iter().flat_map(|it| it.object.digest().to_be_bytes()).collect();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&digests))
    }

    /// The capabilities that are off, and that this release puts an object under which `current`
    /// already manages. They must come on, or the object would be left behind.
    pub fn claims(&self, current: &Self, selection: &Selection) -> BTreeSet<String> {
        let managed = current.manifests.iter().filter(|manifest| {
            selection.admits(manifest, current.version.major) && selection.has_capabilities_for(manifest)
        });
        let managed: HashSet<_> = managed.map(Manifest::reference).collect();
        let claiming = self.manifests.iter().filter(|manifest| {
            selection.admits(manifest, self.version.major)
                && !selection.has_capabilities_for(manifest)
                && managed.contains(&manifest.reference())
        });
        claiming.flat_map(|manifest| manifest.capabilities()).cloned().collect()
    }
}
