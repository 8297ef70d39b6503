//! Who is asking: a proxy's user, a certificate's subject, a token's holder, or nobody.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel_client::Client;
use evenkeel_model::{Kind, Refusal, StringMap};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use crate::Flags;
use crate::client_certificate::Authorities;
use crate::reloading::Reloading;
use crate::reviews::{self, Reviews};

const TOKEN_REVIEW: Kind = Kind::cluster_scoped("authentication.k8s.io", "v1", "TokenReview", "tokenreviews");
const PUBLISHED: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
const LOOK_UP_AT_MOST_EVERY: Duration = Duration::from_secs(10);
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct TokenStatus {
    authenticated: bool,
    user: User,
}

/// Which proxies may name a user, and in which headers.
#[derive(Default)]
struct ProxyRules {
    allowed_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl ProxyRules {
    fn user(&self, authorities: &Authorities, chain: &[CertificateDer], headers: &HeaderMap) -> Option<User> {
        let proxy = authorities.verify(chain)?;
        if !self.allowed_names.is_empty() && !self.allowed_names.contains(&proxy.common_name) {
            return None;
        }
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let values = |names: &[String]| -> Vec<String> {
            let found = names.iter().flat_map(|name| headers.get_all(name.trim()));
            found.map(text).filter(|value| !value.is_empty()).collect()
        };
        let mut extra = BTreeMap::<String, Vec<String>>::new();
        for prefix in self.extra_prefixes.iter().filter(|prefix| !prefix.is_empty()) {
            for (name, value) in headers {
                if let Some(key) = name.as_str().strip_prefix(&prefix.to_ascii_lowercase()) {
                    extra
                        .entry(percent_decode_str(key).decode_utf8_lossy().into())
                        .or_default()
                        .push(text(value));
                }
            }
        }
        Some(User {
            username: values(&self.username_headers).into_iter().next()?,
            uid: values(&self.uid_headers).into_iter().next().unwrap_or_default(),
            groups: values(&self.group_headers),
            extra,
        })
    }
}

/// What the API server publishes about whom it trusts.
#[derive(Default)]
struct Published {
    clients: Option<Arc<Authorities>>,
    proxies: Option<Arc<Authorities>>,
    proxy_rules: ProxyRules,
}

impl Published {
    async fn read(client: &Client) -> Result<Self> {
        #[derive(Deserialize)]
        struct ConfigMap {
            data: StringMap,
        }

        let ConfigMap { data } = serde_json::from_slice(&client.get(PUBLISHED).await?)?;
        let present = |key: &str| data.get(key).filter(|value| !value.is_empty());
        let authorities =
            |key| present(key).map(|pem| Authorities::from_pem(pem.as_bytes()).map(Arc::new)).transpose();
        let list = |name| {
            let text = present(&format!("requestheader-{name}")).unwrap_or("null");
            serde_json::from_str::<Option<Vec<String>>>(text).map(Option::unwrap_or_default)
        };
        Ok(Self {
            clients: authorities("client-ca-file")?,
            proxies: authorities("requestheader-client-ca-file")?,
            proxy_rules: ProxyRules {
                allowed_names: list("allowed-names")?,
                username_headers: list("username-headers")?,
                uid_headers: list("uid-headers")?,
                group_headers: list("group-headers")?,
                extra_prefixes: list("extra-headers-prefix")?,
            },
        })
    }
}

pub struct Authenticator {
    clients: Option<Reloading<Authorities, 1>>,
    proxies: Option<Reloading<Authorities, 1>>,
    proxy_rules: ProxyRules,
    tokens: Option<Reviews<TokenStatus>>,
    tokens_kept_for: Duration,
    looks_up: bool,
    published: Mutex<(Arc<Published>, Option<Instant>)>,
}

impl Authenticator {
    pub async fn new(flags: &Flags, fallback: Option<&Client>) -> Result<Self> {
        let authorities = |flag: &'static str, path: &Option<PathBuf>| {
            let load = |path| Reloading::new([path], |[text]| Authorities::from_pem(text)).context(flag);
            path.as_deref().map(load).transpose()
        };
        let clients = authorities("--client-ca-file", &flags.client_ca_file)?;
        let proxies = authorities("--requestheader-client-ca-file", &flags.requestheader_client_ca_file)?;
        let kubeconfig = flags.authentication_kubeconfig.as_deref();
        let client = reviews::client("--authentication-kubeconfig", kubeconfig, fallback).await?;
        Ok(Self {
            looks_up: !flags.authentication_skip_lookup && (clients.is_none() || proxies.is_none()),
            clients,
            proxies,
            proxy_rules: ProxyRules {
                allowed_names: flags.requestheader_allowed_names.clone(),
                username_headers: flags.requestheader_username_headers.clone(),
                uid_headers: flags.requestheader_uid_headers.clone(),
                group_headers: flags.requestheader_group_headers.clone(),
                extra_prefixes: flags.requestheader_extra_headers_prefix.clone(),
            },
            tokens: client.map(|client| Reviews::new(client, TOKEN_REVIEW)),
            tokens_kept_for: flags.authentication_token_webhook_cache_ttl,
            published: Mutex::default(),
        })
    }

    /// `None` if credentials were shown and none of them holds.
    pub async fn user(
        &self,
        chain: &[CertificateDer<'_>],
        headers: &HeaderMap,
    ) -> Result<Option<User>, Refusal> {
        let mut user = self.by_certificate(chain, headers).await;
        let token = bearer_token(headers).zip(self.tokens.as_ref());
        if user.is_none()
            && let Some((token, reviews)) = token
        {
            let status = reviews.ask(json!({"token": token}), |_| self.tokens_kept_for).await?;
            user = status.authenticated.then_some(status.user);
        }
        let Some(mut user) = user else {
            let nobody = User {
                username: "system:anonymous".into(),
                groups: vec![UNAUTHENTICATED.into()],
                ..User::default()
            };
            return Ok((chain.is_empty() && token.is_none()).then_some(nobody));
        };
        if !user.groups.iter().any(|group| group == AUTHENTICATED || group == UNAUTHENTICATED) {
            user.groups.push(AUTHENTICATED.into());
        }
        Ok(Some(user))
    }

    async fn by_certificate(&self, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Option<User> {
        if chain.is_empty() {
            return None;
        }
        let published = self.published().await;
        let proxied = match &self.proxies {
            Some(proxies) => self.proxy_rules.user(&proxies.get(), chain, headers),
            None => published.proxies.as_ref().and_then(|it| published.proxy_rules.user(it, chain, headers)),
        };
        proxied.or_else(|| {
            let clients = self.clients.as_ref().map(Reloading::get).or_else(|| published.clients.clone())?;
            let subject = clients.verify(chain).filter(|subject| !subject.common_name.is_empty())?;
            Some(User { username: subject.common_name, groups: subject.organizations, ..User::default() })
        })
    }

    /// The last good answer stays while the API server gives none.
    async fn published(&self) -> Arc<Published> {
        let (published, looked) = &mut *self.published.lock().await;
        if let Some(reviews) = self.tokens.as_ref().filter(|_| self.looks_up)
            && looked.is_none_or(|at| at.elapsed() >= LOOK_UP_AT_MOST_EVERY)
        {
            *looked = Some(Instant::now());
            match Published::read(&reviews.client).await {
                Ok(read) => *published = Arc::new(read),
                Err(error) => tracing::warn!("cannot look up the cluster's client CAs: {error:#}"),
            }
        }
        published.clone()
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
