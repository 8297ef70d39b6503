use std::collections::VecDeque;
use std::sync::Arc;

use evenkeel_olm_catalog::{Operator, Property, from_documents};
use serde_json::{Value, json};

use crate::*;

/// A bundle as the tests describe it. In a channel, each replaces the one before.
#[derive(Clone, Debug, Default, PartialEq)]
struct Sketch {
    source: Option<usize>,
    package: u8,
    version: u8,
    /// In `alpha`, where `stable` is the default.
    is_alpha: bool,
    api: Option<u8>,
    needs: Vec<Need>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Need {
    /// The package, and its lowest and highest version.
    Package(u8, u8, u8),
    Api(u8),
}

impl Sketch {
    fn new(package: u8, version: u8, needs: &[Need]) -> Self {
        Self { source: Some(0), package, version, needs: needs.to_vec(), ..Self::default() }
    }

    fn name(&self) -> String {
        format!("p{}.v{}", self.package, self.version)
    }

    fn properties(&self) -> Vec<Property> {
        let api = |kind: u8| json!({"group": "g", "version": "v1", "kind": format!("K{kind}")});
        let needs = self.needs.iter().map(|need| match *need {
            Need::Api(kind) => Property::new("olm.gvk.required", api(kind)),
            Need::Package(package, low, high) => Property::new(
                "olm.package.required",
                json!({"packageName": format!("p{package}"), "versionRange": format!(">={low}.0.0 <={high}.0.0")}),
            ),
        });
        let package = Property::package(&format!("p{}", self.package), &format!("{}.0.0", self.version));
        needs.chain([package]).chain(self.api.map(|it| Property::new("olm.gvk", api(it)))).collect()
    }

    fn meets(&self, need: Need) -> bool {
        match need {
            Need::Api(kind) => self.api == Some(kind),
            Need::Package(package, low, high) => {
                self.package == package && (low..=high).contains(&self.version)
            }
        }
    }
}

fn documents(bundles: &[&Sketch]) -> Vec<Value> {
    let mut documents = Vec::new();
    for versions in bundles.chunk_by(|a, b| a.package == b.package) {
        let package = format!("p{}", versions[0].package);
        documents.push(json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}));
        for channel in versions.chunk_by(|a, b| a.is_alpha == b.is_alpha) {
            let entry = |it: &&Sketch| json!({"name": it.name(), "replaces": format!("{package}.v{}", it.version - 1)});
            let (name, entries) =
                (["stable", "alpha"][usize::from(channel[0].is_alpha)], channel.iter().map(entry));
            documents.push(json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries.collect::<Value>()}));
        }
        documents.extend(versions.iter().map(|it| {
            json!({"schema": "olm.bundle", "package": package, "name": it.name(), "image": "i", "properties": it.properties()})
        }));
    }
    documents
}

/// Subscribes to each package in the first catalog's `stable`.
fn problem(bundles: &[Sketch], wanted: &[u8]) -> Problem {
    let from = |source| bundles.iter().filter(|it| it.source == source).collect::<Vec<_>>();
    let source = |at| Source {
        name: format!("c{at}"),
        catalog: Arc::new(from_documents(documents(&from(Some(at)))).unwrap()),
    };
    let want = |package: &u8| Want {
        name: format!("s{package}"),
        package: format!("p{package}"),
        channel: "stable".into(),
        installed: from(None).iter().position(|it| it.package == *package),
        source: Some(0),
        ..Want::default()
    };
    Problem {
        sources: vec![source(0), source(1)],
        installed: from(None).iter().map(|it| Operator::new(&it.name(), &it.properties())).collect(),
        wants: wanted.iter().map(want).collect(),
    }
}

fn answer(problem: &Problem) -> Vec<String> {
    resolve(problem).unwrap().into_iter().map(|it| it.bundle).collect()
}

/// Tries every set of bundles, then narrows the valid ones by preference.
fn brute_force(all: &[Sketch], wanted: &[u8]) -> Option<Vec<(usize, String)>> {
    let installed = |package| all.iter().find(|it| it.source.is_none() && it.package == package);
    let sorted = |home: Option<usize>, test: &dyn Fn(&Sketch) -> bool| {
        let mut found: Vec<_> = all.iter().filter(|it| test(it)).collect();
        found.sort_by_key(|it| {
            (it.source.is_some(), it.source != home, it.source, it.is_alpha, it.package, !it.version)
        });
        found
    };
    let orphans = all.iter().filter(|it| it.source.is_none() && !wanted.contains(&it.package));
    let mut roots: VecDeque<Vec<&Sketch>> = orphans.map(|it| vec![it]).collect();
    for package in wanted {
        let is_next = |it: &Sketch| installed(*package).is_none_or(|now| it.version == now.version + 1);
        let offered =
            |it: &Sketch| it.source == Some(0) && it.package == *package && !it.is_alpha && is_next(it);
        roots.push_back(sorted(None, &offered).into_iter().chain(installed(*package)).collect());
    }
    let mut sets: Vec<Vec<&Sketch>> = vec![Vec::new()];
    for bundle in all {
        let clashes = |other: &&Sketch| {
            other.package == bundle.package || (other.api.is_some() && other.api == bundle.api)
        };
        let larger =
            sets.iter().filter(|set| !set.iter().any(clashes)).map(|set| [&set[..], &[bundle]].concat());
        sets.extend(larger.collect::<Vec<_>>());
    }
    sets.retain(|set| {
        roots.iter().all(|options| options.iter().any(|it| set.contains(it)))
            && set.iter().flat_map(|it| &it.needs).all(|need| set.iter().any(|it| it.meets(*need)))
    });
    let mut chosen: Vec<&Sketch> = Vec::new();
    while let Some(options) = roots.pop_front() {
        if !options.iter().any(|it| chosen.contains(it)) {
            let best = options.into_iter().find(|it| sets.iter().any(|set| set.contains(it)))?;
            sets.retain(|set| set.contains(&best));
            chosen.push(best);
            roots.extend(best.needs.iter().map(|need| sorted(best.source, &|it| it.meets(*need))));
        }
    }
    Some(chosen.iter().filter_map(|it| Some((it.source?, it.name()))).collect())
}

#[test]
fn agrees_with_brute_force_on_small_catalogs() {
    let (mut impossible, mut backtracked) = (0, 0);
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut all = Vec::new();
        for (source, package) in
            [Some(0), Some(1), None].into_iter().flat_map(|it| (0..4).map(move |p| (it, p)))
        {
            let versions = match source {
                Some(0) => 1..=random.u8(1..4),
                Some(_) => 1..=random.u8(0..4).saturating_sub(1),
                None => 1..=u8::from(random.u8(0..5) == 0),
            };
            let first_alpha = random.u8(2..6);
            for version in versions {
                let need = |random: &mut fastrand::Rng| match (random.u8(0..4), random.u8(1..4)) {
                    (0, kind) => Need::Api(kind),
                    (_, low) => Need::Package(random.u8(0..4), low - random.u8(0..2), low),
                };
                let needs = (0..random.u8(0..3)).map(|_| need(&mut random)).collect();
                let api = random.bool().then(|| random.u8(1..4));
                all.push(Sketch { source, package, version, is_alpha: version >= first_alpha, api, needs });
            }
        }
        let wanted: Vec<u8> = (0..4).filter(|it| *it == 0 || random.u8(0..4) == 0).collect();
        let result = resolve(&problem(&all, &wanted));
        match &result {
            Ok(choices) => backtracked += usize::from(choices.iter().any(|it| !it.passed_over.is_empty())),
            Err(conflict) => {
                assert!(
                    conflict.is_proven && conflict.facts.len() > 1 && !conflict.advice.is_empty(),
                    "{seed}: {conflict}"
                );
                impossible += 1;
            }
        }
        let ours = result.ok().map(|all| all.into_iter().map(|it| (it.source, it.bundle)).collect());
        assert_eq!(ours, brute_force(&all, &wanted), "seed {seed}");
    }
    assert!(impossible > 100 && backtracked > 100, "{impossible} impossible, {backtracked} backtracked");
}

#[test]
fn a_conflict_names_only_what_is_to_blame() {
    let all = [
        Sketch::new(0, 1, &[Need::Package(2, 1, 1)]),
        Sketch::new(1, 1, &[Need::Package(2, 2, 2)]),
        Sketch::new(2, 1, &[]),
        Sketch::new(2, 2, &[]),
        Sketch::new(3, 1, &[]),
        Sketch::new(4, 1, &[Need::Api(9)]),
    ];
    assert_eq!(
        resolve(&problem(&all, &[0, 1, 3])).unwrap_err().facts,
        [
            "subscription s0 needs p0.v1",
            "subscription s1 needs p1.v1",
            "p0.v1 requires package p2 >=1.0.0 <=1.0.0, which means p2.v1",
            "p1.v1 requires package p2 >=2.0.0 <=2.0.0, which means p2.v2",
            "only one of p2.v1 and p2.v2 can be installed",
        ]
    );
    let missing = resolve(&problem(&all, &[3, 4])).unwrap_err();
    assert_eq!(missing.advice, "Add a CatalogSource that offers the API K9.v1.g.");
}

#[test]
fn a_pin_bounds_installs_and_upgrades() {
    let mut all: Vec<_> = (1..=4).map(|version| Sketch::new(0, version, &[])).collect();
    let pinned = |all: &[Sketch]| {
        let mut problem = problem(all, &[0]);
        problem.wants[0].pin = "3.x".parse().ok();
        answer(&problem)
    };
    assert_eq!(pinned(&all), ["p0.v3"]);
    all.push(Sketch { source: None, ..Sketch::new(0, 1, &[]) });
    assert_eq!(pinned(&all), ["p0.v2"]);
    all[4].version = 3;
    assert!(pinned(&all).is_empty());
}

#[test]
fn a_held_subscription_is_not_installed_as_a_dependency() {
    let mut problem =
        problem(&[Sketch::new(0, 1, &[Need::Package(1, 1, 1)]), Sketch::new(1, 1, &[])], &[0, 1]);
    assert_eq!(answer(&problem), ["p0.v1", "p1.v1"]);
    problem.wants[1].source = None;
    assert_eq!(resolve(&problem).unwrap_err().advice, "See the subscription to p1.");
}
