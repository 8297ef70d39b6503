//! The olm system. Upstream's has no package, so this measures Evenkeel alone, beside upstream's
//! controller manager.

use std::collections::HashSet;
use std::io::Write;
use std::process::Command;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::*;

use crate::bench::{Bench, PATIENCE, wait_until_quiet};
use crate::table::{Figure, Table};
use crate::usage::{cpu, peak_resident_kib, resident_kib};

const SAMPLES: usize = 3;
const REST: Duration = secs(60);
/// Events may be held back for 15 s.
const QUIET: Duration = secs(16);
const VERSIONS: usize = 20;

pub fn run(bench: &Bench) -> Table {
    let mut table = Table::new("Operators");
    for _ in 0..bench.runs {
        let mut figures = in_a_cluster(bench);
        figures.extend([500, 5000].into_iter().flat_map(|packages| resolving(bench, bench.scaled(packages))));
        table.add(Manager::Evenkeel, figures);
    }
    table
}

/// A bundle whose CSV is about 12 kB, as a real operator's is.
fn bundle(package: &str) -> Bundle {
    let description = "What this operator does, at the length that such descriptions have. ".repeat(160);
    Bundle::new(package, "1.0.0").patched(json!({"spec": {"description": description}}))
}

fn in_a_cluster(bench: &Bench) -> Vec<Figure> {
    let (cluster, registry) = (bench.setup(3).start(Manager::Upstream), Registry::start());
    // Without a lease, whose renewals would keep the cluster from ever seeming quiet.
    let process = cluster.olm_system().program(&bench.evenkeel).start();
    cluster.wait_for_olm();
    let pair = |at| {
        [bundle(&format!("app{at}")).requires(&format!("base{at}"), "1.0.0"), bundle(&format!("base{at}"))]
    };
    let bundles: Vec<_> = (0..=SAMPLES).flat_map(pair).chain(["wide", "wider"].map(bundle)).collect();
    let spec = json!({"image": registry.push_catalog("bench", &bundles), "updateStrategy": null});
    let catalog = cluster.namespace_named("olm").add_catalog("bench", spec);
    let writes = || cluster.requests_where(|it| it.is_from_evenkeel() && it.is_write());
    let settle = || wait_until_quiet(&cluster, QUIET.mul_f64(bench.scale.min(1.0)).max(secs(3)), || ());
    let tenant = |name: &str, spec| {
        let ns = cluster.namespace_named(name);
        ns.add_group(spec);
        ns
    };
    // From the Subscription until this many CSVs have succeeded.
    let install = |ns: &Namespace, watched: &Api, package: &str, csvs: usize| {
        let (sender, successes) = mpsc::channel();
        let _watch = watched.watch("clusterserviceversions", move |Change { object, .. }| {
            let name = format!("{}/{}", object["metadata"]["namespace"], name_of(&object));
            sender.send((object["status"]["phase"] == "Succeeded").then_some(name)).ok();
        });
        let (start, mut seen) = (Instant::now(), HashSet::new());
        ns.subscribe(package, &catalog, json!({}));
        while seen.len() < csvs {
            let name = successes.recv_timeout(PATIENCE).expect("a CSV to succeed");
            seen.extend(
                name.filter(|it| it.contains(package) || it.contains(&package.replace("app", "base"))),
            );
        }
        start.elapsed()
    };

    let mut figures = Vec::new();
    let tenants: Vec<_> = (0..=SAMPLES)
        .map(|at| format!("tenant{at}"))
        .map(|it| tenant(&it, json!({"targetNamespaces": [it]})))
        .collect();
    let global = tenant("global", json!({}));
    settle();
    for (at, ns) in tenants.iter().enumerate().take(SAMPLES) {
        let before = writes().len();
        figures.push(Figure::time(
            "A Subscription with one dependency",
            install(ns, ns, &format!("app{at}"), 2),
        ));
        settle();
        figures.push(Figure::count("Its writes", writes().len() - before));
        figures.push(Figure::count(
            "Its conflicts",
            writes()[before..].iter().filter(|it| it.code == 409).count(),
        ));
    }
    let before = writes().len();
    sleep(REST.mul_f64(bench.scale.min(1.0)));
    figures.push(Figure::count("Writes at rest", writes().len() - before));
    figures.push(Figure::memory("Memory at rest", resident_kib(process.pid())));

    // Each new namespace gets a copy of this operator's CSV meanwhile.
    install(&global, &global, "wide", 1);
    let present = cluster.list("namespaces", "").len();
    (0..bench.scaled(500)).for_each(|at| _ = cluster.create(bare_namespace(&format!("new{at}"))));
    let last = &tenants[SAMPLES];
    figures.push(Figure::time(
        "A Subscription just after 500 new namespaces",
        install(last, last, &format!("app{SAMPLES}"), 2),
    ));
    settle();
    let (before, spent, namespaces) = (writes().len(), cpu(process.pid()), present + bench.scaled(500));
    figures.push(Figure::time(
        "A second global operator, in every namespace",
        install(&global, &cluster.all_namespaces(), "wider", namespaces),
    ));
    figures.push(Figure::count("Writes for that", writes().len() - before));
    figures.push(Figure::time("Own CPU for that", cpu(process.pid()) - spent));
    figures.push(Figure::memory("Peak memory", peak_resident_kib(process.pid())));
    figures
}

/// Each bundle needs two other packages, so that the first brings in all. Pinning the last holds
/// back those above it, which is found only by backtracking.
fn resolving(bench: &Bench, packages: usize) -> Vec<Figure> {
    let folder = tempfile::tempdir().expect("a folder");
    let mut file =
        std::io::BufWriter::new(std::fs::File::create(folder.path().join("catalog.json")).expect("a file"));
    for at in 0..packages {
        let package = format!("p{at}");
        let name = |version: usize| format!("{package}.v{version}.0.0");
        let entries: Vec<_> =
            (1..=VERSIONS).map(|it| json!({"name": name(it), "replaces": name(it - 1)})).collect();
        let bundles = (1..=VERSIONS).map(|version| {
            let need = |other: usize| json!({"type": "olm.package.required", "value": {"packageName": format!("p{other}"), "versionRange": format!(">={version}.0.0")}});
            let own = [
                json!({"type": "olm.package", "value": {"packageName": package, "version": format!("{version}.0.0")}}),
                json!({"type": "olm.gvk", "value": {"group": package, "version": "v1", "kind": "Widget"}}),
            ];
            let properties: Value = [2 * at + 1, 2 * at + 2].into_iter().filter(|it| *it < packages).map(need).chain(own).collect();
            json!({"schema": "olm.bundle", "package": package, "name": name(version), "image": image(version), "properties": properties})
        });
        let own = [
            json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}),
            json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}),
        ];
        bundles.chain(own).for_each(|it| writeln!(file, "{it}").expect("room for the catalog"));
    }
    file.flush().expect("room for the catalog");

    let (size, pinned) = (packages * VERSIONS, format!("p{}@10.0.0", packages - 1));
    let mut figures = Vec::new();
    for (what, wanted) in
        [("every package", &["p0"][..]), ("every package, with backtracking", &["p0", &pinned])]
    {
        let start = Instant::now();
        let mut command = Command::new(&bench.evenkeel);
        let output = evenkeel_harness::run(
            command.args(["olm", "resolve", "-o", "json", "--catalog"]).arg(folder.path()).args(wanted),
        );
        let answer: Value = serde_json::from_str(&output.success()).expect("JSON");
        assert_eq!(items(&answer["install"]).len(), packages);
        let seconds = Duration::from_secs_f64(answer["seconds"].as_f64().expect("a time"));
        figures.push(Figure::time(format!("Resolving {what}, among {size} bundles"), seconds));
        figures
            .push(Figure::time(format!("Reading {size} bundles"), start.elapsed().saturating_sub(seconds)));
    }
    figures
}
