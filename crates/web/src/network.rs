//! How to reach the outside: whom to trust, and through which proxy.

use std::env;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use evenkeel_model::Refusal;
use ipnet::IpNet;
use ureq::Proxy;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use url::{Host, Url};

use crate::{is_loopback, not_sent};

/// The default trusts the system's authorities, and takes its proxy from the environment.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Network {
    /// PEM certificates to trust beside the system's. May be empty.
    pub ca_bundle: String,
    /// The URL of a proxy. If it is empty, `HTTPS_PROXY` and `NO_PROXY` apply. Loopback is never proxied.
    pub https_proxy: String,
    /// Domains, addresses and CIDRs that are reached directly, separated by commas.
    pub no_proxy: String,
}

impl Network {
    // rustls deprecates ring for its lack of post-quantum algorithms; the alternative is a large C build.
    #[allow(deprecated)]
    pub(crate) fn tls(&self) -> Result<TlsConfig, Refusal> {
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(self.roots()?)
            .build())
    }

    fn roots(&self) -> Result<RootCerts, Refusal> {
        if self.ca_bundle.trim().is_empty() {
            return Ok(RootCerts::PlatformVerifier);
        }
        let mut roots = Vec::new();
        for item in parse_pem(self.ca_bundle.as_bytes()) {
            if let PemItem::Certificate(root) =
                item.map_err(|_| not_sent("the CA bundle is not valid PEM"))?
            {
                roots.push(root);
            }
        }
        if roots.is_empty() {
            return Err(not_sent("the CA bundle holds no certificate"));
        }
        let system = rustls_native_certs::load_native_certs().certs;
        roots.extend(system.iter().map(|der| Certificate::from_der(der).to_owned()));
        Ok(RootCerts::Specific(Arc::new(roots)))
    }

    pub(crate) fn proxy_for(&self, url: &Url) -> Result<Option<Proxy>, Refusal> {
        let (proxy, exceptions) = match self.https_proxy.as_str() {
            "" => (variable("HTTPS_PROXY"), variable("NO_PROXY")),
            proxy => (proxy.to_owned(), self.no_proxy.clone()),
        };
        if proxy.is_empty()
            || is_loopback(url)
            || exceptions.split(',').any(|entry| covers(entry.trim(), url))
        {
            return Ok(None);
        }
        Proxy::new(&proxy).map(Some).map_err(|_| not_sent("the proxy's URL is not valid"))
    }
}

/// A proxy's URL may hold a password.
impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").field("no_proxy", &self.no_proxy).finish_non_exhaustive()
    }
}

fn variable(name: &str) -> String {
    let set = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    set(name).or_else(|| set(&name.to_lowercase())).unwrap_or_default()
}

/// Go's rules for `NO_PROXY`, which a cluster's Proxy object is written for.
fn covers(entry: &str, url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
        Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
        _ => None,
    };
    if let Ok(range) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| range.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, port)) if port.parse().ok() == url.port_or_known_default() => name,
        _ => entry,
    };
    let (name, host) = (name.trim_start_matches('*').to_lowercase(), url.host_str().unwrap_or_default());
    let is_above = |rest: &str| name.starts_with('.') || rest.is_empty() || rest.ends_with('.');
    entry == "*" || (!name.is_empty() && host.strip_suffix(&name).is_some_and(is_above))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_follow_gos_rules() {
        for (no_proxy, host, direct) in [
            ("", "a.test", false),
            ("", "127.0.0.1", true),
            ("*", "a.test", true),
            ("x, A.test", "a.test", true),
            ("a.test", "b.a.test", true),
            ("a.test", "ba.test", false),
            (".a.test", "a.test", false),
            ("*.a.test", "b.a.test", true),
            ("a.test:443", "a.test", true),
            ("a.test:444", "a.test", false),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/30", "192.0.2.7", false),
            ("2001:db8::1", "[2001:db8::1]", true),
        ] {
            let network = Network {
                https_proxy: "127.0.0.1:1".into(),
                no_proxy: no_proxy.into(),
                ..Network::default()
            };
            let proxy = network.proxy_for(&Url::parse(&format!("https://{host}/")).unwrap()).unwrap();
            assert_eq!(proxy.is_none(), direct, "{host} with {no_proxy:?}");
        }
    }
}
