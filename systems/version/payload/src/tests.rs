use std::collections::{BTreeMap, BTreeSet};

use evenkeel_version_api::{Override, ProxyStatus};
use serde_json::{Value, json};

use super::*;

const INCLUDE: &str = "include.release.openshift.io/self-managed-high-availability";

fn read(files: &[(&str, String)]) -> Result<Payload, Vec<Fault>> {
    let references = json!({"kind": "ImageStream", "metadata": {"name": "4.1.0"}, "spec": {"tags": [
        {"name": "a-b", "from": {"kind": "DockerImage", "name": "localhost/a"}},
    ]}});
    let mut all = BTreeMap::from([
        (
            "release-manifests/release-metadata",
            json!({"kind": "cincinnati-metadata-v0", "version": "4.1.0"}).to_string(),
        ),
        ("release-manifests/image-references", references.to_string()),
    ]);
    all.extend(files.iter().cloned());
    let names = all.keys().map(|name| name.to_string()).collect();
    Payload::read(&names, |name| Ok(all[name].clone()), "localhost/release", DEFAULT_PROFILE)
}

fn object(api_version: &str, kind: &str, name: &str, mut annotations: Value) -> Value {
    annotations[INCLUDE] = "true".into();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "annotations": annotations}})
}

fn map(name: &str, annotations: Value) -> String {
    object("v1", "ConfigMap", name, annotations).to_string()
}

fn selection() -> Selection {
    Selection { profile: DEFAULT_PROFILE.into(), ..Selection::default() }
}

#[test]
fn untidy_manifests_read_as_clean_ones_do() {
    let clean = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\n    {INCLUDE}: \"true\"\n  labels:\n    \
         k: v\ndata:\n  k: v\n"
    );
    let anchored = clean.replace("labels:", "labels: &same # why").replace("data:\n  k: v", "data: *same");
    for folder in ["manifests/0000_10_a_.yaml", "release-manifests/0000_10_a_.yaml"] {
        let objects = |text: String| -> Vec<_> {
            read(&[(folder, text)]).unwrap().manifests.into_iter().map(|it| it.object).collect()
        };
        let expected = objects(clean.clone());
        assert_eq!(expected.len(), 1);
        let untidy = format!("\u{feff}# a comment\n---\n---\n{anchored}---\n# nothing\n");
        assert_eq!(objects(untidy.replace('\n', "\r\n")), expected);
    }
}

#[test]
fn every_broken_manifest_is_named_by_file_and_line() {
    let faults = read(&[
        ("manifests/a.yaml", "a: 1\nb: {{ if .X }}".into()),
        (
            "release-manifests/b.yaml",
            "apiVersion: v1\nkind: A\nmetadata: {name: a}\n---\napiVersion: v1\nkind: B\n".into(),
        ),
        ("release-manifests/c.json", map("c", json!({"release.openshift.io/delete": "yes"}))),
    ]);
    let places: Vec<_> = faults.unwrap_err().iter().map(|it| format!("{}:{}", it.file, it.line)).collect();
    assert_eq!(places, ["manifests/a.yaml:2", "release-manifests/b.yaml:5", "release-manifests/c.json:1"]);
}

#[test]
fn templates_give_what_go_gives() {
    let images = BTreeMap::from([("a-b".to_owned(), "x".to_owned()), ("c".to_owned(), "y".to_owned())]);
    let values = template::Values { release_image: "R", profile: "P", images: &images };
    let text = r#"{{.ReleaseImage}} {{ .ClusterProfile -}} , {{- index .Images "a-b"}}{{.Images.c}}{{/* }} */}}{{ "{{ \"q\" }}" }}{{`\`}}"#;
    assert_eq!(template::render("f", text.as_bytes(), &values).unwrap(), r#"R P,xy{{ "q" }}\"#);
    for bad in ["{{", "{{ .Other }}", "{{ index .Images \"z\" }}", "{{ \"a\" | f }}", "{{ \"a"] {
        assert!(template::render("f", bad.as_bytes(), &values).is_err(), "{bad}");
    }
}

#[test]
fn annotations_choose_the_manifests() {
    let cluster = Selection {
        exclude: "hosted".into(),
        feature_gates: BTreeSet::from(["On".into()]),
        capabilities: Some(BTreeSet::from(["a".into(), "b".into()])),
        ..selection()
    };
    let (set, gate, major) = (
        "release.openshift.io/feature-set",
        "release.openshift.io/feature-gate",
        "release.openshift.io/major-version",
    );
    for (annotations, expected) in [
        (json!({}), true),
        (json!({"exclude.release.openshift.io/hosted": "true"}), false),
        (json!({"exclude.release.openshift.io/other": "true"}), true),
        (json!({set: "Default,OKD"}), true),
        (json!({set: "TechPreviewNoUpgrade"}), false),
        (json!({set: "Default,Typo"}), false),
        (json!({gate: "On,-Off"}), true),
        (json!({gate: "On,Off"}), false),
        (json!({gate: "-On"}), false),
        (json!({gate: "On", set: "Default"}), false),
        (json!({major: "4,5"}), true),
        (json!({major: "-5"}), true),
        (json!({major: "-4"}), false),
        (json!({major: "5"}), false),
        (json!({"capability.openshift.io/name": "a+b"}), true),
        (json!({"capability.openshift.io/name": "a+c"}), false),
    ] {
        let gates = object("config.openshift.io/v1", "FeatureGate", "cluster", annotations.clone());
        let payload = read(&[("release-manifests/a.json", gates.to_string())]).unwrap();
        assert_eq!(payload.included(&cluster).count() == 1, expected, "{annotations}");
        assert_eq!(payload.included(&Selection { profile: "other".into(), ..cluster.clone() }).count(), 0);
    }
    let unmanaged =
        Override { kind: "ConfigMap".into(), name: "a".into(), unmanaged: true, ..Override::default() };
    let payload = read(&[("release-manifests/a.json", map("a", json!({})))]).unwrap();
    assert_eq!(payload.included(&Selection { overrides: vec![unmanaged], ..selection() }).count(), 0);
}

#[test]
fn levels_and_jobs_make_stages() {
    let payload = read(&[
        ("manifests/0000_90_a_1.json", map("late", json!({}))),
        ("release-manifests/0000_10_a_1.json", map("a1", json!({}))),
        ("release-manifests/0000_10_a_2.json", map("a2", json!({}))),
        ("release-manifests/0000_10_b-c_1.json", map("b", json!({}))),
        ("release-manifests/0000_20_a_1.json", map("c", json!({}))),
        ("release-manifests/0000_20_a_2.json", object("batch/v1", "Job", "job", json!({})).to_string()),
        ("release-manifests/0000_20_b_1.json", map("d", json!({}))),
        ("release-manifests/other.json", map("last", json!({}))),
    ])
    .unwrap();
    let shape = |order| {
        let schedule = Schedule::new(&payload, &selection(), &Surroundings::default(), order);
        let series = |steps: &Vec<Step>| {
            steps
                .iter()
                .map(|step| &*payload.manifests[step.manifest].object.name)
                .collect::<Vec<_>>()
                .join(",")
        };
        let stages =
            schedule.stages.iter().map(|stage| stage.iter().map(series).collect::<Vec<_>>().join("|"));
        stages.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(shape(Order::Install), "a1,a2|b|c job d|late|last");
    assert_eq!(shape(Order::Update), "a1,a2|b c job d late last");
    assert_eq!(shape(Order::Reconcile), "a1|a2|b|c|job|d|late|last");
}

#[test]
fn any_update_has_each_manifest_once_and_its_levels_in_order() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut file = |at: usize| {
            let (folder, level) = (["manifests", "release-manifests"][rng.usize(..2)], rng.u32(..4) * 35);
            let (group, kind) = if rng.u8(..8) == 0 { ("batch/v1", "Job") } else { ("v1", "ConfigMap") };
            let path = format!("{folder}/0000_{level:02}_c{}_{at:02}.json", rng.u8(..3));
            (path, format!("{:#}", object(group, kind, &format!("o{at}"), json!({}))))
        };
        let files: Vec<_> = (0..30).map(&mut file).collect();
        let payload =
            read(&files.iter().map(|(path, text)| (&**path, text.clone())).collect::<Vec<_>>()).unwrap();
        let schedule = Schedule::new(&payload, &selection(), &Surroundings::default(), Order::Update);
        let scheduled: BTreeSet<_> = schedule.steps().map(|step| step.manifest).collect();
        assert_eq!((scheduled.len(), schedule.steps().count()), (30, 30), "seed {seed}");
        assert!(
            schedule.steps().map(|step| payload.manifests[step.manifest].level).is_sorted(),
            "seed {seed}"
        );
        for stage in &schedule.stages {
            let all: Vec<_> = stage.iter().flatten().map(|step| &payload.manifests[step.manifest]).collect();
            assert!(all.iter().all(|it| it.level == all[0].level), "seed {seed}");
            assert!(all.len() == 1 || all.iter().all(|it| it.role != Role::Job), "seed {seed}");
        }
    }
}

#[test]
fn the_proxy_and_the_tls_profile_are_injected() {
    let mut deployment =
        object("apps/v1", "Deployment", "d", json!({"config.openshift.io/inject-proxy": "a"}));
    deployment["spec"] = json!({"template": {"spec": {"containers": [{"name": "a"}, {"name": "b"}]}}});
    let mut config = object("v1", "ConfigMap", "c", json!({"config.openshift.io/inject-tls": "true"}));
    config["data"] =
        json!({"a": "apiVersion: config.openshift.io/v1\nkind: GenericControllerConfig\n", "b": "k: v"});
    let payload = read(&[
        ("release-manifests/a.json", deployment.to_string()),
        ("release-manifests/b.json", config.to_string()),
    ]);
    let proxy = ProxyStatus { https_proxy: "http://localhost:1".into(), ..ProxyStatus::default() };
    let surroundings = Surroundings { proxy, ..Surroundings::default() };
    let bodies: Vec<_> =
        payload.unwrap().manifests.iter().map(|it| surroundings.fit(it).unwrap().body()).collect();
    let containers = &bodies[0]["spec"]["template"]["spec"]["containers"];
    assert_eq!(containers[0]["env"][1], json!({"name": "HTTPS_PROXY", "value": "http://localhost:1"}));
    assert_eq!(containers[1], json!({"name": "b"}));
    assert!(bodies[1]["data"]["a"].as_str().unwrap().contains("minTLSVersion: VersionTLS12"));
    assert_eq!(bodies[1]["data"]["b"], "k: v");
}

#[test]
fn only_an_operator_deployment_that_runs_evenkeel_is_scheduled() {
    for (args, expected) in [(json!(["start"]), 0), (json!(["cluster-version", "start"]), 1)] {
        let mut own = object("apps/v1", "Deployment", "cluster-version-operator", json!({}));
        own["metadata"]["namespace"] = "openshift-cluster-version".into();
        own["spec"] = json!({"template": {"spec": {"containers": [{"name": "a", "args": args}]}}});
        let payload = read(&[("manifests/a.json", format!("{own:#}"))]).unwrap();
        let surroundings =
            Surroundings { internal_api_url: "https://[::1]:6443".into(), ..Surroundings::default() };
        let schedule = Schedule::new(&payload, &selection(), &surroundings, Order::Update);
        assert_eq!(schedule.steps().count(), expected);
        for step in schedule.steps() {
            let body = step.object.as_ref().unwrap().body();
            assert_eq!(body["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"], "::1");
        }
    }
}

#[test]
fn an_update_claims_the_capability_of_an_object_that_is_already_managed() {
    let under = |name, capability: &str| map(name, json!({"capability.openshift.io/name": capability}));
    let old = read(&[("release-manifests/a.json", map("a", json!({})))]).unwrap();
    let new =
        read(&[("release-manifests/a.json", under("a", "X")), ("release-manifests/b.json", under("b", "Y"))])
            .unwrap();
    let none = Selection { capabilities: Some(BTreeSet::new()), ..selection() };
    assert_eq!(new.claims(&old, &none), BTreeSet::from(["X".to_owned()]));
}
