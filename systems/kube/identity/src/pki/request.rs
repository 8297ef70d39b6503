//! A PKCS #10 request. The API server has checked its signature, and lets nobody change it.

use yasna::tags::{TAG_BMPSTRING, TAG_SET};
use yasna::{PCBit, Tag};

use super::der::{self, Element};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];
/// The API server reads a client's UID from this attribute.
const USER_UID: &[u64] = &[1, 3, 6, 1, 4, 1, 57683, 2];
const EXTENSION_REQUEST: &[u64] = &[1, 2, 840, 113549, 1, 9, 14];
pub(super) const ALT_NAMES: &[u64] = &[2, 5, 29, 17];

/// The kinds of alternative name that a certificate gets. Each has the number of its tag.
#[derive(Clone, Copy, PartialEq)]
pub enum AltName {
    Email = 1,
    Dns = 2,
    Uri = 6,
    Ip = 7,
}

pub struct Request {
    /// The last one, which is the one that the API server takes for the user.
    pub common_name: String,
    pub organizations: Vec<String>,
    pub(super) subject: Element,
    pub(super) public_info: Element,
    pub(super) alt_names: Vec<Element>,
}

impl Request {
    pub fn from_pem(text: &[u8]) -> Option<Self> {
        let block = pem::parse(text).ok().filter(|block| block.tag() == "CERTIFICATE REQUEST")?;
        let fields = der::members(der::members(&der::parse(block.contents())?)?.first()?)?;
        let [_version, subject, public_info, attributes @ ..] = fields.as_slice() else { return None };

        let (mut common_name, mut organizations, mut parts) = (String::new(), Vec::new(), Vec::new());
        for part in der::members(subject)? {
            let mut kept = Vec::new();
            for attribute in der::members(&part)? {
                let [id, value] = <[Element; 2]>::try_from(der::members(&attribute)?).ok()?;
                if der::is_oid(&id, COMMON_NAME) {
                    common_name = text_of(&value);
                } else if der::is_oid(&id, ORGANIZATION) {
                    organizations.push(text_of(&value));
                } else if der::is_oid(&id, USER_UID) {
                    // Approval does not look at it, so a requester could take anybody's.
                    continue;
                }
                kept.push(attribute);
            }
            parts.extend((!kept.is_empty()).then(|| der::constructed(TAG_SET, &kept)));
        }

        let asked = attributes.first().and_then(asked_alt_names).unwrap_or_default();
        let order = [AltName::Dns, AltName::Email, AltName::Ip, AltName::Uri];
        let alt_names = order.iter().flat_map(|kind| asked.iter().filter(|name| kind.is_kind_of(name)));
        Some(Self {
            common_name,
            organizations,
            subject: der::sequence(&parts),
            public_info: public_info.clone(),
            alt_names: alt_names.cloned().collect(),
        })
    }

    pub fn has(&self, kind: AltName) -> bool {
        self.alt_names.iter().any(|name| kind.is_kind_of(name))
    }
}

impl AltName {
    fn is_kind_of(self, name: &Element) -> bool {
        name.tag() == Tag::context(self as u64) && name.pcbit() == PCBit::Primitive
    }
}

fn asked_alt_names(attributes: &Element) -> Option<Vec<Element>> {
    der::members(attributes)?.iter().filter_map(der::members).find_map(|fields| match fields.as_slice() {
        [id, values] if der::is_oid(id, EXTENSION_REQUEST) => {
            der::members(&der::extension(der::members(values)?.first()?, ALT_NAMES)?)
        }
        _ => None,
    })
}

fn text_of(value: &Element) -> String {
    if value.tag() != TAG_BMPSTRING {
        return String::from_utf8_lossy(value.value()).into_owned();
    }
    let units: Vec<u16> = value.value().as_chunks().0.iter().copied().map(u16::from_be_bytes).collect();
    String::from_utf16_lossy(&units)
}
