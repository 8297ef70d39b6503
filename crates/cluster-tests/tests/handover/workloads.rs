//! One workload of each kind, with text that encoders disagree about.

use evenkeel_harness::*;

/// Also the number of nodes, and so of the DaemonSet's pods.
pub const REPLICAS: usize = 3;
pub const ROLLING: [(&str, &str); 3] =
    [("deployments", "web"), ("statefulsets", "db"), ("daemonsets", "agent")];

const AWKWARD: &str = "a < b && c > d, größe 日本 \u{2028} \"\\ 🙂";
/// New pods stay unready until the test sets this condition on them.
const GATE: &str = "example.com/go";

fn template(app: &str) -> Value {
    let container = json!({
        "name": "app", "image": image(1), "args": [AWKWARD], "env": [{"name": "TEXT", "value": AWKWARD}],
        "resources": {"requests": {"cpu": "0.01", "memory": "1024Ki"}},
    });
    merged(
        pod_template(app),
        json!({"metadata": {"annotations": {"note": AWKWARD}}, "spec": {"containers": [container]}}),
    )
}

pub fn job(name: &str, simulate: &str) -> Value {
    let batch = json!({"metadata": {"annotations": {"evenkeel.dev/simulate": simulate}}, "spec": {"restartPolicy": "Never"}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": merged(template(name), batch)}})
}

pub fn create(ns: &Api) {
    let workload = |name: &str, extra: Value| {
        merged(merged(deployment(name, REPLICAS), json!({"spec": {"template": template(name)}})), extra)
    };
    let claim = json!({
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    ns.create(workload("web", json!({})));
    ns.create(workload(
        "db",
        json!({"kind": "StatefulSet", "spec": {"serviceName": "db", "volumeClaimTemplates": [claim]}}),
    ));
    ns.create(workload("agent", json!({"kind": "DaemonSet", "spec": {"replicas": null}})));
    ns.create(job("done", "succeed"));
    ns.create(job("running", "run"));
    ns.create(service("web"));
    ns.create(merged(service("db"), json!({"spec": {"clusterIP": "None"}})));
    ns.create(service("nobody"));
}

fn is_settled(workload: &Value) -> bool {
    let status = &workload["status"];
    let counts = match workload["kind"].as_str() {
        Some("DaemonSet") => ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
        _ => ["replicas", "updatedReplicas", "availableReplicas"],
    };
    status["observedGeneration"] == workload["metadata"]["generation"]
        && status["currentRevision"] == status["updateRevision"]
        && counts.iter().all(|count| status[count] == REPLICAS)
}

pub fn wait_until_settled(ns: &Api) {
    ROLLING.iter().for_each(|(resource, name)| drop(ns.wait_for(resource, name, is_settled)));
    ns.wait_for_condition("jobs", "done", "Complete", "True");
    ns.wait_for("jobs", "running", |job| job["status"]["ready"] == 1);
    ns.wait_for_count("pods", "", ROLLING.len() * REPLICAS + 2);
}

fn change_templates(ns: &Api, version: u32, template: Value) {
    let labelled = json!({"metadata": {"labels": {"version": version.to_string()}}});
    let patch = json!({"spec": {"template": merged(template, labelled)}});
    ROLLING.iter().for_each(|(resource, name)| drop(ns.patch(resource, name, patch.clone())));
}

/// Returns as soon as the first new pod exists, while the manager is busy with the others.
pub fn start_rollout(ns: &Api, version: u32) {
    change_templates(
        ns,
        version,
        json!({"metadata": {"annotations": {"evenkeel.dev/simulate": "start=1s"}}}),
    );
    ns.wait_for_list("pods", &format!("version={version}"), |pods| !pods.is_empty());
}

/// Returns once each workload has a running pod of this version, which holds its rollout up.
pub fn start_gated_rollout(ns: &Api, version: u32) {
    change_templates(ns, version, json!({"spec": {"readinessGates": [{"conditionType": GATE}]}}));
    ns.wait_for_list("pods", &format!("version={version}"), |pods| {
        pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count() == ROLLING.len()
    });
}

pub fn finish_gated_rollout(ns: &Api) {
    let open = json!({"status": {"conditions": [{"type": GATE, "status": "True"}]}}).to_string();
    eventually("the rollouts to finish", || {
        for pod in ns.list("pods", "version").iter().filter(|pod| condition(pod, GATE).is_null()) {
            let path = ns.path("pods", &format!("{}/status", name_of(pod)));
            ns.request_raw(
                "PATCH",
                &path,
                &[("content-type", "application/strategic-merge-patch+json")],
                open.as_bytes(),
            );
        }
        ROLLING.iter().all(|(resource, name)| is_settled(&ns.get(resource, name)))
    });
    wait_until_settled(ns);
}
