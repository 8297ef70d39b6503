//! `release`, `cluster-version` and `up`.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use evenkeel_harness::*;
use evenkeel_sandbox::ChildProcess;

use crate::stage::{CLUSTER, REGISTRY, Stage};
use crate::{annotated, wait_until_said};

fn evenkeel(arguments: &[&str]) -> Output {
    run(Command::new(evenkeel_program()).args(arguments))
}

fn manifest(data: &str) -> String {
    let metadata = format!(
        "metadata:\n  name: a\n  namespace: default\n  annotations: {{{}: \"true\"}}",
        Payload::INCLUDE
    );
    format!("apiVersion: v1\nkind: ConfigMap\n{metadata}\n{data}\n")
}

#[test]
fn check_names_faults_by_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let check = |payload: Payload| evenkeel(&["release", "check", &payload.write(folder.path())]);
    let sound = Payload::small("a", "4.1.0");
    assert!(
        check(sound.clone())
            .success()
            .contains("10 manifests, 10 of them for this profile. Errors: 0. Warnings: 0.")
    );

    let twice = format!("{}---\n{}", manifest(""), manifest(""));
    let untidy = format!("\u{feff}# a comment\n---\n{}\t- b\n", manifest("data:")).replace('\n', "\r\n");
    for (file, text, fault) in [
        (
            "release-manifests/0000_10_a_.yaml",
            &*twice,
            "release-manifests/0000_10_a_.yaml:9: error: ConfigMap default/a",
        ),
        ("release-manifests/0000_10_a_.yaml", &untidy, "release-manifests/0000_10_a_.yaml:10: error"),
        ("manifests/a.yaml", "a: 1\nb: {{ .Typo }}", "manifests/a.yaml:2: error"),
    ] {
        let output = check(sound.clone().file(file, text));
        assert!(output.code == 1 && output.stdout.contains(fault), "{output:?}");
    }
    assert!(
        evenkeel(&["release", "check", "no-such-folder"])
            .only_error()
            .contains("neither a folder nor an image")
    );
}

#[test]
fn diff_shows_what_changes_and_not_how_it_is_spelt() {
    let folder = tempfile::tempdir().unwrap();
    let diff = |old: Payload, new: Payload| {
        let login = folder.path().join("login.json");
        fs::write(&login, REGISTRY.pull_secret()).unwrap();
        let (old, new) = (old.write(&folder.path().join("old")), new.push(&REGISTRY).by_digest);
        evenkeel(&["release", "diff", &old, &new, "-a", login.to_str().unwrap()]).success()
    };
    let with = |text| Payload::new("4.1.0").file("release-manifests/0000_10_a_.yaml", text);
    let untidy =
        format!("\u{feff}# a comment\n---\n---\n{}---\n", manifest("data: {a: &same x, b: *same} # why"));
    let clean = with(manifest("data: {a: x, b: x}"));
    assert_eq!(diff(clean.clone(), with(untidy.replace('\n', "\r\n"))), "4.1.0 to 4.1.0: 0 objects differ\n");

    let secret = |password| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "a"}, "stringData": {"p": password}});
    let deletion = annotated(bare_namespace("gone"), "release.openshift.io/delete", "true");
    let old = clean.with(20, "s", secret("before")).with(30, "n", bare_namespace("left"));
    let new = with(manifest("data: {a: x, b: z}")).with(20, "s", secret("latter")).with(40, "n", deletion);
    let shown = diff(old, new);
    for line in [
        "10 ConfigMap default/a: changed",
        "+   b: z",
        "20 Secret a/s: changed",
        "left: left behind",
        "gone: deleted",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    assert!(!shown.contains("bGF0dGVy") && !shown.contains("latter"), "{shown}");
}

#[test]
fn render_fills_in_the_templates_that_a_bootstrap_node_needs() {
    let folder = tempfile::tempdir().unwrap();
    let template = manifest("data: {image: '{{.ReleaseImage}}', app: '{{index .Images \"app\"}}'}");
    let payload = Payload::small("a", "4.1.0")
        .file("manifests/0000_00_a_.yaml", &template)
        .file("bootstrap/b.yaml", &template);
    let payload = payload.file("manifests/0000_00_other_.yaml", template.replace("self-managed", "other"));
    let deletion =
        template.replace("annotations: {", "annotations: {release.openshift.io/delete: \"true\", ");
    let payload = payload.file("manifests/0000_00_deleted_.yaml", deletion);
    let (root, output) = (payload.write(&folder.path().join("in")), folder.path().join("out"));
    let command = || {
        let mut command = Command::new(evenkeel_program());
        command.env("PAYLOAD_OVERRIDE", &root).arg("cluster-version");
        command
    };
    run(command().args(["render", "--release-image=localhost/release:1", "--output-dir"]).arg(&output))
        .success();
    for file in ["manifests/0000_00_a_.yaml", "bootstrap/b.yaml"] {
        let rendered: Value = serde_json::from_slice(&fs::read(output.join(file)).unwrap()).unwrap();
        assert_eq!(rendered["data"], json!({"image": "localhost/release:1", "app": image("4.1.0")}));
    }
    assert_eq!(fs::read_dir(output.join("manifests")).unwrap().count(), 1);
    assert_eq!(run(command().args(["image", "app"])).success(), image("4.1.0"));
}

#[test]
fn start_takes_upstreams_command_line_and_serves_its_metrics() {
    let stage = Stage::take("start");
    let (pki, root) =
        (CLUSTER.control_plane().pki(), stage.payload("4.1.0").write(&CLUSTER.dir().join("start")));
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    let release = format!("{}/release:local", REGISTRY.host());
    let command = CLUSTER.version_command(&["cluster-version", "start"]).flags([
        format!("--release-image={release}"),
        format!("--payload-dir={root}"),
        format!("--listen={address}"),
        format!("--serving-cert-file={}", pki.serving_cert.display()),
        format!("--serving-key-file={}", pki.serving_key.display()),
    ]);
    let process = command
        .flags(["--tls-curve-preferences=29,23"])
        .flags(["--enable-auto-update=false", "--v=2", "--always-enable-capabilities=Ingress"])
        .start();
    // The installer makes this, as it does for upstream's operator.
    let spec = json!({"clusterID": "00000000-0000-4000-8000-000000000000", "capabilities": {"baselineCapabilitySet": "None"}});
    let spec = merged(spec, json!({"upstream": "http://me:hunter2@127.0.0.1:1/graph?key=hunter2"}));
    stage.create(json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "metadata": {"name": "version"}, "spec": spec}));
    stage.wait_for_release("4.1.0");
    Operators::report(&stage, "start-a", "4.1.0", Some("the disk is full"));
    assert_eq!(
        wait_until_said(&stage, "Failing", "True", "the disk is full")["reason"],
        "ClusterOperatorDegraded"
    );

    stage.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "scraper"}}));
    let kubectl = |line: &str| CLUSTER.try_kubectl(&line.split(' ').collect::<Vec<_>>()).success();
    kubectl(
        "create clusterrolebinding scraper --clusterrole=system:monitoring --serviceaccount=start:scraper",
    );
    let token = kubectl("create token scraper --namespace=start");
    let scrape = |options: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--noproxy", "*", "--cacert"]).arg(&pki.ca_cert).args(options);
        run(curl.arg(format!("https://{address}/metrics"))).stdout
    };
    let expected = [
        format!(r#"cluster_version{{from_version="4.1.0",image="{release}",type="current",version="4.1.0"}} 1767225600"#),
        r#"type="failure""#.into(),
        r#"cluster_version_payload{type="applied",version="4.1.0"} 10"#.into(),
        r#"cluster_version_capability{name="Ingress"} 1"#.into(),
        r#"cluster_version_capability{name="Console"} 0"#.into(),
        r#"cluster_operator_up{name="start-b",reason="",version="4.1.0"} 1"#.into(),
        r#"cluster_operator_conditions{condition="Degraded",name="start-a",reason=""} 1"#.into(),
        r#"cluster_operator_conditions{condition="Failing",name="version",reason="ClusterOperatorDegraded"} 1"#.into(),
        "cluster_version_operator_update_retrieval_timestamp_seconds".into(),
        "cluster_installer".into(),
        r#"cluster_operator_payload_errors{version="4.1.0"} 1"#.into(),
    ];
    let missing = || {
        let metrics = scrape(&["--oauth2-bearer", token.trim()]);
        expected.iter().filter(|line| !metrics.contains(*line)).collect::<Vec<_>>()
    };
    eventually_eq(missing, [""; 0]);
    let metrics = scrape(&["--oauth2-bearer", token.trim()]);
    assert!(
        metrics.contains("cluster_version_available_updates") && !metrics.contains("hunter2"),
        "{metrics}"
    );
    assert!(!scrape(&[]).contains("cluster_version"), "a stranger may not read them");
    assert_eq!(process.stop(), 0);
}

#[test]
fn up_installs_a_folder_and_updates_when_it_holds_a_newer_release() {
    let folder = tempfile::tempdir().unwrap();
    let sandbox = folder.path().join("sandbox");
    for version in ["4.1.0", "4.1.1"] {
        let release = Payload::small("app", version).write(&folder.path().join("release"));
        let mut command = Command::new(evenkeel_program());
        command.args(["up", "--systems=kube,version", "--release", &release, "--dir"]).arg(&sandbox);
        command.arg("--").args(loopback_flags());
        let terminal = folder.path().join(version);
        let up = ChildProcess::spawn("up", command, &terminal).unwrap();
        let printed = || fs::read_to_string(&terminal).unwrap();
        with_patience(secs(180), || {
            eventually("up", || up.exit_status().is_some() || printed().contains("Ctrl-C"))
        });
        assert_eq!(up.exit_status(), None, "{}", printed());
        let api = Api::connect(sandbox.join("kubeconfig")).within("app");
        api.wait_for("clusterversions", "version", |it| it["status"]["desired"]["version"] == version);
        for operator in ["app-a", "app-b", "app-c"] {
            api.wait_for("deployments", operator, |it| {
                it["spec"].to_string().contains(version) && is_rolled_out(it)
            });
            Operators::report(&api, operator, version, None);
        }
        api.wait_for_release(version);
        up.stop();
    }
}
