use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use evenkeel_harness::*;

use crate::{CLUSTER, Port, bind_role};

/// A manager with no controllers, which has the API server review its callers.
fn serve(manager: Manager, files: &[(&str, &str)], more: &[&str]) -> (Port, ManagerProcess) {
    let (port, kubeconfig) = (Port::free(), CLUSTER.control_plane().manager_kubeconfig().display());
    let reviews = ["authentication", "authorization"].map(|flag| format!("--{flag}-kubeconfig={kubeconfig}"));
    let command = CLUSTER.manager(manager).flags(port.flags()).flags(reviews).flags(["--controllers=route"]);
    let process =
        command.flags(files.iter().map(|(flag, path)| format!("--{flag}={path}"))).flags(more).start();
    port.wait_until_healthy();
    (port, process)
}

/// The paths of a new certificate and its key. Without an issuer, it is a CA.
fn certificate(folder: &Path, name: &str, subject: &str, issuer: Option<&Path>) -> [String; 2] {
    let paths = ["crt", "key"].map(|extension| format!("{}/{name}.{extension}", folder.display()));
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
    openssl.args([
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-subj",
        subject,
        "-out",
        &paths[0],
        "-keyout",
        &paths[1],
    ]);
    if let Some(issuer) = issuer {
        openssl
            .args(["-addext", "basicConstraints=CA:FALSE", "-CA"])
            .arg(issuer)
            .arg("-CAkey")
            .arg(issuer.with_extension("key"));
    }
    run(&mut openssl).success();
    paths
}

fn showing([certificate, key]: &[String; 2]) -> Vec<&str> {
    vec!["--cert", certificate, "--key", key]
}

#[test]
fn metrics_are_shown_to_whom_upstream_shows_them() {
    let (folder, ns, pki) =
        (tempfile::tempdir().unwrap(), CLUSTER.namespace(), CLUSTER.control_plane().pki());
    let issue = |name, subject, ca: &Path| certificate(folder.path(), name, subject, Some(ca));
    let watcher = issue("watcher", "/O=system:monitoring/CN=watcher", &pki.ca_cert);
    let stranger = issue("stranger", "/CN=stranger", &pki.ca_cert);
    let proxy = issue("proxy", "/CN=front-proxy-client", &pki.front_proxy_ca_cert);
    let other_proxy = issue("other-proxy", "/CN=other", &pki.front_proxy_ca_cert);
    let [other_ca, _] = certificate(folder.path(), "other-ca", "/CN=other-ca", None);
    let untrusted = issue("untrusted", "/O=system:masters/CN=admin", Path::new(&other_ca));
    ns.kubectl(&["create", "serviceaccount", "scraper"]);
    bind_role("system:monitoring", &format!("system:serviceaccount:{}:scraper", ns.name()));
    let [scraper, idler] =
        ["scraper", "default"].map(|name| ns.kubectl(&["create", "token", name]).trim().to_owned());
    let bearing = |token| vec!["--oauth2-bearer", token];
    let naming = |group| vec!["--header", "X-Remote-User: ann", "--header", group];
    let (monitoring, others) = ("X-Remote-Group: system:monitoring", "X-Remote-Group: others");
    let callers = [
        (vec![], 403),
        (bearing(&scraper), 200),
        (bearing(&idler), 403),
        (bearing("nonsense"), 401),
        (showing(&watcher), 200),
        (showing(&stranger), 403),
        (showing(&untrusted), 401),
        ([showing(&untrusted), bearing(&scraper)].concat(), 200),
        ([showing(&proxy), naming(monitoring)].concat(), 200),
        ([showing(&proxy), naming(others)].concat(), 403),
        ([showing(&other_proxy), naming(monitoring)].concat(), 401),
        ([showing(&stranger), naming(monitoring)].concat(), 403),
        (naming(monitoring), 403),
    ];
    for manager in [Manager::Upstream, Manager::Evenkeel] {
        let (port, process) = serve(manager, &[], &[]);
        for (options, code) in &callers {
            eventually_eq(|| (manager, options, port.get("/metrics", options).0), (manager, options, *code));
        }
        let (_, metrics) = port.get("/metrics", &bearing(&scraper));
        for name in [
            "rest_client_requests_total{",
            "process_resident_memory_bytes ",
            "process_cpu_seconds_total ",
            "go_goroutines ",
        ] {
            assert!(metrics.contains(&format!("\n{name}")), "{manager:?} lacks {name}");
        }
        assert!(!process.log().contains(&scraper));
    }
}

#[test]
fn an_answer_is_kept_for_its_time_only() {
    let ns = CLUSTER.namespace();
    let token = ns.kubectl(&["create", "token", "default"]);
    let (lasting, _one) =
        serve(Manager::Evenkeel, &[], &["--authorization-webhook-cache-unauthorized-ttl=1h"]);
    let (brief, _other) =
        serve(Manager::Evenkeel, &[], &["--authorization-webhook-cache-unauthorized-ttl=1s"]);
    let codes = || [lasting, brief].map(|port| port.get("/metrics", &["--oauth2-bearer", token.trim()]).0);
    assert_eq!(codes(), [403, 403]);
    bind_role("system:monitoring", &format!("system:serviceaccount:{}:default", ns.name()));
    eventually_eq(codes, [403, 200]);
}

#[test]
fn certificates_follow_their_files() {
    let folder = tempfile::tempdir().unwrap();
    let make_all = || {
        let [ca, _] = certificate(folder.path(), "ca", "/CN=ca", None);
        let issue = |name, subject| certificate(folder.path(), name, subject, Some(Path::new(&ca)));
        (issue("server", "/CN=server"), issue("admin", "/O=system:masters/CN=admin"), ca)
    };
    let ([chain, key], admin, ca) = make_all();
    let files = [("tls-cert-file", &*chain), ("tls-private-key-file", &key), ("client-ca-file", &ca)];
    let (port, manager) = serve(Manager::Evenkeel, &files, &[]);
    let mutual = || port.get("/metrics", &[showing(&admin), vec!["--cacert", &ca]].concat()).0;
    assert_eq!(mutual(), 200);
    make_all();
    eventually_eq(mutual, 200);
    std::fs::write(&key, "half a key").unwrap();
    eventually("a warning", || mutual() == 200 && manager.log().contains("no private key in PEM"));
}

#[test]
fn a_self_signed_certificate_is_kept_and_tls_can_be_narrowed() {
    let folder = tempfile::tempdir().unwrap();
    let kept = format!("{}/new", folder.path().display());
    let (chain, key) =
        (format!("{kept}/kube-controller-manager.crt"), format!("{kept}/kube-controller-manager.key"));
    let suite = "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305";
    let (port, _first) = serve(Manager::Evenkeel, &[("cert-dir", &kept)], &[suite]);
    assert_eq!(std::fs::metadata(key).unwrap().permissions().mode() & 0o777, 0o600);
    let over_1_2 = |port: Port, cipher| port.get("/livez", &["--tls-max", "1.2", "--ciphers", cipher]).0;
    assert_eq!([over_1_2(port, "CHACHA20"), over_1_2(port, "AESGCM")], [200, 0]);

    let first_chain = std::fs::read(&chain).unwrap();
    let (port, _second) =
        serve(Manager::Evenkeel, &[("cert-dir", &kept)], &["--tls-min-version=VersionTLS13"]);
    assert_eq!(std::fs::read(&chain).unwrap(), first_chain);
    assert_eq!([port.get("/readyz", &["--cacert", &chain]).0, over_1_2(port, "CHACHA20")], [200, 0]);
}

#[test]
fn idle_and_oversized_callers_hold_up_nobody() {
    let (port, _manager) = serve(Manager::Evenkeel, &[], &[]);
    let mut idle: Vec<_> =
        (0..200).map(|_| TcpStream::connect((Ipv4Addr::LOCALHOST, port.0)).unwrap()).collect();
    assert_eq!(port.get("/healthz", &[]).0, 200);
    let huge = format!("X-Huge: {}", "x".repeat(60_000));
    assert!([0, 431].contains(&port.get("/healthz", &["--header", &huge]).0));
    let newest = idle.last_mut().unwrap();
    newest.set_read_timeout(Some(secs(60))).unwrap();
    assert_eq!(newest.read(&mut [0]).unwrap(), 0);
}
