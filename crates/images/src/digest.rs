//! Content addresses.

use std::fmt;
use std::str::FromStr;

use evenkeel_model::Refusal;
use ring::digest::{Algorithm, Context, SHA256, SHA512};
use serde::Deserialize;

use crate::invalid;

/// `sha256:` or `sha512:`, and the hash in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(ring::digest::digest(&SHA256, bytes))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn algorithm(&self) -> &str {
        &self.0[.."sha256".len()]
    }

    pub fn hex(&self) -> &str {
        &self.0["sha256:".len()..]
    }

    pub(crate) fn hasher(&self) -> Context {
        let algorithm: &Algorithm = if self.algorithm() == "sha512" { &SHA512 } else { &SHA256 };
        Context::new(algorithm)
    }

    /// `hasher` is this digest's own, and has been given the content.
    pub(crate) fn verify_hashed(&self, hasher: Context) -> Result<(), Refusal> {
        match hex::encode(hasher.finish()) {
            found if found == self.hex() => Ok(()),
            found => {
                Err(invalid(format!("the content of {self} does not match its digest: it hashes to {found}")))
            }
        }
    }

    pub(crate) fn verify(&self, content: &[u8]) -> Result<(), Refusal> {
        let mut hasher = self.hasher();
        hasher.update(content);
        self.verify_hashed(hasher)
    }
}

impl FromStr for Digest {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let is_hex = |hash: &str| hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':').map(|(algorithm, hash)| (algorithm, hash.len(), is_hex(hash))) {
            Some(("sha256", 64, true) | ("sha512", 128, true)) => Ok(Self(text.to_owned())),
            _ => Err(invalid("a digest is sha256: and 64 lower-case hex digits, or sha512: and 128")),
        }
    }
}

impl TryFrom<String> for Digest {
    type Error = Refusal;

    fn try_from(text: String) -> Result<Self, Refusal> {
        text.parse()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
