//! PackageManifests, served as an aggregated API. They are made from the catalogs in memory, for
//! each request, and never stored.

mod manifest;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_model::{Refusal, Selector, StringMap, Time};
use evenkeel_olm_catalog::Package;
use evenkeel_olm_sources::{Board, Listing};
use evenkeel_serving::{ResourceRequest, Resources};
use serde_json::{Value, json};

const GROUP: &str = "packages.operators.coreos.com";
const API_VERSION: &str = "packages.operators.coreos.com/v1";
const PLURAL: &str = "packagemanifests";
const ICON_TYPES: [&str; 4] = ["image/png", "image/svg+xml", "image/jpeg", "image/gif"];

pub struct Packages {
    pub board: Board,
    pub global_namespace: String,
    /// The name by which the API server asks for us.
    pub server_name: String,
}

impl std::fmt::Debug for Packages {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(API_VERSION)
    }
}

fn not_found(what: &str) -> Refusal {
    Refusal::new(404, "NotFound", format!("{what} not found"))
}

fn as_json(value: &Value) -> (&'static str, Vec<u8>) {
    ("application/json", value.to_string().into_bytes())
}

impl Resources for Packages {
    fn certificate(&self, server_name: &str) -> Option<[Vec<u8>; 2]> {
        self.board.lock().certificate.clone().filter(|_| server_name == self.server_name)
    }

    fn answer(&self, request: &ResourceRequest) -> Result<(&'static str, Vec<u8>), Refusal> {
        let version = json!({"groupVersion": API_VERSION, "version": "v1"});
        let resource = |name: &str, verbs: &[&str]| json!({"name": name, "singularName": "packagemanifest", "namespaced": true, "kind": "PackageManifest", "verbs": verbs});
        match (&*request.group, &*request.version, &*request.resource, &*request.subresource) {
            (GROUP, "", ..) => Ok(as_json(&json!({
                "apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version,
            }))),
            (GROUP, "v1", "", _) => Ok(as_json(&json!({
                "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION,
                "resources": [resource(PLURAL, &["get", "list"]), resource("packagemanifests/icon", &["get"])],
            }))),
            (GROUP, "v1", PLURAL, "" | "icon") => self.read(request),
            _ => Err(not_found("resource")),
        }
    }
}

impl Packages {
    fn read(&self, request: &ResourceRequest) -> Result<(&'static str, Vec<u8>), Refusal> {
        let ResourceRequest { namespace, name, query, .. } = request;
        if query.get("watch").is_some_and(|it| it == "true" || it == "1") {
            return Err(Refusal::new(405, "MethodNotAllowed", "PackageManifests cannot be watched"));
        }
        let selector = |name: &str| {
            let parsed = query.get(name).map_or("", String::as_str).parse::<Selector>();
            parsed.map_err(|_| Refusal::new(400, "BadRequest", format!("the {name} is not valid")))
        };
        let (labels, fields) = (selector("labelSelector")?, selector("fieldSelector")?);
        let (listings, is_secluded) = {
            let notes = self.board.lock();
            (notes.listings.clone(), notes.secluded.contains(namespace))
        };
        let listings =
            listings.ok_or_else(|| Refusal::new(503, "ServiceUnavailable", "the catalogs are being read"))?;
        let is_visible = |home: &String| {
            namespace.is_empty() || home == namespace || (*home == self.global_namespace && !is_secluded)
        };
        let mut visible: Vec<_> = listings.iter().filter(|it| is_visible(&it.source.namespace)).collect();
        visible.sort_by_key(|it| it.source.namespace != *namespace);
        let shown_in =
            |it: &Listing| if namespace.is_empty() { it.source.namespace.clone() } else { namespace.clone() };
        let all = visible
            .into_iter()
            .flat_map(|it| it.snapshot.catalog.packages.values().map(move |package| (it, package)));
        let mut found = all.filter(|(listing, package)| {
            let own: StringMap =
                [("metadata.name", &package.name), ("metadata.namespace", &shown_in(listing))]
                    .into_iter()
                    .collect();
            (name.is_empty() || package.name == *name) && fields.matches(&own)
        });
        let missing = || not_found(&format!("{PLURAL}.{GROUP} {name:?}"));
        if request.subresource == "icon" {
            return found.find_map(|(_, package)| icon(package)).ok_or_else(missing);
        }
        let manifests = found
            .filter_map(|(listing, package)| manifest::of(listing, package, &shown_in(listing), &labels));
        let mut manifests: Vec<_> = manifests.take(if name.is_empty() { usize::MAX } else { 1 }).collect();
        Ok(as_json(&match manifests.first_mut() {
            None if !name.is_empty() => return Err(missing()),
            _ if request.accept.contains("as=Table") => table(&manifests),
            Some(only) if !name.is_empty() => only.take(),
            _ => {
                json!({"apiVersion": API_VERSION, "kind": "PackageManifestList", "metadata": {}, "items": manifests})
            }
        }))
    }
}

fn icon(package: &Package) -> Option<(&'static str, Vec<u8>)> {
    let icon = package.icon.as_ref()?;
    Some((
        ICON_TYPES.into_iter().find(|it| *it == icon.mediatype)?,
        BASE64_STANDARD.decode(&icon.base64data).ok()?,
    ))
}

fn table(manifests: &[Value]) -> Value {
    let now = Time::default().plus(std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
    let row = |manifest: &Value| {
        let (metadata, status) = (&manifest["metadata"], &manifest["status"]);
        let created = serde_json::from_value(metadata["creationTimestamp"].clone()).unwrap_or(now);
        let seconds = now.since(created).as_secs();
        let (unit, size) = [("d", 86_400), ("h", 3600), ("m", 60)]
            .into_iter()
            .find(|it| seconds >= 2 * it.1)
            .unwrap_or(("s", 1));
        let catalog = Some(&status["catalogSourceDisplayName"])
            .filter(|it| *it != "")
            .unwrap_or(&status["catalogSource"]);
        json!({
            "cells": [metadata["name"], catalog, format!("{}{unit}", seconds / size)],
            "object": {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata},
        })
    };
    let column = |name, format| json!({"name": name, "type": "string", "format": format, "description": "", "priority": 0});
    json!({
        "apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": {},
        "columnDefinitions": [column("Name", "name"), column("Catalog", ""), column("Age", "")],
        "rows": manifests.iter().map(row).collect::<Value>(),
    })
}
