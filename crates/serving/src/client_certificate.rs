//! Client certificates: who has signed one, and whom it names.

use std::sync::Arc;

use anyhow::Result;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use yasna::{ASN1Result, BERReader};

use crate::tls::{parse_certificates, provider};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];

/// The handshake only proves that the client holds its certificate's key. [`Authorities`] judges
/// the certificate at each request, since the CAs change and a certificate can expire meanwhile.
#[derive(Debug)]
pub struct CheckedLater(pub WebPkiSupportedAlgorithms);

impl ClientCertVerifier for CheckedLater {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[derive(Debug)]
pub struct Authorities(Arc<dyn ClientCertVerifier>);

#[derive(Default)]
pub struct Subject {
    pub common_name: String,
    pub organizations: Vec<String>,
}

impl Authorities {
    pub fn from_pem(text: &[u8]) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(parse_certificates(text)?);
        Ok(Self(WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into()).build()?))
    }

    /// The subject of a chain's first certificate, if one of these vouches for it as a client.
    pub fn verify(&self, chain: &[CertificateDer]) -> Option<Subject> {
        let (own, intermediates) = chain.split_first()?;
        self.0.verify_client_cert(own, intermediates, UnixTime::now()).ok()?;
        subject_of(own)
    }
}

fn subject_of(certificate: &[u8]) -> Option<Subject> {
    let members =
        |bytes: &[u8]| yasna::parse_der(bytes, |it| it.collect_sequence_of(|member| member.read_der())).ok();
    // Only certificates of version 3 get this far: version, serial, algorithm, issuer, validity, subject.
    let name = members(members(certificate)?.first()?)?.into_iter().nth(5)?;
    let mut subject = Subject::default();
    yasna::parse_ber(&name, |name| {
        name.read_sequence_of(|part| part.read_set_of(|attribute| read_attribute(attribute, &mut subject)))
    })
    .ok()?;
    Some(subject)
}

fn read_attribute(attribute: BERReader, subject: &mut Subject) -> ASN1Result<()> {
    attribute.read_sequence(|fields| {
        let (id, value) = (fields.next().read_oid()?, fields.next().read_tagged_der()?);
        let text = String::from_utf8_lossy(value.value()).into_owned();
        match id.components().as_slice() {
            COMMON_NAME => subject.common_name = text,
            ORGANIZATION => subject.organizations.push(text),
            _ => {}
        }
        Ok(())
    })
}
