//! Names and labels. The hashes are upstream's, so that its objects are found again.

use std::collections::BTreeMap;

use evenkeel_model::{Kind, Meta, OwnerReference, Stored, go_json};
use evenkeel_olm_api::marks::{COMPONENT, MANAGED, OWNER, OWNER_KIND, OWNER_NAMESPACE};
use evenkeel_olm_catalog::Api;
use serde::Serialize;
use sha2::{Digest, Sha224};

pub type Labels = BTreeMap<String, String>;

const LONGEST: usize = 63;

/// SHA-224 in base 62.
pub fn digest(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let (mut number, mut digits) = (Sha224::digest(bytes), Vec::new());
    while number.iter().any(|byte| *byte != 0) {
        let remainder = number.iter_mut().fold(0, |carry, byte| {
            let part = carry * 256 + usize::from(*byte);
            *byte = (part / DIGITS.len()) as u8;
            part % DIGITS.len()
        });
        digits.push(char::from(DIGITS[remainder]));
    }
    digits.into_iter().rev().collect()
}

pub fn hash(value: &impl Serialize) -> String {
    digest(&[&go_json(value)[..], b"\n"].concat())
}

pub fn hashed(base: &str, value: &impl Serialize) -> String {
    let hash = hash(value);
    let kept = if base.len() + hash.len() > LONGEST { LONGEST - hash.len() - 1 } else { base.len() };
    format!("{}-{hash}", &base[..base.floor_char_boundary(kept)])
}

/// For names that may hold no capitals.
pub fn suffix(value: &impl Serialize) -> String {
    hex::encode(&Sha224::digest(go_json(value))[..4])
}

/// FNV-1a.
pub fn api_hash(api: &Api) -> String {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:x}", api.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

/// The label of the components of a package in a namespace.
pub fn component(package: &str, namespace: &str) -> String {
    let name = format!("{package}.{namespace}");
    format!("{COMPONENT}{}", name[..name.floor_char_boundary(LONGEST)].trim_end_matches(['.', '_', '-']))
}

/// [`component`], as proof that an object is this namespace's. A tenant chooses its package's name,
/// and one so long that it is cut short could spell anybody's label.
pub fn proof(package: &str, namespace: &str) -> Option<String> {
    Some(component(package, namespace))
        .filter(|label| !package.is_empty() && label.starts_with(&format!("{COMPONENT}{package}.")))
}

pub fn components(meta: &Meta) -> impl Iterator<Item = &str> {
    meta.labels.iter().map(|(label, _)| label).filter(|label| label.starts_with(COMPONENT))
}

pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
    pairs.into_iter().map(|(label, value)| (label.to_owned(), value.to_owned())).collect()
}

pub fn owner_labels(kind: Kind, namespace: &str, name: &str) -> Labels {
    labels([(OWNER, name), (OWNER_KIND, kind.name), (OWNER_NAMESPACE, namespace), (MANAGED, "true")])
}

/// For what `owner` makes: it is also a component of whatever its owner is.
pub fn labels_under(owner: &dyn Stored) -> Labels {
    let meta = owner.meta();
    let mut all = owner_labels(owner.kind(), &meta.namespace, &meta.name);
    all.extend(labels(components(meta).map(|label| (label, ""))));
    all
}

/// The namespace and name of the owner that an object's labels give, if it is of this kind.
pub fn labelled_owner(object: &Meta, kind: Kind) -> Option<(&str, &str)> {
    let label = |name| object.labels.get(name);
    label(OWNER_NAMESPACE).zip(label(OWNER)).filter(|_| label(OWNER_KIND) == Some(kind.name))
}

pub fn belongs_to(object: &Meta, owner: &dyn Stored) -> bool {
    labelled_owner(object, owner.kind()) == Some((&owner.meta().namespace, &owner.meta().name))
}

/// One that neither controls nor blocks.
pub fn reference(owner: &dyn Stored) -> OwnerReference {
    OwnerReference { controller: Some(false), block_owner_deletion: Some(false), ..owner.as_controller() }
}

pub fn service_of(deployment: &str) -> String {
    format!("{}-service", deployment.replace('.', "-"))
}
