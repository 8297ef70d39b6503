//! A read-only aggregated API, served beside health and metrics.

use std::collections::BTreeMap;

use evenkeel_model::Refusal;
use http::request::Parts;
use serde_json::{Value, json};

pub trait Resources: std::fmt::Debug + Send + Sync {
    /// The certificate and key for this name, in PEM, if it has one of its own.
    fn certificate(&self, server_name: &str) -> Option<[Vec<u8>; 2]>;

    /// A content type and a body. The caller has been authorized, and this may block.
    fn answer(&self, request: &ResourceRequest) -> Result<(&'static str, Vec<u8>), Refusal>;
}

/// A path below `/apis`, taken apart. What it does not have is empty.
#[derive(Default)]
pub struct ResourceRequest {
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub resource: String,
    pub name: String,
    pub subresource: String,
    pub query: BTreeMap<String, String>,
    pub accept: String,
}

impl ResourceRequest {
    pub(crate) fn of(request: &Parts) -> Option<Self> {
        let path = request.uri.path().strip_prefix("/apis/")?.trim_end_matches('/');
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut parts = path.split('/').map(decode);
        let mut next = || parts.next().unwrap_or_default();
        let mut asked = Self { group: next(), version: next(), resource: next(), ..Self::default() };
        if asked.resource == "namespaces" {
            (asked.namespace, asked.resource) = (next(), next());
        }
        (asked.name, asked.subresource) = (next(), next());
        asked.query =
            form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        asked.accept = request
            .headers
            .get(http::header::ACCEPT)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        next().is_empty().then_some(asked)
    }

    pub(crate) fn attributes(&self) -> Value {
        json!({
            "verb": if self.name.is_empty() { "list" } else { "get" }, "group": self.group, "version": self.version,
            "namespace": self.namespace, "resource": self.resource, "name": self.name, "subresource": self.subresource,
        })
    }
}
