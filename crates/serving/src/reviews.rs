//! Questions to the API server, whose answers are kept for a short while.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel_client::{Client, Connection, Request};
use evenkeel_model::{Kind, Refusal};
use http::Method;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Strangers choose the questions.
const MOST_ANSWERS_KEPT: usize = 1024;

/// The client for a flag that names a kubeconfig, or else `fallback`.
pub async fn client(
    flag: &'static str,
    kubeconfig: Option<&Path>,
    fallback: Option<&Client>,
) -> Result<Option<Client>> {
    let Some(path) = kubeconfig else { return Ok(fallback.cloned()) };
    let connection = Connection { kubeconfig: Some(path.into()), ..Connection::default() };
    Ok(Some(Client::connect(&connection).await.context(flag)?))
}

pub struct Reviews<Status> {
    pub client: Client,
    kind: Kind,
    /// By the hash of the question, which may hold a token.
    answers: Mutex<HashMap<Vec<u8>, (Status, Instant, Duration)>>,
}

impl<Status: Clone + DeserializeOwned> Reviews<Status> {
    pub fn new(client: Client, kind: Kind) -> Self {
        Self { client, kind, answers: Mutex::default() }
    }

    pub async fn ask(
        &self,
        spec: Value,
        kept_for: impl FnOnce(&Status) -> Duration,
    ) -> Result<Status, Refusal> {
        #[derive(Deserialize)]
        struct Review<Status> {
            status: Status,
        }

        let is_fresh = |(_, since, life): &(Status, Instant, Duration)| since.elapsed() < *life;
        let question = digest(&SHA256, spec.to_string().as_bytes()).as_ref().to_vec();
        if let Some((status, ..)) = self.answers.lock().get(&question).filter(|kept| is_fresh(kept)) {
            return Ok(status.clone());
        }
        let body = json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name, "spec": spec});
        let reply = self.client.send(Request::new(Method::POST, self.kind.path("", "")).json(&body)).await?;
        let Review { status } = reply.json::<Review<Status>>()?;
        let mut answers = self.answers.lock();
        answers.retain(|_, kept| is_fresh(kept));
        if answers.len() < MOST_ANSWERS_KEPT {
            answers.insert(question, (status.clone(), Instant::now(), kept_for(&status)));
        }
        Ok(status)
    }
}
