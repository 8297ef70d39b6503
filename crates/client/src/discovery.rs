//! Asking the server which kinds it serves.

use std::collections::HashSet;

use evenkeel_model::{Catalog, Kind, Meta, Refusal, Resource, or_default};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Reader, Request};

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct List<T> {
    #[serde(deserialize_with = "or_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Meta,
    /// Best first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    response_kind: ResponseKind,
    scope: String,
    singular_resource: String,
    #[serde(deserialize_with = "or_default")]
    verbs: Vec<String>,
    short_names: Vec<String>,
    subresources: Vec<Subresource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

#[derive(Deserialize)]
struct Subresource {
    subresource: String,
}

#[derive(Deserialize)]
struct ApiService {
    spec: ApiServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiServiceSpec {
    group: String,
    version: String,
    service: Option<IgnoredAny>,
}

impl Reader {
    pub async fn discover(&self) -> Result<Catalog, Refusal> {
        let (core, named, aggregated) =
            tokio::try_join!(self.groups("/api"), self.groups("/apis"), self.aggregated())?;
        let (mut resources, mut unavailable, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for Group { metadata: Meta { name: group, .. }, versions } in core.into_iter().chain(named) {
            for Version { version, freshness, resources: entries } in versions {
                let api_version =
                    if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
                if freshness == "Stale" {
                    unavailable.push(api_version);
                    continue;
                }
                for entry in entries.into_iter().filter(|entry| !entry.response_kind.kind.is_empty()) {
                    let namespaced = entry.scope == "Namespaced";
                    let kind = Kind::discovered(
                        &group,
                        &version,
                        &entry.response_kind.kind,
                        &entry.resource,
                        namespaced,
                    );
                    resources.push(Resource {
                        kind,
                        preferred: seen.insert(kind),
                        aggregated: aggregated.contains(&api_version),
                        api_version: api_version.clone(),
                        verbs: entry.verbs,
                        subresources: entry.subresources.into_iter().map(|each| each.subresource).collect(),
                        aliases: entry.short_names.into_iter().chain([entry.singular_resource]).collect(),
                    });
                }
            }
        }
        Ok(Catalog::new(resources, unavailable))
    }

    async fn groups(&self, root: &str) -> Result<Vec<Group>, Refusal> {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        Ok(self.exchange(Request::new(Method::GET, root).accept(accept)).await?.json::<List<Group>>()?.items)
    }

    /// The group versions that other servers answer for.
    async fn aggregated(&self) -> Result<Vec<String>, Refusal> {
        let request = Request::new(Method::GET, "/apis/apiregistration.k8s.io/v1/apiservices")
            .query("labelSelector", "!kube-aggregator.kubernetes.io/automanaged");
        let services = match self.exchange(request).await {
            Ok(reply) => reply.json::<List<ApiService>>()?.items,
            // Somebody who may not see these is only reading, and needs no order among versions.
            Err(refusal) if refusal.code == 403 => Vec::new(),
            Err(refusal) => return Err(refusal),
        };
        let remote = services.into_iter().map(|it| it.spec).filter(|spec| spec.service.is_some());
        Ok(remote.map(|spec| format!("{}/{}", spec.group, spec.version)).collect())
    }
}
