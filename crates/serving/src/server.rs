//! Listening, and answering within limits that no client can stretch.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use evenkeel_client::Client;
use evenkeel_model::Refusal;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::authentication::Authenticator;
use crate::authorization::Authorizer;
use crate::{Flags, ResourceRequest, Resources, tls};

/// One more ends the oldest, so that idle strangers cannot lock out a liveness probe.
const MOST_CONNECTIONS: usize = 128;
const LARGEST_HEAD_BYTES: usize = 32 * 1024;
/// For each of the handshake, a request's head, and the reviews.
const PATIENCE: Duration = Duration::from_secs(10);
/// Bounds a client that reads slowly.
const LONGEST_CONNECTION: Duration = Duration::from_secs(10 * 60);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// What is served.
pub struct Site {
    /// The program that is stood in for. It names the files in `--cert-dir`.
    pub name: &'static str,
    pub metrics_type: &'static str,
    pub metrics: Box<dyn Fn() -> String + Send + Sync>,
}

/// Serves until it is dropped.
pub struct Server {
    _listeners: JoinSet<()>,
}

impl Server {
    /// `fallback` makes the reviews for which no flag names a kubeconfig.
    pub async fn start(flags: &Flags, site: Site, fallback: Option<&Client>) -> Result<Self> {
        Self::start_with(flags, site, fallback, None).await
    }

    /// Also serves an aggregated API.
    pub async fn start_with(
        flags: &Flags,
        site: Site,
        fallback: Option<&Client>,
        resources: Option<Arc<dyn Resources>>,
    ) -> Result<Self> {
        let mut listeners = JoinSet::new();
        if flags.secure_port != 0 {
            let handler = Arc::new(Handler {
                tls: Arc::new(tls::config(flags, site.name, resources.clone())?).into(),
                authenticator: Authenticator::new(flags, fallback).await?,
                authorizer: Authorizer::new(flags, fallback).await?,
                site,
                resources,
            });
            let address = SocketAddr::new(flags.bind_address, flags.secure_port);
            let context = || format!("cannot listen on {address} (--bind-address, --secure-port)");
            for listener in listen(address, flags.permit_port_sharing).with_context(context)? {
                listeners.spawn(accept(listener, handler.clone()));
            }
            tracing::info!("serving health checks and metrics on https://{address}");
        }
        Ok(Self { _listeners: listeners })
    }
}

fn listen(address: SocketAddr, shares_port: bool) -> std::io::Result<Vec<TcpListener>> {
    let bind = |ip: IpAddr| {
        let socket = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(shares_port)?;
        socket.bind(SocketAddr::new(ip, address.port()))?;
        socket.listen(1024)
    };
    if !address.ip().is_unspecified() {
        return Ok(vec![bind(address.ip())?]);
    }
    // Depending on the machine, the first covers both IP versions, only its own, or fails.
    match (bind(Ipv6Addr::UNSPECIFIED.into()), bind(Ipv4Addr::UNSPECIFIED.into())) {
        (Err(_), Err(error)) => Err(error),
        (six, four) => Ok(six.into_iter().chain(four).collect()),
    }
}

async fn accept(listener: TcpListener, handler: Arc<Handler>) {
    let (mut tasks, mut by_age) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        by_age.retain(|task| !task.is_finished());
        if by_age.len() >= MOST_CONNECTIONS
            && let Some(oldest) = by_age.pop_front()
        {
            oldest.abort();
        }
        by_age.push_back(tasks.spawn(timeout(LONGEST_CONNECTION, handler.clone().converse(stream))));
    }
}

struct Handler {
    tls: TlsAcceptor,
    authenticator: Authenticator,
    authorizer: Authorizer,
    site: Site,
    resources: Option<Arc<dyn Resources>>,
}

type Reply = Response<Full<Bytes>>;

impl Handler {
    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let Ok(Ok(stream)) = timeout(PATIENCE, self.tls.accept(stream)).await else { return };
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
        // A request's body is never read.
        let service = service_fn(|request: http::Request<_>| {
            let (handler, chain, head) = (&self, &chain, request.into_parts().0);
            async move { Ok::<_, Infallible>(handler.answer(chain, &head).await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LARGEST_HEAD_BYTES);
        // However the client ends the connection, there is nothing to do about it.
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, chain: &[CertificateDer<'_>], request: &Parts) -> Reply {
        let path = request.uri.path();
        if !self.authorizer.is_open(path) {
            let verdict = timeout(PATIENCE, self.turn_away(chain, request)).await;
            match verdict
                .unwrap_or_else(|_| Err(Refusal::unanswered("the API server did not answer in time")))
            {
                Ok(None) => {}
                Ok(Some(reply)) => return reply,
                Err(refusal) => {
                    tracing::warn!("cannot review a request: {refusal}");
                    return failure(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be reviewed");
                }
            }
        }
        match path {
            _ if ![Method::GET, Method::HEAD].contains(&request.method) => {
                failure(StatusCode::METHOD_NOT_ALLOWED, "only GET is served")
            }
            // The controllers share this thread, and a leader that cannot renew exits: to answer is to be well.
            "/healthz" | "/livez" | "/readyz" => reply(StatusCode::OK, "text/plain; charset=utf-8", "ok"),
            "/metrics" => reply(StatusCode::OK, self.site.metrics_type, (self.site.metrics)()),
            _ if let Some((resources, asked)) = self.resources.clone().zip(ResourceRequest::of(request)) => {
                let answer = tokio::task::spawn_blocking(move || resources.answer(&asked)).await;
                match answer.unwrap_or_else(|_| Err(Refusal::new(500, "Bug", "Evenkeel hit a bug"))) {
                    Ok((content_type, body)) => reply(StatusCode::OK, content_type, body),
                    Err(why) => failure(
                        why.code.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                        &why.message,
                    ),
                }
            }
            _ => {
                failure(StatusCode::NOT_FOUND, "the paths served are /healthz, /livez, /readyz and /metrics")
            }
        }
    }

    async fn turn_away(
        &self,
        chain: &[CertificateDer<'_>],
        request: &Parts,
    ) -> Result<Option<Reply>, Refusal> {
        let Some(user) = self.authenticator.user(chain, &request.headers).await? else {
            return Ok(Some(failure(StatusCode::UNAUTHORIZED, "Unauthorized")));
        };
        let (verb, path) = (request.method.as_str().to_ascii_lowercase(), request.uri.path());
        let refusal = || format!("forbidden: User {:?} cannot {verb} path {path:?}", user.username);
        let attributes = match self.resources.as_ref().and_then(|_| ResourceRequest::of(request)) {
            Some(asked) if !asked.resource.is_empty() => ("resourceAttributes", asked.attributes()),
            _ => ("nonResourceAttributes", json!({"verb": verb, "path": path})),
        };
        Ok((!self.authorizer.allows(&user, attributes).await?)
            .then(|| failure(StatusCode::FORBIDDEN, &refusal())))
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    reply
}

fn failure(status: StatusCode, message: &str) -> Reply {
    let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
    let body = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status.as_u16(), "reason": reason, "message": message,
    });
    reply(status, "application/json", body.to_string())
}
