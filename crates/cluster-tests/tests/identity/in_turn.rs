//! What depends on a manager's keys or on its start: both managers take turns on one cluster.

use std::path::Path;

use evenkeel_harness::*;

use crate::certificates::{CLIENT, decide, folder_with_key, outcome, request};
use crate::{CSRS, account, openssl, reviewed_token, token_secret};

const BOTH: [Manager; 2] = [Manager::Upstream, Manager::Evenkeel];
const KEYS: [(&str, &str); 5] = [
    ("rsa-pkcs1", "genrsa -traditional -out KEY 2048"),
    ("rsa-pkcs8", "genrsa -out KEY 2048"),
    ("p256-sec1", "ecparam -genkey -name prime256v1 -out KEY"),
    ("p384-sec1", "ecparam -genkey -name secp384r1 -out KEY"),
    ("p384-pkcs8", "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out KEY"),
];

#[test]
fn keys_cleaners_and_handover_match_upstream() {
    let folder = folder_with_key("prime256v1");
    let folder = folder.path();
    let trusted = KEYS.map(|(key, making)| {
        openssl(folder, &making.replace("KEY", key));
        openssl(folder, &format!("req -x509 -key {key} -subj /CN={key} -days 3650 -out {key}.crt"));
        openssl(folder, &format!("pkey -in {key} -pubout -out {key}.pub"));
        &*format!("--service-account-key-file={}/{key}.pub", folder.display()).leak()
    });
    let cluster = Setup::new().nodes(0).apiserver_flags(trusted.to_vec().leak()).start_without_manager();
    for (key, _) in KEYS {
        let [theirs, ours] = BOTH.map(|manager| signed_with(&cluster, manager, folder, key));
        assert_eq!(theirs, ours, "{key}");
    }
    let [theirs, ours] = BOTH.map(|manager| cleaned(&cluster, manager));
    assert_eq!(theirs, ours);
    taking_over_writes_nothing(&cluster);
    a_rotated_ca_is_used_without_a_restart(&cluster, folder);
}

fn a_rotated_ca_is_used_without_a_restart(cluster: &Cluster, folder: &Path) {
    let (ca, key) = (folder.join("current.crt"), folder.join("current"));
    let install = |name: &str| {
        std::fs::copy(folder.join(name), &key).unwrap();
        std::fs::copy(folder.join(format!("{name}.crt")), &ca).unwrap();
    };
    install("rsa-pkcs1");
    let files = [("root-ca", &ca), ("cluster-signing-cert", &ca), ("cluster-signing-key", &key)];
    let files = files.map(|(flag, path)| format!("--{flag}-file={}", path.display()));
    let command =
        cluster.manager(Manager::Evenkeel).flags(["--controllers=root-ca-cert-publisher,csrsigning"]);
    let _running = command.flags(files).start();
    for name in ["rsa-pkcs1", "p256-sec1"] {
        install(name);
        let pem = std::fs::read_to_string(&ca).unwrap();
        cluster.wait_for("configmaps", "kube-root-ca.crt", |map| map["data"]["ca.crt"] == pem);
        cluster.create(request(folder, name, "kube-apiserver-client", "/CN=ann", "", CLIENT));
        decide(cluster, name, json!({"type": "Approved"}));
        assert!(outcome(cluster, name, &ca)["fields"].to_string().contains(name));
    }
}

fn signed_with(cluster: &Cluster, manager: Manager, folder: &Path, key: &str) -> Value {
    let (ca, key_file) = (folder.join(format!("{key}.crt")), folder.join(key));
    let files = [
        ("service-account-private-key", &key_file),
        ("cluster-signing-key", &key_file),
        ("cluster-signing-cert", &ca),
    ];
    let files = files.map(|(flag, path)| format!("--{flag}-file={}", path.display()));
    let _running = cluster
        .manager(manager)
        .flags(files)
        .flags(["--controllers=serviceaccount-token,csrsigning"])
        .start();
    cluster.apply(account("robot", &[]));
    cluster.create(token_secret(key, "robot"));
    cluster.create(request(folder, key, "kube-apiserver-client", "/CN=ann", "", CLIENT));
    decide(cluster, key, json!({"type": "Approved"}));
    let (token, _) = reviewed_token(cluster, key);
    // RSA signs the same each time. ECDSA does not.
    let token = if key.starts_with("rsa") { &token } else { token.rsplit_once('.').unwrap().0 };
    let signed = json!([token, outcome(cluster, key, &ca)]);
    cluster.delete("secrets", key);
    cluster.delete(CSRS, key);
    signed
}

fn cleaned(cluster: &Cluster, manager: Manager) -> Value {
    let tracking = "kube-apiserver-legacy-service-account-token-tracking";
    cluster.within("kube-system").patch("configmaps", tracking, json!({"data": {"since": "2020-01-01"}}));
    let ns = cluster.namespace();
    let (used, invalid) =
        ("kubernetes.io/legacy-token-last-used", "kubernetes.io/legacy-token-invalid-since");
    ns.create(account("robot", &["idle", "invalid", "mounted", "used"]));
    for (name, labels) in [
        ("asked-for", json!({})),
        ("idle", json!({used: "2020-01-01"})),
        ("invalid", json!({invalid: "2020-01-01"})),
        ("mounted", json!({})),
        ("used", json!({used: "2999-01-01"})),
    ] {
        ns.create(merged(token_secret(name, "robot"), json!({"metadata": {"labels": labels}})));
    }
    let container =
        json!({"name": "app", "image": image(1), "envFrom": [{"secretRef": {"name": "mounted"}}]});
    ns.create(merged(pod("reader"), json!({"spec": {"containers": [container]}})));

    let flags = [
        "--controllers=legacy-service-account-token-cleaner",
        "--legacy-service-account-token-clean-up-period=1ms",
    ];
    let _running = cluster.manager(manager).flags(flags).start();
    ns.wait_until_gone("secrets", "invalid");
    ns.wait_for("secrets", "idle", |secret| secret["metadata"]["labels"][invalid].is_string());
    ns.assert_quiet();
    let is_invalid =
        |secret: &Value| json!([name_of(secret), secret["metadata"]["labels"][invalid].is_string()]);
    ns.list("secrets", "").iter().map(is_invalid).collect()
}

/// Without `--root-ca-file`, both publish the kubeconfig's CA.
fn taking_over_writes_nothing(cluster: &Cluster) {
    let controllers =
        "--controllers=serviceaccount,serviceaccount-token,root-ca-cert-publisher,clusterrole-aggregation";
    let start = |manager| cluster.manager(manager).flags([controllers, "--root-ca-file="]).start();
    let upstream = start(Manager::Upstream);
    let ns = cluster.namespace();
    ns.wait_for("configmaps", "kube-root-ca.crt", |_| true);
    cluster.wait_for("clusterroles", "admin", |role| items(&role["rules"]).len() > 20);
    cluster
        .all_namespaces()
        .wait_for_list("secrets", "", |all| all.iter().all(|it| it["data"]["token"].is_string()));
    ns.assert_quiet();
    upstream.kill();

    let since = jiff::Timestamp::now();
    let _ours = start(Manager::Evenkeel);
    ns.delete("configmaps", "kube-root-ca.crt");
    ns.wait_for("configmaps", "kube-root-ca.crt", |_| true);
    ns.assert_quiet();
    let writes = cluster.requests_where(|it| it.received > since && it.is_from_evenkeel() && it.is_write());
    assert!(matches!(&writes[..], [only] if only.is("create", "configmaps")), "{writes:#?}");
}
