//! Approves kubelets' client certificates, and says what any other request waits for.

use evenkeel_model::{Controller, Identity, Key, Kind, Object, Plan, Query, Stored, Trigger, World};
use serde::Deserialize;
use serde_json::json;

use super::rules::Signer;
use super::{SigningRequest, identity};

const ACCESS_REVIEW: Kind =
    Kind::cluster_scoped("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews");
const LONGEST_PAUSE_SECONDS: u64 = 512;

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccessReview {
    status: Decision,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Decision {
    allowed: bool,
}

pub struct Approver;

impl Controller for Approver {
    fn identity(&self) -> Identity {
        identity("certificatesigningrequest-approving-controller")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<SigningRequest>(|csr| !csr.is_issued())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(csr) = world.at::<SigningRequest>(key) else { return };
        if csr.is_issued() || csr.has("Denied") {
            return;
        }
        let signer = &csr.spec.signer_name;
        if let Some(failed) = csr.status.conditions.get("Failed") {
            let message = format!("the signer {signer} refused it: {}", failed.message);
            plan.blocked(
                "SigningFailed",
                key.clone(),
                message,
                "Delete it, and make a request that the signer takes.",
            );
        } else if csr.has("Approved") {
            let advice = match Signer::named(signer) {
                Some(_) => {
                    "Check that the controller manager has --cluster-signing-cert-file and -key-file, and that its CA has not expired."
                }
                None => "Check that the program behind that signer is running.",
            };
            plan.blocked(
                "NotSigned",
                key.clone(),
                format!("it is approved, but {signer} has not signed it"),
                advice,
            );
        } else if !approve(world, csr, plan) {
            let message = format!("nobody has approved the request of {} to {signer}", csr.spec.username);
            let advice = format!("If you expect it: kubectl certificate approve {}", key.name);
            plan.blocked("NotApproved", key.clone(), message, advice);
        }
    }
}

fn approve(world: &World, csr: &Object<SigningRequest>, plan: &mut Plan) -> bool {
    let signer = Signer::named(&csr.spec.signer_name).filter(|signer| *signer == Signer::KubeletClient);
    let request =
        signer.and_then(|signer| csr.request().filter(|it| signer.check(it, &csr.spec.usages).is_ok()));
    let Some(request) = request else { return false };

    // A refusal is asked about again whenever the request's age doubles: a right may yet be granted.
    let next_try = next_try_age(world.now().since(csr.meta.created).as_secs());
    plan.wake_at(csr.meta.created.plus(std::time::Duration::from_secs(next_try)));
    let is_renewal = csr.spec.username == request.common_name;
    let rights = [is_renewal.then_some(("selfnodeclient", "self ")), Some(("nodeclient", ""))];
    for (subresource, whose) in rights.into_iter().flatten() {
        let Some(answer) = world.ask(review(csr, subresource).as_of(format!("{} {next_try}", csr.meta.uid)))
        else {
            return false;
        };
        if answer.json::<AccessReview>().is_ok_and(|review| review.status.allowed) {
            let message =
                format!("Auto approving {whose}kubelet client certificate after SubjectAccessReview.");
            let change = csr.with_condition("Approved", "AutoApproved", &message, world.stamp());
            plan.update(csr, change).subresource("approval");
            return true;
        }
    }
    false
}

fn next_try_age(age_seconds: u64) -> u64 {
    match age_seconds + 1 {
        soon @ ..LONGEST_PAUSE_SECONDS => soon.next_power_of_two(),
        late => late.next_multiple_of(LONGEST_PAUSE_SECONDS),
    }
}

fn review(csr: &Object<SigningRequest>, subresource: &str) -> Query {
    let (spec, kind) = (&csr.spec, csr.kind());
    let right = json!({
        "verb": "create", "group": kind.group, "version": "*", "resource": kind.plural, "subresource": subresource,
    });
    let spec = json!({
        "user": spec.username, "uid": spec.uid, "groups": spec.groups, "extra": spec.extra, "resourceAttributes": right,
    });
    Query::review(
        ACCESS_REVIEW,
        json!({"apiVersion": ACCESS_REVIEW.api_version(), "kind": ACCESS_REVIEW.name, "spec": spec}),
    )
}
