//! Reading from one repository of a registry, and logging in when it asks.

use std::iter;
use std::time::Duration;

use evenkeel_model::Refusal;
use evenkeel_web::{Client, Response, Url, is_loopback};
use serde::Deserialize;

use crate::reference::DOCKER_HUB;
use crate::secrets::Login;
use crate::{Digest, Source, invalid, manifest};

/// Of a manifest, a configuration or a token. Registries accept no larger manifest.
const MAX_JSON_BYTES: u64 = 4 << 20;

pub(crate) struct Repository<'a> {
    source: &'a Source,
    client: Client,
    /// Ends with a slash.
    url: Url,
    /// What the registry last accepted.
    authorization: Option<String>,
}

impl<'a> Repository<'a> {
    pub fn new(source: &'a Source, timeout: Duration) -> Result<Self, Refusal> {
        let host = match source.reference.registry() {
            DOCKER_HUB => "registry-1.docker.io",
            host => host,
        };
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/{}/", source.reference.repository()))
                .map_err(|error| invalid(format!("its registry's address is not valid: {error}")))
        };
        let client = Client::new(&source.network, timeout)?;
        let (plain, secure) = (url("http")?, url("https")?);
        // A TLS server answers plain HTTP with 400, or hangs up.
        let speaks_plain = is_loopback(&plain)
            && plain
                .join("/v2/")
                .is_ok_and(|api| client.get(&api, "*/*", None).is_ok_and(|reply| reply.status() != 400));
        Ok(Self { source, client, url: if speaks_plain { plain } else { secure }, authorization: None })
    }

    /// The manifest that the reference names, and its digest.
    pub fn top_manifest(&mut self) -> Result<(Digest, Vec<u8>), Refusal> {
        let reference = &self.source.reference;
        if let Some(digest) = reference.digest() {
            return Ok((digest.clone(), self.manifest(digest)?));
        }
        let path = format!("manifests/{}", reference.tag().unwrap_or_default());
        let json = self.get(&path, manifest::MEDIA_TYPES)?.bytes(MAX_JSON_BYTES)?;
        Ok((Digest::of(&json), json))
    }

    pub fn manifest(&mut self, digest: &Digest) -> Result<Vec<u8>, Refusal> {
        verified(self.get(&format!("manifests/{digest}"), manifest::MEDIA_TYPES)?, digest)
    }

    pub fn config(&mut self, digest: &Digest) -> Result<Vec<u8>, Refusal> {
        verified(self.blob(digest)?, digest)
    }

    /// The caller verifies it.
    pub fn blob(&mut self, digest: &Digest) -> Result<Response, Refusal> {
        self.get(&format!("blobs/{digest}"), "*/*")
    }

    /// Any request may be challenged, since a token can expire between two layers.
    fn get(&mut self, path: &str, accept: &str) -> Result<Response, Refusal> {
        let url = self.url.join(path).map_err(|error| invalid(error.to_string()))?;
        let first = self.client.get(&url, accept, self.authorization.as_deref())?;
        // A host that we were redirected to has no say in where the logins go.
        if first.status() != 401 || first.url().origin() != url.origin() {
            return first.success();
        }
        let logins = &self.source.logins;
        let mut refusal = first.refusal();
        for login in logins.iter().map(Some).chain(iter::once(None)) {
            let attempt = self.answer(&first, login).and_then(|authorization| {
                let response = self.client.get(&url, accept, Some(&authorization))?.success()?;
                Ok((response, authorization))
            });
            match attempt {
                Ok((response, authorization)) => {
                    self.authorization = Some(authorization);
                    return Ok(response);
                }
                Err(denial) if matches!(denial.code, 401 | 403) => refusal = denial,
                Err(other) => return Err(other),
            }
        }
        refusal.message += match logins.len() {
            0 => "; no pull secret has a login for this image",
            _ => "; no login of the pull secret was accepted",
        };
        Err(refusal)
    }

    /// The `Authorization` that meets a 401's challenge.
    fn answer(&self, challenge: &Response, login: Option<&Login>) -> Result<String, Refusal> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }

        let login = login.map(|login| login.0.as_str());
        let (scheme, parameters) =
            challenge.header("www-authenticate").and_then(|text| text.split_once(' ')).unwrap_or_default();
        if !scheme.eq_ignore_ascii_case("bearer") {
            return login.map(str::to_owned).ok_or_else(|| challenge.refusal());
        }
        let realm =
            parameter(parameters, "realm").ok_or_else(|| invalid("its registry names no token service"))?;
        let mut url = challenge.follow(realm)?;
        url.query_pairs_mut()
            .extend_pairs(parameter(parameters, "service").map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.source.reference.repository()));
        let json = self.client.get(&url, "application/json", login)?.success()?.bytes(MAX_JSON_BYTES)?;
        let grant = serde_json::from_slice::<Grant>(&json).ok();
        let token =
            grant.and_then(|grant| grant.token.filter(|token| !token.is_empty()).or(grant.access_token));
        token
            .map(|token| format!("Bearer {token}"))
            .ok_or_else(|| invalid("its registry's token service gave no token"))
    }
}

fn verified(response: Response, digest: &Digest) -> Result<Vec<u8>, Refusal> {
    let content = response.bytes(MAX_JSON_BYTES)?;
    digest.verify(&content).map(|()| content)
}

/// One value of `a="x,y", b=z`.
fn parameter<'a>(mut parameters: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = parameters.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([' ', ',']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        parameters = rest;
    }
}
