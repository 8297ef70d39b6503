use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::{Encoding, Kind};

fn source() -> Source {
    Source::metadata(Kind::namespaced("", "v1", "Pod", "pods"))
}

type Name = (&'static str, &'static str);
const NAMES: [Name; 4] = [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")];

fn object((namespace, name): Name, uid: u64, version: u64) -> Arc<dyn Stored> {
    let metadata = json!({"namespace": namespace, "name": name, "uid": uid.to_string(),
        "resourceVersion": version.to_string(), "generation": version});
    source().decode(Encoding::Json, json!({"metadata": metadata}).to_string().as_bytes()).unwrap()
}

/// For each version, each object's UID and version.
type History = Vec<BTreeMap<Name, (u64, u64)>>;

fn random_history(random: &mut fastrand::Rng) -> (History, Vec<Name>) {
    let (mut history, mut touched) = (vec![BTreeMap::new()], vec![NAMES[0]]);
    for version in 1..30 {
        let mut state: BTreeMap<Name, (u64, u64)> = history[history.len() - 1].clone();
        let name = NAMES[random.usize(..NAMES.len())];
        match state.get(&name).copied() {
            Some(_) if random.bool() => state.remove(&name),
            Some((uid, _)) => state.insert(name, (uid, version)),
            None => state.insert(name, (version, version)),
        };
        history.push(state);
        touched.push(name);
    }
    (history, touched)
}

#[test]
fn news_in_any_order_never_moves_an_object_back_and_ends_right() {
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (history, touched) = random_history(&mut random);
        let (mut store, changes) = (Store::new(StoreId(0), source()), &mut Changes::default());
        // For each name, the latest point in history that the store has been told of.
        let mut told: BTreeMap<Name, usize> = NAMES.map(|name| (name, 0)).into();
        let mut watched = 0;
        while watched + 1 < history.len() {
            let step = random.u8(0..5);
            let at = if step < 2 { watched + 1 } else { random.usize(1..history.len()) };
            let name = touched[at];
            let (before, after) = (history[at - 1].get(&name).copied(), history[at].get(&name).copied());
            let mut scope = Scope::object(name.0, name.1);
            match (step, before, after) {
                (0 | 1, _, Some((uid, version))) => store.watched(object(name, uid, version), changes),
                (0 | 1, Some((uid, _)), None) => {
                    store.watched_deletion(&*object(name, uid, at as u64), changes)
                }
                (2, _, Some((uid, version))) => store.written(object(name, uid, version), changes),
                // We delete only what we have seen.
                (2, Some((uid, _)), None)
                    if store.get(name.0, name.1).is_some_and(|it| it.meta().uid == uid.to_string()) =>
                {
                    store.deleted(name.0, name.1, &uid.to_string(), changes);
                }
                (3 | 4, ..) => {
                    scope = [Scope::all(), Scope::namespace(name.0), scope][random.usize(..3)].clone();
                    let listed = history[at].iter().filter(|(name, _)| scope.contains(name.0, name.1));
                    let objects =
                        listed.map(|(name, (uid, version))| object(*name, *uid, *version)).collect();
                    let listing = Listing { scope: scope.clone(), version: at as u64, objects };
                    assert!(!store.is_contradicted_by(&listing), "seed {seed}");
                    store.listed(listing, changes);
                }
                _ => continue,
            }
            if step < 2 {
                watched = at;
            }
            for (name, latest) in &mut told {
                if scope.contains(name.0, name.1) {
                    *latest = at.max(*latest);
                }
                let cached =
                    store.get(name.0, name.1).map(|it| (it.meta().uid.parse().unwrap(), it.meta().version()));
                let plausible = history[*latest..].iter().any(|state| state.get(name).copied() == cached);
                assert!(plausible, "seed {seed}: {name:?} is {cached:?}, older than version {latest}");
            }
        }
        let cached: Vec<_> =
            NAMES.iter().filter_map(|name| Some(store.get(name.0, name.1)?.meta().version())).collect();
        let expected: Vec<_> = history[watched].values().map(|(_, version)| *version).collect();
        assert_eq!(cached, expected, "seed {seed}");
    }
}

#[test]
fn a_warm_store_catches_up_by_namespace_then_by_its_watch() {
    let (mut store, changes) = (Store::new(StoreId(0), source()), &mut Changes::default());
    store.listed(Listing { scope: Scope::all(), version: 5, objects: vec![] }, changes);
    assert!(!store.has_caught_up("a"));
    store.listed_live(Listing { scope: Scope::namespace("a"), version: 9, objects: vec![] }, changes);
    assert!(store.has_caught_up("a") && !store.has_caught_up("b") && !store.has_caught_up(""));
    store.watched(object(("b", "x"), 1, 9), changes);
    assert!(store.has_caught_up("b") && store.has_caught_up(""));
    store.forget_catching_up();
    assert!(!store.has_caught_up("a"));
}

#[test]
fn a_list_from_restored_storage_contradicts_the_store() {
    let (mut store, changes) = (Store::new(StoreId(0), source()), &mut Changes::default());
    let list = |version, object| Listing { scope: Scope::all(), version, objects: vec![object] };
    store.listed(list(100, object(NAMES[0], 1, 98)), changes);
    assert!(store.is_contradicted_by(&list(120, object(NAMES[1], 2, 95))), "made while we saw nothing");
    assert!(store.is_contradicted_by(&list(120, object(NAMES[0], 1, 80))), "back at an older version");
    assert!(!store.is_contradicted_by(&list(96, object(NAMES[1], 2, 95))), "merely an old list");
}
