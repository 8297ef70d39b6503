//! The Secret that holds a Service's certificate, renewed a day before it ends.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_model::{Key, OwnerReference, Time};
use evenkeel_olm_sources::{Mint, validity};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::kinds::{Data, SECRET};
use crate::names::Labels;
use crate::works::Works;

pub const CA_HASH: &str = "olmcahash";
const AUTHORITY: &str = "olmCAKey";
/// Stays trusted, since pods serve its certificate until they have been replaced.
const PREVIOUS_AUTHORITY: &str = "previousCA";
const RENEWAL_SECONDS: i64 = 24 * 3600;

pub struct Issued {
    pub secret: String,
    /// The authorities to trust, as a `caBundle`.
    pub bundle: String,
    pub authority_hash: String,
    pub pair: [Vec<u8>; 2],
    pub since: Time,
    pub renew_at: Time,
}

fn read(name: &str, secret: &Data) -> Option<Issued> {
    let (authority, pair) =
        (secret.decoded(AUTHORITY)?, [secret.decoded("tls.crt")?, secret.decoded("tls.key")?]);
    let (since, end) = validity(&pair[0])?;
    Some(Issued {
        secret: name.to_owned(),
        authority_hash: hex::encode(Sha256::digest(&authority)),
        renew_at: end.min(validity(&authority)?.1).plus_seconds(-RENEWAL_SECONDS),
        bundle: BASE64_STANDARD
            .encode([authority, secret.decoded(PREVIOUS_AUTHORITY).unwrap_or_default()].concat()),
        pair,
        since,
    })
}

/// Gives what the Secret holds, once that is fit to use.
pub fn keep(
    works: &mut Works,
    service: &Key,
    labels: &Labels,
    owner: Option<OwnerReference>,
) -> Option<Issued> {
    let (world, key) = (works.world, Key::new(SECRET, &service.namespace, &format!("{}-cert", service.name)));
    let secret = world.document::<Data>(&key).map_err(|why| works.fail(&key, why)).ok()?.unwrap_or_default();
    if world.is_incomplete() {
        return None;
    }
    let live = world.versioned(&key).ok().flatten();
    let mut owners = live.map(|it| it.meta().owners.to_vec()).unwrap_or_default();
    let lacks_owner = owner.as_ref().is_some_and(|owner| owners.iter().all(|it| it.uid != owner.uid));
    owners.extend(owner.filter(|_| lacks_owner));
    let mut body = json!({"metadata": {"labels": labels, "ownerReferences": owners}});

    let issued = read(&key.name, &secret).filter(|it| it.renew_at > world.now());
    match &issued {
        Some(issued) => works.plan.wake_at(issued.renew_at),
        None => {
            works.is_busy = true;
            let replacing = live.map(|it| it.meta().resource_version.clone()).unwrap_or_default();
            let mint =
                Mint { namespace: service.namespace.clone(), service: service.name.clone(), replacing };
            let minted = world.poll(mint)?.map_err(|why| works.fail(&key, why)).ok()?;
            let encoded = |text: &str| BASE64_STANDARD.encode(text);
            body["metadata"]["annotations"] =
                json!({CA_HASH: hex::encode(Sha256::digest(&minted.authority))});
            body["data"] = json!({
                "tls.crt": encoded(&minted.certificate), "tls.key": encoded(&minted.key),
                AUTHORITY: encoded(&minted.authority), PREVIOUS_AUTHORITY: secret.data.get(AUTHORITY).unwrap_or_default(),
            });
        }
    }
    if issued.is_none() || lacks_owner {
        works.write(&key, |plan| {
            match live {
                Some(live) => plan.merge_patch(live, body),
                None => {
                    body["type"] = "kubernetes.io/tls".into();
                    plan.create_at(&key, body)
                }
            };
        });
    }
    issued
}
