//! The TLS settings that this crate's HTTP clients share.

use std::sync::Arc;

use ureq::tls::{TlsConfig, TlsConfigBuilder};

// rustls deprecates ring for its lack of post-quantum algorithms; the alternative is a large C build.
#[allow(deprecated)]
pub(crate) fn builder() -> TlsConfigBuilder {
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
}
