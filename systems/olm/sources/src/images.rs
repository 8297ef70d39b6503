//! Catalogs and bundles, straight from their images.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_images::{Digest, Limits, Pull, Resolve, Source};
use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_olm_catalog::{CONFIGS_LABEL, Manifests, from_files};
use evenkeel_web::off_thread;
use parking_lot::Mutex;

use crate::{Board, Snapshot, invalid};

pub const MAX_CATALOG_BYTES: u64 = 512 << 20;
const MAX_BUNDLE_BYTES: u64 = 64 << 20;
const MANIFESTS_LABEL: &str = "operators.operatorframework.io.bundle.manifests.v1";
const BROKEN_CATALOG: &str = "InvalidCatalog";

#[derive(Clone, PartialEq)]
pub struct ImageContent {
    pub digest: Digest,
    /// `None` if the image holds no file-based catalog, and has to be run.
    pub snapshot: Option<Snapshot>,
    /// Why the last look for a newer image failed.
    pub stale: Option<String>,
}

/// Follows a catalog's image. Layers are fetched only when its digest changes, and the last good
/// catalog stands until there is another.
pub struct PullCatalog {
    source: Source,
    /// Empty for the one that the image's label names.
    folder: String,
    every: Option<Duration>,
    /// Tells apart those that should each look at a tag for themselves.
    reader: String,
    board: Board,
    past: Mutex<Past>,
}

#[derive(Default)]
struct Past {
    good: Option<ImageContent>,
    /// An image that will be no better the next time.
    hopeless: Option<(Digest, Refusal)>,
}

impl Hash for PullCatalog {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.source, &self.folder, self.every, &self.reader).hash(state);
    }
}

impl PullCatalog {
    pub fn new(source: Source, folder: &str, every: Option<Duration>, reader: &str, board: &Board) -> Self {
        let (folder, reader) = (folder.to_owned(), reader.to_owned());
        Self { source, folder, every, reader, board: board.clone(), past: Mutex::default() }
    }

    async fn look(self: Arc<Self>) -> Result<ImageContent, Refusal> {
        let digest = Resolve::new(self.source.clone()).run().await?;
        match &*self.past.lock() {
            Past { good: Some(good), .. } if good.digest == digest => return Ok(good.clone()),
            Past { hopeless: Some((bad, why)), .. } if *bad == digest => return Err(why.clone()),
            _ => {}
        }
        off_thread(move || {
            let content = self.read(digest.clone());
            match &content {
                Ok(content) => self.past.lock().good = Some(content.clone()),
                Err(why) if why.code == 413 || why.reason == BROKEN_CATALOG => {
                    self.past.lock().hopeless = Some((digest, why.clone()));
                }
                Err(_) => {}
            }
            content
        })
        .await
    }

    fn read(&self, digest: Digest) -> Result<ImageContent, Refusal> {
        let limits = Limits { kept_bytes: MAX_CATALOG_BYTES, ..Limits::default() };
        let pull = Pull::new(self.source.clone().at(digest.clone())).limits(limits);
        let pull = if self.folder.is_empty() {
            pull.folder_from_label(CONFIGS_LABEL)
        } else {
            pull.folder(&self.folder)
        };
        let image = pull.run_blocking()?;
        let folder = Some(&self.folder).filter(|it| !it.is_empty()).or(image.labels.get(CONFIGS_LABEL));
        let Some(folder) = folder else { return Ok(ImageContent { digest, snapshot: None, stale: None }) };
        let broken = |why| invalid(BROKEN_CATALOG, format!("{}: {why}", self.source.reference()));
        if image.files_in(folder).next().is_none() {
            return Err(broken(format!("it has no files in {folder}")));
        }
        let catalog =
            from_files(image.files_in(folder).map(|(name, bytes)| (name, &bytes[..]))).map_err(broken)?;
        self.board.lock().snapshots += 1;
        Ok(ImageContent { snapshot: Some(Snapshot::new((&digest, folder), catalog)), digest, stale: None })
    }
}

impl Probe for PullCatalog {
    type Found = ImageContent;

    const TIMEOUT: Duration = Pull::TIMEOUT;

    fn refresh(&self) -> Option<Duration> {
        self.every
    }

    fn fetch(self: Arc<Self>) -> Pending<ImageContent> {
        Box::pin(async move {
            self.clone().look().await.or_else(|why| match self.past.lock().good.clone() {
                Some(good) => Ok(ImageContent { stale: Some(why.message), ..good }),
                None => Err(why),
            })
        })
    }
}

#[derive(Hash)]
pub struct PullBundle(pub Source);

impl Probe for PullBundle {
    /// A broken bundle is an answer too, so it is not fetched again.
    type Found = Result<Arc<Manifests>, String>;

    const TIMEOUT: Duration = Pull::TIMEOUT;

    fn fetch(self: Arc<Self>) -> Pending<Self::Found> {
        Box::pin(off_thread(move || {
            let limits = Limits { kept_bytes: MAX_BUNDLE_BYTES, ..Limits::default() };
            let pull = Pull::new(self.0.clone()).folder("manifests").folder_from_label(MANIFESTS_LABEL);
            let image = pull.limits(limits).run_blocking()?;
            let named = image.labels.get(MANIFESTS_LABEL).filter(|it| image.files_in(it).next().is_some());
            let files = image.files_in(named.map_or("manifests", String::as_str));
            let manifests = Manifests::from_files(files.map(|(name, bytes)| (name, &bytes[..])));
            Ok(manifests.map(Arc::new).map_err(|why| format!("{}: {why}", self.0.reference())))
        }))
    }
}
