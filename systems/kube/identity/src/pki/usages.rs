//! A request's `usages` as the values of two certificate extensions.

use yasna::tags::TAG_BITSTRING;

use super::der::{self, Element};

/// In the order of their bits.
const KEY_USAGES: [&[&str]; 9] = [
    &["digital signature", "signing"],
    &["content commitment"],
    &["key encipherment"],
    &["data encipherment"],
    &["key agreement"],
    &["cert sign"],
    &["crl sign"],
    &["encipher only"],
    &["decipher only"],
];

const PURPOSES: [(&[&str], &[u64]); 12] = [
    (&["any"], &[2, 5, 29, 37, 0]),
    (&["server auth"], &[1, 3, 6, 1, 5, 5, 7, 3, 1]),
    (&["client auth"], &[1, 3, 6, 1, 5, 5, 7, 3, 2]),
    (&["code signing"], &[1, 3, 6, 1, 5, 5, 7, 3, 3]),
    (&["email protection", "s/mime"], &[1, 3, 6, 1, 5, 5, 7, 3, 4]),
    (&["ipsec end system"], &[1, 3, 6, 1, 5, 5, 7, 3, 5]),
    (&["ipsec tunnel"], &[1, 3, 6, 1, 5, 5, 7, 3, 6]),
    (&["ipsec user"], &[1, 3, 6, 1, 5, 5, 7, 3, 7]),
    (&["timestamping"], &[1, 3, 6, 1, 5, 5, 7, 3, 8]),
    (&["ocsp signing"], &[1, 3, 6, 1, 5, 5, 7, 3, 9]),
    (&["microsoft sgc"], &[1, 3, 6, 1, 4, 1, 311, 10, 3, 3]),
    (&["netscape sgc"], &[2, 16, 840, 1, 113730, 4, 1]),
];

fn any_of(names: &[&str], usages: &[String]) -> bool {
    usages.iter().any(|usage| names.contains(&usage.as_str()))
}

pub fn unknown(usages: &[String]) -> Option<&String> {
    let known = || KEY_USAGES.into_iter().chain(PURPOSES.map(|(names, _)| names)).flatten();
    usages.iter().find(|usage| !known().any(|name| name == usage))
}

pub fn key_usage(usages: &[String]) -> Option<Element> {
    let asked = KEY_USAGES.iter().enumerate().filter(|(_, names)| any_of(names, usages));
    let bits = asked.fold(0u16, |bits, (bit, _)| bits | 0x8000 >> bit);
    // DER leaves out trailing zeros, and starts with how many of them the last byte has.
    match bits.to_be_bytes() {
        [0, 0] => None,
        [only, 0] => Some(der::primitive(TAG_BITSTRING, [only.trailing_zeros() as u8, only])),
        [first, last] => Some(der::primitive(TAG_BITSTRING, [last.trailing_zeros() as u8, first, last])),
    }
}

pub fn extended_key_usage(usages: &[String]) -> Option<Element> {
    let asked = PURPOSES.iter().filter(|(names, _)| any_of(names, usages));
    let ids: Vec<Element> = asked.map(|(_, id)| der::oid(id)).collect();
    (!ids.is_empty()).then(|| der::sequence(&ids))
}
