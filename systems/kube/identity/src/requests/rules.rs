//! What each built-in signer is willing to sign. The refusals are worded as upstream's are.

use crate::pki::{AltName, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signer {
    Client,
    KubeletClient,
    KubeletServing,
    LegacyUnknown,
}

const SIGNATURE: &str = "digital signature";
const ENCIPHERMENT: &str = "key encipherment";
const CLIENT_AUTH: &str = "client auth";

impl Signer {
    pub fn named(name: &str) -> Option<Self> {
        match name.strip_prefix("kubernetes.io/")? {
            "kube-apiserver-client" => Some(Self::Client),
            "kube-apiserver-client-kubelet" => Some(Self::KubeletClient),
            "kubelet-serving" => Some(Self::KubeletServing),
            "legacy-unknown" => Some(Self::LegacyUnknown),
            _ => None,
        }
    }

    pub fn check(self, request: &Request, usages: &[String]) -> Result<(), String> {
        let without = |kind, label: &str| {
            require(!request.has(kind), &format!("{label} subjectAltNames are not allowed"))
        };
        let in_nodes =
            require(request.organizations == ["system:nodes"], "subject organization is not system:nodes");
        let names_a_node = require(
            request.common_name.starts_with("system:node:"),
            "subject common name does not begin with system:node:",
        );
        match self {
            Self::Client => client_usages(usages),
            Self::KubeletClient => in_nodes
                .and(without(AltName::Dns, "DNS"))
                .and(without(AltName::Email, "Email"))
                .and(without(AltName::Ip, "IP"))
                .and(without(AltName::Uri, "URI"))
                .and(names_a_node)
                .and(kubelet_usages(usages, CLIENT_AUTH)),
            Self::KubeletServing => in_nodes
                .and(require(
                    request.has(AltName::Dns) || request.has(AltName::Ip),
                    "DNS or IP subjectAltName is required",
                ))
                .and(without(AltName::Email, "Email"))
                .and(without(AltName::Uri, "URI"))
                .and(kubelet_usages(usages, "server auth"))
                .and(names_a_node),
            Self::LegacyUnknown => Ok(()),
        }
    }
}

fn require(holds: bool, refusal: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(refusal.to_owned()) }
}

fn beyond<'a>(usages: &'a [String], allowed: &[&str]) -> Option<&'a String> {
    usages.iter().find(|usage| !allowed.contains(&usage.as_str()))
}

fn client_usages(usages: &[String]) -> Result<(), String> {
    if let Some(usage) = beyond(usages, &[SIGNATURE, ENCIPHERMENT, CLIENT_AUTH]) {
        return Err(format!("invalid usage for client certificate: {usage}"));
    }
    require(
        usages.iter().any(|usage| usage == CLIENT_AUTH),
        "missing required usage for client certificate: client auth",
    )
}

/// Encipherment is optional, since only RSA keys have a use for it.
fn kubelet_usages(usages: &[String], purpose: &str) -> Result<(), String> {
    let mut allowed = [SIGNATURE, ENCIPHERMENT, purpose];
    allowed.sort_unstable();
    let has_required =
        [SIGNATURE, purpose].iter().all(|required| usages.iter().any(|usage| usage == required));
    require(
        has_required && beyond(usages, &allowed).is_none(),
        &format!("usages did not match [{}]", allowed.join(" ")),
    )
}
