//! The reasons that alerts and `oc` match on.

use evenkeel_model::{Failure, Verb};
use evenkeel_version_api::OperatorStatus;
use evenkeel_version_payload::{Order, Role};

use super::*;
use crate::health::{self, Workload};

#[test]
fn a_refused_manifest_fails_with_the_reason_of_its_code() {
    for (code, reason) in [
        (403, "UpdatePayloadResourceForbidden"),
        (404, "UpdatePayloadResourceNotFound"),
        (409, "UpdatePayloadResourceConflict"),
        (422, "UpdatePayloadResourceInvalid"),
    ] {
        let mut story = Story::updating("dns");
        story.operator_says("4.1.1", "False");
        let (target, refusal) = (Key::new(MAPS, "default", "b"), Refusal::new(code, "", "no"));
        story.scene.failure = Some(Failure { verb: Verb::Create, target, refusal, at: story.scene.now });
        assert_eq!(condition(&story.plan().1, "Failing"), ("True", reason));
    }
}

#[test]
fn a_release_that_no_longer_loads_is_an_integrity_failure() {
    let mut story = Story::updating("dns");
    story.scene.find(|load: &Load| {
        Ok(Payload::read(&BTreeSet::new(), |_| Ok(String::new()), &load.image, DEFAULT_PROFILE).map(Arc::new))
    });
    assert_eq!(condition(&story.plan().1, "Failing"), ("True", "UpdatePayloadIntegrity"));
}

#[test]
fn an_operator_without_versions_and_a_workload_that_is_down_are_named_so() {
    let nothing = OperatorStatus::default();
    let trouble = health::operator(&nothing, &nothing, Order::Install, false).unwrap();
    assert_eq!(trouble.reason, "ClusterOperatorNoVersions");

    let conditions = ["Available", "Progressing"].map(|kind| json!({"type": kind, "status": "False"}));
    let workload: Workload = serde_json::from_value(json!({"status": {"conditions": conditions}})).unwrap();
    assert_eq!(workload.trouble(&Role::Deployment).unwrap().reason, "WorkloadNotAvailable");
}

#[test]
fn a_graph_that_cannot_be_asked_for_says_what_is_lacking() {
    let odd_release = json!({"version": "nightly", "image": "localhost/r:nightly", "state": "Partial"});
    for (change, reason) in [
        (json!({"spec": {"upstream": "no address"}}), "InvalidURI"),
        (json!({"spec": {"clusterID": "mine"}}), "InvalidID"),
        (json!({"status": null}), "NoCurrentVersion"),
        (json!({"status": {"desired": odd_release, "history": [odd_release]}}), "InvalidCurrentVersion"),
    ] {
        let mut story = Story::updating("dns");
        story.scene.find(|_: &Load| Err(Refusal::unanswered("down")));
        story.scene.change(&story.key, &json!({"spec": {"channel": "stable-4.1"}}));
        story.scene.change(&story.key, &change);
        assert_eq!(condition(&story.plan().1, "RetrievedUpdates"), ("False", reason));
    }
}

#[test]
fn a_target_that_the_channel_lacks_is_recorded_as_a_risk() {
    let mut story = Story::updating("dns");
    story.scene.find(|_: &GraphQuery| Ok(Offer::default()));
    let update = json!({"image": "localhost/r:4.1.2", "force": true});
    story.scene.change(&story.key, &json!({"spec": {"channel": "stable-4.1", "desiredUpdate": update}}));
    let risks = story.plan().1["history"][0]["acceptedRisks"].to_string();
    assert!(risks.contains("UnknownUpdate"), "{risks}");
}

#[test]
fn a_hosted_control_plane_asks_about_its_own_cluster() {
    let rules = json!([{"type": "PromQL", "promql": {"promql": r#"up{_id=""}"#}}]);
    let graph = json!({
        "nodes": [{"version": "4.1.1", "payload": "a"}, {"version": "4.1.2", "payload": "b"}],
        "conditionalEdges": [{"edges": [{"from": "4.1.1", "to": "4.1.2"}], "risks": [{"name": "A", "matchingRules": rules}]}],
    });
    for (hosted, recommended) in [(false, "True"), (true, "False")] {
        let (mut story, graph) = (Story::updating("dns"), graph.to_string());
        story.settings.hosted = hosted;
        story.scene.change(&story.key, &json!({"spec": {"channel": "stable-4.1"}}));
        story
            .scene
            .find(move |query: &GraphQuery| Ok(Offer::read(graph.as_bytes(), &query.version).unwrap()));
        story.scene.find(|query: &PromQlQuery| Ok(query.query.contains(r#"_id="00000000-"#)));
        assert_eq!(condition(&story.plan().1["conditionalUpdates"][0], "Recommended").0, recommended);
    }
}
