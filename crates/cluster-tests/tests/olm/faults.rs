//! Updates under broken calls and `kill -9`, checked against every stored version afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::*;

const VERSIONS: [&str; 3] = ["1.0.0", "2.0.0", "3.0.0"];

#[test]
fn no_object_is_lost_and_no_unapproved_plan_runs() {
    let seeds = std::env::var("EVENKEEL_OLM_FAULT_SEEDS").map_or(1, |it| it.parse().unwrap());
    (0..seeds).for_each(round);
}

fn round(seed: u64) {
    eprintln!("seed {seed}");
    let ns = Tenant::on(&APART);
    let (name, base) = (ns.name(), format!("{}-base", ns.name()));
    let bundles = VERSIONS.map(|version| {
        let definition = merged(crd("Widget", &format!("{name}.example.com")), annotated("version", version));
        [
            ns.bundle(version).requires(&base, version).with(definition).with(config_map("settings")),
            Bundle::new(&base, version),
        ]
    });
    let kinds = [
        "installplans",
        "clusterserviceversions",
        "customresourcedefinitions",
        "configmaps",
        "serviceaccounts",
        "deployments",
    ];
    let recordings = kinds.map(|kind| ns.record(kind));

    let (must_die, dice) = (Arc::new(AtomicBool::new(false)), Mutex::new(fastrand::Rng::with_seed(seed)));
    let doom = must_die.clone();
    let proxy = Proxy::start(&APART, move |call, moment| {
        let roll = dice.lock().u8(..100);
        match (moment, roll) {
            (Moment::WatchData, 0..10) => Some(Fault::Delay(Duration::from_millis(200))),
            (Moment::WatchData, 10) => Some(Fault::Fail(410)),
            (Moment::WatchData, 11) => Some(Fault::Drop),
            (Moment::Request, 0) if !call.resource.is_empty() => Some(Fault::Fail(503)),
            (_, 1..4) if call.is_write() => Some(Fault::Drop),
            (_, 4..6) if call.is_write() => Some(Fault::Fail(500)),
            (_, 6) if call.is_write() => Some(Fault::Fail(429)),
            (_, 7..9) if call.is_write() => {
                doom.store(true, Ordering::Relaxed);
                Some(Fault::Delay(Duration::from_millis(150)))
            }
            _ => None,
        }
    });
    let command = olm_for(&APART, &[name]).kubeconfig(proxy.kubeconfig());
    let mut olm = command.start();
    let mut until = |what: &str, holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            assert!(
                start.elapsed() < secs(180),
                "waited too long for {what}\n{}",
                ns.cluster().evenkeel(&["why", "-n", name]).stdout
            );
            if must_die.swap(false, Ordering::Relaxed) {
                olm.kill();
                olm = command.start();
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    };

    ns.subscribe(
        name,
        &ns.offer(&bundles.concat()),
        merged(manual(), json!({"spec": {"startingCSV": ns.csv(VERSIONS[0])}})),
    );
    let mut precious = Value::Null;
    for (version, pair) in VERSIONS.into_iter().zip(&bundles) {
        let is_due = |it: &Value| {
            it["status"]["phase"] == "RequiresApproval" && it["spec"].to_string().contains(pair[0].name())
        };
        until("a plan", &|| ns.list("installplans", "").iter().any(is_due));
        // The last stays unapproved.
        if version != VERSIONS[2] {
            ns.approve(&ns.list("installplans", "").into_iter().find(is_due).unwrap());
            let has_succeeded =
                |it: &Value| it["status"]["phase"] == "Succeeded" && it["spec"]["version"] == version;
            until(
                "the update",
                &|| matches!(&ns.list("csv", "")[..], [one, other] if has_succeeded(one) && has_succeeded(other)),
            );
            precious =
                if precious.is_null() { ns.create(widget(name, "precious", json!({}))) } else { precious };
        }
    }
    olm.kill();
    let _calm = olm_for(&APART, &[name]).start();
    ns.wait_for("subscriptions", name, |it| {
        it["status"]["currentCSV"] == ns.csv(VERSIONS[2])
            && it["status"]["installedCSV"] == ns.csv(VERSIONS[1])
    });
    ns.assert_quiet();
    assert_eq!(ns.get(&ns.widgets(), "precious")["metadata"]["uid"], precious["metadata"]["uid"]);
    assert_eq!(ns.list("installplans", "").len(), VERSIONS.len(), "a plan has a twin");

    // etcd numbers the versions of every kind in one sequence.
    let mut history: Vec<_> = recordings.iter().flat_map(Recording::changes).collect();
    history.sort_by_key(|it| text(&it.object["metadata"]["resourceVersion"]).parse::<u64>().unwrap());
    check(name, &history);
}

fn check(package: &str, history: &[Change]) {
    let (mut approved, mut phases) = (String::new(), BTreeMap::new());
    for Change { object, deleted } in
        history.iter().filter(|it| it.object["metadata"].to_string().contains(package))
    {
        let (kind, name) = (text(&object["kind"]), name_of(object));
        assert!(!deleted || kind == "ClusterServiceVersion", "the {kind} {name} was deleted");
        match kind {
            "InstallPlan" if object["spec"]["approved"] == true => approved += &object["spec"].to_string(),
            "InstallPlan" => assert!(
                matches!(text(&object["status"]["phase"]), "" | "RequiresApproval"),
                "{name} ran unapproved"
            ),
            "CustomResourceDefinition" => {
                let version = text(&object["metadata"]["annotations"]["version"]);
                assert!(approved.contains(&format!(".v{version}")), "{name} of {version} came unapproved");
            }
            "ClusterServiceVersion" => {
                assert!(approved.contains(name), "{name} came unapproved");
                if object["metadata"]["deletionTimestamp"].is_string() {
                    assert_eq!(
                        phases.get(name),
                        Some(&"Succeeded"),
                        "{name} went before its successor had succeeded"
                    );
                }
                if object["status"]["phase"] == "Succeeded" {
                    phases.insert(text(&object["spec"]["replaces"]), "Succeeded");
                }
            }
            _ => {}
        }
    }
    assert!(approved.contains(".v2.0.0") && phases.len() > 1, "the history is not whole");
}
