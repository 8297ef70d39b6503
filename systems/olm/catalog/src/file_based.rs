//! File-based catalogs.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_model::or_default;
use serde::Deserialize;
use serde_json::Value;

use crate::{Builder, Bundle, CSV_KIND, Catalog, Entry, Icon, Manifests, Operator, Property, describe};

/// The label of a catalog image that names the catalog's folder.
pub const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

/// The fields of every schema.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Blob {
    schema: String,
    name: String,
    package: String,
    default_channel: String,
    icon: Option<Icon>,
    image: String,
    related_images: Value,
    #[serde(deserialize_with = "or_default")]
    properties: Vec<Property>,
    #[serde(deserialize_with = "or_default")]
    entries: Vec<BlobEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BlobEntry {
    name: String,
    replaces: String,
    #[serde(deserialize_with = "or_default")]
    skips: Vec<String>,
    skip_range: String,
    reference: Reference,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    schema: String,
    name: String,
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    /// They may come before what they are about.
    deprecations: Vec<Blob>,
}

/// Reads the YAML and JSON files among `files`. An error names the file and line.
pub fn from_files<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Catalog, String> {
    let mut reader = Reader::default();
    for (name, bytes) in files.into_iter().filter(|(name, _)| evenkeel_manifests::is_manifest(name)) {
        for document in evenkeel_manifests::stream(name, bytes) {
            let mut document = document.map_err(|error| error.to_string())?;
            reader.add(document.value.take()).map_err(|why| document.error(why).to_string())?;
        }
    }
    reader.finish()
}

pub fn from_documents(documents: impl IntoIterator<Item = Value>) -> Result<Catalog, String> {
    let mut reader = Reader::default();
    documents.into_iter().try_for_each(|document| reader.add(document))?;
    reader.finish()
}

impl Reader {
    fn add(&mut self, document: Value) -> Result<(), String> {
        // Others may keep schemas of their own in a catalog.
        let known = ["olm.package", "olm.channel", "olm.bundle", "olm.deprecations"];
        if !known.iter().any(|schema| document["schema"] == *schema) {
            return Ok(());
        }
        let blob: Blob = serde_json::from_value(document).map_err(|error| error.to_string())?;
        let twice = Err(format!("the {} {} is declared twice", blob.schema, blob.name));
        match blob.schema.as_str() {
            "olm.package" => {
                let package = self.builder.package(&blob.name);
                if !package.default_channel.is_empty() {
                    return twice;
                }
                (package.default_channel, package.icon) = (blob.default_channel, blob.icon);
            }
            "olm.channel" => {
                let channel = self.builder.channel(&blob.package, &blob.name);
                if !channel.entries.is_empty() {
                    return twice;
                }
                channel.entries = blob.entries.into_iter().map(entry).collect::<Result<_, _>>()?;
            }
            "olm.bundle" => {
                if !self.builder.bundle(&blob.package.clone(), bundle(blob)?)? {
                    return twice;
                }
            }
            _ => self.deprecations.push(blob),
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Catalog, String> {
        for Blob { package, entries, .. } in self.deprecations {
            let package = self.builder.package(&package);
            for BlobEntry { reference: Reference { schema, name }, message, .. } in entries {
                let note = match schema.as_str() {
                    "olm.package" => Some(&mut package.deprecation),
                    "olm.channel" => {
                        package.channels.iter_mut().find(|it| it.name == name).map(|it| &mut it.deprecation)
                    }
                    _ => package.bundles.get_mut(&name).map(|it| &mut it.deprecation),
                };
                *note.ok_or_else(|| format!("a deprecation names {name}, which the catalog lacks"))? =
                    Some(message);
            }
        }
        let catalog = self.builder.finish();
        for (name, package) in &catalog.packages {
            if package.channel(&package.default_channel).is_none() {
                return Err(format!(
                    "package {name} lacks its default channel {:?}",
                    package.default_channel
                ));
            }
            for channel in &package.channels {
                let stranger = channel.entries.iter().find(|it| !package.bundles.contains_key(&it.name));
                let stranger = stranger.map(|it| format!("it lists {}, which is not a bundle", it.name));
                if let Some(fault) = channel.fault.clone().or(stranger) {
                    return Err(format!("channel {} of package {name}: {fault}", channel.name));
                }
            }
        }
        Ok(catalog)
    }
}

fn entry(BlobEntry { name, replaces, skips, skip_range, .. }: BlobEntry) -> Result<Entry, String> {
    let skip_range = (!skip_range.is_empty()).then(|| skip_range.parse()).transpose()?;
    Ok(Entry { name, replaces, skips, skip_range })
}

fn bundle(blob: Blob) -> Result<Bundle, String> {
    let (mut objects, mut described, mut properties) = (Vec::new(), None, Vec::new());
    for property in blob.properties {
        match property.kind.as_str() {
            "olm.csv.metadata" => described = Some(property.value),
            "olm.bundle.object" => {
                let bytes = BASE64_STANDARD.decode(property.value["data"].as_str().unwrap_or_default());
                let bytes = bytes.map_err(|_| "an olm.bundle.object is not base64")?;
                let mentions_csv = || str::from_utf8(&bytes).is_ok_and(|text| text.contains(CSV_KIND));
                if blob.image.is_empty() || mentions_csv() {
                    let documents =
                        evenkeel_manifests::read(&blob.name, &bytes).map_err(|it| it.to_string())?;
                    objects.extend(documents.into_iter().map(|document| document.value));
                }
            }
            _ => properties.push(property),
        }
    }
    let operator = Operator::new(&blob.name, &properties);
    if operator.package != blob.package {
        return Err(format!(
            "bundle {} needs an olm.package property that names {}",
            blob.name, blob.package
        ));
    }
    let described = described.as_ref().or(objects.iter().find(|it| it["kind"] == CSV_KIND));
    let description = described.map(|it| describe(it, &blob.related_images));
    let inline = blob.image.is_empty().then(|| Manifests::new(objects).map(Arc::new)).transpose();
    let inline = inline.map_err(|why| format!("bundle {} has no image, and {why}", blob.name))?;
    Ok(Bundle { operator, image: blob.image, inline, description, deprecation: None })
}
