mod reasons;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_model::{Action, Key, Kind, Plan, Refusal, Scene, Time};
use evenkeel_version_api::{ClusterOperator, ClusterVersion, HistoryEntry, Release, Spec, Status};
use evenkeel_version_payload::{DEFAULT_PROFILE, Manifest, Payload};
use evenkeel_version_sources::{GraphQuery, Load, Offer, PromQlQuery, Verify};
use serde_json::{Value, json};

use super::*;

const MAPS: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
const JOBS: Kind = Kind::namespaced("batch", "v1", "Job", "jobs");

fn annotations(treatment: &str) -> Value {
    json!({
        "include.release.openshift.io/self-managed-high-availability": "true",
        format!("release.openshift.io/{treatment}"): "true",
    })
}

/// A ClusterOperator at level 10 and a ConfigMap at level 20. The image's tag is its version.
fn payload(image: &str, operator: &str, more: &[(&'static str, Value)]) -> Payload {
    let version = image.rsplit(':').next().unwrap();
    let annotations = annotations("create-only");
    let mut files = BTreeMap::from([
        ("release-metadata", json!({"kind": "cincinnati-metadata-v0", "version": version})),
        ("image-references", json!({"kind": "ImageStream", "metadata": {"name": version}})),
        (
            "0000_10_a_.json",
            json!({
                "apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator",
                "metadata": {"name": operator, "annotations": annotations},
                "status": {"versions": [{"name": "operator", "version": version}]},
            }),
        ),
        (
            "0000_20_b_.json",
            json!({
                "apiVersion": "v1", "kind": "ConfigMap",
                "metadata": {"name": "b", "namespace": "default", "annotations": annotations},
            }),
        ),
    ]);
    files.extend(more.iter().cloned());
    let names: BTreeSet<_> = files.keys().map(|name| format!("release-manifests/{name}")).collect();
    let open = |path: &str| Ok(files[path.rsplit('/').next().unwrap()].to_string());
    Payload::read(&names, open, image, DEFAULT_PROFILE).unwrap()
}

struct Story {
    scene: Scene,
    key: Key,
    settings: Settings,
    operator: &'static str,
}

impl Story {
    /// On the way from 4.1.0 to 4.1.1.
    fn updating(operator: &'static str) -> Self {
        let mut scene = Scene::default();
        let entry = |version: &str, state: &str| json!({"version": version, "image": format!("localhost/r:{version}"), "state": state});
        let key = scene.put::<ClusterVersion>(json!({
            "metadata": {"name": "version"}, "spec": {"clusterID": "00000000-0000-4000-8000-000000000000"},
            "status": {"desired": entry("4.1.1", ""), "history": [entry("4.1.1", "Partial"), entry("4.1.0", "Completed")]},
        }));
        scene.serve(MAPS);
        scene.find(move |load: &Load| Ok(Ok(Arc::new(payload(&load.image, operator, &[])))));
        let mut story = Self {
            scene,
            key,
            settings: Settings { profile: DEFAULT_PROFILE.into(), ..Settings::default() },
            operator,
        };
        story.operator_says("4.1.0", "False");
        story
    }

    fn operator_says(&mut self, version: &str, degraded: &str) {
        self.scene.put::<ClusterOperator>(json!({"metadata": {"name": self.operator}, "status": {
            "versions": [{"name": "operator", "version": version}],
            "conditions": [{"type": "Available", "status": "True"}, {"type": "Degraded", "status": degraded, "message": "disk"}],
        }}));
    }

    /// Plans as a new process would, and carries out the report.
    fn plan(&mut self) -> (Plan, Value) {
        self.scene.memory = None;
        let plan = self.scene.plan(&planner::Planner(Arc::new(self.settings.clone())), &self.key);
        let change = plan.reports.first().map_or(json!({}), |write| write.body().clone());
        self.scene.change(&self.key, &change);
        (plan, change["status"].clone())
    }
}

fn condition<'s>(status: &'s Value, kind: &str) -> (&'s str, &'s str) {
    let found = status["conditions"].as_array().unwrap().iter().find(|it| it["type"] == kind).unwrap();
    (found["status"].as_str().unwrap(), found["reason"].as_str().unwrap_or_default())
}

#[test]
fn a_slow_operator_is_called_so_after_its_time_in_spite_of_restarts() {
    for (operator, minutes) in [("dns", 30), ("machine-config", 90)] {
        let mut story = Story::updating(operator);
        let (plan, status) = story.plan();
        assert!(plan.actions.is_empty(), "level 20 must wait");
        assert_eq!(condition(&status, "Failing"), ("False", ""));
        assert_eq!(plan.wake, Some(story.scene.now.plus_seconds(minutes * 60)));
        story.scene.now = story.scene.now.plus_seconds(minutes * 60 - 1);
        assert!(story.plan().0.is_quiet());
        story.scene.now = story.scene.now.plus_seconds(1);
        assert_eq!(condition(&story.plan().1, "Failing"), ("Unknown", "SlowClusterOperator"));
    }
}

#[test]
fn a_degraded_operator_fails_the_update_after_forty_minutes_unless_it_may_be_passed() {
    let mut story = Story::updating("dns");
    story.operator_says("4.1.1", "True");
    assert_eq!(condition(&story.plan().1, "Failing"), ("False", ""));
    story.scene.now = story.scene.now.plus_seconds(40 * 60);
    let (plan, status) = story.plan();
    assert_eq!((plan.actions.len(), condition(&status, "Failing")), (0, ("True", "ClusterOperatorDegraded")));
    story.settings.continue_past_degraded = true;
    assert!(matches!(story.plan().0.actions[0].action, Action::Create { .. }));
}

#[test]
fn an_outage_is_a_failure_only_if_it_lasts() {
    let mut story = Story::updating("dns");
    story.operator_says("4.1.1", "False");
    story.scene.failing.push(MAPS);
    assert_eq!(condition(&story.plan().1, "Failing"), ("False", ""));
    story.scene.now = story.scene.now.plus_seconds(60);
    assert_eq!(condition(&story.plan().1, "Failing"), ("True", "UpdatePayloadClusterDown"));
}

#[test]
fn a_flag_that_an_update_has_left_behind_is_no_wish_to_go_back() {
    let mut story = Story::updating("dns");
    story.settings.local = Some(LocalRelease { image: "localhost/r:4.1.0".into(), folder: None });
    let status = story.plan().1;
    assert_eq!(
        (&status["history"], condition(&status, "ReleaseAccepted")),
        (&Value::Null, ("True", "PayloadLoaded"))
    );

    // Nor does it install over newer operators once the history is lost.
    story.operator_says("4.1.1", "False");
    story.scene.change(&story.key, &json!({"status": null}));
    assert_eq!(condition(&story.plan().1, "ReleaseAccepted"), ("False", "PreconditionChecks"));
}

#[test]
fn a_new_process_repeats_no_deletion_and_no_job() {
    let mut story = Story::updating("dns");
    let metadata =
        |treatment| json!({"name": "x", "namespace": "default", "annotations": annotations(treatment)});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata("create-only"),
        "spec": {"ttlSecondsAfterFinished": 60}, "status": {"conditions": [{"type": "Complete", "status": "True"}]},
    });
    let deletion = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("delete")});
    let finished = story.scene.put_kind(JOBS, job.clone());
    let more = [("0000_05_job_.json", job), ("0000_06_deletion_.json", deletion)];
    story.scene.find(move |load: &Load| Ok(Ok(Arc::new(payload(&load.image, "dns", &more)))));
    let doomed = story.scene.put_kind(MAPS, json!({"metadata": {"name": "x"}}));
    assert!(matches!(story.plan().0.actions[0].action, Action::Delete { .. }));
    story.scene.remove(&doomed);
    story.plan();

    story.scene.remove(&finished);
    story.scene.put_kind(MAPS, json!({"metadata": {"name": "x", "uid": "made-again"}}));
    assert!(story.plan().0.is_quiet());
}

#[test]
fn the_clusters_keys_do_not_stand_in_for_a_release_that_is_out_of_reach() {
    let mut story = Story::updating("dns");
    let metadata = json!({"name": "a", "namespace": cluster::MANAGED_CONFIG, "annotations": {Manifest::VERIFICATION: ""}});
    story.scene.put_kind(MAPS, json!({"metadata": metadata, "data": {"verifier-public-key-a": "key"}}));
    story.scene.find(|_: &Verify| Ok(()));
    story.scene.find(|load: &Load| match load.image.contains('@') {
        true => Ok(Ok(Arc::new(payload("localhost/r:4.1.2", "dns", &[])))),
        false => Err(Refusal::unanswered("down")),
    });
    let image = format!("localhost/r@sha256:{}", "0".repeat(64));
    story.scene.change(&story.key, &json!({"spec": {"desiredUpdate": {"image": image}}}));
    assert_eq!(condition(&story.plan().1, "ReleaseAccepted"), ("False", "RetrievePayload"));

    // They do for one that has none.
    story.scene.find(|load: &Load| {
        let image = if load.image.contains('@') { "localhost/r:4.1.2" } else { &load.image };
        Ok(Ok(Arc::new(payload(image, "dns", &[]))))
    });
    assert_eq!(story.plan().1["history"][0]["verified"], true);
}

#[test]
fn the_cluster_cannot_name_a_folder() {
    let mut story = Story::updating("dns");
    story
        .scene
        .change(&story.key, &json!({"spec": {"desiredUpdate": {"image": "file:///r:4.1.2", "force": true}}}));
    assert_eq!(condition(&story.plan().1, "ReleaseAccepted"), ("False", "RetrievePayload"));
}

#[test]
fn risks_decide_what_is_recommended() {
    let mut story = Story::updating("dns");
    story.scene.change(&story.key, &json!({"spec": {"channel": "stable-4.1"}}));
    story.scene.find(|query: &PromQlQuery| query.query.parse().map_err(|_| Refusal::unanswered("down")));
    let cases = [
        (vec![("A", "false")], ("True", "NotExposedToRisks")),
        (vec![("A", "true"), ("B", "false")], ("False", "A")),
        (vec![("not a word", "true")], ("False", "ExposedToRisks")),
        (vec![("A", "?")], ("Unknown", "EvaluationFailed")),
        (vec![("A", "?"), ("B", "true")], ("False", "MultipleReasons")),
    ];
    for (risks, expected) in cases {
        let rules = |query| json!([{"type": "PromQL", "promql": {"promql": query}}]);
        let risks: Vec<_> = risks
            .into_iter()
            .map(|(name, query)| json!({"name": name, "matchingRules": rules(query)}))
            .collect();
        let graph = json!({
            "nodes": [{"version": "4.1.1", "payload": "a"}, {"version": "4.1.2", "payload": "b"}],
            "conditionalEdges": [{"edges": [{"from": "4.1.1", "to": "4.1.2"}], "risks": risks}],
        });
        story.scene.find(move |query: &GraphQuery| {
            Ok(Offer::read(graph.to_string().as_bytes(), &query.version).unwrap())
        });
        let status = story.plan().1;
        assert_eq!(condition(&status["conditionalUpdates"][0], "Recommended"), expected);
        assert_eq!(status["availableUpdates"].as_array().unwrap().len(), usize::from(expected.0 == "True"));
    }
    story.scene.find(|_: &GraphQuery| Ok(Offer::default()));
    let status = story.plan().1;
    assert_eq!(condition(&status, "RetrievedUpdates"), ("False", "VersionNotFound"));
    assert!(status.to_string().contains("Try another: fast-4.1, candidate-4.1."));
}

#[test]
fn a_move_to_multi_architecture_takes_the_same_version_from_that_graph() {
    let mut story = Story::updating("dns");
    story.scene.find(|query: &GraphQuery| {
        let graph = json!({"nodes": [{"version": "4.1.1", "payload": format!("localhost/{}:4.1.1", query.architecture)}]});
        Ok(Offer::read(graph.to_string().as_bytes(), &query.version).unwrap())
    });
    let update = json!({"version": "4.1.1", "architecture": "Multi", "force": true});
    story.scene.change(&story.key, &json!({"spec": {"channel": "stable-4.1", "desiredUpdate": update}}));
    assert_eq!(story.plan().1["history"][0]["image"], "localhost/multi:4.1.1");
}

fn entry(version: &str, state: &str) -> HistoryEntry {
    HistoryEntry { version: version.into(), state: state.into(), ..HistoryEntry::default() }
}

#[test]
fn only_some_versions_may_follow() {
    for (previous, target, vetoed, expected) in [
        ("4.5.1", "4.5.1", false, None),
        ("4.5.1", "4.5.0", false, Some("LowDesiredVersion")),
        ("4.4.9", "4.4.9", false, Some("LowDesiredVersion")),
        ("4.5.1", "4.5.2-rc.1", false, Some("LowDesiredVersion")),
        ("4.5.1", "4.5.10", true, None),
        ("4.5.1", "4.6.0", false, None),
        ("4.5.1", "4.6.0", true, Some("Veto")),
        ("4.5.1", "4.7.0", false, Some("MultipleMinorVersionsUpdate")),
        ("4.5.1", "5.0.3", false, None),
        ("4.5.1", "5.1.0", false, Some("MajorVersionUpdate")),
    ] {
        let mut status = Status {
            desired: Release { version: "4.5.2".into(), ..Release::default() },
            history: vec![entry("4.5.2", "Completed"), entry(previous, "Completed")],
            ..Status::default()
        };
        status.conditions.set(evenkeel_model::Condition::new(
            "Upgradeable",
            !vetoed,
            "Veto",
            "",
            Time::default(),
        ));
        let objections = preconditions::objections(&Spec::default(), &status, &target.parse().unwrap());
        assert_eq!(objections.iter().find(|it| it.blocks).map(|it| it.reason.as_str()), expected, "{target}");
    }
}

#[test]
fn a_long_history_keeps_its_landmarks() {
    let mut entries = Vec::new();
    for step in 0..300 {
        history::begin(&mut entries, entry(&format!("4.{}.{}", step / 100, step % 100), ""), Time::default());
        if step % 10 != 5 {
            history::complete(&mut entries, Time::default());
        }
    }
    assert_eq!(entries.len(), 100);
    for kept in ["4.0.0", "4.0.99", "4.1.0", "4.1.99", "4.2.0", "4.2.95", "4.2.99"] {
        assert!(entries.iter().any(|entry| entry.version == kept), "{kept}");
    }
}
