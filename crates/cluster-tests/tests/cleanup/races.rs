//! News that reaches the manager late, and creates that reach the server's storage late.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::*;

/// The webhook never answers and may be ignored, so it holds a create for as long as the test
/// holds its connection. By then the create has passed the check that its namespace is active.
#[test]
fn a_create_that_lands_after_its_namespace_is_gone_is_deleted() {
    let ns = namespace();
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    ns.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": ns.name()},
        "webhooks": [{
            "name": "slow.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}", webhook.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
        }],
    }));
    webhook.set_nonblocking(true).unwrap();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "late-"}});
    let late = thread::scope(|scope| {
        let (mut create, mut connection) = (scope.spawn(|| ns.create(&secret)), None);
        eventually("the webhook holds a create", || {
            connection = webhook.accept().ok();
            if create.is_finished() {
                create = scope.spawn(|| ns.create(&secret));
            }
            connection.is_some()
        });
        ns.delete("namespaces", ns.name());
        ns.wait_until_gone("namespaces", ns.name());
        assert!(!create.is_finished(), "the create was to land after the namespace had gone");
        drop((webhook, connection));
        create.join().unwrap()
    });
    ns.wait_until_gone("secrets", name_of(&late));
}

#[test]
fn objects_that_the_watches_have_not_brought_are_neither_lost_nor_left() {
    let cluster = Setup::new().nodes(0).start_without_manager();
    let stalled = Arc::new(AtomicBool::new(false));
    let proxy = Proxy::start(&cluster, {
        let stalled = stalled.clone();
        move |call, moment| {
            let stalls = moment == Moment::WatchData
                && call.resource == "podtemplates"
                && stalled.load(Ordering::Relaxed);
            stalls.then_some(Fault::Delay(secs(600)))
        }
    });
    let _manager = cluster.manager(Manager::Evenkeel).kubeconfig(proxy.kubeconfig()).start();
    let unseen = |name: &str| json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name}, "template": pod_template(name)});
    // Collecting one shows that the kind has been listed, so later ones can come only by the watch.
    let ns = cluster.namespace();
    ns.create(owned_by(unseen("first"), &[&ns.create(config_map("first"))]));
    ns.delete("configmaps", "first");
    ns.wait_until_gone("podtemplates", "first");
    stalled.store(true, Ordering::Relaxed);

    ns.create(owned_by(config_map("of-unseen"), &[&ns.create(unseen("owner"))]));
    ns.create(owned_by(unseen("orphan"), &[&ns.create(config_map("orphaning"))]));
    ns.delete_with("configmaps", "orphaning", Propagation::Orphan);
    ns.wait_until_gone("configmaps", "orphaning");
    assert_eq!(ns.get("podtemplates", "orphan")["metadata"]["ownerReferences"], Value::Null);

    ns.create(owned_by(unseen("blocker"), &[&ns.create(config_map("waiting"))]));
    ns.delete_with("configmaps", "waiting", Propagation::Foreground);
    ns.wait_until_gone("configmaps", "waiting");
    assert_eq!(ns.find("podtemplates", "blocker"), None);
    assert!(ns.find("configmaps", "of-unseen").is_some());

    ns.create(unseen("leftover"));
    ns.delete("namespaces", ns.name());
    ns.wait_until_gone("namespaces", ns.name());
    assert_eq!(ns.list("podtemplates", ""), [] as [Value; 0]);
}
