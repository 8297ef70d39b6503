//! Keeps the list of kinds current, by watching the objects that define them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::Reader;
use evenkeel_model::{Cache, Catalog, Kind, Refusal, Scope, Source};
use tokio::time::{Instant, sleep};

use super::Mirror;
use crate::Error;
use crate::delay::{backoff, until};

const DEFINITIONS: Kind = Kind::cluster_scoped(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub const DEFINING_KINDS: [Kind; 2] =
    [DEFINITIONS, Kind::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices")];

const LONGEST_PERIOD: Duration = Duration::from_secs(30);
/// Discovery trails the objects that define it, so a change is followed by a few more looks.
const LOOKS_AFTER_A_CHANGE: u32 = 4;
/// A server that is starting answers discovery before it has loaded its custom kinds.
const DOUBT_FOR: Duration = Duration::from_secs(15);

pub async fn first(reader: &Reader, patience: Duration) -> Result<Catalog, Error> {
    let deadline = Instant::now() + patience;
    let silent = || {
        Refusal::unanswered(format!("cannot reach the API server at {}: it does not answer", reader.server()))
    };
    loop {
        let attempt = tokio::time::timeout(Duration::from_secs(10), reader.discover()).await;
        match attempt.unwrap_or_else(|_| Err(silent())) {
            Ok(catalog) => return Ok(catalog),
            Err(refusal) if Instant::now() >= deadline => return Err(Error(refusal.message)),
            Err(_) => sleep(Duration::from_millis(250)).await,
        }
    }
}

pub async fn follow(mirror: Arc<Mirror>) {
    let (mut looks, mut next) = (0, None);
    loop {
        tokio::select! {
            () = mirror.kinds_changed.notified() => looks = 0,
            () = until(next) => looks += 1,
        }
        let settled = refresh(&mirror).await.unwrap_or(false);
        next = (!settled || looks < LOOKS_AFTER_A_CHANGE)
            .then(|| Instant::now() + backoff(looks, LONGEST_PERIOD));
        // A burst of definitions costs a few looks, not one each.
        sleep(Duration::from_millis(50)).await;
    }
}

/// Reads the kinds for a step that rests on knowing them all.
pub async fn confirm(mirror: &Mirror) -> Result<(), Refusal> {
    refresh(mirror).await?;
    if mirror.connected.elapsed() >= DOUBT_FOR {
        return Ok(());
    }
    // There is no earlier list to compare with, and the server may have started when we did.
    mirror.read_live(&Source::metadata(DEFINITIONS), &Scope::all()).await?;
    let cache = &mirror.lock().cache;
    if unlisted(cache, cache.catalog()).is_empty() { Ok(()) } else { Err(incomplete()) }
}

/// Returns whether the kinds can now change only through an object that we watch.
async fn refresh(mirror: &Mirror) -> Result<bool, Refusal> {
    let _in_order = mirror.discovering.lock().await;
    let catalog = mirror.reader.discover().await?;
    mirror.update(|known| {
        let (before, unlisted) = (names(known.cache.catalog()), unlisted(&known.cache, &catalog));
        let settled = unlisted.is_empty()
            && catalog.unavailable.is_empty()
            && !catalog.resources().iter().any(|resource| resource.aggregated);
        if unlisted.iter().any(|definition| before.contains(*definition))
            && known.catalog_doubted_since.get_or_insert_with(Instant::now).elapsed() < DOUBT_FOR
        {
            return Err(incomplete());
        }
        known.catalog_doubted_since = None;
        known.cache.set_catalog(catalog, &mut known.changes);
        Ok(settled)
    })
}

/// The names of the definitions whose kinds `catalog` lacks.
fn unlisted<'c>(cache: &'c Cache, catalog: &Catalog) -> Vec<&'c str> {
    let listed = names(catalog);
    let definitions =
        cache.find(&Source::metadata(DEFINITIONS)).into_iter().flat_map(|store| store.objects());
    let lasting = definitions.map(|it| it.meta()).filter(|it| !it.is_deleting());
    lasting.map(|it| it.name.as_str()).filter(|name| !listed.contains(*name)).collect()
}

fn names(catalog: &Catalog) -> HashSet<String> {
    catalog.preferred().map(|it| it.kind.to_string()).collect()
}

fn incomplete() -> Refusal {
    Refusal::unanswered("the API server's list of kinds is incomplete")
}
