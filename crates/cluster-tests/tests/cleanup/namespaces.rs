use super::*;

fn conditions(namespace: &Value) -> Value {
    let timeless = |each: &Value| merged(each.clone(), json!({"lastTransitionTime": null}));
    items(&namespace["status"]["conditions"]).iter().map(timeless).collect()
}

#[test]
fn a_held_namespace_matches_upstream() {
    differential(|ns| {
        ns.create(held(pod("held")));
        ns.create(held(config_map("held")));
        ns.create(service("web"));
        ns.delete("namespaces", ns.name());
        ns.wait_for("pods", "held", is_deleting);
        let with_pods =
            ns.wait_for_condition("namespaces", ns.name(), "NamespaceDeletionContentFailure", "False");
        // Upstream has deleted pods first since 1.33.
        let orders = ns.cluster().minor_version() >= 33;
        assert!(!is_deleting(&ns.get("configmaps", "held")) || ns.is_upstream() && !orders);

        ns.force_delete("pods", "held");
        release(ns, "pods", "held");
        let with_content = ns.wait_for("namespaces", ns.name(), |namespace| {
            condition(namespace, "NamespaceContentRemaining")["message"]
                == "Some resources are remaining: configmaps. has 1 resource instances"
        });
        release(ns, "configmaps", "held");
        ns.wait_until_gone("namespaces", ns.name());
        json!([orders.then(|| conditions(&with_pods)), conditions(&with_content), ns.list("services", "")])
    });
}

#[test]
fn a_small_namespace_goes_with_few_writes() {
    let ns = namespace();
    ns.create(deployment("web", 3));
    ns.create(service("web"));
    ns.wait_for_rollout("web");
    ns.wait_for_event("web", "ScalingReplicaSet");
    ns.delete("namespaces", ns.name());
    ns.wait_until_gone("namespaces", ns.name());
    for resource in
        ["pods", "deployments", "replicasets", "services", "endpoints", "endpointslices", "serviceaccounts"]
    {
        assert_eq!(ns.list(resource, ""), [] as [Value; 0]);
    }
    assert_eq!(ns.events("web"), [] as [Value; 0]);
    let mut writes = ns.writes();
    writes.retain(|write| write.user.ends_with("namespace-controller"));
    assert!(writes.len() < 20, "{writes:#?}");
}

#[test]
fn a_refused_kind_holds_up_no_other() {
    let ns = namespace();
    ns.create(config_map("guarded"));
    ns.create(service("web"));
    let name = ns.name();
    ns.apply(format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules: [{{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps]}}]
  validations: [{{expression: "false", message: keep your hands off}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}
"#
    ));
    let dry_run = format!("{}?dryRun=All", ns.path("configmaps", "guarded"));
    eventually("the policy is in force", || !ns.request("DELETE", &dry_run, Value::Null).is_success());
    ns.delete("namespaces", name);
    ns.wait_until_gone("services", "web");
    ns.wait_for_condition("namespaces", name, "NamespaceDeletionContentFailure", "True");
    let why = ns.cluster().evenkeel(&["why", &format!("namespace/{name}")]).stdout;
    assert!(why.contains("keep your hands off"), "{why}");
    ns.delete("validatingadmissionpolicybindings", name);
    ns.wait_until_gone("namespaces", name);
}

#[test]
fn an_unavailable_api_holds_namespaces_and_orphaning_as_it_passes_between_managers() {
    const API: &str = "v1.down.example.com";
    let cluster = Setup::new().nodes(0).start_without_manager();
    cluster.create(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": API}, "spec": {
        "group": "down.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": true,
    }}));
    cluster.wait_for_condition("apiservices", API, "Available", "False");
    let (stuck, ns) = (cluster.namespace(), cluster.namespace());
    stuck.create(held(config_map("held")));
    cluster.delete("namespaces", stuck.name());
    let upstream = cluster.manager(Manager::Upstream).flags(["--controllers=namespace"]).start();
    let settled =
        cluster.wait_for_condition("namespaces", stuck.name(), "NamespaceDeletionDiscoveryFailure", "True");
    upstream.stop();

    let _manager = cluster.manager(Manager::Evenkeel).start();
    for (name, policy) in [("orphan", Propagation::Orphan), ("foreground", Propagation::Foreground)] {
        ns.create(config_map(name));
        ns.delete_with("configmaps", name, policy);
    }
    ns.wait_until_gone("configmaps", "foreground");
    consistently(secs(2), "nothing changes", || cluster.get("namespaces", stuck.name()) == settled);
    release(&stuck, "configmaps", "held");
    cluster.wait_for_condition("namespaces", stuck.name(), "NamespaceContentRemaining", "False");
    for object in [&format!("namespace/{}", stuck.name()), "configmap/orphan"] {
        let why = cluster.evenkeel(&["why", object, "-n", ns.name()]).stdout;
        assert!(why.contains(&format!("kubectl delete apiservice {API}")), "{why}");
    }
    cluster.delete("apiservices", API);
    cluster.wait_until_gone("namespaces", stuck.name());
    ns.wait_until_gone("configmaps", "orphan");
}
