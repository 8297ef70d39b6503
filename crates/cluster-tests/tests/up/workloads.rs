//! What a user does in a running sandbox.

use std::collections::BTreeSet;

use evenkeel_harness::*;
use evenkeel_sandbox::simulation::ANNOTATION;

use crate::user::User;

#[test]
fn workloads_run_on_simulated_nodes_and_volumes() {
    let user = User::new();
    let up = user.up(&[]);
    a_pod_costs_one_patch_and_one_delete(&user, &up.api);
    a_deployment_rolls_out(&user, &up.api);
    the_annotation_chooses_how_a_pod_behaves(&up.api);
    a_job_with_a_claim_finishes(&up.api);
    a_node_fails_and_recovers(&up.api);
    assert!(!up.printed().contains("forbidden"), "the stock roles must be enough");
}

fn annotation(behavior: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {ANNOTATION: behavior}}})
}

fn a_pod_costs_one_patch_and_one_delete(user: &User, api: &Api) {
    let init_containers = json!([{"name": "setup", "image": image(1)}]);
    api.apply(merged(pod("one"), json!({"spec": {"nodeName": "node-1", "initContainers": init_containers}})));
    api.wait_for_condition("pods", "one", "Ready", "True");
    api.delete("pods", "one");
    api.wait_until_gone("pods", "one");

    let requests = |verb: &str| -> u32 {
        let labels = ["apiserver_request_total{", r#"resource="pods""#, &format!(r#"verb="{verb}""#)];
        let metrics = user.kubectl(&["get", "--raw=/metrics"]).success();
        let lines = metrics.lines().filter(|line| labels.iter().all(|label| line.contains(label)));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok()).sum()
    };
    // One of the deletes is ours.
    eventually_eq(|| ["PATCH", "PUT", "DELETE"].map(requests), [1, 0, 2]);
}

fn a_deployment_rolls_out(user: &User, api: &Api) {
    let kubectl = |arguments: &[&str]| user.kubectl(arguments).success();
    kubectl(&["create", "deployment", "web", "--replicas=6", "--image", &image(1)]);
    kubectl(&["rollout", "status", "deployment/web"]);
    kubectl(&["set", "image", "deployment/web", &format!("*={}", image(2))]);
    assert!(kubectl(&["rollout", "status", "deployment/web"]).contains("successfully rolled out"));

    let pods = api.wait_for_count("pods", "app=web", 6);
    assert!(pods.iter().all(|pod| pod["status"]["containerStatuses"][0]["image"] == image(2)));
    let addresses: BTreeSet<_> =
        pods.iter().filter_map(|pod| pod["status"]["podIPs"][0]["ip"].as_str()).collect();
    assert_eq!(addresses.len(), 6);
    kubectl(&["delete", "deployment/web", "--cascade=foreground"]);
    assert!(api.list("pods", "app=web").is_empty());
}

fn the_annotation_chooses_how_a_pod_behaves(api: &Api) {
    let (waiting, ended) = ("/containerStatuses/0/state/waiting", "/containerStatuses/0/state/terminated");
    let cases = [
        ("fail code=3", "Never", format!("{ended}/exitCode"), json!(3)),
        ("succeed after=2s", "Never", "/phase".into(), json!("Succeeded")),
        ("start=2s", "Always", "/phase".into(), json!("Running")),
        ("hang", "Always", format!("{waiting}/reason"), json!("ContainerCreating")),
        ("unready", "Always", "/containerStatuses/0/ready".into(), json!(false)),
        ("crash-loop", "Always", format!("{waiting}/reason"), json!("CrashLoopBackOff")),
        ("image-pull-error", "Always", format!("{waiting}/reason"), json!("ImagePullBackOff")),
        ("reject", "Always", "/reason".into(), json!("OutOfcpu")),
        ("explode", "Always", format!("{waiting}/reason"), json!("CreateContainerConfigError")),
    ];
    let name = |behavior: &str| behavior.replace([' ', '='], "-");
    for (behavior, policy, ..) in &cases {
        let pod = merged(pod(&name(behavior)), json!({"spec": {"restartPolicy": policy}}));
        api.apply(merged(pod, annotation(Some(behavior))));
    }
    for (behavior, _, field, value) in &cases {
        api.wait_for("pods", &name(behavior), |pod| pod["status"].pointer(field) == Some(value));
    }
    api.wait_for_event("explode", "InvalidSimulation");

    api.patch("pods", "hang", annotation(Some("run stop=1h")));
    let running = api.wait_for_condition("pods", "hang", "Ready", "True");
    assert_eq!(condition(&running, "Ready")["reason"], Value::Null);
    api.request("DELETE", &api.path("pods", "hang"), json!({"gracePeriodSeconds": 600})).success();
    consistently(secs(2), "the pod terminates slowly", || api.find("pods", "hang").is_some());
    api.patch("pods", "hang", annotation(None));
    api.wait_until_gone("pods", "hang");
}

fn a_job_with_a_claim_finishes(api: &Api) {
    api.apply(json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}},
    }));
    let claim = api.wait_for("pvc", "data", |claim| claim["status"]["phase"] == "Bound");
    assert_eq!(claim["status"]["capacity"]["storage"], "2Gi");

    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let template =
        merged(pod_template("job"), json!({"spec": {"restartPolicy": "Never", "volumes": volumes}}));
    api.apply(json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"},
        "spec": {"template": merged(template, annotation(Some("run")))},
    }));
    api.wait_for_list("volumeattachments", "", |all| all.iter().any(|one| one["status"]["attached"] == true));
    api.patch("pods", name_of(&api.wait_for_count("pods", "app=job", 1)[0]), annotation(None));
    api.wait_for_condition("jobs", "job", "Complete", "True");

    api.delete_with("jobs", "job", Propagation::Background);
    api.delete("pvc", "data");
    api.wait_for_count("persistentvolumes", "", 0);
}

fn a_node_fails_and_recovers(api: &Api) {
    for (health, ready) in [(Some("not-ready"), "False"), (None, "True")] {
        api.patch("nodes", "node-2", annotation(health));
        api.wait_for_condition("nodes", "node-2", "Ready", ready);
    }
    let leases = api.within("kube-node-lease");
    let renewed = leases.get("leases", "node-2")["spec"]["renewTime"].clone();
    leases.wait_for("leases", "node-2", |lease| lease["spec"]["renewTime"] != renewed);
}
