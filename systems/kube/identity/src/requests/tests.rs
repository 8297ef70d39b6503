use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_model::{Key, Question, Scene, Time, Wait};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use super::{Approver, SigningRequest};
use crate::pki::{self, Authority, Request, Terms};
use crate::tests::{controller, flags, only_body, refusal, scene_with_files, write_authority};

const HOUR: i64 = 3600;
const CREATED: &str = "2030-01-01T00:00:00Z";

fn request_pem(organization: &str, extra: Option<&[u64]>) -> String {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, organization);
    params.distinguished_name.push(DnType::CommonName, "system:node:a");
    if let Some(id) = extra {
        params.distinguished_name.push(DnType::CustomDnType(id.to_vec()), "extra-value");
    }
    params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
}

fn kubelet_request(scene: &mut Scene, organization: &str, user: &str) -> Key {
    scene.put::<SigningRequest>(json!({
        "metadata": {"name": "a", "creationTimestamp": CREATED},
        "spec": {
            "request": BASE64_STANDARD.encode(request_pem(organization, None)),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
            "username": user,
        },
    }))
}

fn with_condition(kind: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": "True", "lastUpdateTime": CREATED}]}})
}

#[test]
fn approval_needs_the_right_that_fits_the_request() {
    for (organization, user, granted, approved) in [
        ("system:nodes", "system:node:a", "selfnodeclient", true),
        ("system:nodes", "system:node:b", "selfnodeclient", false),
        ("system:nodes", "bootstrapper", "nodeclient", true),
        ("system:nodes", "system:node:a", "none", false),
        ("system:masters", "system:node:a", "nodeclient", false),
    ] {
        let mut scene = Scene::default();
        scene.answer(move |question| {
            let Question::Review { body, .. } = question else { panic!("{question:?}") };
            let allowed = body["spec"]["resourceAttributes"]["subresource"] == granted;
            Ok(json!({"status": {"allowed": allowed}}).to_string().into())
        });
        let key = kubelet_request(&mut scene, organization, user);
        let plan = scene.plan(&Approver, &key);
        assert_eq!(!plan.is_quiet(), approved, "{organization} {user} {granted}");
        assert_eq!(matches!(plan.waits[..], [Wait::Cause { reason: "NotApproved", .. }]), !approved);
        assert!(plan.wake.is_none_or(|wake| wake > scene.now));
    }
}

#[test]
fn a_certificate_lives_as_long_as_the_request_the_flag_and_the_ca_allow() {
    let folder = tempfile::tempdir().unwrap();
    let end_of_ca =
        "2030-06-01T00:00:00Z".parse().map(Time).unwrap().since(Scene::default().now).as_secs() as i64;
    for (longest, asked, life) in [
        ("24h", None, 24 * HOUR - 300),
        ("24h", Some(HOUR), HOUR),
        ("24h", Some(8 * HOUR), 8 * HOUR - 300),
        ("24h", Some(48 * HOUR), 24 * HOUR - 300),
        ("24h", Some(-5), 600),
        ("8760h", None, end_of_ca),
    ] {
        let [certificate, key] = write_authority(folder.path(), 2030);
        let files = ["--cluster-signing-cert-file", &certificate, "--cluster-signing-key-file", &key];
        let flags = flags(&[&files[..], &["--cluster-signing-duration", longest]].concat());
        let signing = controller("certificatesigningrequest-signing", &flags);
        let mut scene = scene_with_files();
        let csr = kubelet_request(&mut scene, "system:nodes", "anybody");
        assert!(scene.plan(&*signing, &csr).is_quiet());
        scene.change(&csr, &with_condition("Approved"));
        scene.change(&csr, &json!({"spec": {"expirationSeconds": asked}}));
        let plan = scene.plan(&*signing, &csr);
        let issued = BASE64_STANDARD.decode(only_body(&plan)["status"]["certificate"].as_str().unwrap());
        assert_eq!(pki::expiry(&issued.unwrap()), Some(scene.now.plus_seconds(life)), "{longest} {asked:?}");

        write_authority(folder.path(), 2029);
        let plan = scene.plan(&*signing, &csr);
        assert!(plan.is_quiet() && plan.events[0].message.contains("the CA expired"), "{plan:?}");
    }
}

#[test]
fn signing_files_are_checked_at_the_start() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [[certificate, _], [_, other_key]] = folders.each_ref().map(|it| write_authority(it.path(), 2040));
    let mismatched =
        flags(&["--cluster-signing-cert-file", &certificate, "--cluster-signing-key-file", &other_key]);
    assert!(refusal(&mismatched).ends_with("the key does not belong to the certificate"));
    assert!(
        refusal(&flags(&["--cluster-signing-kubelet-client-cert-file", &certificate]))
            .ends_with("go together")
    );
}

#[test]
fn the_subject_is_kept_but_for_a_user_uid() {
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = write_authority(folder.path(), 2040).map(|path| std::fs::read(path).unwrap());
    let authority = Authority::from_pem(&certificate, &key).unwrap();
    let terms =
        Terms { unique_id: "a", not_before: Time::default(), not_after: Time::default(), usages: &[] };
    for (id, kept) in
        [(&[0, 9, 2342, 19200300, 100, 1, 25][..], true), (&[1, 3, 6, 1, 4, 1, 57683, 2], false)]
    {
        let request = Request::from_pem(request_pem("team", Some(id)).as_bytes()).unwrap();
        let issued = pem::parse(authority.issue(&request, &terms).unwrap()).unwrap();
        assert_eq!(String::from_utf8_lossy(issued.contents()).contains("extra-value"), kept);
    }
}

#[test]
fn damaged_requests_never_panic() {
    let whole = pem::parse(request_pem("system:nodes", None)).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let readable = (0..2000).filter(|_| {
        let mut bytes = whole.contents().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        let text = pem::encode(&pem::Pem::new(whole.tag(), bytes));
        pki::expiry(text.as_bytes());
        Request::from_pem(text.as_bytes()).is_some()
    });
    assert!((1..2000).contains(&readable.count()));
}

#[test]
fn requests_are_deleted_when_they_are_of_no_more_use() {
    let cleaner = controller("certificatesigningrequest-cleaner", &flags(&[]));
    for (condition, certificate, life) in [
        (None, "", Some(24 * HOUR)),
        (Some("Denied"), "", Some(HOUR)),
        (Some("Failed"), "", Some(HOUR)),
        (Some("Approved"), "eA==", Some(HOUR)),
        (Some("Approved"), "", None),
    ] {
        let mut scene = Scene::default();
        let key = kubelet_request(&mut scene, "system:nodes", "anybody");
        scene.change(&key, &condition.map_or(json!({}), with_condition));
        scene.change(&key, &json!({"status": {"certificate": certificate}}));
        let plan = scene.plan(&*cleaner, &key);
        assert!(plan.is_quiet());
        assert_eq!(plan.wake, life.map(|life| scene.now.plus_seconds(life)));
        scene.now = scene.now.plus_seconds(life.unwrap_or(1000 * HOUR));
        assert_eq!(scene.plan(&*cleaner, &key).is_quiet(), life.is_none());
    }
}
