//! Requests and their redirects. Every hop is checked here, so the HTTP library follows none itself.

use std::fmt::Display;
use std::io::Read;
use std::time::Duration;

use evenkeel_model::Refusal;
use ureq::{Agent, Body, http};
use url::{Host, Url};

use crate::{Network, not_sent, too_large};

const MAX_REDIRECTS: usize = 10;
/// How long a server may say nothing.
const SILENCE: Duration = Duration::from_secs(30);

/// Blocking requests that share connections, with answers that can be streamed.
pub struct Client {
    agent: Agent,
    network: Network,
}

/// An answer of any status, after redirects.
pub struct Response {
    url: Url,
    response: http::Response<Body>,
}

impl Client {
    /// `timeout` bounds each request, with its body.
    pub fn new(network: &Network, timeout: Duration) -> Result<Self, Refusal> {
        let config = Agent::config_builder()
            .tls_config(network.tls()?)
            .user_agent(concat!("evenkeel/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(timeout))
            .timeout_connect(Some(SILENCE))
            .timeout_per_read(Some(SILENCE));
        Ok(Self { agent: config.build().new_agent(), network: network.clone() })
    }

    /// `authorization` goes to `url`'s own scheme, host and port, and nowhere else.
    pub fn get(&self, url: &Url, accept: &str, mut authorization: Option<&str>) -> Result<Response, Refusal> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(url, accept, authorization)?;
            let (301..=303 | 307 | 308, Some(location)) = (response.status(), response.header("location"))
            else {
                return Ok(response);
            };
            url = response.follow(location)?;
            authorization = authorization.filter(|_| url.origin() == response.url.origin());
        }
        Err(not_sent(format!("{} is reached through more than {MAX_REDIRECTS} redirects", shown(&url))))
    }

    fn send(&self, url: Url, accept: &str, authorization: Option<&str>) -> Result<Response, Refusal> {
        check_scheme(&url)?;
        let request = self.agent.get(url.as_str()).config().proxy(self.network.proxy_for(&url)?).build();
        let mut request = request.header("accept", accept);
        if let Some(authorization) = authorization {
            request = request.header("authorization", authorization);
        }
        let response = request.call().map_err(|error| unanswered(&url, error))?;
        Ok(Response { url, response })
    }
}

impl Response {
    /// Who answered.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// An address that this answer names, if its server may send us there.
    pub fn follow(&self, location: &str) -> Result<Url, Refusal> {
        next_url(&self.url, location)
    }

    /// Refuses any status but 2xx.
    pub fn success(self) -> Result<Self, Refusal> {
        if self.response.status().is_success() { Ok(self) } else { Err(self.refusal()) }
    }

    /// This answer's status as a failure.
    pub fn refusal(&self) -> Refusal {
        let status = self.response.status();
        let reason = status.canonical_reason().unwrap_or("Refused").replace(' ', "");
        let mut refusal =
            Refusal::new(self.status(), &reason, format!("{} answered {status}", shown(&self.url)));
        refusal.retry_after_seconds = self.header("retry-after").and_then(|seconds| seconds.parse().ok());
        refusal
    }

    pub fn bytes(self, max_bytes: u64) -> Result<Vec<u8>, Refusal> {
        let (url, body) = (self.url, self.response.into_body());
        let refusal = || too_large(format_args!("the answer of {}", shown(&url)), max_bytes);
        if body.content_length().is_some_and(|length| length > max_bytes) {
            return Err(refusal());
        }
        let mut bytes = Vec::new();
        let mut reader = body.into_reader().take(max_bytes.saturating_add(1));
        reader.read_to_end(&mut bytes).map_err(|error| unanswered(&url, error))?;
        if bytes.len() as u64 > max_bytes { Err(refusal()) } else { Ok(bytes) }
    }

    /// The body, with no limit on its size.
    pub fn into_reader(self) -> impl Read + use<> {
        self.response.into_body().into_reader()
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

fn check_scheme(url: &Url) -> Result<(), Refusal> {
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_loopback(url) => Ok(()),
        "http" => Err(not_sent(format!("{}: plain HTTP is for loopback only; use https", shown(url)))),
        scheme => Err(not_sent(format!("the URL's scheme is {scheme}, but must be https"))),
    }
}

fn next_url(from: &Url, location: &str) -> Result<Url, Refusal> {
    let refuse = |place| not_sent(format!("{} points to {place}", shown(from)));
    let url = from.join(location).map_err(|_| refuse("an address that is not valid"))?;
    if is_loopback(&url) && !is_loopback(from) {
        return Err(refuse("loopback, which a remote server may not"));
    }
    check_scheme(&url).map(|()| url)
}

/// Without the user, password and query, any of which may be a credential.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn unanswered(url: &Url, error: impl Display) -> Refusal {
    Refusal::unanswered(format!("cannot read {}: {error}", shown(url)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_server_leads_only_to_remote_https() {
        let from = Url::parse("https://a.test/v2/").unwrap();
        assert_eq!(next_url(&from, "../x?y").unwrap().as_str(), "https://a.test/x?y");
        assert!(next_url(&from, "https://b.test/").is_ok());
        for location in
            ["http://a.test/", "http://127.0.0.1/", "https://localhost/", "https://0x7f.1/", "file:///x"]
        {
            assert!(next_url(&from, location).is_err(), "{location}");
        }
    }

    #[test]
    fn plain_http_is_for_loopback_only() {
        let allowed = |host: &str| check_scheme(&Url::parse(&format!("http://{host}/")).unwrap()).is_ok();
        assert!(["localhost:5000", "127.0.0.2", "[::1]:80"].into_iter().all(allowed));
        assert!(
            !["a.test", "localhost.test", "127.0.0.1.test", "localhost@a.test", "192.0.2.1"]
                .into_iter()
                .any(allowed)
        );
    }
}
