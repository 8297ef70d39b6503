use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use super::*;

fn token_secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": name, "annotations": {"kubernetes.io/service-account.name": "default"}},
        "stringData": {"mine": "hunter2-hunter2"}})
}

fn every_kind(ns: &Namespace) {
    ns.apply(object(
        "v1",
        "ResourceQuota",
        "roomy",
        json!({"hard": {"pods": "100", "count/deployments.apps": "9", "requests.storage": "1Ti"}}),
    ));
    ns.wait_for("resourcequotas", "roomy", |quota| quota["status"]["used"]["pods"].is_string());
    ns.apply(deployment("web", 3));
    ns.apply(service("web"));
    ns.apply(merged(service("db"), json!({"spec": {"clusterIP": "None"}})));
    ns.apply(service("nobody"));
    ns.apply(merged(service("manual"), json!({"spec": {"selector": null}})));
    ns.apply(json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "manual"},
        "subsets": [{"addresses": [{"ip": "10.200.0.1"}], "ports": [{"port": 80}]}]}));
    ns.apply(budget("web", 1));
    ns.apply(autoscaler("web"));
    ns.apply(simulated("ReplicaSet", "plain", 2, "run"));
    ns.apply(simulated("Deployment", "stuck", 2, "image-pull-error"));
    ns.apply(object(
        "v1",
        "ReplicationController",
        "old",
        json!({"replicas": 1, "template": pod_template("old")}),
    ));
    let volumes =
        json!({"spec": {"serviceName": "db", "volumeClaimTemplates": [claim("data", "simulated")]}});
    ns.apply(merged(simulated("StatefulSet", "db", 2, "run"), volumes));
    ns.apply(merged(simulated("DaemonSet", "agent", 0, "run"), json!({"spec": {"replicas": null}})));
    ns.apply(object("batch/v1", "Job", "done", job_spec("done", "succeed")));
    ns.apply(object("batch/v1", "Job", "running", job_spec("running", "run")));
    let yearly = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job_spec("leap", "succeed")}});
    ns.apply(object("batch/v1", "CronJob", "leap", yearly));
    ns.apply(claim("unbound", "no-such-class"));
    ns.apply(token_secret("token"));
    rarer_kinds(ns);
    ns.wait_for_rollout("web");
    ns.kubectl(&["set", "image", "deploy/web", &format!("app={}", image(2))]);
    ns.wait_for_rollout("web");
    ns.wait_for("statefulsets", "db", |set| set["status"]["readyReplicas"] == 2);
    ns.wait_for_condition("jobs", "done", "Complete", "True");
    ns.wait_for("hpa", "web", |it| it["status"]["conditions"].is_array());
}

fn rarer_kinds(ns: &Namespace) {
    let mut spec = json!({"volumes": [{"name": "scratch",
        "ephemeral": {"volumeClaimTemplate": {"spec": claim("scratch", "simulated")["spec"]}}}]});
    if ns.cluster().minor_version() >= 34 {
        let device =
            json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpus"}}]}});
        ns.apply(object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", json!({"spec": device})));
        spec["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
        ns.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttributesClass",
            "metadata": {"name": "fast"}, "driverName": "example.com", "parameters": {"iops": "9"}}));
    }
    ns.apply(merged(pod("demanding"), json!({"spec": spec})));

    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "object.spec.replicas < 9"}]});
    ns.apply(object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "small", policy));

    let request = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate().unwrap());
    let request = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, request.unwrap().pem().unwrap());
    let signing = json!({"request": request, "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]});
    ns.apply(object("certificates.k8s.io/v1", "CertificateSigningRequest", "mine", signing));
    ns.kubectl(&["certificate", "approve", "mine"]);
    ns.wait_for("csr", "mine", |request| request["status"]["certificate"].is_string());

    ns.create(crd("Widget", "example.com"));
    ns.wait_for_condition("customresourcedefinitions", "widgets.example.com", "Established", "True");
    let owner =
        ns.create(json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "owner"}}));
    ns.create(merged(
        config_map("child"),
        json!({"metadata": {"ownerReferences": [owner_reference(&owner)]}}),
    ));
}

#[test]
fn beside_a_settled_upstream_nothing_is_pending_and_without_it_every_write_shows() {
    let cluster = Setup::new().start_without_manager();
    let upstream = cluster.manager(Manager::Upstream).start();
    let ns = cluster.namespace();
    let kubeconfig = read_only(&cluster, "shadow");
    let once = |more: &[&str]| run(evenkeel(&kubeconfig, &["shadow", "--systems=kube", "--once"]).args(more));
    every_kind(&ns);
    let outcome = |output: Output| (output.code, output.stdout);
    eventually_eq(|| outcome(once(&[])), (0, String::new()));

    upstream.stop();
    ns.patch("replicasets", "plain", json!({"spec": {"replicas": 4}}));
    ns.patch("deployments", "web", json!({"spec": {"replicas": 4}}));
    ns.apply(token_secret("second"));
    let key = cluster.control_plane().pki().service_account_key.display().to_string();
    let with_key = format!("--service-account-private-key-file={key}");
    let text = once(&[&with_key]);
    assert_eq!(text.code, 1, "{}", text.stderr);
    for expected in
        [&format!("create 2 x Pod {}/plain-*", ns.name()), "-   replicas: 3", "+   replicas: 4", "Secret"]
    {
        assert!(text.stdout.contains(expected), "no {expected:?} in\n{}", text.stdout);
    }
    let json = once(&[&with_key, "-o", "json"]).stdout;
    let writes: Vec<Value> = json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let secret = writes.iter().find(|write| write["kind"] == "Secret").unwrap();
    assert_eq!(
        (&secret["name"], &secret["after"]["data"]["token"]),
        (&json!("second"), &json!("(hidden, new)"))
    );
    // The second is how every token begins once it is in base64.
    for hidden in ["hunter2", "ZXlK", "aHVudGVy"] {
        assert!(!text.stdout.contains(hidden) && !json.contains(hidden), "{hidden} was printed");
    }

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command =
        evenkeel(&kubeconfig, &["shadow", "--grace=2s", "-o=json", "--metrics-address", &address]);
    let mut running = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
    let reported = lines.any(|line| line.unwrap().contains("plain-*"));
    let mut metrics = String::new();
    let mut socket = TcpStream::connect(&address).unwrap();
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut metrics).unwrap();
    running.kill().unwrap();
    running.wait().unwrap();
    assert!(reported);
    assert!(
        metrics.contains(r#"evenkeel_shadow_pending_writes{controller="replicaset-controller"} "#),
        "{metrics}"
    );
    assert!(
        metrics.contains(r#"evenkeel_shadow_pending_writes{controller="job-controller"} 0"#),
        "{metrics}"
    );

    let ours = cluster.requests_where(Request::is_from_evenkeel);
    assert!(!ours.is_empty());
    assert_eq!(ours.iter().filter(|request| request.is_write()).count(), 0);

    let nobody = cluster.control_plane().kubeconfig_for("nobody", &[]).unwrap();
    let refused = run(&mut evenkeel(&nobody, &["shadow", "--once"]));
    assert_eq!((refused.code, refused.stdout.as_str()), (2, ""));
    assert!(refused.stderr.contains("forbidden"), "{}", refused.stderr);
    assert_eq!(run(&mut evenkeel(&cluster.dir().join("absent"), &["shadow", "--once"])).code, 2);
    cluster.allow_refusals();
}
