//! What has become of the owner that a reference names.

use std::time::Duration;

use evenkeel_model::{Catalog, Key, Kind, Meta, OwnerReference, Query, Resource, Stored, World};
use serde::Deserialize;

use crate::kinds::is_watched;

const UNWATCHED_OWNER_PERIOD: Duration = Duration::from_secs(30);

pub enum Owner<'c> {
    Cached(&'c dyn Stored),
    /// Not in the cache, which may trail the server.
    Missing(Key),
    /// Of a kind that is not watched, so the server was asked.
    Asked {
        exists: bool,
    },
    UnknownKind,
    Unreadable(Kind, String),
    /// Namespaced, while its dependent is not, so there is nowhere to look.
    OutOfReach,
}

pub fn look_up<'c>(world: &World<'c>, dependent: &Meta, reference: &OwnerReference) -> Owner<'c> {
    let Some(resource) = resource_of(world.catalog(), reference) else { return Owner::UnknownKind };
    if resource.kind.namespaced && dependent.namespace.is_empty() {
        return Owner::OutOfReach;
    }
    let key = Key::new(resource.kind, &dependent.namespace, &reference.name);
    if !is_watched(resource) {
        return ask_about(world, &key, &reference.uid);
    }
    match world.lifecycle(&key) {
        Ok(Some(owner)) if owner.meta().uid == reference.uid => Owner::Cached(owner),
        Ok(_) => Owner::Missing(key),
        Err(reason) => Owner::Unreadable(key.kind, reason.0),
    }
}

/// As upstream, this takes a kind in lower case too, and no version that is not served.
fn resource_of<'c>(catalog: &'c Catalog, reference: &OwnerReference) -> Option<&'c Resource> {
    let best = catalog.find(reference.group(), &reference.kind);
    best.filter(|best| best.api_version == reference.api_version).or_else(|| {
        let mut served = catalog.resources().iter().filter(|each| each.api_version == reference.api_version);
        let named = served.find(|each| {
            each.kind.name == reference.kind || each.kind.name.to_lowercase() == reference.kind
        })?;
        catalog.find(named.kind.group, named.kind.name)
    })
}

fn ask_about<'c>(world: &World<'c>, key: &Key, uid: &str) -> Owner<'c> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Meta,
    }
    // A UID that is gone never returns, so an answer about it is never too old to delete on.
    let answer = world.ask(Query::read(key.path()).as_of(uid).every(UNWATCHED_OWNER_PERIOD));
    match answer.map(|answer| answer.json::<Head>()) {
        None => Owner::Asked { exists: true },
        Some(Ok(found)) => Owner::Asked { exists: found.metadata.uid == uid },
        Some(Err(refusal)) if refusal.is_not_found() => Owner::Asked { exists: false },
        Some(Err(refusal)) => Owner::Unreadable(key.kind, refusal.message),
    }
}
