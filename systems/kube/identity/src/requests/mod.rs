//! CertificateSigningRequests: approving, signing and cleaning up.

mod approver;
mod cleaner;
mod rules;
mod signing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use approver::Approver;
use base64::prelude::{BASE64_STANDARD, Engine};
pub use cleaner::Cleaner;
use evenkeel_model::{Condition, Conditions, Identity, Kind, Time, View, or_default};
use serde::Deserialize;
use serde_json::{Value, json};
pub use signing::Signing;

use crate::pki::Request;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SigningRequest {
    spec: Spec,
    status: Status,
}

impl View for SigningRequest {
    const KIND: Kind = Kind::cluster_scoped(
        "certificates.k8s.io",
        "v1",
        "CertificateSigningRequest",
        "certificatesigningrequests",
    );
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "or_default")]
    request: String,
    signer_name: String,
    expiration_seconds: Option<i32>,
    usages: Vec<String>,
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Option<Vec<String>>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
    certificate: String,
}

impl SigningRequest {
    fn request(&self) -> Option<Request> {
        Request::from_pem(&BASE64_STANDARD.decode(&self.spec.request).ok()?)
    }

    /// The server lets Approved, Denied and Failed be nothing but true.
    fn has(&self, condition: &str) -> bool {
        self.status.conditions.get(condition).is_some()
    }

    fn is_issued(&self) -> bool {
        !self.status.certificate.is_empty()
    }

    fn awaits_signature(&self) -> bool {
        self.has("Approved") && !self.has("Denied") && !self.has("Failed") && !self.is_issued()
    }

    fn with_condition(&self, kind: &str, reason: &str, message: &str, now: Time) -> Value {
        let mut conditions = self.status.conditions.clone();
        conditions.set(Condition {
            last_update_time: Some(now),
            ..Condition::new(kind, true, reason, message, now)
        });
        json!({"status": {"conditions": conditions}})
    }
}

const fn identity(name: &'static str) -> Identity {
    Identity::new(name).account("certificate-controller").queue("certificate")
}
