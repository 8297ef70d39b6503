//! Tokens that live in Secrets: those of ServiceAccounts, and those with which nodes join.

mod bootstrap;
mod issuer;
mod legacy_cleaner;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use bootstrap::{BootstrapCleaner, BootstrapSigner};
use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Kind, Meta, Object, View, World};
pub use issuer::Issuer;
pub use legacy_cleaner::LegacyCleaner;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const SECRET: Kind = Kind::namespaced("", "v1", "Secret", "secrets");
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// A Secret's values, in base64. They stay out of debug output.
#[derive(Default, PartialEq, Deserialize)]
struct SecretData(BTreeMap<String, Option<String>>);

impl SecretData {
    /// Empty if the key is missing.
    fn get(&self, key: &str) -> Vec<u8> {
        let encoded = self.0.get(key).and_then(Option::as_deref);
        encoded.and_then(|value| BASE64_STANDARD.decode(value).ok()).unwrap_or_default()
    }
}

impl fmt::Debug for SecretData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct TokenSecret {
    data: SecretData,
}

impl View for TokenSecret {
    const KIND: Kind = SECRET;
    const FIELD_SELECTOR: Option<&'static str> = Some("type=kubernetes.io/service-account-token");
}

/// The ServiceAccount that a token is for.
#[derive(Clone)]
struct Holder {
    namespace: String,
    name: String,
    /// Empty until the token is issued.
    uid: String,
}

impl Holder {
    fn of(secret: &Meta) -> Self {
        let annotation = |key| secret.annotations.get(key).unwrap_or_default().to_owned();
        Self {
            namespace: secret.namespace.clone(),
            name: annotation(ACCOUNT_NAME),
            uid: annotation(ACCOUNT_UID),
        }
    }

    fn find<'c>(&self, world: &World<'c>) -> Option<&'c Object<ServiceAccount>> {
        let account = world.get::<ServiceAccount>(&self.namespace, &self.name);
        account.filter(|account| self.uid.is_empty() || account.meta.uid == self.uid)
    }
}

/// The Secrets that a ServiceAccount names. A token among them was generated, not asked for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ListedSecrets {
    secrets: Vec<SecretReference>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SecretReference {
    name: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl ListedSecrets {
    fn if_naming(account: &Object<ServiceAccount>, secret: &str) -> Option<Self> {
        account.read::<Self>().filter(|listed| listed.secrets.iter().any(|it| it.name == secret))
    }
}
