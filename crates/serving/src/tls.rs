//! The server's certificate, and its TLS settings.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{ALL_VERSIONS, ServerConfig, SupportedCipherSuite};

use crate::client_certificate::CheckedLater;
use crate::reloading::Reloading;
use crate::{Flags, Resources};

impl ResolvesServerCert for Reloading<CertifiedKey, 2> {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.get())
    }
}

/// The API server asks for an aggregated API by its Service's name.
#[derive(Debug)]
struct ByName {
    usual: Arc<dyn ResolvesServerCert>,
    resources: Option<Arc<dyn Resources>>,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let own =
            self.resources.as_ref().zip(hello.server_name()).and_then(|(it, name)| it.certificate(name));
        own.and_then(|pair| parse_pair(&pair).ok()).map(Arc::new).or_else(|| self.usual.resolve(hello))
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the program's one crypto library")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// `name` is that of the files in `--cert-dir`.
pub fn config(flags: &Flags, name: &str, resources: Option<Arc<dyn Resources>>) -> Result<ServerConfig> {
    let mut provider = provider();
    let allowed = &flags.tls_cipher_suites;
    if let Some(unknown) = allowed.iter().find(|name| !name.starts_with("TLS_")) {
        bail!("--tls-cipher-suites: {unknown:?} is not the name of a cipher suite");
    }
    provider.cipher_suites.retain(|suite| allowed.is_empty() || is_allowed(suite, allowed));
    let versions =
        if flags.tls_min_version.as_deref() == Some("VersionTLS13") { &[&TLS13] } else { ALL_VERSIONS };
    let verifier = Arc::new(CheckedLater(provider.signature_verification_algorithms));
    Ok(ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(ByName { usual: certificate(flags, name)?, resources })))
}

/// As in Go, the suites of TLS 1.3 cannot be chosen, and a name may lack its hash.
fn is_allowed(suite: &SupportedCipherSuite, allowed: &[String]) -> bool {
    let name = suite.suite().as_str().unwrap_or_default();
    suite.tls13().is_some() || allowed.iter().any(|it| it == name || name.strip_suffix("_SHA256") == Some(it))
}

fn certificate(flags: &Flags, name: &str) -> Result<Arc<dyn ResolvesServerCert>> {
    if let (Some(chain), Some(key)) = (&flags.tls_cert_file, &flags.tls_private_key_file) {
        return Ok(Arc::new(Reloading::new([chain, key], parse_pair).context("--tls-cert-file")?));
    }
    let Some(folder) = &flags.cert_dir else {
        return Ok(Arc::new(SingleCertAndKey::from(parse_pair(&self_signed(flags)?)?)));
    };
    let [chain, key] = ["crt", "key"].map(|extension| folder.join(format!("{name}.{extension}")));
    if !chain.exists() && !key.exists() {
        let [chain_text, key_text] = self_signed(flags)?;
        std::fs::create_dir_all(folder)
            .and_then(|()| write_new(&key, &key_text, 0o600))
            .and_then(|()| write_new(&chain, &chain_text, 0o644))
            .with_context(|| format!("--cert-dir {}", folder.display()))?;
    }
    Ok(Arc::new(Reloading::new([&chain, &key], parse_pair).context("--cert-dir")?))
}

fn write_new(path: &Path, content: &[u8], mode: u32) -> std::io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(content)
}

fn self_signed(flags: &Flags) -> Result<[Vec<u8>; 2]> {
    let mut names = vec!["localhost".to_owned(), "127.0.0.1".to_owned()];
    names.extend((!flags.bind_address.is_unspecified()).then(|| flags.bind_address.to_string()));
    names.dedup();
    let made = rcgen::generate_simple_self_signed(names)?;
    Ok([made.cert.pem(), made.signing_key.serialize_pem()].map(String::into_bytes))
}

fn parse_pair([chain, key]: &[Vec<u8>; 2]) -> Result<CertifiedKey> {
    // The parser's own message may quote the key.
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| anyhow!("no private key in PEM"))?;
    CertifiedKey::from_der(parse_certificates(chain)?, key, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => anyhow!("the key does not belong to the certificate"),
        other => other.into(),
    })
}

pub fn parse_certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
    certificates.ok().filter(|found| !found.is_empty()).context("no certificate in PEM")
}
