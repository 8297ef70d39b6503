//! What one bundle installs.

use serde_json::Value;

pub const CSV_KIND: &str = "ClusterServiceVersion";

/// Kept as JSON text, which is a tenth of the size of its parsed form.
#[derive(PartialEq, Eq)]
pub struct Manifests {
    pub csv: Manifest,
    pub others: Vec<Manifest>,
}

#[derive(PartialEq, Eq)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    text: Box<str>,
}

impl Manifest {
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

/// The name alone: a bundle may hold a Secret.
impl std::fmt::Debug for Manifests {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the manifests of {}", self.csv.name)
    }
}

impl Manifests {
    /// From the files of a bundle's `manifests` folder.
    pub fn from_files<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self, String> {
        let mut objects = Vec::new();
        for (name, bytes) in files.into_iter().filter(|(name, _)| !name.starts_with('.')) {
            let documents = evenkeel_manifests::read(name, bytes).map_err(|error| error.to_string())?;
            objects.extend(documents.into_iter().map(|document| document.value));
        }
        Self::new(objects)
    }

    pub fn new(objects: impl IntoIterator<Item = Value>) -> Result<Self, String> {
        let manifest = |object: Value| {
            let text = |pointer: &str| match object.pointer(pointer).and_then(Value::as_str) {
                Some(text) if !text.is_empty() => Ok(text.to_owned()),
                _ => Err(format!("a manifest has no {}", pointer[1..].replace('/', "."))),
            };
            let (api_version, kind, name) = (text("/apiVersion")?, text("/kind")?, text("/metadata/name")?);
            Ok(Manifest { api_version, kind, name, text: object.to_string().into() })
        };
        let all = objects.into_iter().map(manifest).collect::<Result<Vec<_>, String>>()?;
        let (csvs, others): (Vec<_>, _) = all.into_iter().partition(|it| it.kind == CSV_KIND);
        match <[_; 1]>::try_from(csvs) {
            Ok([csv]) => Ok(Self { csv, others }),
            Err(csvs) => Err(format!("a bundle needs one {CSV_KIND}, and this has {}", csvs.len())),
        }
    }
}
