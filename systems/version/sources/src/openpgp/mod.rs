//! The part of OpenPGP that checks a signed message, as `gpg --sign` writes one. All cryptography
//! is `ring`'s.

mod key;
mod packet;
#[cfg(test)]
mod tests;

use std::io::Read;

use flate2::read::{DeflateDecoder, ZlibDecoder};
use key::Hash;
pub use key::Keyring;
use packet::{Cursor, Packet, packets};

/// Of a message, and of what it unpacks to.
pub const MAX_BYTES: u64 = 64 << 10;
const MAX_SIGNATURES: usize = 16;

const SIGNATURE: u8 = 2;
const ONE_PASS_SIGNATURE: u8 = 4;
const COMPRESSED: u8 = 8;
const LITERAL: u8 = 11;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("is not well-formed OpenPGP")]
    Malformed,
    #[error("holds no RSA, ECDSA or Ed25519 public key that is not revoked")]
    NoKey,
    #[error("is not signed")]
    Unsigned,
    #[error("uses {0}, which is unsupported")]
    Unsupported(&'static str),
    #[error("is larger than the limit of {MAX_BYTES} bytes")]
    TooLarge,
    #[error("has expired")]
    Expired,
    #[error("is damaged, or by another key (it names {0})")]
    Stranger(String),
}

/// The content of a message that a key of the ring has signed. `now` is in Unix seconds.
pub fn verified(message: &[u8], keyring: &Keyring, now: i64) -> Result<Vec<u8>, Fault> {
    let (mut content, mut signatures) = (None, Vec::new());
    for Packet { tag, body } in unpacked(message)? {
        match tag {
            LITERAL if content.is_none() => {
                let mut literal = Cursor(&body);
                let (_format, _file_name, _date) = (literal.byte()?, literal.counted(1)?, literal.take(4)?);
                content = Some(literal.0.to_vec());
            }
            SIGNATURE if signatures.len() < MAX_SIGNATURES => signatures.push(body),
            ONE_PASS_SIGNATURE => {}
            _ => return Err(Fault::Malformed),
        }
    }
    let (content, mut fault) = (content.ok_or(Fault::Malformed)?, Fault::Unsigned);
    for signature in &signatures {
        match Signature::read(signature).and_then(|it| it.check(&content, keyring, now)) {
            Ok(()) => return Ok(content),
            Err(why) => fault = why,
        }
    }
    Err(fault)
}

fn unpacked(message: &[u8]) -> Result<Vec<Packet>, Fault> {
    let bounded =
        |bytes: &[u8]| if bytes.len() as u64 > MAX_BYTES { Err(Fault::TooLarge) } else { packets(bytes) };
    let outer = bounded(message)?;
    let [Packet { tag: COMPRESSED, body }] = &outer[..] else { return Ok(outer) };
    let reader: Box<dyn Read> = match &body[..] {
        [0, plain @ ..] => Box::new(plain),
        [1, packed @ ..] => Box::new(DeflateDecoder::new(packed)),
        [2, packed @ ..] => Box::new(ZlibDecoder::new(packed)),
        _ => return Err(Fault::Unsupported("a compression other than ZIP and ZLIB")),
    };
    let mut inner = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut inner).map_err(|_| Fault::Malformed)?;
    bounded(&inner)
}

#[derive(Default)]
struct Signature<'b> {
    kind: u8,
    hash: u8,
    /// What is hashed after the content.
    trailer: Vec<u8>,
    created: usize,
    /// In seconds, or 0 for ever.
    lifetime: usize,
    /// Only for messages: every key is tried.
    issuer: &'b [u8],
    numbers: &'b [u8],
}

impl<'b> Signature<'b> {
    fn read(packet: &'b [u8]) -> Result<Self, Fault> {
        let (mut body, mut signature) = (Cursor(packet), Self::default());
        match body.byte()? {
            3 => {
                let hashed @ [kind, _, _, _, _] = body.counted(1)? else { return Err(Fault::Malformed) };
                (signature.kind, signature.trailer, signature.issuer) =
                    (*kind, hashed.to_vec(), body.take(8)?);
                (_, signature.hash) = (body.byte()?, body.byte()?);
            }
            4 => {
                (signature.kind, _, signature.hash) = (body.byte()?, body.byte()?, body.byte()?);
                signature.note(body.counted(2)?, true)?;
                let hashed = &packet[..packet.len() - body.0.len()];
                signature.trailer = [hashed, &[4, 0xff], &(hashed.len() as u32).to_be_bytes()].concat();
                signature.note(body.counted(2)?, false)?;
            }
            _ => return Err(Fault::Unsupported("a version other than 3 and 4")),
        }
        let _start_of_the_hash = body.take(2)?;
        Ok(Self { numbers: body.0, ..signature })
    }

    fn note(&mut self, subpackets: &'b [u8], is_hashed: bool) -> Result<(), Fault> {
        const CRITICAL: u8 = 0x80;
        let mut subpackets = Cursor(subpackets);
        while !subpackets.0.is_empty() {
            let mut subpacket = Cursor(subpackets.sized()?);
            let kind = subpacket.byte()?;
            match kind & !CRITICAL {
                16 | 33 => self.issuer = &subpacket.0[subpacket.0.len().saturating_sub(8)..],
                _ if !is_hashed => {}
                2 => self.created = subpacket.number(4)?,
                3 => self.lifetime = subpacket.number(4)?,
                _ if kind & CRITICAL != 0 => return Err(Fault::Unsupported("a critical subpacket")),
                _ => {}
            }
        }
        Ok(())
    }

    fn check(&self, content: &[u8], keyring: &Keyring, now: i64) -> Result<(), Fault> {
        if self.kind != 0 {
            return Err(Fault::Unsupported("a signature type other than that for binary data"));
        }
        let hash = match self.hash {
            8 => Hash::Sha256,
            9 => Hash::Sha384,
            10 => Hash::Sha512,
            _ => return Err(Fault::Unsupported("a hash other than SHA-256, SHA-384 and SHA-512")),
        };
        let message = [content, &self.trailer].concat();
        if !keyring.0.iter().any(|key| key.has_signed(&message, hash, self.numbers)) {
            return Err(Fault::Stranger(hex::encode(self.issuer).to_uppercase()));
        }
        let has_expired = self.lifetime > 0 && now > self.created as i64 + self.lifetime as i64;
        if has_expired { Err(Fault::Expired) } else { Ok(()) }
    }
}
