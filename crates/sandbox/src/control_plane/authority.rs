//! A certificate authority on disk, and the certificates that it issues.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{DigitalSignature, KeyCertSign};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};

use super::folder::{read_if_present, write_private};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const VALIDITY_DAYS: u32 = 3650;

pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub cert_pem: String,
}

/// A certificate and its key, as PEM.
pub(super) struct Credential {
    pub cert: String,
    pub key: String,
}

/// Where a certificate and its key are stored.
#[derive(Clone, Debug)]
pub(super) struct PairPaths {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl PairPaths {
    pub fn new(folder: &Path, name: &str) -> PairPaths {
        PairPaths { cert: folder.join(format!("{name}.crt")), key: folder.join(format!("{name}.key")) }
    }
}

impl Authority {
    /// Loads the authority, or founds it. Its certificate lasts for millennia, since the cluster's
    /// objects hold copies of it.
    pub fn open(name: &str, paths: &PairPaths) -> Result<Authority> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![DigitalSignature, KeyCertSign];

        let stored_cert = if paths.key.exists() { read_if_present(&paths.cert)? } else { None };
        let key = open_key(&paths.key)?;
        let cert_pem = match stored_cert {
            Some(pem) => pem,
            None => {
                let pem = params.self_signed(&key)?.pem();
                write_private(&paths.cert, &pem)?;
                pem
            }
        };
        Ok(Authority { issuer: Issuer::new(params, key), cert_pem })
    }

    pub fn issue_client(&self, user: &str, groups: &[&str]) -> Result<Credential> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(user, groups)?;
        params.extended_key_usages = vec![ClientAuth];
        self.issue(params)
    }

    pub fn issue_server(&self, name: &str, hosts: &[&str]) -> Result<Credential> {
        let mut params = CertificateParams::new(hosts.iter().map(|&host| host.into()).collect::<Vec<_>>())?;
        params.distinguished_name = subject(name, &[])?;
        // etcd presents its serving certificate when it dials itself.
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        self.issue(params)
    }

    fn issue(&self, mut params: CertificateParams) -> Result<Credential> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed()?;
        params.not_before = now - DAY;
        params.not_after = now + DAY * VALIDITY_DAYS;
        params.key_usages = vec![DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Credential { cert: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

impl Credential {
    pub fn save(&self, paths: &PairPaths) -> Result<()> {
        write_private(&paths.key, &self.key)?;
        write_private(&paths.cert, &self.cert)
    }
}

/// Loads the private key at `path`, or makes one there.
pub(super) fn open_key(path: &Path) -> Result<KeyPair> {
    if let Some(pem) = read_if_present(path)? {
        return KeyPair::from_pem(&pem)
            .with_context(|| format!("{} is damaged; delete it to have a new one made", path.display()));
    }
    let key = KeyPair::generate()?;
    write_private(path, &key.serialize_pem())?;
    Ok(key)
}

fn subject(name: &str, groups: &[&str]) -> Result<DistinguishedName> {
    // rcgen keeps one value for each attribute type, and has two spellings of "organization".
    let organizations = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
    ensure!(groups.len() <= organizations.len(), "a sandbox user can be in two groups at most");
    let mut subject = DistinguishedName::new();
    for (organization, &group) in organizations.into_iter().zip(groups) {
        subject.push(organization, group);
    }
    subject.push(DnType::CommonName, name);
    Ok(subject)
}
