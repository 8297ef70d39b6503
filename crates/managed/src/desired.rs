//! An object as it should be.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_model::{Catalog, Key, Kind, Stored};
use serde_json::{Value, json};

/// The annotation that says which body was last applied. Without it, a field that was taken out
/// of an atomic list could not be told from one that the server defaulted.
pub const APPLIED: &str = "evenkeel.dev/applied";

/// A manifest that is not yet matched to a served kind. It is kept as text, so it is small and
/// cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty if the manifest names none.
    pub namespace: String,
    pub name: String,
    text: Text,
}

#[derive(Clone, PartialEq)]
struct Text {
    json: Arc<str>,
    digest: u64,
}

/// The digest alone: the text may be a Secret's.
impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.digest)
    }
}

impl Text {
    fn of(body: &Value) -> Self {
        let json = body.to_string();
        Self { digest: xxhash_rust::xxh3::xxh3_64(json.as_bytes()), json: json.into() }
    }

    fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub key: Key,
    text: Text,
    pub(crate) exclusive: Option<&'static [&'static str]>,
}

/// A manifest that cannot be matched to anything that the server serves.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unplaceable {
    #[error("the manifest has no {0}")]
    Lacks(&'static str),
    #[error("the server does not serve {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
}

impl Blueprint {
    /// Its status is dropped.
    pub fn new(manifest: Value) -> Result<Self, Unplaceable> {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).filter(|it| !it.is_empty());
        let api_version = text("/apiVersion").ok_or(Unplaceable::Lacks("apiVersion"))?;
        let mut plain = manifest["stringData"].as_object().into_iter().flatten();
        if is_secret(&manifest) && plain.any(|(_, it)| !it.is_string() && !it.is_null()) {
            return Err(Unplaceable::Lacks("quotes around a value in stringData that is not text"));
        }
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Ok(Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: text("/kind").ok_or(Unplaceable::Lacks("kind"))?.to_owned(),
            name: text("/metadata/name").ok_or(Unplaceable::Lacks("metadata.name"))?.to_owned(),
            namespace: text("/metadata/namespace").unwrap_or_default().to_owned(),
            text: Text::of(&cleaned(manifest)),
        })
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn body(&self) -> Value {
        self.text.value()
    }

    /// The same in every process, for equal bodies.
    pub fn digest(&self) -> u64 {
        self.text.digest
    }

    /// `namespace` is used if the manifest names none.
    pub fn place(&self, catalog: &Catalog, namespace: &str) -> Result<Desired, Unplaceable> {
        let best = catalog.find(&self.group, &self.kind).map(|resource| resource.kind);
        let at_version = |best: Kind| match best.version == self.version {
            true => Some(best),
            false => (catalog.resources().iter().map(|resource| resource.kind))
                .find(|kind| *kind == best && kind.version == self.version),
        };
        let kind = best.and_then(at_version).ok_or_else(|| Unplaceable::UnknownKind {
            api_version: self.api_version(),
            kind: self.kind.clone(),
        })?;
        let namespace = if self.namespace.is_empty() { namespace } else { &self.namespace };
        if kind.namespaced && namespace.is_empty() {
            return Err(Unplaceable::Lacks("metadata.namespace"));
        }
        Ok(Desired { key: Key::new(kind, namespace, &self.name), text: self.text.clone(), exclusive: None })
    }
}

impl Desired {
    /// `body` is a map, and needs no `apiVersion`, `kind`, name or namespace. Its status is dropped.
    pub fn new(kind: Kind, namespace: &str, name: &str, mut body: Value) -> Self {
        json_patch::merge(&mut body, &json!({"apiVersion": kind.api_version(), "kind": kind.name}));
        Self { key: Key::new(kind, namespace, name), text: Text::of(&cleaned(body)), exclusive: None }
    }

    /// Makes `owner` its controller, so that it can be pruned and is collected with it.
    #[must_use]
    pub fn controlled_by(self, owner: &dyn Stored) -> Self {
        let mut body = self.text.value();
        json_patch::merge(&mut body, &json!({"metadata": {"ownerReferences": [owner.as_controller()]}}));
        Self { text: Text::of(&body), ..self }
    }

    /// Removes what other people add below `path`. The empty path is all but metadata and status.
    #[must_use]
    pub fn exclusive(self, path: &'static [&'static str]) -> Self {
        Self { exclusive: Some(path), ..self }
    }

    pub fn body(&self) -> Value {
        let (mut body, Key { kind, namespace, name }) = (self.text.value(), &self.key);
        let metadata = json!({"name": name, "namespace": kind.namespaced.then_some(namespace)});
        json_patch::merge(&mut body, &json!({"metadata": metadata}));
        body
    }

    pub(crate) fn digest(&self) -> u64 {
        self.text.digest
    }

    /// The value of [`APPLIED`].
    pub(crate) fn mark(&self) -> String {
        format!("{:016x}", self.text.digest)
    }
}

fn is_secret(body: &Value) -> bool {
    body["apiVersion"] == "v1" && body["kind"] == "Secret"
}

/// Takes out what is not ours to say, and what would never read back as it was written.
fn cleaned(mut body: Value) -> Value {
    if is_secret(&body) {
        let plain = body.get_mut("stringData").map(Value::take).unwrap_or_default();
        for (field, text) in plain.as_object().into_iter().flatten() {
            let encoded = BASE64_STANDARD.encode(text.as_str().unwrap_or_default());
            json_patch::merge(&mut body, &json!({"data": {field: encoded}}));
        }
    }
    if body["kind"] == "ClusterRole" && body["aggregationRule"].is_object() {
        json_patch::merge(&mut body, &json!({"rules": null}));
    }
    let metadata = json!({
        "uid": null, "resourceVersion": null, "generation": null, "managedFields": null,
        "creationTimestamp": null, "selfLink": null,
    });
    json_patch::merge(&mut body, &json!({"metadata": metadata, "status": null}));
    if let Some(annotations) = body["metadata"].get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.remove(APPLIED);
    }
    tidy("", &mut body);
    body
}

fn tidy(parent: &str, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // Somebody else fills these in, and would be fought over an empty one.
            let is_placeholder = |name: &str, it: &Value| {
                matches!(name, "caBundle" | "clusterIP")
                    && it == ""
                    && !matches!(parent, "data" | "labels" | "annotations")
            };
            fields.retain(|name, field| !field.is_null() && !is_placeholder(name, field));
            if let Some(Value::Array(variables)) = fields.get_mut("env") {
                drop_overridden(variables);
            }
            fields.iter_mut().for_each(|(name, field)| tidy(name, field));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(parent, item)),
        _ => {}
    }
}

/// A container may set a variable twice, and the last wins, but an apply may not.
fn drop_overridden(variables: &mut Vec<Value>) {
    let mut seen = std::collections::HashSet::new();
    variables.reverse();
    variables.retain(|variable| variable["name"].as_str().is_none_or(|name| seen.insert(name.to_owned())));
    variables.reverse();
}
