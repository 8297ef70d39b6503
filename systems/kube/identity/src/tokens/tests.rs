use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Key, Scene, Verb};
use serde_json::{Value, json};

use super::bootstrap::{BootstrapToken, ClusterInfo};
use super::legacy_cleaner::Tracking;
use super::{ACCOUNT_NAME, ACCOUNT_UID, BootstrapCleaner, BootstrapSigner, SecretData, TokenSecret};
use crate::Flags;
use crate::tests::{controller, flags, only_body, write_authority};

const DAY: i64 = 24 * 3600;

/// A generated token of 2020, and the account that lists it.
fn generated_token(scene: &mut Scene) -> [Key; 2] {
    let account = json!({"metadata": {"name": "robot"}, "secrets": [{"name": "token"}, {"name": "other"}]});
    let metadata = json!({"name": "token", "creationTimestamp": "2020-01-01T00:00:00Z", "annotations": {ACCOUNT_NAME: "robot"}});
    let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
    [scene.put::<TokenSecret>(secret), scene.put::<ServiceAccount>(account)]
}

#[test]
fn a_token_lives_and_dies_with_its_account() {
    let folder = tempfile::tempdir().unwrap();
    let [_, key_file] = write_authority(folder.path(), 2040);
    let issuer =
        controller("serviceaccount-token", &flags(&["--service-account-private-key-file", &key_file]));
    let mut scene = Scene::default();
    let [secret, account] = generated_token(&mut scene);
    let filled = only_body(&scene.plan(&*issuer, &secret)).clone();
    assert_eq!(filled["metadata"]["annotations"][ACCOUNT_UID], "uid-robot");
    scene.change(&secret, &filled);
    assert!(scene.plan(&*issuer, &secret).is_quiet());

    scene.change(&account, &json!({"metadata": {"uid": "a-namesake"}}));
    let plan = scene.plan(&*issuer, &secret);
    assert_eq!((plan.actions[0].verb(), plan.confirmations.len()), (Verb::Delete, 1));

    scene.change(&account, &json!({"metadata": {"uid": "uid-robot"}}));
    scene.remove(&secret);
    assert_eq!(*only_body(&scene.plan(&*issuer, &secret)), json!({"secrets": [{"name": "other"}]}));
}

#[test]
fn on_openshift_a_token_carries_the_service_ca() {
    let folder = tempfile::tempdir().unwrap();
    let [service_ca, key_file] = write_authority(folder.path(), 2040);
    let config = folder.path().join("config.yaml");
    std::fs::write(&config, "serviceServingCert:\n  certFile: ca.crt\n").unwrap();
    let flags = Flags {
        openshift_config: config.display().to_string(),
        kubeconfig_ca: "root".into(),
        ..flags(&["--service-account-private-key-file", &key_file])
    };
    let mut scene = Scene::default();
    let [secret, _] = generated_token(&mut scene);
    let plan = scene.plan(&*controller("serviceaccount-token", &flags), &secret);
    let both = format!("root\n{}", std::fs::read_to_string(service_ca).unwrap());
    assert_eq!(only_body(&plan)["data"]["service-ca.crt"], BASE64_STANDARD.encode(both));
}

#[test]
fn values_stay_out_of_debug_output() {
    let data: SecretData = serde_json::from_value(json!({"token": "c2VjcmV0"})).unwrap();
    assert_eq!(format!("{data:?}"), r#"{"token"}"#);
}

fn unused_token(pod_spec: Value) -> (Scene, [Key; 3]) {
    let mut scene = Scene::default();
    scene.answer(move |_| Ok(json!({"items": [{"spec": pod_spec}]}).to_string().into()));
    let metadata =
        json!({"namespace": "kube-system", "name": "kube-apiserver-legacy-service-account-token-tracking"});
    let tracking = scene.put::<Tracking>(json!({"metadata": metadata, "data": {"since": "2021-01-01"}}));
    let [secret, account] = generated_token(&mut scene);
    (scene, [secret, account, tracking])
}

#[test]
fn an_unused_token_is_invalidated_and_a_period_later_deleted() {
    let cleaner = controller("legacy-serviceaccount-token-cleaner", &flags(&[]));
    let (mut scene, [secret, ..]) = unused_token(json!({"containers": [{"name": "token"}]}));
    let marked = only_body(&scene.plan(&*cleaner, &secret)).clone();
    assert_eq!(marked["metadata"]["labels"]["kubernetes.io/legacy-token-invalid-since"], "2030-01-01");
    scene.change(&secret, &marked);
    let due = scene.now.plus_seconds(366 * DAY);
    assert_eq!(scene.plan(&*cleaner, &secret).wake, Some(due));
    scene.now = due;
    assert_eq!(scene.plan(&*cleaner, &secret).actions[0].verb(), Verb::Delete);
}

#[test]
fn a_token_that_may_be_in_use_stays() {
    let cleaner = controller("legacy-serviceaccount-token-cleaner", &flags(&[]));
    let named = json!({"name": "token"});
    for spec in [
        json!({"volumes": [{"secret": {"secretName": "token"}}]}),
        json!({"volumes": [{"projected": {"sources": [{"secret": named}]}}]}),
        json!({"volumes": [{"csi": {"nodePublishSecretRef": named}}]}),
        json!({"initContainers": [{"env": [{"valueFrom": {"secretKeyRef": named}}]}]}),
        json!({"containers": [{"envFrom": [{"secretRef": named}]}]}),
        json!({"imagePullSecrets": [named]}),
    ] {
        let (mut scene, [secret, ..]) = unused_token(spec.clone());
        assert!(scene.plan(&*cleaner, &secret).is_quiet(), "{spec}");
    }
    let used = |date| json!({"metadata": {"labels": {"kubernetes.io/legacy-token-last-used": date}}});
    for (object, change) in [
        (0, used("2029-01-01")),
        (0, used("not-a-date")),
        (0, json!({"metadata": {"creationTimestamp": "2029-06-01T00:00:00Z"}})),
        (1, json!({"secrets": []})),
        (2, json!({"data": {"since": "2029-06-01"}})),
        (2, json!({"data": null})),
    ] {
        let (mut scene, keys) = unused_token(json!({}));
        scene.change(&keys[object], &change);
        assert!(scene.plan(&*cleaner, &keys[0]).is_quiet(), "{change}");
    }
}

#[test]
fn a_bootstrap_token_signs_until_it_expires() {
    let mut scene = Scene::default();
    let data = [
        ("token-id", "abcdef"),
        ("token-secret", "0123456789abcdef"),
        ("usage-bootstrap-signing", "true"),
        ("expiration", "2030-01-02T00:00:00Z"),
    ];
    let data: Value = data.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
    let metadata = json!({"namespace": "kube-system", "name": "bootstrap-token-abcdef"});
    let token = scene.put::<BootstrapToken>(
        json!({"metadata": metadata, "type": "bootstrap.kubernetes.io/token", "data": data}),
    );
    let info = json!({"metadata": {"namespace": "kube-public", "name": "cluster-info"}, "data": {"kubeconfig": "x"}});
    let info = scene.put::<ClusterInfo>(info);

    let signed = only_body(&scene.plan(&BootstrapSigner, &info)).clone();
    scene.change(&info, &signed);
    for plan in [scene.plan(&BootstrapSigner, &info), scene.plan(&BootstrapCleaner, &token)] {
        assert!(plan.is_quiet());
        assert_eq!(plan.wake, Some(scene.now.plus_seconds(DAY)));
    }
    scene.now = scene.now.plus_seconds(DAY);
    assert_eq!(
        *only_body(&scene.plan(&BootstrapSigner, &info)),
        json!({"data": {"jws-kubeconfig-abcdef": null}})
    );
    assert_eq!(scene.plan(&BootstrapCleaner, &token).actions[0].verb(), Verb::Delete);
}
