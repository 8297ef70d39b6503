//! Targets that are refused, while the current release stays as it is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_harness::*;

use crate::signer::Signer;
use crate::stage::{REGISTRY, Stage};
use crate::wait_until_said;

#[track_caller]
fn assert_refused(stage: &Stage, update: Value, step: &str, words: &str) {
    stage.ask_for_update(update);
    assert_eq!(wait_until_said(stage, "ReleaseAccepted", "False", words)["reason"], step);
    stage.assert_holds("4.5.2");
    let version = stage.wait_for_release("4.5.2");
    assert_eq!(
        [condition(&version, "Failing"), condition(&version, "Progressing")].map(|it| &it["status"]),
        ["False"; 2]
    );
}

#[test]
fn a_release_needs_a_signature_by_a_trusted_key_for_its_own_digest() {
    let stage = Stage::take("signed");
    let _process = stage.install(&stage.payload("4.5.2"), &[]);
    let [unsigned, foreign, swapped] =
        ["4.5.3", "4.5.4", "4.5.5"].map(|it| stage.payload(it).push(&REGISTRY));
    stage.store_signature(&foreign, 1, Signer::new().sign(&foreign.digest));
    stage.store_signature(&swapped, 1, stage.signer.sign(&foreign.digest));
    for (image, words) in [
        (&unsigned.by_tag, "named by its digest"),
        (&foreign.by_digest, "by another key"),
        (&swapped.by_digest, "is for another image"),
        (&unsigned.by_digest, "signature-1 does not exist"),
    ] {
        assert_refused(&stage, json!({"image": image}), "RetrievePayload", words);
    }

    // The way that the refusal names.
    let key = format!("{}-1", unsigned.digest.replace(':', "-"));
    wait_until_said(&stage, "ReleaseAccepted", "False", &key);
    stage.within("openshift-config-managed").create(merged(
        config_map("signatures"),
        json!({
            "metadata": {"labels": {"release.openshift.io/verification-signatures": ""}},
            "binaryData": {key: BASE64_STANDARD.encode(stage.signer.sign(&unsigned.digest))},
        }),
    ));
    assert_eq!(stage.wait_for_release("4.5.3")["status"]["history"][0]["verified"], true);

    stage.store_signature(&foreign, 2, stage.signer.sign(&foreign.digest));
    stage.ask_for_update(json!({"image": foreign.by_digest}));
    assert_eq!(stage.wait_for_release("4.5.4")["status"]["history"][0]["verified"], true);

    stage.ask_for_update(json!({"image": swapped.by_digest, "force": true}));
    let forced = stage.wait_for_release("4.5.5")["status"]["history"][0].clone();
    assert_eq!(forced["verified"], false);
    assert!(forced["acceptedRisks"].as_str().unwrap().contains("cannot be verified"), "{forced}");
}

#[test]
fn a_bad_target_leaves_the_current_release_reconciling() {
    let stage = Stage::take("targets");
    let _process = stage.install(&stage.payload("4.5.2"), &[]);
    let signed = |payload: &Payload| json!({"image": stage.publish(payload).by_digest});
    let forced = |image: &str| json!({"image": image, "force": true});

    let broken = stage.payload("4.5.3").file("release-manifests/0000_10_a_b.yaml", "a: 1\nb: [\n");
    assert_refused(&stage, signed(&broken), "LoadPayload", "release-manifests/0000_10_a_b.yaml:");
    let misnamed = merged(signed(&stage.payload("4.5.4")), json!({"version": "4.5.5"}));
    assert_refused(&stage, misnamed, "VerifyPayloadVersion", "has version 4.5.4");
    for (version, reason) in [
        ("4.5.1", "LowDesiredVersion"),
        ("4.7.0", "MultipleMinorVersionsUpdate"),
        ("6.0.0", "MajorVersionUpdate"),
    ] {
        assert_refused(&stage, signed(&stage.payload(version)), "PreconditionChecks", reason);
    }
    assert_refused(
        &stage,
        forced(&format!("{}/release:absent", REGISTRY.host())),
        "RetrievePayload",
        "absent",
    );

    let escaping = Layer::new().file("release-manifests/../../escaped.yaml", "").gzip();
    let escaping = REGISTRY.push_layers("release", "escaping", &[escaping], &[]);
    assert_refused(&stage, forced(&escaping.by_digest), "RetrievePayload", "escaped.yaml");
    // The header alone is there, so this is refused for what it declares.
    let huge = REGISTRY.push_layers(
        "release",
        "huge",
        &[Layer::declaring("release-manifests/a.yaml", 300 << 20)],
        &[],
    );
    assert_refused(&stage, forced(&huge.by_digest), "RetrievePayload", "limit of 256 MiB");

    stage.ask_for_update(json!({"version": "4.5.9"}));
    wait_until_said(&stage, "Invalid", "True", "must be an available update");
    stage.assert_holds("4.5.2");

    // A veto stops a minor update until it is lifted.
    let veto = |status| {
        let mut conditions = stage.get("clusteroperators", "targets-c")["status"]["conditions"].clone();
        conditions.as_array_mut().unwrap().retain(|it| it["type"] != "Upgradeable");
        let veto = json!({"type": "Upgradeable", "status": status, "reason": "OldDisks", "message": "migrate first"});
        conditions.as_array_mut().unwrap().push(veto);
        stage.patch_status("clusteroperators", "targets-c", json!({"conditions": conditions}));
    };
    veto("False");
    wait_until_said(&stage, "Upgradeable", "False", "targets-c");
    assert_refused(&stage, signed(&stage.payload("4.6.0")), "PreconditionChecks", "migrate first");
    veto("True");
    let history = stage.wait_for_release("4.6.0")["status"]["history"].clone();
    assert_eq!(items(&history).iter().map(|it| &it["version"]).collect::<Vec<_>>(), ["4.6.0", "4.5.2"]);
}
