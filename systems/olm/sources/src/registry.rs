//! Catalogs that a server offers as `api.Registry`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_model::{Pending, Probe, Refusal, Topic};
use evenkeel_olm_catalog::{Api, Builder, Bundle, CSV_KIND, Entry, Manifests, Operator, Property, describe};
use prost::Message;
use serde_json::{Value, json};

use crate::grpc::Channel;
use crate::{Snapshot, invalid};

/// Reads the whole catalog, and again now and then.
#[derive(Hash)]
pub struct AskRegistry {
    pub address: String,
    pub every: Duration,
    /// Changes when the server is known to have changed.
    pub epoch: String,
}

/// Every request is a list of names, and a deprecation is one text.
#[derive(Clone, PartialEq, Message)]
struct Texts {
    #[prost(string, tag = "1")]
    first: String,
    #[prost(string, tag = "2")]
    second: String,
    #[prost(string, tag = "3")]
    third: String,
}

#[derive(Clone, PartialEq, Message)]
struct WirePackage {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    channels: Vec<WireChannel>,
    #[prost(string, tag = "3")]
    default_channel: String,
    #[prost(message, optional, tag = "4")]
    deprecation: Option<Texts>,
}

#[derive(Clone, PartialEq, Message)]
struct WireChannel {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    head: String,
    #[prost(message, optional, tag = "3")]
    deprecation: Option<Texts>,
}

/// One bundle in one channel.
#[derive(Clone, PartialEq, Message)]
struct WireBundle {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    package: String,
    #[prost(string, tag = "3")]
    channel: String,
    #[prost(string, tag = "4")]
    csv: String,
    #[prost(string, repeated, tag = "5")]
    objects: Vec<String>,
    #[prost(string, tag = "6")]
    image: String,
    /// Group, version and kind.
    #[prost(message, repeated, tag = "7")]
    provides: Vec<Texts>,
    #[prost(message, repeated, tag = "8")]
    requires: Vec<Texts>,
    #[prost(string, tag = "9")]
    version: String,
    #[prost(string, tag = "10")]
    skip_range: String,
    /// A type, and a value in JSON.
    #[prost(message, repeated, tag = "11")]
    dependencies: Vec<Texts>,
    #[prost(message, repeated, tag = "12")]
    properties: Vec<Texts>,
    #[prost(string, tag = "13")]
    replaces: String,
    #[prost(string, repeated, tag = "14")]
    skips: Vec<String>,
    #[prost(message, optional, tag = "15")]
    deprecation: Option<Texts>,
}

#[derive(Default)]
struct Answers {
    packages: Vec<Bytes>,
    bundles: Vec<Bytes>,
    /// A list leaves out the CSV, which describes a channel's head.
    heads: Vec<Bytes>,
}

fn decode<T: Message + Default>(bytes: &Bytes) -> Result<T, Refusal> {
    T::decode(bytes.clone()).map_err(|error| invalid("InvalidAnswer", error.to_string()))
}

impl AskRegistry {
    async fn ask(&self) -> Result<Snapshot, Refusal> {
        let (mut server, mut answers) = (Channel::open(&self.address).await?, Answers::default());
        answers.bundles = server.call("ListBundles", &()).await?;
        for name in server.call("ListPackages", &()).await? {
            for answer in server.call("GetPackage", &decode::<Texts>(&name)?).await? {
                let package: WirePackage = decode(&answer)?;
                for WireChannel { name, head, .. } in package.channels {
                    let request = Texts { first: package.name.clone(), second: name, third: head };
                    match server.call("GetBundle", &request).await {
                        Ok(head) => answers.heads.extend(head),
                        // One package's description is not worth the catalog.
                        Err(refusal) if refusal.code == 500 => {}
                        Err(refusal) => return Err(refusal),
                    }
                }
                answers.packages.push(answer);
            }
        }
        evenkeel_web::off_thread(move || answers.assemble()).await
    }
}

impl Answers {
    fn assemble(self) -> Result<Snapshot, Refusal> {
        let (mut builder, broken) = (Builder::default(), |why: String| invalid("InvalidCatalog", why));
        for answer in &self.bundles {
            let wire: WireBundle = decode(answer)?;
            let entry = Entry {
                name: wire.name.clone(),
                replaces: wire.replaces.clone(),
                skips: wire.skips.clone(),
                skip_range: wire.skip_range.parse().ok(),
            };
            builder.channel(&wire.package, &wire.channel).entries.push(entry);
            builder.bundle(&wire.package.clone(), bundle(wire)).map_err(broken)?;
        }
        for answer in &self.heads {
            let WireBundle { package, name, csv, .. } = decode(answer)?;
            if let Some(bundle) = builder.package(&package).bundles.get_mut(&name)
                && let Ok(csv) = serde_json::from_str::<Value>(&csv)
            {
                bundle.description = Some(describe(&csv, &csv["spec"]["relatedImages"]));
            }
        }
        for answer in &self.packages {
            let wire: WirePackage = decode(answer)?;
            let package = builder.package(&wire.name);
            (package.default_channel, package.deprecation) =
                (wire.default_channel, wire.deprecation.map(|it| it.first));
            for channel in wire.channels {
                builder.channel(&wire.name, &channel.name).deprecation =
                    channel.deprecation.map(|it| it.first);
            }
        }
        // A server may list in any order.
        let mut origin: Vec<_> = self.packages.iter().chain(&self.bundles).map(Topic::of).collect();
        origin.sort_unstable();
        Ok(Snapshot::new(origin, builder.finish()))
    }
}

/// Older servers say in fields of their own what newer ones say in properties.
fn properties(wire: &WireBundle) -> Vec<Property> {
    let value = |it: &Texts| serde_json::from_str::<Value>(&it.second).unwrap_or_default();
    let api =
        |it: &Texts| Api { group: it.first.clone(), version: it.second.clone(), kind: it.third.clone() };
    let stated =
        wire.properties.iter().filter(|it| !["olm.bundle.object", "olm.csv.metadata"].contains(&&*it.first));
    let mut all: Vec<_> = stated.map(|it| Property::new(&it.first, value(it))).collect();
    let dependencies = wire.dependencies.iter().map(|it| match (&*it.first, value(it)) {
        ("olm.package", of) => Property::new(
            "olm.package.required",
            json!({"packageName": of["packageName"], "versionRange": of["version"]}),
        ),
        ("olm.gvk" | "olm.label", of) => Property::new(&format!("{}.required", it.first), of),
        (kind, of) => Property::new(kind, of),
    });
    let implied = (wire.provides.iter().map(|it| Property::new("olm.gvk", api(it))))
        .chain(wire.requires.iter().map(|it| Property::new("olm.gvk.required", api(it))))
        .chain([Property::package(&wire.package, &wire.version)]);
    for property in implied.chain(dependencies) {
        if !all.contains(&property) {
            all.push(property);
        }
    }
    all
}

fn bundle(wire: WireBundle) -> Bundle {
    let (mut operator, mut inline) = (Operator::new(&wire.name, &properties(&wire)), None);
    if wire.image.is_empty() {
        let parse = |text: &String| serde_json::from_str::<Value>(text).unwrap_or_default();
        let mut objects: Vec<_> = wire.objects.iter().map(parse).collect();
        if objects.iter().all(|it| it["kind"] != CSV_KIND) {
            objects.push(parse(&wire.csv));
        }
        match Manifests::new(objects) {
            Ok(manifests) => inline = Some(Arc::new(manifests)),
            Err(why) => operator.fault = Some(format!("it has no image, and {why}")),
        }
    }
    Bundle {
        operator,
        image: wire.image,
        inline,
        description: None,
        deprecation: wire.deprecation.map(|it| it.first),
    }
}

impl Probe for AskRegistry {
    type Found = Snapshot;

    const TIMEOUT: Duration = Duration::from_secs(600);

    fn refresh(&self) -> Option<Duration> {
        Some(self.every)
    }

    fn fetch(self: Arc<Self>) -> Pending<Snapshot> {
        Box::pin(async move {
            self.ask().await.map_err(|why| Refusal { message: format!("{}: {why}", self.address), ..why })
        })
    }
}
