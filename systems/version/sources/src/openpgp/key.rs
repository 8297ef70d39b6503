//! Public keys (RFC 4880, section 5.5; RFC 9580 for the curves).

use ring::{digest, signature};

use super::Fault;
use super::packet::{Cursor, packets, without_armor};

const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
const P384: &[u8] = &[0x2b, 0x81, 0x04, 0x00, 0x22];
const ED25519: &[u8] = &[0x2b, 0x06, 0x01, 0x04, 0x01, 0xda, 0x47, 0x0f, 0x01];
const RSA: u8 = 1;
const RSA_FOR_SIGNING: u8 = 3;
const ECDSA: u8 = 19;
const EDDSA: u8 = 22;

#[derive(Clone, Copy)]
pub enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, PartialEq)]
pub enum PublicKey {
    Rsa { modulus: Vec<u8>, exponent: Vec<u8> },
    P256(Vec<u8>),
    P384(Vec<u8>),
    Ed25519(Vec<u8>),
}

/// Keys and subkeys. A keyring is trusted for where it stands, so its own certificates are not
/// checked, and any revocation in it is believed.
pub struct Keyring(pub(super) Vec<PublicKey>);

impl Keyring {
    pub fn from_armor(text: &str) -> Result<Self, Fault> {
        const SIGNATURE: u8 = 2;
        const KEY: u8 = 6;
        const SUBKEY: u8 = 14;
        // Each is a primary key and its subkeys. A key may be there twice, and revoked only once.
        let (mut families, mut revoked) = (Vec::<Vec<Option<PublicKey>>>::new(), Vec::new());
        for packet in packets(&without_armor(text)?)? {
            match (packet.tag, &packet.body[..], families.last_mut()) {
                (KEY, body, _) => families.push(vec![PublicKey::read(body)?]),
                (SUBKEY, body, Some(keys)) => keys.push(PublicKey::read(body)?),
                (SIGNATURE, [4, 0x20, ..] | [3, 5, 0x20, ..], Some(keys)) => revoked.push(keys[0].clone()),
                (SIGNATURE, [4, 0x28, ..] | [3, 5, 0x28, ..], Some(keys)) => {
                    revoked.extend(keys.last().filter(|subkey| subkey.is_some()).cloned());
                }
                _ => {}
            }
        }
        let standing = families.into_iter().filter(|keys| !revoked.contains(&keys[0]));
        let keys: Vec<_> = standing.flatten().filter(|key| !revoked.contains(key)).flatten().collect();
        if keys.is_empty() { Err(Fault::NoKey) } else { Ok(Self(keys)) }
    }
}

impl PublicKey {
    /// `None` for a key of another sort, such as one that only encrypts.
    fn read(body: &[u8]) -> Result<Option<Self>, Fault> {
        let mut body = Cursor(body);
        let (version, _created, algorithm) = (body.byte()?, body.take(4)?, body.byte()?);
        Ok(match (version, algorithm) {
            (4, RSA | RSA_FOR_SIGNING) => Some(Self::Rsa {
                modulus: body.big_number()?.to_vec(),
                exponent: body.big_number()?.to_vec(),
            }),
            (4, ECDSA | EDDSA) => match (algorithm, body.counted(1)?, body.big_number()?) {
                (ECDSA, P256, point) => Some(Self::P256(point.to_vec())),
                (ECDSA, P384, point) => Some(Self::P384(point.to_vec())),
                (EDDSA, ED25519, [0x40, point @ ..]) => Some(Self::Ed25519(point.to_vec())),
                _ => None,
            },
            _ => None,
        })
    }

    /// `numbers` is the end of a signature packet.
    pub(super) fn has_signed(&self, message: &[u8], hash: Hash, numbers: &[u8]) -> bool {
        let (rsa, digest) = match hash {
            Hash::Sha256 => (&signature::RSA_PKCS1_2048_8192_SHA256, &digest::SHA256),
            Hash::Sha384 => (&signature::RSA_PKCS1_2048_8192_SHA384, &digest::SHA384),
            Hash::Sha512 => (&signature::RSA_PKCS1_2048_8192_SHA512, &digest::SHA512),
        };
        let on_curve = |scheme: &'static dyn signature::VerificationAlgorithm, point, message, width| {
            let key = signature::UnparsedPublicKey::new(scheme, point);
            padded(numbers, 2, width).is_some_and(|pair| key.verify(message, &pair).is_ok())
        };
        let digest = digest::digest(digest, message);
        match (self, hash) {
            (Self::Rsa { modulus, exponent }, _) => {
                let key = signature::RsaPublicKeyComponents { n: modulus, e: exponent };
                padded(numbers, 1, modulus.len()).is_some_and(|it| key.verify(rsa, message, &it).is_ok())
            }
            (Self::P256(point), Hash::Sha256) => {
                on_curve(&signature::ECDSA_P256_SHA256_FIXED, point, message, 32)
            }
            (Self::P384(point), Hash::Sha384) => {
                on_curve(&signature::ECDSA_P384_SHA384_FIXED, point, message, 48)
            }
            (Self::Ed25519(point), _) => on_curve(&signature::ED25519, point, digest.as_ref(), 32),
            _ => false,
        }
    }
}

/// `count` numbers side by side, each `width` bytes wide.
fn padded(numbers: &[u8], count: usize, width: usize) -> Option<Vec<u8>> {
    let (mut numbers, mut all) = (Cursor(numbers), Vec::new());
    for _ in 0..count {
        let number = numbers.big_number().ok()?;
        all.extend(std::iter::repeat_n(0, width.checked_sub(number.len())?));
        all.extend(number);
    }
    Some(all)
}
