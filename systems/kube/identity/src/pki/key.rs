//! Private keys, in the PEM forms that Kubernetes takes: PKCS #1, SEC 1 and PKCS #8.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair};
use serde_json::{Value, json};
use yasna::Tag;
use yasna::tags::TAG_NULL;

use super::der::{self, Element};

const RSA: &[u64] = &[1, 2, 840, 113549, 1, 1, 1];
const RSA_WITH_SHA256: &[u64] = &[1, 2, 840, 113549, 1, 1, 11];
const ELLIPTIC_CURVE: &[u64] = &[1, 2, 840, 10045, 2, 1];
const ED25519: &[u64] = &[1, 3, 101, 112];

pub struct Curve {
    id: &'static [u64],
    signature_id: &'static [u64],
    token_algorithm: &'static str,
    signing: &'static EcdsaSigningAlgorithm,
}

static CURVES: [Curve; 2] = [
    Curve {
        id: &[1, 2, 840, 10045, 3, 1, 7],
        signature_id: &[1, 2, 840, 10045, 4, 3, 2],
        token_algorithm: "ES256",
        signing: &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
    },
    Curve {
        id: &[1, 3, 132, 0, 34],
        signature_id: &[1, 2, 840, 10045, 4, 3, 3],
        token_algorithm: "ES384",
        signing: &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
    },
];

pub enum SigningKey {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair, &'static Curve),
    Ed25519(Ed25519KeyPair),
}

impl SigningKey {
    /// The first usable key. Other blocks, such as `EC PARAMETERS`, are passed over.
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        let blocks = pem::parse_many(text).unwrap_or_default();
        blocks.iter().find_map(Self::from_block).ok_or_else(|| {
            "no usable private key in PEM: expected RSA of 2048 to 4096 bits, or ECDSA on P-256 or P-384, unencrypted"
                .to_owned()
        })
    }

    fn from_block(block: &pem::Pem) -> Option<Self> {
        let (bytes, random) = (block.contents(), SystemRandom::new());
        let on_any_curve = |parse: &dyn Fn(&'static EcdsaSigningAlgorithm) -> Option<EcdsaKeyPair>| {
            CURVES.iter().find_map(|curve| Some(Self::Ecdsa(parse(curve.signing)?, curve)))
        };
        match block.tag() {
            "RSA PRIVATE KEY" => RsaKeyPair::from_der(bytes).ok().map(Self::Rsa),
            "EC PRIVATE KEY" => {
                let fields = der::members(&der::parse(bytes)?)?;
                let public = der::members(fields.iter().find(|field| field.tag() == Tag::context(1))?)?;
                let (private, public) = (fields.get(1)?.value(), public.first()?.value().get(1..)?);
                on_any_curve(&|it| {
                    EcdsaKeyPair::from_private_key_and_public_key(it, private, public, &random).ok()
                })
            }
            "PRIVATE KEY" => (RsaKeyPair::from_pkcs8(bytes).ok().map(Self::Rsa))
                .or_else(|| on_any_curve(&|it| EcdsaKeyPair::from_pkcs8(it, bytes, &random).ok()))
                .or_else(|| Ed25519KeyPair::from_pkcs8_maybe_unchecked(bytes).ok().map(Self::Ed25519)),
            _ => None,
        }
    }

    /// The `SubjectPublicKeyInfo`.
    pub(super) fn public_info(&self) -> Element {
        let (algorithm, public) = match self {
            Self::Rsa(key) => (vec![der::oid(RSA), der::primitive(TAG_NULL, [])], key.public_key().as_ref()),
            Self::Ecdsa(key, curve) => {
                (vec![der::oid(ELLIPTIC_CURVE), der::oid(curve.id)], key.public_key().as_ref())
            }
            Self::Ed25519(key) => (vec![der::oid(ED25519)], key.public_key().as_ref()),
        };
        der::sequence(&[der::sequence(&algorithm), der::bit_string(public)])
    }

    pub(super) fn signature_algorithm(&self) -> Element {
        match self {
            Self::Rsa(_) => der::sequence(&[der::oid(RSA_WITH_SHA256), der::primitive(TAG_NULL, [])]),
            Self::Ecdsa(_, curve) => der::sequence(&[der::oid(curve.signature_id)]),
            Self::Ed25519(_) => der::sequence(&[der::oid(ED25519)]),
        }
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, String> {
        let random = SystemRandom::new();
        let signed = match self {
            Self::Rsa(key) => {
                let mut signed = vec![0; key.public().modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed).map(|()| signed)
            }
            Self::Ecdsa(key, _) => key.sign(&random, message).map(|signed| signed.as_ref().to_vec()),
            Self::Ed25519(key) => Ok(key.sign(message).as_ref().to_vec()),
        };
        signed.map_err(|_| "the key could not sign".to_owned())
    }

    /// A signature as a certificate holds it.
    pub(super) fn sign_certificate(&self, body: &Element) -> Result<Element, String> {
        let mut signed = self.sign(&der::encode(body))?;
        if let Self::Ecdsa(..) = self {
            let (r, s) = signed.split_at(signed.len() / 2);
            signed = der::encode(&der::sequence(&[der::unsigned(r), der::unsigned(s)]));
        }
        Ok(der::bit_string(&signed))
    }

    pub fn token_algorithm(&self) -> Result<&'static str, String> {
        match self {
            Self::Rsa(_) => Ok("RS256"),
            Self::Ecdsa(_, curve) => Ok(curve.token_algorithm),
            Self::Ed25519(_) => {
                Err("the API server takes tokens signed with RSA or ECDSA, not Ed25519".into())
            }
        }
    }

    /// A JSON Web Token. The API server finds the key by the hash of its public half.
    pub fn sign_token(&self, claims: &Value) -> Result<String, String> {
        let id = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &der::encode(&self.public_info())));
        let header = json!({"alg": self.token_algorithm()?, "kid": id});
        let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.sign(signed.as_bytes())?)))
    }
}
