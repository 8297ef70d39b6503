//! A proxy in front of a real API server that breaks the calls that a rule picks.

mod call;
mod forward;
mod status;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

pub use self::call::Call;
use self::forward::Forwarder;
pub use self::status::field as protobuf_field;
use crate::cluster::Cluster;
use crate::transport::{RUNTIME, Transport};

/// Where in a call the rule is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The server has not seen the request.
    Request,
    /// The server has answered with this code, and the caller does not know yet.
    Reply(u16),
    /// A watch has more to send.
    WatchData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Closes the connection. A watch breaks off in the middle of an event.
    Drop,
    Delay(Duration),
    /// Answers with this code in the server's place. A watch that has begun ends with it as an event.
    Fail(u16),
    /// Answers a list that accepts any version from this old one.
    ListAt(u64),
}

/// Dropping it closes its port and every connection.
pub struct Proxy {
    kubeconfig: PathBuf,
    server: JoinHandle<()>,
}

impl Proxy {
    /// Callers keep their identity, so RBAC still applies: a token passes through, and a client
    /// certificate of the cluster's stands for the manager's. The rule must not call the API.
    pub fn start(
        cluster: &Cluster,
        rule: impl Fn(&Call, Moment) -> Option<Fault> + Send + Sync + 'static,
    ) -> Self {
        let listener =
            RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a loopback port");
        let address = listener.local_addr().expect("a bound port");
        let original = cluster.control_plane().manager_kubeconfig();
        let variant = |name: &str, pointer: &str, value: Value| {
            let text = std::fs::read_to_string(original).expect("the manager's kubeconfig");
            let mut config: Value = serde_saphyr::from_str(&text).expect("a valid kubeconfig");
            *config.pointer_mut(pointer).expect("a kubeconfig with one cluster and user") = value;
            let path = cluster.dir().join(format!("{name}-{}.kubeconfig", address.port()));
            std::fs::write(&path, config.to_string()).expect("a writable folder");
            path
        };
        let forwarder = Arc::new(Forwarder {
            as_manager: Transport::connect(original),
            as_nobody: Transport::connect(&variant("nobody", "/users/0/user", json!({}))),
            rule: Box::new(rule),
        });
        let acceptor = tls_acceptor(cluster).expect("the cluster's certificates");
        let server = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                if let Ok((socket, _)) = listener.accept().await {
                    connections.spawn(serve(socket, acceptor.clone(), forwarder.clone()));
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Self {
            kubeconfig: variant("proxy", "/clusters/0/cluster/server", format!("https://{address}").into()),
            server,
        }
    }

    /// The manager's credentials, and the proxy's address.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn tls_acceptor(cluster: &Cluster) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let pki = cluster.control_plane().pki();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&pki.ca_cert)?)?;
    #[allow(deprecated)] // For its lack of post-quantum algorithms, which loopback does not need.
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone());
    let chain = vec![CertificateDer::from_pem_file(&pki.serving_cert)?];
    let config = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.allow_unauthenticated().build()?)
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(&pki.serving_key)?)?;
    Ok(Arc::new(config).into())
}

async fn serve(socket: TcpStream, acceptor: TlsAcceptor, forwarder: Arc<Forwarder>) {
    let _ = socket.set_nodelay(true);
    let Ok(stream) = acceptor.accept(socket).await else { return };
    let has_certificate = stream.get_ref().1.peer_certificates().is_some();
    let service = service_fn(|request| forwarder.clone().forward(request, has_certificate));
    // Broken connections are this proxy's purpose.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}
