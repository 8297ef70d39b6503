//! The sandbox's keys and certificates. The authorities and the service account key last; all
//! other certificates are issued at each start, so none is ever found expired.

use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::authority::{Authority, Credential, PairPaths, open_key};
use super::folder::write_private;

pub(super) const FRONT_PROXY_USER: &str = "front-proxy-client";
const CONTEXT: &str = "evenkeel";
const LOOPBACK_HOSTS: [&str; 2] = ["127.0.0.1", "localhost"];
const SERVICE_HOSTS: [&str; 5] = [
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];

/// Paths of the cluster's keys and certificates.
#[derive(Clone, Debug)]
pub struct Pki {
    pub ca_cert: PathBuf,
    pub ca_key: PathBuf,
    pub service_account_key: PathBuf,
    /// The API server's certificate, valid for 127.0.0.1.
    pub serving_cert: PathBuf,
    pub serving_key: PathBuf,
    pub front_proxy_ca_cert: PathBuf,
    pub(super) service_account_public_key: PathBuf,
    pub(super) front_proxy_client: PairPaths,
    pub(super) etcd_ca_cert: PathBuf,
    pub(super) etcd_server: PairPaths,
    pub(super) etcd_client: PairPaths,
}

impl Pki {
    /// Brings `folder` up to date, and returns the authority that the API server's users trust.
    pub(super) fn prepare(folder: &Path) -> Result<(Pki, Authority)> {
        let [ca, serving, etcd_ca, front_proxy_ca] =
            ["ca", "apiserver", "etcd-ca", "front-proxy-ca"].map(|name| PairPaths::new(folder, name));
        let cluster = Authority::open("evenkeel-ca", &ca)?;
        cluster
            .issue_server("kube-apiserver", &[&LOOPBACK_HOSTS[..], &SERVICE_HOSTS].concat())?
            .save(&serving)?;

        // Separate authorities, or any signed CertificateSigningRequest would open etcd.
        let etcd = Authority::open("evenkeel-etcd-ca", &etcd_ca)?;
        let front_proxy = Authority::open("evenkeel-front-proxy-ca", &front_proxy_ca)?;
        let pki = Pki {
            ca_cert: ca.cert,
            ca_key: ca.key,
            service_account_key: folder.join("sa.key"),
            serving_cert: serving.cert,
            serving_key: serving.key,
            front_proxy_ca_cert: front_proxy_ca.cert,
            service_account_public_key: folder.join("sa.pub"),
            front_proxy_client: PairPaths::new(folder, FRONT_PROXY_USER),
            etcd_ca_cert: etcd_ca.cert,
            etcd_server: PairPaths::new(folder, "etcd"),
            etcd_client: PairPaths::new(folder, "apiserver-etcd-client"),
        };
        etcd.issue_server("etcd", &LOOPBACK_HOSTS)?.save(&pki.etcd_server)?;
        etcd.issue_client("kube-apiserver", &[])?.save(&pki.etcd_client)?;
        front_proxy.issue_client(FRONT_PROXY_USER, &[])?.save(&pki.front_proxy_client)?;
        write_private(
            &pki.service_account_public_key,
            &open_key(&pki.service_account_key)?.public_key_pem(),
        )?;
        Ok((pki, cluster))
    }
}

/// Writes a kubeconfig that needs no other file.
pub(super) fn write_kubeconfig(
    path: &Path,
    url: &str,
    authority: &Authority,
    user: &Credential,
) -> Result<()> {
    let data = |pem: &str| BASE64_STANDARD.encode(pem);
    let mut context = json!({"cluster": CONTEXT, "user": CONTEXT});
    if let Some(namespace) = chosen_namespace(path) {
        context["namespace"] = namespace;
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": context}],
        "clusters": [{
            "name": CONTEXT,
            "cluster": {"server": url, "certificate-authority-data": data(&authority.cert_pem)},
        }],
        "users": [{
            "name": CONTEXT,
            "user": {"client-certificate-data": data(&user.cert), "client-key-data": data(&user.key)},
        }],
    });
    write_private(path, &format!("{config:#}\n"))
}

/// The namespace that `kubectl config set-context` has left in an earlier run's kubeconfig.
fn chosen_namespace(path: &Path) -> Option<Value> {
    let config: Value = serde_saphyr::from_str(&std::fs::read_to_string(path).ok()?).ok()?;
    let ours = config["contexts"].as_array()?.iter().find(|context| context["name"] == CONTEXT)?;
    ours["context"].get("namespace").cloned()
}
