//! Asking Prometheus whether an update's risk applies to this cluster.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_web::{Get, Network};
use serde_json::Value;

use crate::load::read_at_most;

const REFRESH: Duration = Duration::from_secs(3600);
const MAX_BYTES: u64 = 1 << 20;

/// Files that are missing are done without.
#[derive(Clone, Debug, Default, Hash)]
pub struct Prometheus {
    pub url: String,
    pub ca_file: PathBuf,
    pub token_file: PathBuf,
}

/// Finds whether the query gives 1 rather than 0.
#[derive(Hash)]
pub struct PromQlQuery {
    pub server: Prometheus,
    pub query: String,
}

impl Probe for PromQlQuery {
    type Found = bool;

    const TIMEOUT: Duration = Get::TIMEOUT;

    fn refresh(&self) -> Option<Duration> {
        Some(REFRESH)
    }

    fn fetch(self: Arc<Self>) -> Pending<bool> {
        Box::pin(evenkeel_web::off_thread(move || {
            let text = |path| match read_at_most(path, MAX_BYTES) {
                Err(refusal) if refusal.is_not_found() => Ok(String::new()),
                bytes => bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            };
            let Prometheus { url, ca_file, token_file } = &self.server;
            let network =
                Network { ca_bundle: text(ca_file)?, no_proxy: "*".to_owned(), ..Network::default() };
            let get =
                Get::new(format!("{}/api/v1/query", url.trim_end_matches('/'))).query("query", &self.query);
            let (get, token) = (get.network(network).max_bytes(MAX_BYTES), text(token_file)?);
            let body = if token.is_empty() { get } else { get.bearer(&token) }.run_blocking()?;
            let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
            let samples =
                answer["data"]["result"].as_array().filter(|_| answer["data"]["resultType"] == "vector");
            match samples.map(Vec::as_slice) {
                Some([only]) if only["value"][1] == "1" => Ok(true),
                Some([only]) if only["value"][1] == "0" => Ok(false),
                _ => Err(Refusal::new(422, "InvalidResult", "the query must give a vector of one 0 or 1")),
            }
        }))
    }
}
