//! Whether a user may ask for a path.

use std::time::Duration;

use anyhow::Result;
use evenkeel_client::Client;
use evenkeel_model::{Kind, Refusal};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Flags;
use crate::authentication::User;
use crate::reviews::{self, Reviews};

const ACCESS_REVIEW: Kind =
    Kind::cluster_scoped("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Decision {
    allowed: bool,
}

pub struct Authorizer {
    open_paths: Vec<String>,
    reviews: Option<Reviews<Decision>>,
    permissions_kept_for: Duration,
    refusals_kept_for: Duration,
}

impl Authorizer {
    pub async fn new(flags: &Flags, fallback: Option<&Client>) -> Result<Self> {
        let kubeconfig = flags.authorization_kubeconfig.as_deref();
        let client = reviews::client("--authorization-kubeconfig", kubeconfig, fallback).await?;
        Ok(Self {
            open_paths: flags.authorization_always_allow_paths.clone(),
            reviews: client.map(|client| Reviews::new(client, ACCESS_REVIEW)),
            permissions_kept_for: flags.authorization_webhook_cache_authorized_ttl,
            refusals_kept_for: flags.authorization_webhook_cache_unauthorized_ttl,
        })
    }

    pub fn is_open(&self, path: &str) -> bool {
        let path = path.trim_start_matches('/');
        let mut patterns = self.open_paths.iter().map(|pattern| pattern.trim_start_matches('/'));
        patterns
            .any(|pattern| pattern.strip_suffix('*').map_or(pattern == path, |start| path.starts_with(start)))
    }

    /// `attributes` is the part of a review's spec that says what is asked for.
    pub async fn allows(&self, user: &User, attributes: (&str, Value)) -> Result<bool, Refusal> {
        if user.groups.iter().any(|group| group == "system:masters") {
            return Ok(true);
        }
        let Some(reviews) = &self.reviews else { return Ok(false) };
        let spec = json!({
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
            attributes.0: attributes.1,
        });
        let kept_for =
            |it: &Decision| if it.allowed { self.permissions_kept_for } else { self.refusals_kept_for };
        Ok(reviews.ask(spec, kept_for).await?.allowed)
    }
}
