//! The update graph, and the real `oc adm upgrade`.

use std::process::Command;

use evenkeel_harness::*;

use crate::stage::{CLUSTER, Stage};
use crate::{upstream_data, wait_until_said};

#[track_caller]
fn oc_adm_upgrade(arguments: &[&str]) -> Output {
    let mut command = Command::new(evenkeel_sandbox::openshift_client().unwrap());
    command
        .env_clear()
        .env("HOME", CLUSTER.dir())
        .env("KUBECONFIG", CLUSTER.control_plane().admin_kubeconfig());
    run(command.args(["adm", "upgrade"]).args(arguments))
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}"));
}

#[test]
fn oc_lists_starts_and_follows_an_update() {
    // Nobody should wait for their turn while this downloads.
    evenkeel_sandbox::openshift_client().unwrap();
    let stage = Stage::take("oc");
    let payloads = ["4.1.0", "4.1.1", "4.1.2", "4.1.3"].map(|version| stage.payload(version));
    let metadata = json!({"io.openshift.upgrades.graph.release.channels": "stable-4.1,fast-4.1"});
    let node = |it: &Payload| json!({"version": it.version, "payload": stage.publish(it).by_digest, "metadata": metadata});
    let risky = |from: &[&str], to, name, rule| {
        let risk = json!({"name": name, "url": "https://example.com/risk", "message": "It may hurt.", "matchingRules": [rule]});
        json!({"edges": from.iter().map(|from| json!({"from": from, "to": to})).collect::<Value>(), "risks": [risk]})
    };
    let nodes = payloads.each_ref().map(node);
    let graph = json!({"nodes": nodes, "edges": [[0, 1]], "conditionalEdges": [
        risky(&["4.1.0"], "4.1.2", "OnlyElsewhere", json!({"type": "PromQL", "promql": {"promql": "elsewhere"}})),
        risky(&["4.1.0", "4.1.1"], "4.1.3", "Everywhere", json!({"type": "Always"})),
    ]});
    stage.serve("/graph", graph.to_string());
    stage.serve(
        "/api/v1/query",
        json!({"data": {"resultType": "vector", "result": [{"value": [0, "0"]}]}}).to_string(),
    );
    let flags =
        [format!("--update-service={}/graph", stage.web.url), format!("--metrics-url={}", stage.web.url)];
    let _process = stage.install(&payloads[0], &flags.each_ref().map(String::as_str));
    let Output { stdout, stderr, .. } = oc_adm_upgrade(&[]);
    assert_says(&(stdout + &stderr), &["Cluster version is 4.1.0", "NoChannel"]);

    oc_adm_upgrade(&["channel", "stable-4.1"]).success();
    let version = stage
        .wait_for("clusterversions", "version", |it| items(&it["status"]["availableUpdates"]).len() == 2);
    let listed = oc_adm_upgrade(&["--include-not-recommended"]).success();
    let (recommended, others) = listed.split_once("Updates with known issues").unwrap();
    assert_says(
        recommended,
        &[
            "available channels: fast-4.1, stable-4.1",
            "4.1.1",
            "4.1.2",
            nodes[1]["payload"].as_str().unwrap(),
        ],
    );
    assert_says(others, &["4.1.3", "Everywhere", "It may hurt."]);
    let asked = stage.web.visits().into_iter().find(|visit| visit.path.starts_with("/graph")).unwrap().path;
    assert_says(
        &asked,
        &["arch=", "channel=stable-4.1", "version=4.1.0", version["spec"]["clusterID"].as_str().unwrap()],
    );
    assert_ne!(oc_adm_upgrade(&["--to=4.1.3"]).code, 0);

    let ladder = Ladder::record(&stage, &payloads[1]);
    stage.operators.hold("oc-c");
    oc_adm_upgrade(&["--to=4.1.1"]).success();
    wait_until_said(&stage, "Progressing", "True", "waiting on oc-c");
    assert_says(
        &oc_adm_upgrade(&[]).success(),
        &["An upgrade is in progress", "Working towards 4.1.1", "waiting on oc-c"],
    );
    stage.operators.free("oc-c");
    ladder.assert_climbed(&payloads[1]);
    assert_says(&oc_adm_upgrade(&[]).success(), &["Cluster version is 4.1.1"]);

    stage.wait_for("clusterversions", "version", |it| items(&it["status"]["conditionalUpdates"]).len() == 1);
    oc_adm_upgrade(&["--to=4.1.3", "--allow-not-recommended"]).success();
    let history = stage.wait_for_release("4.1.3")["status"]["history"].clone();
    assert_says(history[0]["acceptedRisks"].as_str().unwrap(), &["Everywhere"]);
    assert_eq!([&history[1]["verified"], &history[1]["acceptedRisks"]], [&json!(true), &Value::Null]);
}

#[test]
fn a_graphs_faults_have_their_reasons_and_auto_update_follows_a_good_one() {
    let stage = Stage::take("graphs");
    let payloads = ["4.1.0", "4.1.1", "4.1.2"].map(|version| stage.payload(version));
    let _process = stage.install(&payloads[0], &["--update-service=", "--enable-auto-update"]);
    let nodes =
        payloads.each_ref().map(|it| json!({"version": it.version, "payload": stage.publish(it).by_digest}));
    stage.serve("/garbled", "<html>");
    stage.serve("/empty", r#"{"nodes": [], "edges": []}"#);
    stage.serve("/good", json!({"nodes": nodes, "edges": [[0, 1], [1, 2]]}).to_string());
    // Every spec with a channel names its upstream, so the default one is never asked.
    let ask = |path: &str| {
        stage.change_spec(json!({"channel": "stable-4.1", "upstream": format!("{}{path}", stage.web.url)}))
    };
    for (upstream, reason) in
        [("http://127.0.0.1:1/", "RemoteFailed"), ("ftp://127.0.0.1:1/", "InvalidRequest")]
    {
        stage.change_spec(json!({"channel": "stable-4.1", "upstream": upstream}));
        stage.wait_for("clusterversions", "version", |it| {
            condition(it, "RetrievedUpdates")["reason"] == reason
        });
    }
    for (path, reason) in
        [("/absent", "ResponseFailed"), ("/garbled", "ResponseInvalid"), ("/empty", "VersionNotFound")]
    {
        ask(path);
        stage.wait_for("clusterversions", "version", |it| {
            condition(it, "RetrievedUpdates")["reason"] == reason
        });
    }
    wait_until_said(&stage, "RetrievedUpdates", "False", "Try another: fast-4.1");
    ask("/good");
    assert_eq!(items(&stage.wait_for_release("4.1.2")["status"]["history"]).len(), 3);
}

#[test]
#[cfg_attr(not(upstream_data), ignore = "needs ../shared/upstream")]
fn a_real_graph_is_offered_edge_for_edge() {
    let stage = Stage::take("real-graph");
    let text = std::fs::read_to_string(upstream_data("cincinnati/graphs/stable-4.7_amd64_v1.json")).unwrap();
    let mut graph: Value = serde_json::from_str(&text).unwrap();
    for node in graph["nodes"].as_array_mut().unwrap() {
        node["payload"] = image(node["version"].as_str().unwrap()).into();
    }
    let risky: Vec<_> =
        items(&graph["conditionalEdges"]).iter().flat_map(|group| items(&group["edges"])).collect();
    let from = risky[0]["from"].as_str().unwrap();
    stage.serve("/graph", graph.to_string());
    let _process =
        stage.install(&stage.payload(from), &[&format!("--update-service={}/graph", stage.web.url)]);
    stage.change_spec(json!({"channel": "stable-4.7"}));
    let status =
        stage.wait_for_condition("clusterversions", "version", "RetrievedUpdates", "True")["status"].clone();

    let set = |versions: Vec<&Value>| {
        versions.into_iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>()
    };
    let version_at = |index: &Value| &graph["nodes"][index.as_u64().unwrap() as usize]["version"];
    let plain = items(&graph["edges"]).iter().filter(|edge| version_at(&edge[0]) == from);
    let plain = set(plain.map(|edge| version_at(&edge[1])).collect());
    let conditional = set(risky.iter().filter(|edge| edge["from"] == from).map(|edge| &edge["to"]).collect());
    assert!(plain.len() > 1);
    assert_eq!(
        set(items(&status["availableUpdates"]).iter().map(|it| &it["version"]).collect()),
        &plain - &conditional
    );
    assert_eq!(
        set(items(&status["conditionalUpdates"]).iter().map(|it| &it["release"]["version"]).collect()),
        conditional
    );
}
