//! Asking the API server whether it is ready.

use std::time::Duration;

use anyhow::{Result, bail};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts};

use super::authority::{Authority, Credential};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct ReadinessProbe {
    agent: ureq::Agent,
}

impl ReadinessProbe {
    pub fn new(authority: &Authority, admin: &Credential) -> Result<ReadinessProbe> {
        let client = ClientCert::new_with_certs(
            &[Certificate::from_pem(admin.cert.as_bytes())?],
            PrivateKey::from_pem(admin.key.as_bytes())?,
        );
        let tls = crate::tls::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(authority.cert_pem.as_bytes())?]))
            .client_cert(Some(client));
        let config = ureq::config::Config::builder()
            .tls_config(tls.build())
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(REQUEST_TIMEOUT));
        Ok(ReadinessProbe { agent: config.build().new_agent() })
    }

    /// Succeeds if `path` can be read, and fails with what is not ready.
    pub fn check(&self, url: &str, path: &str) -> Result<()> {
        let mut response = self.agent.get(format!("{url}{path}")).call()?;
        let body = response.body_mut().read_to_string()?;
        if !response.status().is_success() {
            let failed: Vec<_> = body.lines().filter(|line| line.starts_with("[-]")).collect();
            bail!("{path} answers {} {}", response.status(), failed.join(", "));
        }
        Ok(())
    }
}
