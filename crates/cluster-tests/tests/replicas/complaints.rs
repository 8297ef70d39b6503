//! Faults of upstream that Evenkeel does not have.

use std::thread::sleep;

use super::*;

fn pod_creates(ns: &Namespace) -> Vec<Request> {
    ns.writes().into_iter().filter(|write| write.is("create", "pods")).collect()
}

#[test]
fn rejected_pods_are_replaced_with_back_off() {
    let ns = CLUSTERS.namespace();
    ns.apply(merged(replica_set("web", 1), version(1, "reject")));
    ns.wait_for_list("pods", "", |pods| !pods.is_empty());
    sleep(secs(15));
    let made = ns.list("pods", "").len();
    assert!((2..=15).contains(&made), "{made} pods in 15 s");
    ns.wait_for_event("web", "BackOff");
    let why = ns.cluster().evenkeel(&["why", "rs/web", "-n", ns.name()]).stdout;
    assert!(why.contains("rejected it"), "{why}");
}

#[test]
fn a_raised_quota_is_used_at_once() {
    let ns = CLUSTERS.namespace();
    limit(&ns, json!({"pods": "1"}));
    ns.apply(replica_set("web", 2));
    ns.wait_for_condition("replicasets", "web", "ReplicaFailure", "True");
    // Long enough for the next retry to be over three seconds away, at either end of a doubling.
    sleep(secs(30));
    ns.apply(quota(json!({"pods": "2"})));
    with_patience(secs(3), || ns.wait_for_count("pods", "", 2));
    ns.wait_for("replicasets", "web", |set| condition(set, "ReplicaFailure").is_null());
}

#[test]
fn a_missing_service_account_is_waited_for() {
    let ns = CLUSTERS.namespace();
    ns.apply(merged(
        deployment("web", 3),
        json!({"spec": {"template": {"spec": {"serviceAccountName": "late"}}}}),
    ));
    let web = ns.wait_for_condition("deployments", "web", "ReplicaFailure", "True");
    let tries = pod_creates(&ns).len();
    assert_eq!(condition(&web, "ReplicaFailure")["reason"], "FailedCreate");
    let event = ns.wait_for_event(name_of(&ns.list("replicasets", "")[0]), "FailedCreate");
    assert!(event["message"].as_str().unwrap().contains("serviceaccount \"late\" not found"), "{event}");
    ns.assert_quiet();
    // The audit log may have been one entry behind.
    assert!(pod_creates(&ns).len() <= tries + 1, "{:?}", pod_creates(&ns));
    ns.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "late"}}));
    assert_eq!(*condition(&ns.wait_for_rollout("web"), "ReplicaFailure"), Value::Null);
}

#[test]
fn recreate_is_not_held_up_by_a_finished_pod() {
    let ns = CLUSTERS.namespace();
    // This node has no kubelet, so the test decides when the pending pod is gone.
    ns.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": ns.name()}}));
    let on_node = |name: Value| json!({"spec": {"template": {"spec": {"nodeName": name}}}});
    let recreating = json!({"spec": {"strategy": {"type": "Recreate"}}});
    ns.apply(merged(merged(deployment("web", 1), recreating), on_node(ns.name().into())));
    let failed = name_of(&ns.wait_for_count("pods", "", 1)[0]).to_owned();
    ns.patch_status("pods", &failed, json!({"phase": "Failed"}));
    let pending =
        names_of(&ns.wait_for_count("pods", "", 2)).into_iter().find(|name| *name != failed).unwrap();

    ns.patch("deployments", "web", merged(version(2, "run"), on_node("node-1".into())));
    ns.wait_for("pods", &pending, |pod| !is_active(pod));
    consistently(secs(2), "no new pod beside the pending one", || ns.list("pods", "").len() == 2);
    ns.force_delete("pods", &pending);
    ns.wait_for_rollout("web");
    assert_eq!(ns.get("pods", &failed)["status"]["phase"], "Failed");
}

const MUTATING_POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: inject}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicasets]}]
  mutations:
  - patchType: JSONPatch
    jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/template/spec/subdomain", value: "injected"}]'}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: inject}
spec: {policyName: inject}
"#;

#[test]
fn admission_that_changes_replica_sets_causes_no_more_of_them() {
    let flags = &[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    let cluster = Setup::new().release(Release::V1_34).apiserver_flags(flags).start_without_manager();
    let manager = cluster.manager(Manager::Evenkeel).start();
    let ns = cluster.namespace();
    ns.create(MUTATING_POLICY);
    let dry_run = format!("{}?dryRun=All", ns.path("replicasets", ""));
    eventually("the policy to be in force", || {
        ns.request("POST", &dry_run, replica_set("probe", 0)).body["spec"]["template"]["spec"]["subdomain"]
            == "injected"
    });

    ns.apply(deployment("web", 2));
    ns.wait_for_rollout("web");
    roll_out(&ns, version(2, "run"));
    ns.wait_for_event("web", "TemplateMutated");
    manager.stop();
    let _restarted = cluster.manager(Manager::Evenkeel).start();
    let web = roll_out(&ns, json!({"spec": {"replicas": 3}}));
    wait_for_sizes(&ns, &[0, 3]);
    assert_eq!(web["status"]["collisionCount"], Value::Null);
    ns.assert_quiet();
}
