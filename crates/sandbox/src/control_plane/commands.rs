//! The servers' ports and command lines.

use std::env;
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Options;
use super::pki::{FRONT_PROXY_USER, Pki};

/// Below the range of outgoing connections, which could take a port while its server restarts.
const PORT_RANGE: std::ops::Range<u16> = 20000..32000;

#[derive(Clone, Copy)]
pub(super) struct Ports {
    pub apiserver: u16,
    etcd_client: u16,
    etcd_peer: u16,
}

impl Ports {
    /// Three free ports. The API server gets `preferred` if that is free.
    pub fn choose(preferred: Option<u16>) -> Result<Ports> {
        let preferred = preferred.filter(|&port| port != 0 && becomes_free(port));
        let random = std::iter::repeat_with(|| fastrand::u16(PORT_RANGE)).take(1000);
        let candidates = preferred.into_iter().chain(random);
        // Holding the listeners keeps the ports distinct.
        let free = |port| Some((port, TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?));
        let held: Vec<_> = candidates.filter_map(free).take(3).collect();
        let [(apiserver, _), (etcd_client, _), (etcd_peer, _)] = <[_; 3]>::try_from(held)
            .ok()
            .context("cannot listen on 127.0.0.1; is the loopback interface up?")?;
        Ok(Ports { apiserver, etcd_client, etcd_peer })
    }
}

/// Right after `kill -9`, the last run's API server may not have finished dying.
fn becomes_free(port: u16) -> bool {
    (0..40).any(|attempt| {
        if attempt > 0 {
            thread::sleep(Duration::from_millis(50));
        }
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
    })
}

pub(super) fn loopback_url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    [format!("--{name}=").as_ref(), value.as_ref()].into_iter().collect()
}

pub(super) fn etcd(program: &Path, data: &Path, pki: &Pki, ports: Ports, options: &Options) -> Command {
    let (client_url, peer_url) = (loopback_url(ports.etcd_client), loopback_url(ports.etcd_peer));
    let mut command = Command::new(program);
    // etcd reads its flags from the environment too, where they could open another port.
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ETCD_")) {
        command.env_remove(name);
    }
    command.args(["--name=sandbox", "--logger=zap", "--enable-grpc-gateway=false"]);
    // A lone member has no peer to wait for, so a short election only shortens the start.
    command.args(["--heartbeat-interval=20", "--election-timeout=100"]);
    command.args([
        flag("data-dir", data),
        flag("listen-client-urls", &client_url),
        flag("advertise-client-urls", &client_url),
        flag("listen-peer-urls", &peer_url),
        flag("initial-advertise-peer-urls", &peer_url),
        flag("initial-cluster", format!("sandbox={peer_url}")),
    ]);
    for side in ["", "peer-"] {
        command.args([
            flag(&format!("{side}client-cert-auth"), "true"),
            flag(&format!("{side}trusted-ca-file"), &pki.etcd_ca_cert),
            flag(&format!("{side}cert-file"), &pki.etcd_server.cert),
            flag(&format!("{side}key-file"), &pki.etcd_server.key),
        ]);
    }
    if !options.durable {
        command.arg("--unsafe-no-fsync");
    }
    command
}

pub(super) fn etcd_address(ports: Ports) -> (Ipv4Addr, u16) {
    (Ipv4Addr::LOCALHOST, ports.etcd_client)
}

pub(super) fn apiserver(program: &Path, pki: &Pki, ports: Ports, options: &Options) -> Command {
    let mut command = Command::new(program);
    command.args([
        "--bind-address=127.0.0.1",
        "--external-hostname=127.0.0.1",
        // Endpoints may not be loopback addresses, so the `kubernetes` Service gets one that is
        // reserved for documentation.
        "--advertise-address=192.0.2.1",
        // Simulated nodes have no such address, so `kubectl logs` never dials a stranger.
        "--kubelet-preferred-address-types=ExternalDNS",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--anonymous-auth=false",
        "--authorization-mode=Node,RBAC",
        "--enable-bootstrap-token-auth=true",
        "--allow-privileged=true",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    ]);
    command.args([
        flag("secure-port", ports.apiserver.to_string()),
        flag("tls-cert-file", &pki.serving_cert),
        flag("tls-private-key-file", &pki.serving_key),
        flag("client-ca-file", &pki.ca_cert),
        flag("etcd-servers", loopback_url(ports.etcd_client)),
        flag("etcd-cafile", &pki.etcd_ca_cert),
        flag("etcd-certfile", &pki.etcd_client.cert),
        flag("etcd-keyfile", &pki.etcd_client.key),
        flag("service-account-key-file", &pki.service_account_public_key),
        flag("service-account-signing-key-file", &pki.service_account_key),
        flag("requestheader-client-ca-file", &pki.front_proxy_ca_cert),
        flag("requestheader-allowed-names", FRONT_PROXY_USER),
        flag("proxy-client-cert-file", &pki.front_proxy_client.cert),
        flag("proxy-client-key-file", &pki.front_proxy_client.key),
    ]);
    command.args(&options.apiserver_args);
    command
}

pub(super) fn scheduler(program: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg(flag("kubeconfig", kubeconfig));
    command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=5000", "--kube-api-burst=5000"]);
    command
}
