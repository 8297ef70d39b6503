//! Reading a release from a folder or a registry.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_images::{Limits, Pull, Source};
use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_version_payload::{Fault, Payload, RELEASE_FOLDER, TEMPLATE_FOLDER};

/// Of all of a release's manifests. OpenShift's are about a tenth of this.
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Hash)]
pub enum Location {
    Folder(PathBuf),
    Registry(Source),
}

/// A broken release is an answer too, so it is not fetched again.
pub type Loaded = Result<Arc<Payload>, Vec<Fault>>;

#[derive(Clone, Debug, Hash)]
pub struct Load {
    pub location: Location,
    /// What the release is called, in its templates and in the cluster.
    pub image: String,
    pub profile: String,
}

impl Load {
    /// With the manifests of every profile.
    pub fn run_blocking(&self) -> Result<Result<Payload, Vec<Fault>>, Refusal> {
        match &self.location {
            Location::Folder(root) => {
                Ok(Payload::read(&list(root)?, |file| read(&root.join(file)), &self.image, &self.profile))
            }
            Location::Registry(source) => {
                let limits = Limits { kept_bytes: MAX_BYTES, ..Limits::default() };
                let pull =
                    Pull::new(source.clone()).folder(TEMPLATE_FOLDER).folder(RELEASE_FOLDER).limits(limits);
                let files = pull.run_blocking()?.files;
                let open = |file: &str| files.get(file).ok_or_else(String::new);
                Ok(Payload::read(&files.keys().cloned().collect(), open, &self.image, &self.profile))
            }
        }
    }
}

impl Probe for Load {
    type Found = Loaded;

    const TIMEOUT: Duration = Pull::TIMEOUT;

    fn fetch(self: Arc<Self>) -> Pending<Loaded> {
        Box::pin(evenkeel_web::off_thread(move || {
            Ok(self.run_blocking()?.map(|mut payload| {
                payload.narrow(&self.profile);
                Arc::new(payload)
            }))
        }))
    }
}

fn list(root: &Path) -> Result<BTreeSet<String>, Refusal> {
    let mut files = BTreeSet::new();
    for folder in [TEMPLATE_FOLDER, RELEASE_FOLDER] {
        let path = root.join(folder);
        let unreadable = |error| Refusal::unanswered(format!("cannot read {}: {error}", path.display()));
        let entries = match path.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound && folder == TEMPLATE_FOLDER => continue,
            entries => entries.map_err(unreadable)?,
        };
        for entry in entries {
            let entry = entry.map_err(unreadable)?;
            if entry.path().is_file() {
                files.insert(format!("{folder}/{}", entry.file_name().to_string_lossy()));
            }
        }
    }
    Ok(files)
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    read_at_most(path, MAX_FILE_BYTES).map_err(|refusal| refusal.message)
}

pub(crate) fn read_at_most(path: &Path, max_bytes: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes)).map_err(
        |error| {
            let code = if error.kind() == ErrorKind::NotFound { 404 } else { 0 };
            Refusal::new(code, "Unreadable", format!("cannot read {}: {error}", path.display()))
        },
    )?;
    if bytes.len() as u64 > max_bytes {
        Err(evenkeel_web::too_large("the file", max_bytes))
    } else {
        Ok(bytes)
    }
}
