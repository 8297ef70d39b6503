//! The samples are GnuPG's work, with keys that were made for them and thrown away.

use std::io::Write;

use super::*;

const RSA: &str = include_str!("samples/rsa.asc");
const CURVES: &str = include_str!("samples/curves.asc");
const BY_ED25519: &[u8] = include_bytes!("samples/ed25519.sig");
const BY_P256: &[u8] = include_bytes!("samples/p256.sig");
const BY_RSA: &[u8] = include_bytes!("samples/rsa.sig");
const CONTENT: &[u8] = b"signed by gpg\n";

fn check(message: &[u8], armor: &str) -> Result<Vec<u8>, Fault> {
    verified(message, &Keyring::from_armor(armor)?, 0)
}

#[test]
fn what_gpg_signs_verifies_with_its_key_alone() {
    let by_subkey = include_bytes!("samples/p384-subkey.sig");
    for (message, own, other) in
        [(BY_RSA, RSA, CURVES), (BY_ED25519, CURVES, RSA), (BY_P256, CURVES, RSA), (by_subkey, CURVES, RSA)]
    {
        assert_eq!(check(message, own).unwrap(), CONTENT);
        assert_eq!(
            check(message, &format!("a comment\n{other}{own}").replace('\n', "\r\n")).unwrap(),
            CONTENT
        );
        assert!(matches!(check(message, other), Err(Fault::Stranger(id)) if id.len() == 16));
    }
}

#[test]
fn weak_expired_and_revoked_signatures_are_refused() {
    assert!(matches!(check(include_bytes!("samples/rsa-sha1.sig"), RSA), Err(Fault::Unsupported(_))));

    let (expiring, keyring) =
        (include_bytes!("samples/ed25519-expiring.sig"), Keyring::from_armor(CURVES).unwrap());
    assert_eq!(verified(expiring, &keyring, 0).unwrap(), CONTENT);
    assert_eq!(verified(expiring, &keyring, 1 << 32), Err(Fault::Expired));

    let revoked = include_str!("samples/ed25519-revoked.asc");
    assert!(matches!(check(BY_ED25519, revoked), Err(Fault::Stranger(_))));
    assert!(matches!(check(BY_ED25519, &format!("{CURVES}{revoked}")), Err(Fault::Stranger(_))));
    assert_eq!(check(BY_P256, revoked).unwrap(), CONTENT);
    assert_eq!(check(BY_P256, "no key"), Err(Fault::NoKey));
}

#[test]
fn content_that_is_not_signed_is_never_returned() {
    let literal = [&[0xc0 | LITERAL, 10, b'b', 0, 0, 0, 0, 0][..], b"more"].concat();
    assert_eq!(check(&literal, CURVES), Err(Fault::Unsigned));
    assert_eq!(check(&[&literal, BY_ED25519].concat(), CURVES), Err(Fault::Malformed));
    assert_eq!(check(&[BY_ED25519, &literal].concat(), CURVES), Err(Fault::Malformed));

    let (keyring, mut rng) =
        (Keyring::from_armor(&format!("{RSA}{CURVES}")).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..600 {
        let mut damaged = [BY_ED25519, BY_RSA][rng.usize(..2)].to_vec();
        let at = rng.usize(..damaged.len());
        damaged[at] = rng.u8(..);
        damaged.truncate(if rng.u8(..4) == 0 { rng.usize(..damaged.len()) } else { usize::MAX });
        assert!(verified(&damaged, &keyring, 0).ok().is_none_or(|content| content == CONTENT), "{damaged:?}");
    }
}

#[test]
fn a_message_that_unpacks_past_the_limit_is_refused() {
    let mut packed = flate2::write::ZlibEncoder::new(vec![0x80 | COMPRESSED << 2 | 3, 2], Default::default());
    packed.write_all(&vec![0; 1 << 20]).unwrap();
    assert_eq!(check(&packed.finish().unwrap(), RSA), Err(Fault::TooLarge));
}
