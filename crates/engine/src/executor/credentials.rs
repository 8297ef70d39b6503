//! Tokens for the controllers' own ServiceAccounts.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::{Client, Reply, Request};
use evenkeel_model::{Refusal, Time};
use foldhash::HashMap;
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
const LIFETIME: Duration = Duration::from_secs(3600);

struct Token {
    header: HeaderValue,
    renew_at: Instant,
}

type Slot = Arc<tokio::sync::Mutex<Option<Token>>>;

pub struct Credentials {
    client: Client,
    /// `None` when every controller uses our own credentials.
    tokens: Option<parking_lot::Mutex<HashMap<&'static str, Slot>>>,
}

impl Credentials {
    pub fn new(client: Client, per_account: bool) -> Self {
        Self { client, tokens: per_account.then(Default::default) }
    }

    pub async fn send(&self, account: Option<&'static str>, request: Request) -> Result<Reply, Refusal> {
        let Some((account, tokens)) = account.zip(self.tokens.as_ref()) else {
            return self.client.send(request).await;
        };
        let slot = tokens.lock().entry(account).or_default().clone();
        let header = {
            let mut token = slot.lock().await;
            match token.as_ref().filter(|token| token.renew_at > Instant::now()) {
                Some(token) => token.header.clone(),
                None => token
                    .insert(self.issue(account).await.map_err(|it| without_token(account, it))?)
                    .header
                    .clone(),
            }
        };
        let reply = self.client.send(request.authorized_by(Some(header))).await;
        if reply.as_ref().is_err_and(|refusal| refusal.code == 401) {
            // The account was deleted, or the server's key replaced.
            slot.lock().await.take();
        }
        reply
    }

    async fn issue(&self, account: &str) -> Result<Token, Refusal> {
        #[derive(Deserialize)]
        struct TokenRequest {
            status: Issued,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Issued {
            token: String,
            expiration_timestamp: Time,
        }
        let body = json!({"spec": {"expirationSeconds": LIFETIME.as_secs()}});
        let ask = || {
            self.client.send(Request::new(Method::POST, format!("{ACCOUNTS}/{account}/token")).json(&body))
        };
        let reply = match ask().await {
            Err(refusal) if refusal.is_not_found() => {
                let create =
                    Request::new(Method::POST, ACCOUNTS).json(&json!({"metadata": {"name": account}}));
                match self.client.send(create).await {
                    Err(refusal) if refusal.code != 409 => return Err(refusal),
                    _ => ask().await?,
                }
            }
            reply => reply?,
        };
        let Issued { token, expiration_timestamp } = reply.json::<TokenRequest>()?.status;
        let mut header = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Refusal::unanswered("it is not text"))?;
        header.set_sensitive(true);
        let lifetime =
            expiration_timestamp.since(Time(jiff::Timestamp::now())).clamp(Duration::from_secs(60), LIFETIME);
        Ok(Token { header, renew_at: Instant::now() + lifetime.mul_f64(0.8) })
    }
}

/// The code must not be taken for an answer to the write, which was never sent.
fn without_token(account: &str, refusal: Refusal) -> Refusal {
    let code = if refusal.code == 403 { 403 } else { 401 };
    Refusal {
        code,
        message: format!("no token for ServiceAccount kube-system/{account}: {refusal}"),
        ..refusal
    }
}
