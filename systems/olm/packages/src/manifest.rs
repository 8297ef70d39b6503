//! One package of one catalog, as a PackageManifest.

use evenkeel_model::{Selector, StringMap};
use evenkeel_olm_catalog::{Channel, Package};
use evenkeel_olm_sources::Listing;
use serde_json::{Value, json};

/// A package that names no system or architecture is for these.
const ASSUMED: [(&str, &str); 2] =
    [("operatorframework.io/os.", "linux"), ("operatorframework.io/arch.", "amd64")];

fn deprecated(mut object: Value, note: Option<&String>) -> Value {
    if let Some(message) = note {
        object["deprecation"] = json!({"message": message});
    }
    object
}

/// `None` if the selector leaves it out, or if it has no usable channel.
pub fn of(listing: &Listing, package: &Package, namespace: &str, selector: &Selector) -> Option<Value> {
    let (mut channels, own_labels): (Vec<_>, Vec<_>) =
        package.channels.iter().filter_map(|it| channel(package, it)).unzip();
    // The default channel comes first.
    let provider = channels.first()?["currentCSVDesc"]["provider"].as_object().cloned().unwrap_or_default();
    let text = |field| provider.get(field).and_then(Value::as_str).unwrap_or_default();
    let (source, home) = (&*listing.source.name, &*listing.source.namespace);
    let given = [
        ("catalog", source),
        ("catalog-namespace", home),
        ("provider", text("name")),
        ("provider-url", text("url")),
    ];
    let mut labels: StringMap = listing
        .labels
        .iter()
        .map(|(label, value)| (&**label, &**value))
        .chain(given)
        .chain(own_labels.first()?.iter())
        .collect();
    for (prefix, assumed) in ASSUMED {
        if !labels.iter().any(|(label, _)| label.starts_with(prefix)) {
            labels = labels.with(&format!("{prefix}{assumed}"), "supported");
        }
    }
    channels.sort_by(|one, other| one["name"].as_str().cmp(&other["name"].as_str()));
    let status = json!({
        "catalogSource": source, "catalogSourceNamespace": home, "catalogSourceDisplayName": listing.display_name,
        "catalogSourcePublisher": listing.publisher, "provider": provider, "packageName": package.name,
        "defaultChannel": package.default_channel, "channels": channels,
    });
    selector.matches(&labels).then(|| {
        json!({
            "apiVersion": crate::API_VERSION, "kind": "PackageManifest",
            "metadata": {"name": package.name, "namespace": namespace, "creationTimestamp": listing.created, "labels": labels},
            "spec": {}, "status": deprecated(status, package.deprecation.as_ref()),
        })
    })
}

/// With the labels of its head's CSV.
fn channel(package: &Package, channel: &Channel) -> Option<(Value, StringMap)> {
    let head = package.bundles.get(&channel.head()?.name)?;
    let mut description: serde_json::Map<_, _> =
        serde_json::from_str(head.description.as_deref().unwrap_or("{}")).ok()?;
    let labels =
        description.remove("labels").and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
    description.insert("version".to_owned(), head.operator.version.to_string().into());
    let mut bundles: Vec<_> = channel.entries.iter().filter_map(|it| package.bundles.get(&it.name)).collect();
    bundles.sort_by(|one, other| other.operator.version.0.cmp(&one.operator.version.0));
    let entries = bundles.iter().map(|it| {
        deprecated(
            json!({"name": it.operator.name, "version": it.operator.version.to_string()}),
            it.deprecation.as_ref(),
        )
    });
    let object = json!({
        "name": channel.name, "currentCSV": head.operator.name, "currentCSVDesc": description, "entries": entries.collect::<Value>(),
    });
    Some((deprecated(object, channel.deprecation.as_ref()), labels))
}
