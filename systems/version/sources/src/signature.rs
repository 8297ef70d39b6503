//! Whether a release's digest is signed by every key that the cluster trusts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_images::Digest;
use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_web::{Get, Network, Url};
use serde::Deserialize;
use serde_json::Value;

use crate::load::read_at_most;
use crate::openpgp::{self, Keyring, MAX_BYTES};

const MAX_SIGNATURES_PER_STORE: usize = 10;
const MAX_ATTEMPTS_NAMED: usize = 10;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Trust {
    /// Armored keyrings, by name.
    keys: BTreeMap<String, String>,
    stores: Vec<String>,
}

impl Trust {
    /// From the `data` of a verification ConfigMap. `None` if that has no key.
    pub fn new(data: &Value) -> Option<Self> {
        let entries = |prefix: &'static str| {
            let all =
                data.as_object().into_iter().flatten().filter(move |(name, _)| name.starts_with(prefix));
            all.map(|(name, value)| (name.clone(), value.as_str().unwrap_or_default().trim().to_owned()))
        };
        let keys: BTreeMap<_, _> = entries("verifier-public-key-").collect();
        (!keys.is_empty()).then(|| Self { keys, stores: entries("store-").map(|(_, url)| url).collect() })
    }
}

/// Fails, with all that was tried, unless the digest is signed.
#[derive(Hash)]
pub struct Verify {
    pub digest: Digest,
    pub trust: Trust,
    /// Signatures that the cluster holds, by where they are.
    pub at_hand: BTreeMap<String, Vec<u8>>,
    pub network: Network,
}

impl Probe for Verify {
    type Found = ();

    const TIMEOUT: Duration = Duration::from_secs(120);

    fn fetch(self: Arc<Self>) -> Pending<()> {
        Box::pin(evenkeel_web::off_thread(move || {
            self.run().map_err(|why| Refusal::new(403, "Unverified", why))
        }))
    }
}

impl Verify {
    fn run(&self) -> Result<(), String> {
        let mut unmet = Vec::new();
        for (name, armor) in &self.trust.keys {
            unmet.push((name.as_str(), Keyring::from_armor(armor).map_err(|why| format!("{name} {why}"))?));
        }
        let at_hand = self.at_hand.iter().map(|(place, message)| Ok((place.clone(), message.clone())));
        let (now, mut attempts) = (jiff::Timestamp::now().as_second(), Vec::new());
        for found in at_hand.chain(self.trust.stores.iter().flat_map(|store| self.stored_in(store))) {
            match found {
                Err(why) => attempts.push(why),
                Ok((place, message)) => unmet.retain(|(_, keyring)| {
                    let content = openpgp::verified(&message, keyring, now).map_err(|why| why.to_string());
                    let verdict = content.and_then(|content| vouches_for(&content, &self.digest));
                    verdict.map_err(|why| attempts.push(format!("{place} {why}"))).is_err()
                }),
            }
            if unmet.is_empty() {
                return Ok(());
            }
        }
        attempts.dedup();
        let tried: String = attempts.iter().take(MAX_ATTEMPTS_NAMED).map(|it| format!("\n* {it}")).collect();
        let names: Vec<_> = unmet.iter().map(|(name, _)| *name).collect();
        Err(format!("no signature by {} was found{tried}", names.join(" or by ")))
    }

    /// A store's signatures, each fetched when it is asked for, up to the first that is missing.
    fn stored_in(&self, store: &str) -> impl Iterator<Item = Result<(String, Vec<u8>), String>> {
        let folder =
            format!("{}/{}={}", store.trim_end_matches('/'), self.digest.algorithm(), self.digest.hex());
        let mut has_ended = false;
        (1..=MAX_SIGNATURES_PER_STORE).map_while(move |number| {
            let url = Url::parse(&format!("{folder}/signature-{number}"));
            let found = match url {
                _ if has_ended => return None,
                Err(why) => Err(format!("a store's URL is invalid: {why}")),
                Ok(url) => match (self.fetch_signature(&url), shown(&url)) {
                    (Ok(message), place) => Ok((place, message)),
                    (Err(why), _) if why.is_not_found() && number > 1 => return None,
                    (Err(why), place) if why.is_not_found() => Err(format!("{place} does not exist")),
                    (Err(why), place) => Err(format!("{place} cannot be fetched: {why}")),
                },
            };
            has_ended = found.is_err();
            Some(found)
        })
    }

    fn fetch_signature(&self, url: &Url) -> Result<Vec<u8>, Refusal> {
        match url.to_file_path().ok().filter(|_| url.scheme() == "file") {
            Some(path) => read_at_most(&path, MAX_BYTES),
            None => Get::new(url.as_str()).max_bytes(MAX_BYTES).network(self.network.clone()).run_blocking(),
        }
    }
}

/// Without a password, if it has one.
fn shown(url: &Url) -> String {
    if url.scheme() == "file" { url.path().to_owned() } else { evenkeel_web::shown(url) }
}

/// What is signed, in the format of containers-signature(5).
#[derive(Deserialize)]
struct Claim {
    critical: Critical,
}

/// A critical part that we do not understand voids the claim.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Critical {
    #[serde(rename = "type")]
    kind: String,
    image: Image,
    identity: Identity,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Image {
    docker_manifest_digest: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Identity {
    docker_reference: String,
}

fn vouches_for(content: &[u8], digest: &Digest) -> Result<(), String> {
    let Claim { critical } =
        serde_json::from_slice(content).map_err(|why| format!("signs no image: {why}"))?;
    if critical.kind != "atomic container signature" || critical.identity.docker_reference.is_empty() {
        return Err("is no atomic container signature with an identity".to_owned());
    }
    let signed = critical.image.docker_manifest_digest;
    if signed == digest.to_string() { Ok(()) } else { Err(format!("is for another image, {signed}")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_claim_that_is_understood_and_names_the_digest_vouches_for_it() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let verdict = |field: &str, value: Value| {
            let mut claim = json!({"optional": {"any": 1}, "critical": {
                "type": "atomic container signature",
                "image": {"docker-manifest-digest": digest}, "identity": {"docker-reference": "localhost/r"},
            }});
            claim["critical"][field] = value;
            vouches_for(claim.to_string().as_bytes(), &digest.parse().unwrap()).is_ok()
        };
        assert!(verdict("identity", json!({"docker-reference": "localhost/mirror"})));
        assert!(!verdict("identity", json!({"docker-reference": ""})));
        assert!(!verdict("image", json!({"docker-manifest-digest": digest.replace("aa", "ab")})));
        assert!(!verdict("type", json!("other")));
        assert!(!verdict("expires", json!(1)));
    }
}
