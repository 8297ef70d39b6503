//! What this process needs in order to serve PackageManifests: the catalogs, and its registration.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_managed::Desired;
use evenkeel_model::{Key, Plan, Stored, View, World};
use evenkeel_olm_api::marks::{self, EXCLUDE_GLOBAL};
use evenkeel_olm_api::{ApiDescription, CatalogSource, Csv, OperatorGroup};
use evenkeel_olm_sources::{Listing, Post};
use serde_json::json;

use crate::kinds::{API_SERVICE, SERVICE};
use crate::works::{RUNNER, Works};
use crate::{Settings, access, catalogs, certificates, csv, names};

#[derive(Clone)]
pub struct Endpoint {
    pub route: Route,
    pub port: u16,
}

/// How the API server reaches this process.
#[derive(Clone)]
pub enum Route {
    Host(String),
    Service { namespace: String, name: String },
}

impl Route {
    pub fn service(&self) -> Key {
        match self {
            Self::Host(_) => Key::new(SERVICE, "kube-system", "evenkeel-packages"),
            Self::Service { namespace, name } => Key::new(SERVICE, namespace, name),
        }
    }
}

pub fn list(settings: &Settings, world: &World, _: &Key, _: &mut Plan) {
    let sources =
        world.list_all::<CatalogSource>().into_iter().filter(|it| settings.watches(&it.meta.namespace));
    let listings: Arc<[_]> = sources
        .filter_map(|source| {
            Some(Listing {
                snapshot: catalogs::load(settings, world, source).snapshot()?.clone(),
                source: source.key(),
                created: source.meta.created,
                labels: names::labels(source.meta.labels.iter()).into_iter().collect(),
                display_name: source.spec.display_name.clone(),
                publisher: source.spec.publisher.clone(),
            })
        })
        .collect();
    let groups =
        world.list_all::<OperatorGroup>().into_iter().filter(|it| marks::is_set(&it.meta, EXCLUDE_GLOBAL));
    let secluded: BTreeSet<_> = groups.map(|it| it.meta.namespace.clone()).collect();
    if !world.is_incomplete() {
        let place = |notes: &mut evenkeel_olm_sources::Notes, (all, secluded)| {
            (notes.listings, notes.secluded) = (Some(all), secluded)
        };
        world.poll(Post { board: settings.board.clone(), value: (listings, secluded), place });
    }
}

pub fn register(settings: &Settings, world: &World, _: &Key, plan: &mut Plan) {
    let Some(Endpoint { route, port }) = &settings.packages else { return };
    let [name, group, version, kind] =
        ["packagemanifests", "packages.operators.coreos.com", "v1", "PackageManifest"].map(str::to_owned);
    let api = ApiDescription { name, group, version, kind, ..ApiDescription::default() };
    // Upstream's package server is a CSV, and has the API for as long as it exists.
    if let Ok(Some(live)) = world.metadata(&Key::new(API_SERVICE, "", &api.api_service_name()))
        && let Some(owner) =
            names::labelled_owner(live.meta(), Csv::KIND).and_then(|it| world.get::<Csv>(it.0, it.1))
    {
        return plan.warn(
            owner,
            "PackagesNotServed",
            "Delete this CSV to have Evenkeel serve PackageManifests",
        );
    }
    let (mut works, labels) =
        (Works::new(world, RUNNER, world.memory()), names::labels([(marks::MANAGED, "true")]));
    let service = route.service();
    if let Route::Host(host) = route {
        let spec = json!({"spec": {"type": "ExternalName", "externalName": host}});
        works.ensure(&Desired::new(SERVICE, &service.namespace, &service.name, spec));
    }
    if let Some(issued) = certificates::keep(&mut works, &service, &labels, None) {
        let post = Post {
            board: settings.board.clone(),
            value: issued.pair.clone(),
            place: |notes, pair| notes.certificate = Some(pair),
        };
        if world.poll(post).is_some()
            && let Some(registered) =
                works.ensure(&csv::api_service(&api, &service, (*port).into(), &issued, &labels))
        {
            access::keep(&mut works, &api, registered);
        }
    }
    let ledger = works.finish(plan);
    plan.remember(ledger);
}
