//! A certificate authority, and the certificates that it issues.

use evenkeel_model::Time;
use pem::{EncodeConfig, LineEnding, Pem};
use ring::hmac;
use yasna::Tag;
use yasna::tags::TAG_BOOLEAN;

use super::der::{self, Element};
use super::request::ALT_NAMES;
use super::{Request, SigningKey, usages};

const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERIAL_BYTES: usize = 16;

/// The parts of a certificate that we read.
struct Certificate {
    subject: Element,
    public_info: Element,
    not_after: Time,
    key_id: Option<Element>,
}

impl Certificate {
    fn parse(block: &Pem) -> Option<Self> {
        let mut fields = der::members(der::members(&der::parse(block.contents())?)?.first()?)?;
        fields.retain(|version| version.tag() != Tag::context(0));
        let [_serial, _algorithm, _issuer, validity, subject, public_info, rest @ ..] = fields.as_slice()
        else {
            return None;
        };
        let extensions = rest.iter().find(|field| field.tag() == Tag::context(3)).and_then(der::members);
        Some(Self {
            subject: subject.clone(),
            public_info: public_info.clone(),
            not_after: der::read_time(der::members(validity)?.get(1)?)?,
            key_id: extensions.and_then(|list| der::extension(list.first()?, SUBJECT_KEY_ID)),
        })
    }
}

/// When the first certificate of a chain in PEM expires.
pub fn expiry(chain: &[u8]) -> Option<Time> {
    Some(Certificate::parse(&pem::parse(chain).ok()?)?.not_after)
}

/// What the signer decides about a certificate.
pub struct Terms<'a> {
    /// The serial number is a keyed hash of this.
    pub unique_id: &'a str,
    pub not_before: Time,
    /// Cut short to the authority's own end.
    pub not_after: Time,
    pub usages: &'a [String],
}

pub struct Authority {
    certificate: Certificate,
    key: SigningKey,
    serials: hmac::Key,
}

impl Authority {
    pub fn from_pem(certificate: &[u8], key_text: &[u8]) -> Result<Self, String> {
        let mut blocks = pem::parse_many(certificate).unwrap_or_default();
        blocks.retain(|block| block.tag() == "CERTIFICATE");
        let [block] = blocks.as_slice() else {
            return Err(format!("expected one certificate in PEM, found {}", blocks.len()));
        };
        let certificate = Certificate::parse(block).ok_or("the certificate is damaged")?;
        let key = SigningKey::from_pem(key_text)?;
        if key.public_info() != certificate.public_info {
            return Err("the key does not belong to the certificate".to_owned());
        }
        Ok(Self { certificate, key, serials: hmac::Key::new(hmac::HMAC_SHA256, key_text) })
    }

    pub fn not_after(&self) -> Time {
        self.certificate.not_after
    }

    /// Of the extensions that the request asks for, only the alternative names are granted.
    pub fn issue(&self, request: &Request, terms: &Terms) -> Result<String, String> {
        if let Some(usage) = usages::unknown(terms.usages) {
            return Err(format!("the usage {usage:?} is unknown"));
        }
        let serial = hmac::sign(&self.serials, terms.unique_id.as_bytes());
        let algorithm = self.key.signature_algorithm();
        let body = der::sequence([
            &der::constructed(Tag::context(0), &[der::unsigned(&[2])]),
            &der::unsigned(&serial.as_ref()[..SERIAL_BYTES]),
            &algorithm,
            &self.certificate.subject,
            &der::sequence(&[terms.not_before, terms.not_after.min(self.not_after())].map(der::time)),
            &request.subject,
            &request.public_info,
            &der::constructed(Tag::context(3), &[self.extensions(request, terms.usages)]),
        ]);
        let whole = der::sequence([&body, &algorithm, &self.key.sign_certificate(&body)?]);
        let block = Pem::new("CERTIFICATE", der::encode(&whole));
        Ok(pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF)))
    }

    fn extensions(&self, request: &Request, asked: &[String]) -> Element {
        let authority_id =
            self.certificate.key_id.as_ref().filter(|_| request.subject != self.certificate.subject);
        let authority_id =
            authority_id.map(|id| der::sequence(&[der::primitive(Tag::context(0), id.value())]));
        let alt_names = (!request.alt_names.is_empty()).then(|| der::sequence(&request.alt_names));
        let not_an_authority = der::sequence([]);
        let extensions = [
            (KEY_USAGE, true, usages::key_usage(asked)),
            (EXTENDED_KEY_USAGE, false, usages::extended_key_usage(asked)),
            (BASIC_CONSTRAINTS, true, Some(not_an_authority)),
            (AUTHORITY_KEY_ID, false, authority_id),
            (ALT_NAMES, request.subject.value().is_empty(), alt_names),
        ];
        let encoded = extensions.map(|(id, critical, value)| {
            let value = Element::from_octetstring(der::encode(&value?));
            let critical = critical.then(|| der::primitive(TAG_BOOLEAN, [0xff]));
            Some(der::sequence([Some(der::oid(id)), critical, Some(value)].iter().flatten()))
        });
        der::sequence(encoded.iter().flatten())
    }
}
