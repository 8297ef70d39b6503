use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_harness::*;
use tempfile::TempDir;

use crate::{CSRS, SETUP, decoded, openssl};

pub const NODE: &str = "/O=system:nodes/CN=system:node:a";
pub const CLIENT: &[&str] = &["digital signature", "client auth"];
const SERVER: &[&str] = &["key encipherment", "digital signature", "server auth"];

/// `rest` is more for `openssl req`. All requests from one folder have the same key.
pub fn request(folder: &Path, name: &str, signer: &str, subject: &str, rest: &str, usages: &[&str]) -> Value {
    let pem = openssl(folder, &format!("req -new -key request.key -subj {subject} {rest}"));
    json!({
        "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name},
        "spec": {"signerName": format!("kubernetes.io/{signer}"), "request": BASE64_STANDARD.encode(pem), "usages": usages},
    })
}

pub fn folder_with_key(curve: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    openssl(folder.path(), &format!("ecparam -genkey -name {curve} -out request.key"));
    folder
}

pub fn decide(api: &Api, name: &str, condition: Value) {
    let change = json!({"status": {"conditions": [merged(condition, json!({"status": "True"}))]}});
    api.patch(CSRS, &format!("{name}/approval"), change);
}

/// Waits for the signer. Returns the conditions, and every field of a verified certificate but those
/// that are never twice the same.
pub fn outcome(api: &Api, name: &str, ca: &Path) -> Value {
    let csr = api.wait_for(CSRS, name, |it| {
        it["status"]["certificate"].is_string() || !condition(it, "Failed").is_null()
    });
    let conditions = items(&csr["status"]["conditions"]).iter();
    let conditions: Vec<_> =
        conditions.map(|it| json!([it["type"], it["status"], it["reason"], it["message"]])).collect();
    if csr["status"]["certificate"].is_null() {
        return json!({"conditions": conditions});
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("issued"), decoded(&csr["status"]["certificate"])).unwrap();
    std::fs::copy(ca, folder.join("ca")).unwrap();
    openssl(folder, "verify -CAfile ca issued");
    let ca_id = openssl(folder, "x509 -in ca -noout -ext subjectKeyIdentifier");
    let text = openssl(folder, "x509 -in issued -noout -text -certopt no_serial,no_validity,no_sigdump");
    let text = text.replace(ca_id.lines().last().unwrap().trim(), "<the CA's key>");
    let dates = openssl(folder, "x509 -in issued -noout -dates -dateopt iso_8601");
    let dates = dates.lines().map(|line| line.split_once('=').unwrap().1.parse::<jiff::Timestamp>().unwrap());
    let life = dates.map(|date| date.as_second()).reduce(|start, end| end - start);
    json!({"conditions": conditions, "life": life, "fields": text.lines().collect::<Vec<_>>()})
}

#[test]
fn each_signer_signs_and_refuses_what_upstream_does() {
    let folder = folder_with_key("secp521r1");
    let names = |list| format!("-addext subjectAltName={list}");
    let (all_names, dns) =
        (names("URI:spiffe://a/b,IP:::1,email:a@example.com,DNS:a.example,IP:10.0.0.1"), names("DNS:a"));
    let (client, kubelet, serving) =
        ("kube-apiserver-client", "kube-apiserver-client-kubelet", "kubelet-serving");
    let cases = [
        (client, "/C=DE/O=team/CN=ann", format!("{all_names} -addext basicConstraints=CA:TRUE"), CLIENT),
        (client, "/CN=ann", String::new(), &["client auth"]),
        (client, "/CN=ann", String::new(), SERVER),
        (client, "/CN=ann", String::new(), &["digital signature"]),
        (kubelet, NODE, String::new(), CLIENT),
        (kubelet, NODE, dns.clone(), CLIENT),
        (kubelet, NODE, names("IP:10.0.0.1"), CLIENT),
        (kubelet, NODE, String::new(), SERVER),
        (kubelet, "/O=system:nodes/O=system:masters/CN=system:node:a", String::new(), CLIENT),
        (kubelet, "/O=system:nodes/CN=system:node:a/CN=admin", String::new(), CLIENT),
        (serving, NODE, names("IP:10.0.0.1,DNS:a"), SERVER),
        (serving, NODE, String::new(), SERVER),
        (serving, NODE, all_names, SERVER),
        (serving, NODE, names("DNS:a,URI:a://b"), SERVER),
        (serving, NODE, dns, CLIENT),
    ];
    let requests = cases.iter().enumerate().map(|(number, (signer, subject, rest, usages))| {
        let request = request(folder.path(), &format!("case-{number}"), signer, subject, rest, usages);
        merged(request, json!({"spec": {"expirationSeconds": (number == 1).then_some(3600)}}))
    });
    let requests: Vec<Value> = requests.collect();
    let outcomes = SETUP.differential(|ns| {
        // Nothing approves the requests of a user without rights, so the test's decisions stand alone.
        let user = requester(ns.cluster(), "applicant", &[]);
        for request in &requests {
            user.create(request);
            decide(ns, name_of(request), json!({"type": "Approved"}));
        }
        let ca = &ns.cluster().control_plane().pki().ca_cert;
        requests.iter().map(|request| outcome(ns, name_of(request), ca)).collect::<Value>()
    });
    assert_eq!(items(&outcomes).iter().filter(|outcome| outcome["life"].is_i64()).count(), 4);
}

/// A user who may create requests, and has these stock rights to approval.
fn requester(cluster: &Cluster, user: &str, rights: &[&str]) -> Api {
    grant(cluster, user, "system:node-bootstrapper");
    for right in rights {
        grant(cluster, user, &format!("system:certificates.k8s.io:certificatesigningrequests:{right}"));
    }
    let api = Api::connect(cluster.control_plane().kubeconfig_for(user, &[]).unwrap());
    eventually("the right to ask", || api.request("GET", &api.path(CSRS, ""), Value::Null).is_success());
    api
}

fn grant(cluster: &Cluster, user: &str, role: &str) {
    cluster.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": format!("{user}-{role}")},
        "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}],
    }));
}

#[test]
fn kubelets_are_approved_by_their_rights_even_late_ones() {
    let folder = folder_with_key("prime256v1");
    SETUP.differential(|ns| {
        let ask = |name, user, rights| {
            let request = request(folder.path(), name, "kube-apiserver-client-kubelet", NODE, "", CLIENT);
            requester(ns.cluster(), user, rights).create(request);
        };
        ask("for-another", "system:node:b", &["selfnodeclient"]);
        ask("joining", "joiner", &[]);
        ask("renewal", "system:node:a", &["selfnodeclient"]);
        let ca = &ns.cluster().control_plane().pki().ca_cert;
        let renewal = outcome(ns, "renewal", ca);
        assert_eq!(ns.get(CSRS, "joining")["status"], json!({}));
        requester(ns.cluster(), "joiner", &["nodeclient"]);
        let joining = outcome(ns, "joining", ca);
        assert_eq!(ns.get(CSRS, "for-another")["status"], json!({}));
        json!([renewal, joining])
    });
}

/// Upstream's first sweep comes before its cache has filled and its second an hour later, so there is
/// no comparing with it.
#[test]
fn only_requests_that_are_of_no_more_use_are_deleted() {
    let (folder, ns) = (folder_with_key("prime256v1"), SETUP.namespace());
    let requests =
        [("denied-lately", "Denied", 2999), ("unsigned", "Approved", 2020), ("denied", "Denied", 2020)];
    for (name, kind, year) in requests {
        let request = request(folder.path(), name, "", NODE, "", CLIENT);
        ns.create(merged(request, json!({"spec": {"signerName": "example.com/absent"}})));
        decide(&ns, name, json!({"type": kind, "lastUpdateTime": format!("{year}-01-01T00:00:00Z")}));
    }
    ns.wait_until_gone(CSRS, "denied");
    consistently(secs(1), "the others stay", || {
        ["denied-lately", "unsigned"].iter().all(|name| ns.find(CSRS, name).is_some())
    });
    let why = ns.cluster().evenkeel(&["why", "csr/unsigned"]);
    assert!(why.stdout.contains("example.com/absent has not signed it"), "{why:?}");
}
