//! The steps of a pull: manifest, index, configuration, layers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_web::{off_thread, too_large};

use crate::layer::Unpacker;
use crate::manifest::{self, Config, Descriptor, Manifest};
use crate::registry::Repository;
use crate::tree::{self, Tree};
use crate::{Digest, Image, Pull, Resolve, Source, invalid};

const MAX_LAYERS: usize = 256;
const MAX_NESTED_INDEXES: usize = 3;
/// A link out of the chosen folders costs another pass over the layers.
const MAX_PASSES: usize = 4;

impl Resolve {
    pub async fn run(&self) -> Result<Digest, Refusal> {
        let resolve = self.clone();
        off_thread(move || resolve.run_blocking()).await
    }

    /// Asks the registry even for a reference with a digest, which shows that the image can be had.
    pub fn run_blocking(&self) -> Result<Digest, Refusal> {
        let resolve = || {
            let (digest, json) = Repository::new(&self.source, Self::TIMEOUT)?.top_manifest()?;
            Manifest::parse(&json).map(|_| digest)
        };
        resolve().map_err(|refusal| self.source.named_in(refusal))
    }
}

impl Probe for Resolve {
    type Found = Digest;

    const TIMEOUT: Duration = Duration::from_secs(60);

    fn refresh(&self) -> Option<Duration> {
        self.refresh
    }

    fn fetch(self: Arc<Self>) -> Pending<Digest> {
        Box::pin(async move { self.run().await })
    }
}

impl Pull {
    /// Dropping the future stops the download.
    pub async fn run(&self) -> Result<Image, Refusal> {
        let guard = AbandonOnDrop(Arc::default());
        let (pull, abandoned) = (self.clone(), guard.0.clone());
        off_thread(move || pull.image(&abandoned).map_err(|refusal| pull.source.named_in(refusal))).await
    }

    pub fn run_blocking(&self) -> Result<Image, Refusal> {
        self.image(&AtomicBool::new(false)).map_err(|refusal| self.source.named_in(refusal))
    }

    fn image(&self, abandoned: &AtomicBool) -> Result<Image, Refusal> {
        let mut repository = Repository::new(&self.source, Self::TIMEOUT)?;
        let (digest, mut json) = repository.top_manifest()?;
        for indexes in 0..=MAX_NESTED_INDEXES {
            match Manifest::parse(&json)? {
                Manifest::Index(images) => {
                    json = repository.manifest(&manifest::choose(&images, &self.architecture)?.digest)?;
                }
                Manifest::Image { config, layers } => {
                    let config = Config::parse(&repository.config(&config.digest)?)?;
                    let labels = config.labels();
                    let labelled = self.folder_labels.iter().filter_map(|label| labels.get(label));
                    let folders = self.folders.iter().chain(labelled).map(|folder| tree::clean(folder));
                    let files =
                        self.files(&mut repository, &layers, &folders.collect::<Result<_, _>>()?, abandoned)?;
                    return Ok(Image {
                        digest,
                        is_multi_arch: indexes > 0,
                        architecture: config.architecture,
                        labels,
                        files,
                    });
                }
            }
        }
        Err(invalid(format!("it has more than {MAX_NESTED_INDEXES} indexes inside each other")))
    }

    fn files(
        &self,
        repository: &mut Repository,
        layers: &[Descriptor],
        folders: &BTreeSet<String>,
        abandoned: &AtomicBool,
    ) -> Result<BTreeMap<String, Bytes>, Refusal> {
        if folders.is_empty() {
            return Ok(BTreeMap::new());
        }
        if layers.len() > MAX_LAYERS {
            return Err(Refusal::new(
                413,
                "TooLarge",
                format!("it has more than the limit of {MAX_LAYERS} layers"),
            ));
        }
        if layers.iter().fold(0, |sum, layer| layer.size.saturating_add(sum)) > self.limits.download_bytes {
            return Err(too_large("its download", self.limits.download_bytes));
        }
        let mut watched = folders.clone();
        for _ in 0..MAX_PASSES {
            let mut unpacker = Unpacker::new(Tree::new(&watched, self.limits), self.limits, abandoned);
            for layer in layers {
                unpacker.apply(layer, repository.blob(&layer.digest)?.into_reader())?;
            }
            let found = unpacker.into_tree().collect(folders)?;
            if found.unwatched.is_empty() {
                return Ok(found.files);
            }
            watched.extend(found.unwatched);
        }
        Err(invalid(format!("its links lead through more than {} other folders", MAX_PASSES - 1)))
    }
}

impl Probe for Pull {
    type Found = Image;

    const TIMEOUT: Duration = Duration::from_secs(20 * 60);

    fn fetch(self: Arc<Self>) -> Pending<Image> {
        Box::pin(async move { self.run().await })
    }
}

impl Source {
    fn named_in(&self, refusal: Refusal) -> Refusal {
        Refusal { message: format!("image {}: {}", self.reference, refusal.message), ..refusal }
    }
}

struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
