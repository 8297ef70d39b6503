//! Catalogs kept in a ConfigMap, as lists of packages, CSVs and CRDs.

use std::sync::Arc;

use evenkeel_model::StringMap;
use serde::Deserialize;
use serde_json::Value;

use crate::{Builder, Bundle, Catalog, Entry, Manifests, Operator, Property, describe};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    package_name: String,
    default_channel: String,
    channels: Vec<Head>,
}

#[derive(Deserialize)]
struct Head {
    name: String,
    #[serde(rename = "currentCSV")]
    csv: String,
}

pub fn from_config_map(data: &StringMap) -> Result<Catalog, String> {
    let list = |key: &str| -> Result<Vec<Value>, String> {
        let text = data.get(key).unwrap_or_default();
        let documents = evenkeel_manifests::read(key, text.as_bytes()).map_err(|it| it.to_string())?;
        let items = |value| if let Value::Array(items) = value { items } else { vec![value] };
        Ok(documents.into_iter().flat_map(|document| items(document.value)).collect())
    };
    let (csvs, definitions) = (list("clusterServiceVersions")?, list("customResourceDefinitions")?);
    let mut builder = Builder::default();
    for listed in list("packages")? {
        let Listed { package_name: package, default_channel, channels } =
            serde_json::from_value(listed).map_err(|error| format!("packages: {error}"))?;
        let only = channels.first().filter(|_| default_channel.is_empty()).map(|it| it.name.clone());
        builder.package(&package).default_channel = only.unwrap_or(default_channel);
        for head in channels {
            let mut next = named(&csvs, &head.csv).ok_or_else(|| format!("it lacks the CSV {}", head.csv))?;
            // A circle ends here, and is the channel's fault.
            for _ in 0..csvs.len() {
                let entry = entry(next)?;
                builder.bundle(&package, bundle(&package, &entry.name, next, &definitions)?)?;
                let replaced = named(&csvs, &entry.replaces);
                builder.channel(&package, &head.name).entries.push(entry);
                let Some(replaced) = replaced else { break };
                next = replaced;
            }
        }
    }
    Ok(builder.finish())
}

fn named<'a>(objects: &'a [Value], name: &str) -> Option<&'a Value> {
    objects.iter().find(|it| it["metadata"]["name"] == name)
}

fn entry(csv: &Value) -> Result<Entry, String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Ok(Entry {
        name: text(&csv["metadata"]["name"]),
        replaces: text(&csv["spec"]["replaces"]),
        skips: csv["spec"]["skips"].as_array().into_iter().flatten().map(text).collect(),
        skip_range: csv["metadata"]["annotations"]["olm.skipRange"].as_str().map(str::parse).transpose()?,
    })
}

fn bundle(package: &str, name: &str, csv: &Value, definitions: &[Value]) -> Result<Bundle, String> {
    let spec = &csv["spec"];
    let mut properties = Property::implied_by(spec);
    properties.push(Property::package(package, spec["version"].as_str().unwrap_or_default()));
    let owned = spec["customresourcedefinitions"]["owned"].as_array().into_iter().flatten();
    let mut objects = vec![csv.clone()];
    for definition in owned.filter_map(|it| named(definitions, it["name"].as_str()?)) {
        if !objects.contains(definition) {
            objects.push(definition.clone());
        }
    }
    Ok(Bundle {
        operator: Operator::new(name, &properties),
        inline: Some(Arc::new(Manifests::new(objects)?)),
        description: Some(describe(csv, &spec["relatedImages"])),
        ..Bundle::default()
    })
}
