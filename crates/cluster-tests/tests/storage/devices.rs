//! Resource claims. The tests play the scheduler.

use super::*;

const CLAIMS: &str = "resourceclaims";

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn one_device() -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpus"}}]}})
}

fn consumer(name: &str, field: &str, source: &str) -> Value {
    merged(
        user(name, "somewhere", &[]),
        json!({"spec": {"resourceClaims": [{"name": "gpu", field: source}]}}),
    )
}

fn allocate(ns: &Namespace, claim: &str) {
    ns.patch(
        CLAIMS,
        claim,
        json!({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}}),
    );
    let results = json!([{"request": "gpu", "driver": DRIVER, "pool": "pool", "device": "first"}]);
    ns.patch_status(CLAIMS, claim, json!({"status": {"allocation": {"devices": {"results": results}}}}));
}

fn reservations(ns: &Namespace, claim: &str) -> usize {
    items(&ns.get(CLAIMS, claim)["status"]["reservedFor"]).len()
}

#[test]
fn claims_from_templates_match_upstream() {
    if !has_release(34) {
        return;
    }
    STORAGE.differential(|ns| {
        ns.create(consumer("user", "resourceClaimTemplateName", "template"));
        let missing = told(ns, "user", "FailedResourceClaimCreation");
        let spec = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}, "spec": one_device()});
        ns.create(resource("ResourceClaimTemplate", "template", spec));
        let pod = ns.wait_for("pods", "user", |pod| pod["status"]["resourceClaimStatuses"].is_array());
        let claim = pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"].as_str().unwrap();
        allocate(ns, claim);
        prod_until(ns, "pods", "user", || reservations(ns, claim) == 1);
        let reserved = ns.snapshot(&[CLAIMS, "pods"]).now();
        ns.patch_status("pods", "user", json!({"status": {"phase": "Succeeded"}}));
        ns.wait_until_gone(CLAIMS, claim);
        json!([missing, reserved])
    });
}

#[test]
fn shared_claims_match_upstream() {
    if !has_release(34) {
        return;
    }
    let state = STORAGE.differential(|ns| {
        for name in ["shared", "unused"] {
            ns.create(resource("ResourceClaim", name, one_device()));
            allocate(ns, name);
        }
        for (count, name) in [(1, "first"), (2, "second")] {
            ns.create(consumer(name, "resourceClaimName", "shared"));
            prod_until(ns, "pods", name, || reservations(ns, "shared") == count);
        }
        ns.delete(CLAIMS, "unused");
        ns.wait_until_gone(CLAIMS, "unused");
        ns.force_delete("pods", "first");
        eventually_eq(|| reservations(ns, "shared"), 1);
        let halfway = ns.snapshot(&[CLAIMS]).now();
        ns.force_delete("pods", "second");
        ns.wait_for(CLAIMS, "shared", |claim| claim["metadata"]["finalizers"].is_null());
        (halfway, ns.snapshot(&[CLAIMS]))
    });
    assert!(state[0]["resourceclaims/shared"]["status"]["allocation"].is_object());
    assert!(state[1]["resourceclaims/shared"]["status"]["allocation"].is_null());
}
