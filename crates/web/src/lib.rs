//! HTTP GET with limits, for registries, update graphs and signature stores.
//!
//! ```ignore
//! let get = Get::new(upstream).query("channel", channel).accept("application/json").network(network);
//! let body = get.run().await?; // or `get.run_blocking()`, or `world.poll(get.refresh_every(period))`
//! ```
//!
//! Plain HTTP is for loopback only, and credentials never follow a redirect to another host.
//!
//! A failure is a [`Refusal`]. Its code is the HTTP status (`is_not_found()`), 0 where no answer came,
//! 413 past a size limit, and 400 for a request that was not sent. Its message holds no credential.

mod client;
mod network;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{Pending, Probe, Refusal};

pub use client::{Client, Response, is_loopback, shown};
pub use network::Network;
pub use url::Url;

/// One request, whose answer is read into memory. As a [`Probe`] it finds the body.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Get {
    url: String,
    query: Vec<(String, String)>,
    accept: String,
    authorization: Option<String>,
    max_bytes: u64,
    network: Network,
    refresh: Option<Duration>,
}

impl Get {
    pub const DEFAULT_MAX_BYTES: u64 = 16 << 20;

    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            query: Vec::new(),
            accept: "*/*".to_owned(),
            authorization: None,
            max_bytes: Self::DEFAULT_MAX_BYTES,
            network: Network::default(),
            refresh: None,
        }
    }

    /// Adds a parameter, escaped, to those that the URL has.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn accept(self, media_type: &str) -> Self {
        Self { accept: media_type.to_owned(), ..self }
    }

    pub fn bearer(self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {}", token.trim())), ..self }
    }

    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    pub fn network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// How often the probe asks again. Without this it asks once.
    pub fn refresh_every(self, period: Duration) -> Self {
        Self { refresh: Some(period), ..self }
    }

    /// The body of a successful answer.
    pub async fn run(&self) -> Result<Vec<u8>, Refusal> {
        let get = self.clone();
        off_thread(move || get.run_blocking()).await
    }

    pub fn run_blocking(&self) -> Result<Vec<u8>, Refusal> {
        let mut url =
            Url::parse(&self.url).map_err(|error| not_sent(format!("the URL is not valid: {error}")))?;
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let client = Client::new(&self.network, Self::TIMEOUT)?;
        client.get(&url, &self.accept, self.authorization.as_deref())?.success()?.bytes(self.max_bytes)
    }
}

impl Probe for Get {
    type Found = Vec<u8>;

    const TIMEOUT: Duration = Duration::from_secs(60);

    fn refresh(&self) -> Option<Duration> {
        self.refresh
    }

    fn fetch(self: Arc<Self>) -> Pending<Vec<u8>> {
        Box::pin(async move { self.run().await })
    }
}

impl fmt::Debug for Get {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GET {}", Url::parse(&self.url).map(|url| shown(&url)).unwrap_or_default())
    }
}

/// Runs blocking work where it delays no planner.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Refusal::unanswered(error.to_string()))?
}

/// The refusal of something past a limit.
pub fn too_large(what: impl fmt::Display, max_bytes: u64) -> Refusal {
    let limit = match max_bytes {
        bytes if bytes % (1 << 30) == 0 => format!("{} GiB", bytes >> 30),
        bytes if bytes % (1 << 20) == 0 => format!("{} MiB", bytes >> 20),
        bytes => format!("{bytes} bytes"),
    };
    Refusal::new(413, "TooLarge", format!("{what} is larger than the limit of {limit}"))
}

fn not_sent(message: impl Into<String>) -> Refusal {
    Refusal::new(400, "NotSent", message)
}
