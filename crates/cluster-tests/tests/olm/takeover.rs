//! Upstream's OLM has no package to run, so its objects are written here as its source makes them,
//! under its field managers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::*;

fn create_as(ns: &Api, manager: &str, resource: &str, object: Value) -> Value {
    let reply = ns.request("POST", &format!("{}?fieldManager={manager}", ns.path(resource, "")), object);
    assert_eq!(reply.code, 201, "{}", reply.text);
    reply.body
}

#[test]
fn taking_over_from_upstream_restarts_no_pod() {
    let ns = Tenant::on(&APART);
    let (name, csv_name, secret_name) = (ns.name(), ns.csv("1.0.0"), format!("{}-service-cert", ns.name()));
    let webhook = json!({
        "type": "MutatingAdmissionWebhook", "generateName": "m.example.com", "deploymentName": name, "containerPort": 443,
        "targetPort": 9443, "sideEffects": "None", "admissionReviewVersions": ["v1"], "webhookPath": "/mutate",
    });
    let plain = |version| {
        ns.bundle(version).patched(json!({"spec": {"webhookdefinitions": [webhook], "install": {"spec": {"clusterPermissions": null}}}}))
    };
    let old_container = json!({"name": "app", "image": image("1.0.0"), "env": [{"name": "OLD", "value": "1"}], "resources": {}});
    let bundles =
        [with_template(plain("1.0.0"), json!({"spec": {"containers": [old_container]}})), plain("2.0.0")];
    let catalog = ns.offer(&bundles[..1]);

    let annotations = json!({
        "olm.operatorGroup": "group", "olm.operatorNamespace": name, "olm.targetNamespaces": name,
        "operatorframework.io/properties": json!({"properties": bundles[0].properties()}).to_string(),
    });
    let metadata = json!({"namespace": name, "annotations": annotations, "finalizers": ["operators.coreos.com/csv-cleanup"]});
    create_as(&ns, "catalog", "crd", crd("Widget", &format!("{name}.example.com")));
    let csv = create_as(&ns, "catalog", "csv", merged(bundles[0].csv.clone(), json!({"metadata": metadata})));
    let stage = json!({"phase": "Succeeded", "reason": "InstallSucceeded", "message": "done", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    ns.patch_status(
        "csv",
        &csv_name,
        json!({"status": merged(stage.clone(), json!({"conditions": [stage]}))}),
    );
    let config =
        json!({"env": [{"name": "LEVEL", "value": "debug"}], "nodeSelector": {"kubernetes.io/os": "linux"}});
    let subscription = ns.subscribe(name, &catalog, merged(manual(), json!({"spec": {"config": config}})));
    let progress = json!({"currentCSV": csv_name, "installedCSV": csv_name, "state": "AtLatestKnown", "lastUpdated": "2026-01-01T00:00:00Z"});
    ns.patch_status("subscriptions", name, json!({"status": progress}));

    let labels = json!({"olm.managed": "true", "olm.owner": csv_name, "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": name});
    let owner = merged(owner_reference(&csv), json!({"controller": false, "blockOwnerDeletion": false}));
    let owned = |name: &str, body| {
        merged(json!({"metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}}), body)
    };
    let rules = &csv["spec"]["install"]["spec"]["permissions"][0]["rules"];
    create_as(&ns, "catalog", "serviceaccounts", owned(name, json!({})));
    create_as(&ns, "catalog", "roles", owned("granted", json!({"rules": rules})));
    let binding = json!({"roleRef": {"kind": "Role", "name": "granted"}, "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": name}]});
    create_as(&ns, "catalog", "rolebindings", owned("granted", binding));

    let identity = rcgen::generate_simple_self_signed([format!("{name}-service.{name}.svc")]).unwrap();
    let (certificate, key) = (
        BASE64_STANDARD.encode(identity.cert.pem()),
        BASE64_STANDARD.encode(identity.signing_key.serialize_pem()),
    );
    let data = json!({"type": "kubernetes.io/tls", "data": {"tls.crt": certificate, "tls.key": key, "olmCAKey": certificate}});
    let secret = create_as(&ns, "olm", "secrets", owned(&secret_name, data));
    let authority_hash = Registry::digest_of(identity.cert.pem().as_bytes()).replace("sha256:", "");
    let volume = |volume: &str, stem: &str| {
        let files = json!([{"key": "tls.crt", "path": format!("{stem}.crt")}, {"key": "tls.key", "path": format!("{stem}.key")}]);
        json!({"name": volume, "secret": {"secretName": secret_name, "items": files}})
    };
    let container = json!({
        "name": "app", "image": image("1.0.0"),
        "env": [{"name": "OLD", "value": "1"}, {"name": "LEVEL", "value": "debug"}, {"name": "OPERATOR_CONDITION_NAME", "value": csv_name}],
        "volumeMounts": [
            {"name": "apiservice-cert", "mountPath": "/apiserver.local.config/certificates"},
            {"name": "webhook-cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs"},
        ],
    });
    let rendered = json!({"metadata": {"labels": {"olm.deployment-spec-hash": "aHashOfGoTypes"}}, "spec": {"revisionHistoryLimit": 1, "template": {
        "metadata": {"annotations": merged(annotations, json!({"olmcahash": authority_hash}))},
        "spec": {
            "serviceAccountName": name, "nodeSelector": config["nodeSelector"], "containers": [container],
            "volumes": [volume("apiservice-cert", "apiserver"), volume("webhook-cert", "tls")],
        },
    }}});
    create_as(&ns, "olm", "deployments", owned(name, merged(deployment(name, 1), rendered)));
    let own_labels =
        merged(labels.clone(), json!({"olm.webhook-description-generate-name": "m.example.com"}));
    let configuration = json!({"metadata": {"generateName": "m.example.com-", "labels": own_labels}});
    let configuration = create_as(&ns, "olm", "mutatingwebhookconfigurations", configuration);
    let (before, pods) = (ns.wait_for_rollout(name), names_of(&ns.list("pods", "")));

    let shadow = ns.shadow();
    assert!(shadow.code == 1 && !shadow.stdout.contains("Deployment"), "{shadow:?}");
    let _olm = olm_for(&APART, &[name]).start();
    ns.wait_for("mutatingwebhookconfigurations", name_of(&configuration), |it| {
        it["webhooks"][0]["clientConfig"]["caBundle"] == certificate
    });
    ns.assert_quiet();
    assert_eq!(
        ns.get("deployments", name)["metadata"]["resourceVersion"],
        before["metadata"]["resourceVersion"]
    );
    assert_eq!((names_of(&ns.list("pods", "")), ns.get("secrets", &secret_name)), (pods, secret));
    assert_eq!(reasons(&ns.get("csv", &csv_name)), ["InstallSucceeded"]);
    assert!(ns.list("installplans", "").is_empty());

    // What upstream wrote is ours to take away.
    ns.patch("subscriptions", name, json!({"spec": {"config": {"nodeSelector": null}}}));
    ns.wait_for("deployments", name, |it| it["spec"]["template"]["spec"]["nodeSelector"].is_null());

    // Its plan names a ConfigMap for each manifest, and the bundle's image beside them.
    let next = bundles[1].name();
    let plan = json!({
        "metadata": {"generateName": "install-", "ownerReferences": [owner_reference(&subscription)]},
        "spec": {"clusterServiceVersionNames": [next], "approval": "Manual", "approved": false, "generation": 2},
    });
    let plan = create_as(
        &ns,
        "catalog",
        "installplans",
        merged(plan, json!({"apiVersion": csv["apiVersion"], "kind": "InstallPlan"})),
    );
    let step = |group: &str, version: &str, kind: &str, object: &str| {
        json!({"resolving": next, "status": "Unknown", "resource": {
            "sourceName": "own", "sourceNamespace": name, "group": group, "version": version, "kind": kind, "name": object,
            "manifest": json!({"kind": "ConfigMap", "name": "unpacked", "namespace": name}).to_string(),
        }})
    };
    let steps = [
        step("operators.coreos.com", "v1alpha1", "ClusterServiceVersion", next),
        step("apiextensions.k8s.io", "v1", "CustomResourceDefinition", &ns.widgets()),
        step("", "v1", "ServiceAccount", name),
    ];
    let lookup = json!({
        "path": REGISTRY.push_bundle(&bundles[1]).by_digest, "identifier": next, "replaces": csv_name,
        "catalogSourceRef": {"name": "own", "namespace": name}, "properties": json!({"properties": bundles[1].properties()}).to_string(),
    });
    let status = json!({"phase": "RequiresApproval", "catalogSources": ["own"], "plan": steps, "bundleLookups": [lookup]});
    ns.patch_status("installplans", name_of(&plan), json!({"status": status}));
    ns.offer(&bundles);
    ns.wait_for("subscriptions", name, |it| it["status"]["installPlanRef"]["name"] == name_of(&plan));
    ns.approve(&plan);
    ns.wait_for_csv(bundles[1].name(), "Succeeded");
    ns.wait_until_gone("csv", &csv_name);
    assert!(!ns.get("deployments", name)["spec"].to_string().contains("OLD"));
    assert_eq!(
        names_of(&ns.list("mutatingwebhookconfigurations", &format!("olm.owner.namespace={name}"))),
        [name_of(&configuration)]
    );
}
