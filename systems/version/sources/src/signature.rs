#![allow(unused)]
//! Whether a release's digest is signed by every key that the cluster trusts.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_images::Digest;
use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_web::{Get, Network};
use serde_json::Value;

use crate::load::read_at_most;

const MAX_SIGNATURES_PER_STORE: usize = 10;
/// Of a signature, and of what it unpacks to.
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Trust {
    /// Armored keyrings, by name.
    keys: BTreeMap<String, String>,
    stores: Vec<String>,
}

impl Trust {
    /// From the `data` of a verification ConfigMap. `None` if that has no key.
    pub fn new(data: &Value) -> Option<Self> {
        let entries = |prefix: &'static str| {
            let all = data.as_object().into_iter().flatten().filter(move |(name, _)| name.starts_with(prefix));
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
        Box::pin(evenkeel_web::off_thread(move || self.run().map_err(|why| Refusal::new(403, "Unverified", why))))
    }
}

impl Verify { fn run(&self) -> Result<(), String> { Err("unbuilt".into()) } }
