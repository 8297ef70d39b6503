//! Upstream runs the cluster in these tests, so `why` has only stored objects to go by.

use super::*;

static UPSTREAM: Setup = Setup::new().flags(&["--horizontal-pod-autoscaler-sync-period=1s"]);

fn stage() -> Namespace<'static> {
    UPSTREAM.shared(Manager::Upstream).namespace()
}

fn why(ns: &Namespace, arguments: &[&str]) -> String {
    ns.cluster().evenkeel(&[&["why", "-n", ns.name()], arguments].concat()).success()
}

/// Waits until the explanation has all of `phrases`, and checks that it ends with what to do.
#[track_caller]
fn explains(ns: &Namespace, object: &str, phrases: &[&str]) {
    let lacking = || {
        let text = why(ns, &[object]);
        let complete = phrases.iter().chain(&["What to do"]).all(|phrase| text.contains(phrase));
        (!complete).then_some(text)
    };
    eventually_eq(lacking, None);
    println!("{}", why(ns, &[object]));
}

#[test]
fn a_healthy_object_is_called_so_however_it_is_named() {
    let ns = stage();
    ns.apply(deployment("web", 2));
    ns.apply(config_map("plain"));
    ns.wait_for_rollout("web");
    for name in [
        &["deploy/web"][..],
        &["Deployment/web"],
        &["deployments.apps/web"],
        &["deployment", "web"],
        &["cm/plain"],
    ] {
        assert!(why(&ns, name).contains("is healthy"), "{name:?}");
    }
    assert_eq!(
        serde_json::from_str::<Value>(&why(&ns, &["deploy/web", "-o", "json"])).unwrap()["state"],
        "healthy"
    );
    assert!(why(&ns, &[]).starts_with("Nothing is stuck"));
    for (name, message) in [("deploy/nope", "does not exist"), ("nope/web", "no kind"), ("web", "KIND/NAME")]
    {
        let output = ns.cluster().evenkeel(&["why", "-n", ns.name(), name]);
        assert!(output.code != 0 && output.stderr.contains(message), "{}", output.stderr);
    }
}

#[test]
fn quota_is_named_with_its_shortfall_and_groups_all_that_it_holds_up() {
    let ns = stage();
    ns.apply(object("v1", "ResourceQuota", "tight", json!({"hard": {"pods": "1"}})));
    ns.wait_for("resourcequotas", "tight", |quota| quota["status"]["used"]["pods"] == "0");
    ns.apply(deployment("web", 3));
    explains(&ns, "deploy/web", &["ReplicaSet", "quota tight", "pods is short by"]);
    ns.apply(simulated("StatefulSet", "db", 1, "run"));
    explains(&ns, "sts/db", &["quota tight"]);
    let groups: Value = serde_json::from_str(&why(&ns, &["-o", "json"])).unwrap();
    let group = items(&groups).iter().find(|group| group["reason"] == "QuotaExceeded").unwrap();
    let kinds: Vec<_> = items(&group["stuck"]).iter().map(|it| it["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["Deployment", "StatefulSet", "ReplicaSet"]);
    assert!(ns.cluster().evenkeel(&["why", "-A"]).success().contains(&format!("{}/tight", ns.name())));
}

#[test]
fn refused_pods() {
    let ns = stage();
    ns.apply(merged(
        deployment("lost", 1),
        json!({"spec": {"template": {"spec": {"serviceAccountName": "ghost"}}}}),
    ));
    explains(&ns, "deploy/lost", &["ServiceAccount ghost does not exist"]);
    ns.patch(
        "namespaces",
        ns.name(),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    eventually("admission sees the label", || {
        ns.request("POST", &format!("{}?dryRun=All", ns.path("pods", "").trim_end_matches('/')), pod("x"))
            .code
            == 403
    });
    ns.apply(deployment("lax", 1));
    explains(&ns, "deploy/lax", &["violates PodSecurity"]);
}

#[test]
fn pods_that_do_not_run() {
    let ns = stage();
    ns.apply(merged(
        deployment("picky", 2),
        json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "gold"}}}}}),
    ));
    for simulation in ["image-pull-error", "crash-loop", "unready"] {
        ns.apply(simulated("Deployment", simulation, 2, simulation));
    }
    ns.apply(service("unready"));
    ns.apply(budget("unready", 1));
    explains(&ns, "deploy/picky", &["Unschedulable", "node affinity/selector"]);
    explains(&ns, "deploy/image-pull-error", &["pull", &image(1)]);
    explains(&ns, "deploy/crash-loop", &["Crash"]);
    explains(&ns, "deploy/unready", &["probe"]);
    explains(&ns, "svc/unready", &["Pod", "probe"]);
    explains(&ns, "pdb/unready", &["Pod", "probe"]);
}

#[test]
fn a_paused_rollout() {
    let ns = stage();
    ns.apply(deployment("web", 1));
    ns.wait_for_rollout("web");
    ns.kubectl(&["rollout", "pause", "deploy/web"]);
    ns.kubectl(&["set", "image", "deploy/web", &format!("app={}", image(2))]);
    explains(&ns, "deploy/web", &["paused", "rollout resume"]);
}

#[test]
fn things_that_will_not_delete() {
    let (ns, doomed) = (stage(), stage());
    doomed.apply(merged(config_map("held"), json!({"metadata": {"finalizers": ["example.com/keep"]}})));
    ns.delete("namespaces", doomed.name());
    explains(&ns, &format!("ns/{}", doomed.name()), &["ConfigMap", "held", "example.com/keep"]);
    explains(&doomed, "cm/held", &["example.com/keep"]);
}

#[test]
fn storage_batch_services_and_autoscalers() {
    let ns = stage();
    let volumes = json!({"spec": {"volumeClaimTemplates": [claim("data", "no-such-class")]}});
    ns.apply(merged(simulated("StatefulSet", "db", 2, "run"), volumes));
    ns.apply(object("batch/v1", "Job", "work", job_spec("work", "image-pull-error")));
    let suspended = json!({"schedule": "* * * * *", "suspend": true, "jobTemplate": {"spec": job_spec("tick", "succeed")}});
    ns.apply(object("batch/v1", "CronJob", "tick", suspended));
    ns.apply(service("nobody"));
    ns.apply(autoscaler("absent"));
    explains(&ns, "sts/db", &["db-0", "no-such-class"]);
    explains(&ns, "pvc/data-db-0", &["no-such-class"]);
    explains(&ns, "job/work", &["pull"]);
    explains(&ns, "cj/tick", &["suspend"]);
    explains(&ns, "svc/nobody", &["app=nobody"]);
    explains(&ns, "hpa/absent", &["Deployment", "absent"]);
}

#[test]
fn a_namespaces_viewer_can_ask() {
    let ns = stage();
    ns.apply(simulated("Deployment", "web", 1, "image-pull-error"));
    ns.kubectl(&["create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer"]);
    let kubeconfig = ns.cluster().control_plane().kubeconfig_for("viewer", &[]).unwrap();
    eventually("the viewer is told the cause", || {
        run(&mut evenkeel(&kubeconfig, &["why", "deploy/web", "-n", ns.name()])).stdout.contains(&image(1))
    });
    ns.cluster().allow_refusals();
}
