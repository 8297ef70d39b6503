//! What a PackageManifest shows of a channel's head.

use serde_json::{Map, Value, json};

/// Each field's name in a PackageManifest, in a CSV's spec, and in `olm.csv.metadata`.
const FIELDS: [(&str, &str, &str); 12] = [
    ("displayName", "displayName", "displayName"),
    ("description", "description", "description"),
    ("provider", "provider", "provider"),
    ("keywords", "keywords", "keywords"),
    ("links", "links", "links"),
    ("maintainers", "maintainers", "maintainers"),
    ("maturity", "maturity", "maturity"),
    ("installModes", "installModes", "installModes"),
    ("minKubeVersion", "minKubeVersion", "minKubeVersion"),
    ("nativeApis", "nativeAPIs", "nativeAPIs"),
    ("customresourcedefinitions", "customresourcedefinitions", "crdDescriptions"),
    ("apiservicedefinitions", "apiservicedefinitions", "apiServiceDefinitions"),
];

/// From a whole CSV, or from the property `olm.csv.metadata`. It also holds the CSV's `labels`.
pub fn describe(source: &Value, related_images: &Value) -> Box<str> {
    let (spec, is_csv) = (&source["spec"], source["spec"].is_object());
    let field = |(name, in_spec, in_property): (&str, &str, &str)| {
        (name.to_owned(), if is_csv { spec[in_spec].clone() } else { source[in_property].clone() })
    };
    let mut description: Map<_, _> = FIELDS.into_iter().map(field).collect();
    let metadata = if is_csv { &source["metadata"] } else { source };
    description.extend(["annotations", "labels"].map(|name| (name.to_owned(), metadata[name].clone())));
    let images = related_images.as_array().into_iter().flatten().map(|it| &it["image"]);
    description.insert("relatedImages".to_owned(), json!(images.collect::<Vec<_>>()));
    description.retain(|_, value| !value.is_null());
    Value::from(description).to_string().into()
}
