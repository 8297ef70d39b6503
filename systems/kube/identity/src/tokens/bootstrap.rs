//! Bootstrap tokens: signing `cluster-info` with each, for `kubeadm join`, and deleting expired ones.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use evenkeel_model::{
    Controller, Identity, Key, Kind, Object, Plan, StringMap, Time, Trigger, View, World, changes_at,
};
use ring::hmac;
use serde::Deserialize;
use serde_json::json;

use super::{SECRET, SecretData};
use crate::publishers::CONFIG_MAP;

const TOKENS_NAMESPACE: &str = "kube-system";
const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct BootstrapToken {
    data: SecretData,
}

impl View for BootstrapToken {
    const KIND: Kind = SECRET;
    const FIELD_SELECTOR: Option<&'static str> = Some("type=bootstrap.kubernetes.io/token");
}

impl BootstrapToken {
    /// An expiry that cannot be read counts as long past, as it does for the API server.
    fn expiry(&self) -> Option<Time> {
        let text = self.data.get("expiration");
        let parsed = || Some(Time(str::from_utf8(&text).ok()?.parse().ok()?));
        (!text.is_empty()).then(|| parsed().unwrap_or_default())
    }

    /// Also has the key planned again when that changes.
    fn has_expired(&self, world: &World, plan: &mut Plan) -> bool {
        let Some(expiry) = self.expiry() else { return false };
        if world.now() < expiry {
            plan.wake_at(expiry);
        }
        expiry <= world.now()
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ClusterInfo {
    data: StringMap,
}

impl View for ClusterInfo {
    const KIND: Kind = CONFIG_MAP;
    const FIELD_SELECTOR: Option<&'static str> = Some("metadata.name=cluster-info");
}

pub struct BootstrapSigner;

impl Controller for BootstrapSigner {
    fn identity(&self) -> Identity {
        Identity::new("bootstrap-signer-controller")
            .account("bootstrap-signer")
            .queue("bootstrap_signer_queue")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<ClusterInfo>(|info| info.meta.namespace == "kube-public")]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(info) = world.at::<ClusterInfo>(key) else { return };
        let Some(kubeconfig) = info.data.get("kubeconfig") else { return };
        let tokens = world.list::<BootstrapToken>(TOKENS_NAMESPACE);
        let signatures = tokens.into_iter().filter(|token| !token.has_expired(world, plan));
        let signatures = signatures.filter_map(|token| signature(token, kubeconfig));
        let others = info.data.iter().filter(|(key, _)| !key.starts_with(SIGNATURE_PREFIX));
        let data: StringMap =
            others.map(|(key, value)| (key.to_owned(), value.to_owned())).chain(signatures).collect();
        plan.update(info, changes_at(&["data"], &info.data, &data));
    }
}

/// The key and value of a detached JWS, if the token may sign. kubeadm compares it as text.
fn signature(token: &Object<BootstrapToken>, kubeconfig: &str) -> Option<(String, String)> {
    let id = token.meta.name.strip_prefix("bootstrap-token-")?;
    let is_id = id.len() == 6 && id.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    let secret = token.data.get("token-secret");
    let may_sign = token.data.get("usage-bootstrap-signing") == b"true";
    if !is_id || token.data.get("token-id") != id.as_bytes() || secret.is_empty() || !may_sign {
        return None;
    }
    let header = BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": "HS256", "kid": id}).to_string());
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(kubeconfig));
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), signed.as_bytes());
    Some((format!("{SIGNATURE_PREFIX}{id}"), format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(tag))))
}

pub struct BootstrapCleaner;

impl Controller for BootstrapCleaner {
    fn identity(&self) -> Identity {
        Identity::new("token-cleaner-controller").account("token-cleaner").queue("token_cleaner")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<BootstrapToken>(|token| token.meta.namespace == TOKENS_NAMESPACE)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if let Some(token) = world.at::<BootstrapToken>(key)
            && !token.meta.is_deleting()
            && token.has_expired(world, plan)
        {
            plan.delete(token).if_unchanged();
        }
    }
}
