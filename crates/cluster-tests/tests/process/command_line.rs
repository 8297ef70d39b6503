use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_harness::*;
use evenkeel_sandbox::Binaries;

use crate::{CLUSTER, Port, assert_managed, bind_role, report_skipped, take_turn};

const TRACE: &str = "../../../shared/traces/kube-controller-manager.log";

/// As `kubeadm init phase control-plane controller-manager` 1.34.3 writes it, given a pod subnet.
const KUBEADM: &str = "--allocate-node-cidrs=true --authentication-kubeconfig=/ --authorization-kubeconfig=/
    --bind-address=127.0.0.1 --client-ca-file=/ --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes
    --cluster-signing-cert-file=/ --cluster-signing-key-file=/ --controllers=*,bootstrapsigner,tokencleaner
    --kubeconfig=/ --leader-elect=true --requestheader-client-ca-file=/ --root-ca-file=/
    --service-account-private-key-file=/ --service-cluster-ip-range=10.96.0.0/12
    --use-service-account-credentials=true";

fn symlink_in(folder: &Path) -> PathBuf {
    let link = folder.join("kube-controller-manager");
    std::os::unix::fs::symlink(evenkeel_program(), &link).unwrap();
    link
}

#[test]
fn every_flag_and_controller_of_upstream_is_known() {
    let folder = tempfile::tempdir().unwrap();
    let ours = symlink_in(folder.path());
    let located = Binaries::locate().unwrap().kube_controller_manager;
    let upstream = located.or_else(|| Binaries::download(Release::V1_34).unwrap().kube_controller_manager);
    let help = run(Command::new(upstream.unwrap()).arg("--help")).success();

    let hidden = [
        "--allow-untagged-cloud",
        "--node-sync-period=0s",
        "--openshift-config=x",
        "--unsupported-kube-api-over-localhost",
    ];
    let mut flags = hidden.map(String::from).to_vec();
    for line in help
        .lines()
        .map(|line| line.trim_start().trim_start_matches("-v, "))
        .filter(|it| it.starts_with("--"))
    {
        let declaration = line.split("  ").next().unwrap();
        let (name, kind) = declaration.split_once(' ').unwrap_or((declaration, ""));
        let default = line.rsplit_once("(default ").map(|(_, rest)| rest.trim_matches(['"', '[', ']', ')']));
        match (kind, default) {
            ("" | "version[=true]", _) => flags.extend([name.into(), format!("{name}=True")]),
            ("duration", None) => flags.extend([name.into(), "0s".into()]),
            ("int" | "int32" | "Level", None) => flags.extend([name.into(), "0".into()]),
            (_, default) => flags.extend([name.into(), default.unwrap_or_default().into()]),
        }
    }
    assert!(flags.len() > 250, "{flags:?}");
    assert!(
        run(Command::new(&ours).args(&flags).arg("-v=2")).success().contains("kube-controller-manager 1.34")
    );

    let our_help = run(Command::new(&ours).arg("--help")).success();
    let names = help.lines().find_map(|line| line.trim().strip_prefix("All controllers: ")).unwrap();
    names.split(", ").for_each(|name| assert!(our_help.contains(&format!(" {name}")), "{name}"));
}

fn assert_dashboards_work(port: Port, ns: &Namespace) {
    ns.wait_for("serviceaccounts", "default", |_| true);
    bind_role("system:monitoring", &format!("system:serviceaccount:{}:default", ns.name()));
    let token = ns.kubectl(&["create", "token", "default"]);
    let scrape = || port.get("/metrics", &["--oauth2-bearer", token.trim()]);
    eventually_eq(|| scrape().0, 200);
    let (_, metrics) = scrape();
    for start in [
        r#"workqueue_adds_total{name="root_ca_cert_publisher"}"#,
        r#"workqueue_depth{name="root_ca_cert_publisher"}"#,
        "workqueue_queue_duration_seconds_bucket{",
        "rest_client_request_duration_seconds_bucket{",
        r#"leader_election_master_status{name="kube-controller-manager"} 1"#,
        "garbagecollector_controller_resources_sync_error_total 0",
    ] {
        assert!(metrics.lines().any(|line| line.starts_with(start)), "{start} is not in\n{metrics}");
    }
}

/// Runs `line` through a symlink, with this cluster's files in place of its paths.
fn assert_runs(line: &str, check: impl FnOnce(&Namespace)) {
    let (_turn, port, folder) = (take_turn(), Port::free(), tempfile::tempdir().unwrap());
    let (plane, file) = (CLUSTER.control_plane(), |name| folder.path().join(name));
    let pki = plane.pki();
    let recycler = json!({"spec": {"volumes": [{"name": "vol"}], "restartPolicy": "Never"}});
    std::fs::write(file("recycler.yaml"), merged(pod("recycler"), recycler).to_string()).unwrap();
    std::fs::write(file("config.yaml"), json!({"serviceServingCert": {"certFile": pki.ca_cert}}).to_string())
        .unwrap();
    let flags = line.split_whitespace().map(|flag| {
        let flag = flag.trim_matches('\'');
        let Some((name, _)) = flag.split_once("=/") else { return flag.to_owned() };
        let path = match &name[2..] {
            "openshift-config" => file("config.yaml"),
            "tls-cert-file" => pki.serving_cert.clone(),
            "tls-private-key-file" => pki.serving_key.clone(),
            "requestheader-client-ca-file" => pki.front_proxy_ca_cert.clone(),
            "client-ca-file" | "root-ca-file" | "cluster-signing-cert-file" => pki.ca_cert.clone(),
            "cluster-signing-key-file" => pki.ca_key.clone(),
            "service-account-private-key-file" => pki.service_account_key.clone(),
            name if name.ends_with("kubeconfig") => plane.manager_kubeconfig().into(),
            name if name.starts_with("pv-recycler") => file("recycler.yaml"),
            _ => file("folder"),
        };
        format!("{name}={}", path.display())
    });
    // `Upstream` puts no subcommand before the flags.
    let command = CLUSTER.manager(Manager::Upstream).program(&symlink_in(folder.path()));
    let manager = command.flags(flags).flags(port.flags()).start();
    port.wait_until_healthy();
    let ns = assert_managed();
    let publisher = "system:serviceaccount:kube-system:root-ca-cert-publisher";
    eventually("a write under the controller's own account", || {
        ns.writes().iter().any(|it| it.user == publisher)
    });
    assert_dashboards_work(port, &ns);
    check(&ns);
    assert_eq!(manager.stop(), 0);
    let log = manager.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

#[test]
fn it_runs_with_kubeadms_command_line() {
    assert_runs(KUBEADM, |ns| {
        ns.assert_quiet();
        let since = jiff::Timestamp::now();
        let is_another_test_s = |it: &Request| it.namespace.starts_with("test") && it.namespace != ns.name();
        let is_ours = |it: &Request| it.received > since && it.is_from_manager() && !is_another_test_s(it);
        let writes = || CLUSTER.requests_where(|it| is_ours(it) && it.is_write());
        eventually("three renewals", || writes().len() >= 3);
        assert!(writes().iter().all(|write| write.is("update", "leases")), "{:#?}", writes());
        assert_eq!(ns.find("configmaps", "openshift-service-ca.crt"), None);
    });
}

#[test]
fn it_runs_with_openshifts_command_line() {
    let Ok(trace) = std::fs::read_to_string(TRACE) else { return report_skipped("../shared is absent") };
    let line = trace.lines().find_map(|line| line.strip_prefix("+ exec hyperkube kube-controller-manager "));
    // OpenShift's API server ships a role with the same rules for this account.
    bind_role(
        "system:controller:root-ca-cert-publisher",
        "system:serviceaccount:kube-system:service-ca-cert-publisher",
    );
    assert_runs(line.unwrap(), |ns| {
        let published = ns.wait_for("configmaps", "openshift-service-ca.crt", |_| true);
        assert_eq!(published["data"], json!({"service-ca.crt": ""}));
    });
}

#[test]
fn it_takes_kubeconfigs_as_people_save_them() {
    let (_turn, folder) = (take_turn(), tempfile::tempdir().unwrap());
    let plane = CLUSTER.control_plane();
    let original: Value =
        serde_json::from_slice(&std::fs::read(plane.manager_kubeconfig()).unwrap()).unwrap();
    let user = &original["users"][0]["user"];
    for (name, data) in [("user.crt", "client-certificate-data"), ("user.key", "client-key-data")] {
        let pem = String::from_utf8(BASE64_STANDARD.decode(user[data].as_str().unwrap()).unwrap()).unwrap();
        std::fs::write(folder.path().join(name), pem.replace('\n', "\r\n")).unwrap();
    }
    std::fs::copy(&plane.pki().ca_cert, folder.path().join("my ca.crt")).unwrap();
    let plain = format!(
        "---\n# Café\napiVersion: v1\nkind: Config\npreferences: {{}}\ncurrent-context: c\n\
         contexts:\n- name: c\n  context: {{cluster: c, user: u}}\n\
         clusters:\n- name: c\n  cluster:\n    server: {}/\n    certificate-authority: ./my ca.crt\n\
         users:\n- name: u\n  user:\n    client-certificate: user.crt\n    client-key: user.key\n",
        plane.url()
    );
    let from_windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let from_powershell = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [plain.into_bytes(), from_windows.into_bytes(), from_powershell] {
        let path = folder.path().join("config");
        std::fs::write(&path, text).unwrap();
        let _manager = CLUSTER
            .manager(Manager::Evenkeel)
            .kubeconfig(&path)
            .flags(["--controllers=root-ca-cert-publisher"])
            .start();
        assert_managed();
    }
}

#[test]
fn in_a_pod_it_needs_no_kubeconfig() {
    // The pod's files have a fixed place, so the program gets a /var/run that only it can see.
    let unshare = ["--user", "--map-root-user", "--mount"];
    if !Command::new("unshare").args(unshare).arg("true").status().is_ok_and(|status| status.success()) {
        return report_skipped("this machine has no user namespaces");
    }
    let (_turn, folder, plane) = (take_turn(), tempfile::tempdir().unwrap(), CLUSTER.control_plane());
    let ns = CLUSTER.namespace();
    bind_role("cluster-admin", &format!("system:serviceaccount:{}:default", ns.name()));
    let files = folder.path().join("secrets/kubernetes.io/serviceaccount");
    std::fs::create_dir_all(&files).unwrap();
    std::fs::write(files.join("token"), ns.kubectl(&["create", "token", "default"]).trim()).unwrap();
    std::fs::write(files.join("namespace"), ns.name()).unwrap();
    std::fs::copy(&plane.pki().ca_cert, files.join("ca.crt")).unwrap();

    for arguments in [&["controller-manager", "--secure-port=0"][..], &["run"]] {
        let mut command = Command::new("unshare");
        command
            .args(unshare)
            .args(["sh", "-c", r#"mount --bind "$0" /var/run && exec "$@""#])
            .arg(folder.path());
        command
            .arg(evenkeel_program())
            .args(arguments)
            .args(["--leader-elect=false", "--controllers=root-ca-cert-publisher"]);
        command
            .env_remove("KUBECONFIG")
            .env("HOME", folder.path())
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        if arguments[0] == "controller-manager" {
            let elsewhere = folder.path().join("another-cluster");
            std::fs::write(&elsewhere, "must not be read").unwrap();
            command.env("KUBECONFIG", elsewhere);
        }
        command.env("KUBERNETES_SERVICE_PORT", plane.url().rsplit(':').next().unwrap());
        let _running =
            evenkeel_sandbox::ChildProcess::spawn("in a pod", command, &folder.path().join("log")).unwrap();
        let published = assert_managed().get("configmaps", "kube-root-ca.crt");
        assert_eq!(published["data"]["ca.crt"], std::fs::read_to_string(files.join("ca.crt")).unwrap());
    }
}
