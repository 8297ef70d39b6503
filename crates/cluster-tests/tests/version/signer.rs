//! Signs releases with a fresh Ed25519 key, in OpenPGP's format.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_harness::json;
use ring::digest::{SHA256, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};

const EDDSA: u8 = 22;
const CURVE: [u8; 10] = [9, 0x2b, 0x06, 0x01, 0x04, 0x01, 0xda, 0x47, 0x0f, 0x01];

pub struct Signer(Ed25519KeyPair);

impl Signer {
    pub fn new() -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&[(); 32].map(|()| fastrand::u8(..))).unwrap())
    }

    pub fn public_key(&self) -> String {
        let point = number(&[&[0x40], self.0.public_key().as_ref()].concat());
        let key = BASE64_STANDARD.encode(packet(6, &[&[4, 0, 0, 0, 0, EDDSA], &CURVE, &point]));
        format!("-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{key}\n-----END PGP PUBLIC KEY BLOCK-----\n")
    }

    pub fn sign(&self, image_digest: &str) -> Vec<u8> {
        let claim = json!({"critical": {
            "type": "atomic container signature",
            "image": {"docker-manifest-digest": image_digest}, "identity": {"docker-reference": "localhost/release"},
        }});
        let (claim, header) = (claim.to_string().into_bytes(), [4, 0, EDDSA, 8, 0, 0]);
        let hash = digest(&SHA256, &[&claim, &header[..], &[4, 0xff, 0, 0, 0, 6]].concat());
        let signature = self.0.sign(hash.as_ref());
        let (r, s) = signature.as_ref().split_at(32);
        let signature = packet(2, &[&header, &[0, 0], &hash.as_ref()[..2], &number(r), &number(s)]);
        [signature, packet(11, &[b"b\0\0\0\0\0", &claim])].concat()
    }
}

fn packet(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[0xc0 | tag, 0xff][..], &(body.len() as u32).to_be_bytes(), &body].concat()
}

fn number(bytes: &[u8]) -> Vec<u8> {
    let bytes = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
    let bits = bytes.len() as u32 * 8 - bytes[0].leading_zeros();
    [&(bits as u16).to_be_bytes(), bytes].concat()
}
