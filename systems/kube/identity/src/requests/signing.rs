//! Signs approved requests to the four built-in signers.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_kube_api::flags::FlagError;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Query, Time, Trigger, World};
use serde_json::json;

use super::rules::Signer;
use super::{SigningRequest, identity};
use crate::flags::{Flags, read_file};
use crate::pki::{Authority, Request, Terms};

/// For clocks that run behind ours.
const BACKDATING_SECONDS: i64 = 5 * 60;
/// A life below this is not shortened by the backdating.
const SHORT_LIFE: Duration = Duration::from_secs(8 * 60 * 60);
const SHORTEST_ASKED_LIFE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone)]
struct Files {
    certificate: String,
    key: String,
}

impl Files {
    fn checked(flag: &str, certificate: &str, key: &str) -> Result<Self, FlagError> {
        if certificate.is_empty() || key.is_empty() {
            return Err(FlagError(format!("--{flag}-cert-file and --{flag}-key-file go together")));
        }
        let key_text = read_file(&format!("{flag}-key-file"), key, |bytes| Ok(bytes.to_vec()))?;
        read_file(&format!("{flag}-cert-file"), certificate, |bytes| {
            Authority::from_pem(bytes, &key_text).map_err(|why| format!("with the key {key}: {why}"))
        })?;
        Ok(Self { certificate: certificate.to_owned(), key: key.to_owned() })
    }

    fn read(&self, world: &World) -> Option<Result<Authority, String>> {
        let [certificate, key] = [&self.certificate, &self.key].map(|path| world.ask(Query::file(path)));
        Some(match (&certificate?.result, &key?.result) {
            (Ok(certificate), Ok(key)) => Authority::from_pem(certificate, key),
            (Err(error), _) | (_, Err(error)) => Err(error.to_string()),
        })
    }
}

pub struct Signing {
    signers: Vec<(Signer, Files)>,
    longest_life: Duration,
}

impl Signing {
    /// `None` if no signer has a CA.
    pub fn new(flags: &Flags) -> Result<Option<Self>, FlagError> {
        let own_files = [
            (
                Signer::Client,
                "kube-apiserver-client",
                &flags.cluster_signing_kube_apiserver_client_cert_file,
                &flags.cluster_signing_kube_apiserver_client_key_file,
            ),
            (
                Signer::KubeletClient,
                "kubelet-client",
                &flags.cluster_signing_kubelet_client_cert_file,
                &flags.cluster_signing_kubelet_client_key_file,
            ),
            (
                Signer::KubeletServing,
                "kubelet-serving",
                &flags.cluster_signing_kubelet_serving_cert_file,
                &flags.cluster_signing_kubelet_serving_key_file,
            ),
            (
                Signer::LegacyUnknown,
                "legacy-unknown",
                &flags.cluster_signing_legacy_unknown_cert_file,
                &flags.cluster_signing_legacy_unknown_key_file,
            ),
        ];
        let mut signers = Vec::new();
        for (signer, name, certificate, key) in own_files {
            if !certificate.is_empty() || !key.is_empty() {
                signers.push((signer, Files::checked(&format!("cluster-signing-{name}"), certificate, key)?));
            }
        }
        // Half of the common pair turns signing off: that is how kubeadm runs with an external CA.
        let (certificate, key) = (&flags.cluster_signing_cert_file, &flags.cluster_signing_key_file);
        if !certificate.is_empty() && !key.is_empty() {
            if !signers.is_empty() {
                let conflict = "--cluster-signing-cert-file covers every signer: give it or the signers' own files, not both";
                return Err(FlagError(conflict.to_owned()));
            }
            let files = Files::checked("cluster-signing", certificate, key)?;
            signers.extend(own_files.map(|(signer, ..)| (signer, files.clone())));
        }
        Ok((!signers.is_empty()).then_some(Self { signers, longest_life: flags.cluster_signing_duration }))
    }

    fn issue(
        &self,
        authority: &Authority,
        csr: &Object<SigningRequest>,
        request: &Request,
        now: Time,
    ) -> Result<String, String> {
        if authority.not_after() <= now {
            return Err(format!("the CA expired at {}", authority.not_after()));
        }
        let asked =
            csr.spec.expiration_seconds.map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0)));
        let life = asked
            .filter(|asked| *asked <= self.longest_life)
            .map_or(self.longest_life, |it| it.max(SHORTEST_ASKED_LIFE));
        let not_before = now.plus_seconds(-BACKDATING_SECONDS);
        let not_after = if life < SHORT_LIFE { now } else { not_before }.plus(life);
        authority.issue(
            request,
            &Terms { unique_id: &csr.meta.uid, not_before, not_after, usages: &csr.spec.usages },
        )
    }
}

impl Controller for Signing {
    fn identity(&self) -> Identity {
        identity("certificatesigningrequest-signing-controller")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<SigningRequest>(|csr| csr.awaits_signature())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(csr) = world.at::<SigningRequest>(key).filter(|csr| csr.awaits_signature()) else { return };
        let named = Signer::named(&csr.spec.signer_name);
        let Some((signer, files)) = self.signers.iter().find(|(signer, _)| Some(*signer) == named) else {
            return;
        };
        let Some(request) = csr.request() else {
            return plan.warn(
                csr,
                "SigningDelayed",
                "spec.request is not a certificate request in PEM and DER",
            );
        };
        if let Err(refusal) = signer.check(&request, &csr.spec.usages) {
            let change = csr.with_condition("Failed", "SignerValidationFailure", &refusal, world.stamp());
            plan.update(csr, change).status();
            return;
        }
        let Some(authority) = files.read(world) else { return };
        match authority.and_then(|authority| self.issue(&authority, csr, &request, world.stamp())) {
            Ok(issued) => {
                _ = plan
                    .update(csr, json!({"status": {"certificate": BASE64_STANDARD.encode(issued)}}))
                    .status()
            }
            Err(why) => {
                plan.warn(csr, "SigningDelayed", format!("Cannot sign with {}: {why}", files.certificate))
            }
        }
    }
}
