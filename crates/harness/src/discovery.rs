//! Finds a resource by any name that kubectl takes, or by a manifest's type.

use parking_lot::Mutex;
use serde_json::Value;

use crate::objects::{items, text};
use crate::transport::Transport;
use crate::wait::poll;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub(crate) struct Resource {
    group: String,
    version: String,
    plural: String,
    kind: String,
    aliases: Vec<String>,
    pub namespaced: bool,
}

impl Resource {
    fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The collection's path. An empty namespace means all of them.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scoped = self.namespaced && !namespace.is_empty();
        let scope = if scoped { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version(), self.plural)
    }

    fn answers_to(&self, name: &str) -> bool {
        let (name, suffix) = name.split_once('.').unwrap_or((name, ""));
        (name == self.plural
            || name.eq_ignore_ascii_case(&self.kind)
            || self.aliases.iter().any(|a| a == name))
            && (suffix.is_empty()
                || suffix == self.group
                || suffix == format!("{}.{}", self.version, self.group))
    }

    /// Items of a list come without their type.
    pub fn stamp(&self, object: &mut Value) {
        object["apiVersion"] = self.api_version().into();
        object["kind"] = self.kind.as_str().into();
    }
}

/// The server's resources, in its order of preference.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<Vec<Resource>>);

impl Discovery {
    #[track_caller]
    pub fn by_name(&self, transport: &Transport, name: &str) -> Resource {
        self.find(transport, name, |resource| resource.answers_to(name))
    }

    #[track_caller]
    pub fn by_type(&self, transport: &Transport, object: &Value) -> Resource {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        assert!(!api_version.is_empty() && !kind.is_empty(), "no apiVersion or kind in {object}");
        let wanted = |resource: &Resource| resource.kind == kind && resource.api_version() == api_version;
        self.find(transport, &format!("{api_version} {kind}"), wanted)
    }

    /// Waits, because a new CRD takes a moment to be served.
    #[track_caller]
    fn find(&self, transport: &Transport, what: &str, wanted: impl Fn(&Resource) -> bool) -> Resource {
        let known = || self.0.lock().iter().find(|resource| wanted(resource)).cloned();
        poll(&format!("the server to serve {what}"), || {
            if known().is_none() {
                let served = ["/api", "/apis"].iter().flat_map(|root| discover(transport, root)).collect();
                *self.0.lock() = served;
            }
            known().ok_or_else(String::new)
        })
    }
}

fn discover(transport: &Transport, root: &str) -> Vec<Resource> {
    let groups = transport.send("GET", root, &[("accept", AGGREGATED)], &[]).body;
    let mut resources = Vec::new();
    for group in items(&groups["items"]) {
        for version in items(&group["versions"]) {
            resources.extend(items(&version["resources"]).iter().map(|resource| Resource {
                group: text(&group["metadata"]["name"]).into(),
                version: text(&version["version"]).into(),
                plural: text(&resource["resource"]).into(),
                kind: text(&resource["responseKind"]["kind"]).into(),
                aliases: items(&resource["shortNames"]).iter().map(|name| text(name).into()).collect(),
                namespaced: resource["scope"] == "Namespaced",
            }));
        }
    }
    resources
}
