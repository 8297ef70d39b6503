//! A release's files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::objects::*;
use crate::{Pushed, Registry};

/// The annotation that says which release an object is from.
pub(super) const VERSION: &str = "example.com/version";
/// On a Deployment, the ClusterOperator that it would report to.
pub(super) const OPERATOR: &str = "example.com/operator";

#[derive(Clone)]
pub struct Payload {
    pub version: String,
    files: BTreeMap<String, String>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub level: u32,
    pub component: String,
    pub object: Value,
}

impl Payload {
    pub const INCLUDE: &str = "include.release.openshift.io/self-managed-high-availability";

    /// One without manifests.
    pub fn new(version: &str) -> Self {
        let tags = json!([{"name": "app", "from": {"kind": "DockerImage", "name": image(version)}}]);
        let references = json!({
            "apiVersion": "image.openshift.io/v1", "kind": "ImageStream",
            "metadata": {"name": version, "creationTimestamp": "2026-01-01T00:00:00Z"}, "spec": {"tags": tags},
        });
        Self { version: version.into(), files: BTreeMap::new(), entries: Vec::new() }
            .file(
                "release-manifests/release-metadata",
                json!({"kind": "cincinnati-metadata-v0", "version": version}),
            )
            .file("release-manifests/image-references", references)
    }

    /// Five levels in the namespace `name`, with the operators `name-a` and `name-b` at level 20
    /// and `name-c` at level 50.
    pub fn small(name: &str, version: &str) -> Self {
        let group = format!("{name}.example.com");
        let widget = json!({
            "apiVersion": format!("{group}/v1"), "kind": "Widget",
            "metadata": {"name": "widget", "namespace": name}, "spec": {"size": version},
        });
        let settings = json!({"metadata": {"namespace": name}, "data": {"release": version}});
        Self::new(version)
            .with(10, "base", bare_namespace(name))
            .with(10, "base", crd("Widget", &group))
            .operator(20, &format!("{name}-a"), name)
            .operator(20, &format!("{name}-b"), name)
            .with(30, "widgets", widget)
            .operator(50, &format!("{name}-c"), name)
            .with(90, "last", merged(config_map("settings"), settings))
    }

    pub fn file(mut self, path: &str, text: impl ToString) -> Self {
        self.files.insert(path.into(), text.to_string());
        self
    }

    /// Adds a manifest for the default profile, after its component's others.
    pub fn with(mut self, level: u32, component: &str, object: Value) -> Self {
        let annotations = json!({Self::INCLUDE: "true", VERSION: self.version});
        let object = merged(object, json!({"metadata": {"annotations": annotations}}));
        let path = format!("release-manifests/0000_{level:02}_{component}_{:03}.yaml", self.entries.len());
        let text = serde_saphyr::to_string(&object).expect("YAML");
        self.entries.push(Entry { level, component: component.into(), object });
        self.file(&path, text)
    }

    /// Adds a Deployment, and the ClusterOperator that [`super::Operators`] reports to for it.
    pub fn operator(self, level: u32, name: &str, namespace: &str) -> Self {
        let workload =
            merged(self.deployment(name, namespace), json!({"metadata": {"annotations": {OPERATOR: name}}}));
        let operator = json!({
            "apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": name},
            "status": {
                "versions": [{"name": "operator", "version": self.version}],
                "relatedObjects": [{"resource": "namespaces", "name": namespace}],
            },
        });
        self.with(level, name, workload).with(level, name, operator)
    }

    /// It leaves the server defaults to fill in, and a quantity to respell.
    pub(super) fn deployment(&self, name: &str, namespace: &str) -> Value {
        let container = json!({
            "name": "app", "image": image(&self.version), "ports": [{"containerPort": 8443}],
            "env": [{"name": "RELEASE_VERSION", "value": self.version}],
            "resources": {"requests": {"cpu": "0.01", "memory": "50Mi"}},
            "readinessProbe": {"httpGet": {"port": 8443}},
        });
        let pod = json!({"containers": [container]});
        merged(
            deployment(name, 1),
            json!({"metadata": {"namespace": namespace}, "spec": {"template": {"spec": pod}}}),
        )
    }

    /// Those that were added as objects.
    pub fn manifests(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().map(|entry| &entry.object)
    }

    /// Replaces the folder's content, and returns its path.
    pub fn write(&self, folder: &Path) -> String {
        let _ = fs::remove_dir_all(folder);
        for (file, text) in &self.files {
            let path = folder.join(file);
            fs::create_dir_all(path.parent().expect("a folder"))
                .and_then(|()| fs::write(path, text))
                .expect("a file");
        }
        folder.display().to_string()
    }

    pub fn push(&self, registry: &Registry) -> Pushed {
        registry.push("release", &self.version, &self.files, &[])
    }
}
