//! Sending one request.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use evenkeel_model::{Encoding, Refusal, Source};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method};
use parking_lot::Mutex;
use serde_json::Value;

use crate::body::Body;
use crate::connection::{root_cause, with_causes};
use crate::reply::refusal;
use crate::{ConnectError, Connection, Reply};

const JSON: &str = "application/json";
const AGENT: &str = concat!("evenkeel/", env!("CARGO_PKG_VERSION"));

/// A little over the server's own limit, so that its verdict arrives first.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(65);
const RELOAD_CREDENTIALS_AT_MOST_EVERY: Duration = Duration::from_secs(5);

/// Told of every request: its method, its status code (0 for none) and how long that took to come.
pub type Observer = Box<dyn Fn(&Method, u16, Duration) + Send + Sync>;

pub struct Request {
    method: Method,
    path: String,
    accept: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
    token: Option<HeaderValue>,
    user: Option<String>,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            accept: JSON,
            content_type: JSON,
            body: Vec::new(),
            token: None,
            user: None,
        }
    }

    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path.push_str(name);
        self.path.push('=');
        self.path.extend(form_urlencoded::byte_serialize(value.as_bytes()));
        self
    }

    #[must_use]
    pub fn json(self, body: &Value) -> Self {
        Self { body: evenkeel_model::go_json(body), ..self }
    }

    #[must_use]
    pub fn content_type(self, content_type: &'static str) -> Self {
        Self { content_type, ..self }
    }

    #[must_use]
    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Asks for one object in the form in which `source` caches it.
    #[must_use]
    pub fn answered_for(self, source: &Source) -> Self {
        self.accept(match source.encoding {
            _ if source.is_metadata() => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
                 application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            Encoding::Protobuf => "application/vnd.kubernetes.protobuf,application/json",
            Encoding::Json => JSON,
        })
    }

    /// Authenticates with this `Authorization` header in place of our own credentials.
    #[must_use]
    pub fn authorized_by(self, token: Option<HeaderValue>) -> Self {
        Self { token, ..self }
    }

    /// Has the server treat the request as this user's.
    #[must_use]
    pub fn impersonating(self, user: Option<String>) -> Self {
        Self { user, ..self }
    }
}

struct Shared {
    connection: Connection,
    config: kube::Config,
    own: Mutex<(kube::Client, Instant)>,
    /// Presents no client certificate, which would win over a token.
    bare: OnceLock<Option<kube::Client>>,
    observer: OnceLock<Observer>,
}

/// Has no way to send anything but a GET.
#[derive(Clone)]
pub struct Reader(Arc<Shared>);

impl Reader {
    /// Loads the credentials. It does not contact the server.
    pub async fn connect(connection: &Connection) -> Result<Self, ConnectError> {
        let config = connection.load().await?;
        let own = kube::Client::try_from(config.clone())
            .map_err(|error| connection.unusable(&with_causes(&error)))?;
        Ok(Self(Arc::new(Shared {
            connection: connection.clone(),
            config,
            own: Mutex::new((own, Instant::now())),
            bare: OnceLock::new(),
            observer: OnceLock::new(),
        })))
    }

    pub fn server(&self) -> String {
        self.0.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    pub fn default_namespace(&self) -> &str {
        &self.0.config.default_namespace
    }

    /// The first observer stays.
    pub fn observe(&self, observer: Observer) {
        self.0.observer.get_or_init(|| observer);
    }

    /// A GET of a path with its query, answered in JSON.
    pub async fn get(&self, path: &str) -> Result<Bytes, Refusal> {
        Ok(self.exchange(Request::new(Method::GET, path)).await?.bytes)
    }

    pub(crate) async fn exchange(&self, request: Request) -> Result<Reply, Refusal> {
        self.open(request).await?.into_reply().await
    }

    /// Sends a request, and returns once a successful answer has begun.
    pub(crate) async fn open(&self, request: Request) -> Result<Body, Refusal> {
        let Request { method, path, accept, content_type, body, token, user } = request;
        let mut http = http::Request::builder()
            .method(&method)
            .uri(path)
            .header(ACCEPT, accept)
            .header(USER_AGENT, AGENT);
        if let Some(user) = user {
            http = http.header("impersonate-user", user);
        }
        if !body.is_empty() {
            http = http.header(CONTENT_TYPE, content_type);
        }
        let client = match &token {
            Some(token) => {
                http = http.header(AUTHORIZATION, token);
                self.bare()
                    .ok_or_else(|| Refusal::unanswered("cannot set up a connection without credentials"))?
            }
            None => self.0.own.lock().0.clone(),
        };
        let http =
            http.body(body.into()).map_err(|error| Refusal::new(400, "BadRequest", error.to_string()))?;

        let started = Instant::now();
        let response = match tokio::time::timeout(TIMEOUT, client.send(http)).await {
            Ok(response) => response.map_err(|error| root_cause(&error)),
            Err(_) => Err("it did not answer in time".to_owned()),
        };
        if let Some(observer) = self.0.observer.get() {
            observer(
                &method,
                response.as_ref().map_or(0, |response| response.status().as_u16()),
                started.elapsed(),
            );
        }
        let (head, body) = response
            .map_err(|why| {
                Refusal::unanswered(format!("cannot reach the API server at {}: {why}", self.server()))
            })?
            .into_parts();
        let is_protobuf =
            head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/vnd.k"));
        let mut body = Body::new(body, if is_protobuf { Encoding::Protobuf } else { Encoding::Json });
        // Each is a code, an agent and a quoted text.
        let warnings = head.headers.get_all(http::header::WARNING).into_iter();
        let quoted = warnings.filter_map(|it| it.as_bytes().splitn(3, |byte| *byte == b' ').nth(2));
        body.warnings = quoted.filter_map(|it| serde_json::from_slice(it).ok()).collect();
        if head.status.is_success() {
            return Ok(body);
        }
        if head.status == http::StatusCode::UNAUTHORIZED && token.is_none() {
            self.reload_credentials().await;
        }
        let mut refusal = refusal(head.status, &body.into_reply().await?);
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        refusal.retry_after_seconds = retry_after.or(refusal.retry_after_seconds);
        Err(refusal)
    }

    fn bare(&self) -> Option<kube::Client> {
        let connect = || {
            let mut config = self.0.config.clone();
            config.auth_info = Default::default();
            kube::Client::try_from(config).ok()
        };
        self.0.bare.get_or_init(connect).clone()
    }

    /// Client certificates are rotated on disk while we run.
    async fn reload_credentials(&self) {
        {
            let mut own = self.0.own.lock();
            if own.1.elapsed() < RELOAD_CREDENTIALS_AT_MOST_EVERY {
                return;
            }
            own.1 = Instant::now();
        }
        if let Ok(config) = self.0.connection.load().await
            && let Ok(client) = kube::Client::try_from(config)
        {
            self.0.own.lock().0 = client;
        }
    }

    /// The certificates, in DER, that the kubeconfig trusts the server by.
    pub fn root_certificates(&self) -> &[Vec<u8>] {
        self.0.config.root_cert.as_deref().unwrap_or_default()
    }
}

/// Dereferences to its [`Reader`].
#[derive(Clone)]
pub struct Client(Reader);

impl Client {
    /// Loads the credentials. It does not contact the server.
    pub async fn connect(connection: &Connection) -> Result<Self, ConnectError> {
        Reader::connect(connection).await.map(Self)
    }

    /// Sends a request once.
    pub async fn send(&self, request: Request) -> Result<Reply, Refusal> {
        self.0.exchange(request).await
    }
}

impl std::ops::Deref for Client {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}
