use crate::*;

#[test]
fn a_csv_needs_one_group_that_fits() {
    let ns = Tenant::new();
    let own_only = json!({"spec": {"installModes": [{"type": "OwnNamespace", "supported": true}]}});
    let csv = ns.csv("1.0.0");
    ns.install(&[ns.bundle("1.0.0").patched(own_only)], json!({}));
    ns.create(json!({"apiVersion": "operators.coreos.com/v1", "kind": "OperatorGroup", "metadata": {"name": "second"}}));
    ns.wait_for_csv(&csv, "Failed TooManyOperatorGroups");
    ns.wait_for_condition("operatorgroups", "group", "MultipleOperatorGroup", "True");
    ns.delete("operatorgroups", "group");
    ns.wait_for_csv(&csv, "Failed UnsupportedOperatorGroup");
    ns.patch("operatorgroups", "second", json!({"spec": {"selector": {"matchLabels": {"nobody": "here"}}}}));
    ns.wait_for_csv(&csv, "Failed NoTargetNamespaces");
    ns.delete("operatorgroups", "second");
    ns.wait_for_csv(&csv, "Failed NoOperatorGroup");
    ns.wait_for_count(
        "clusterroles",
        &format!("olm.owner.kind=OperatorGroup,olm.owner.namespace={}", ns.name()),
        0,
    );
    ns.add_group(json!({"targetNamespaces": [ns.name()]}));
    ns.wait_for_csv(&csv, "Succeeded");
    assert_eq!(ns.list("replicasets", "").len(), 1);
}

#[test]
fn copies_and_roles_follow_the_targets_and_a_rival_is_turned_away() {
    let (ns, rival, target) = (Tenant::on(&APART), Tenant::on(&APART), APART.namespace());
    let console = APART.namespace();
    let _olm = olm_for(&APART, &[ns.name(), rival.name(), target.name(), console.name()])
        .flags(["--protectedCopiedCSVNamespaces", console.name()])
        .start();
    let (csv, bundles) = (ns.csv("1.0.0"), [ns.bundle("1.0.0")]);
    let may_read = |namespace: &str| {
        let user = format!("--as=system:serviceaccount:{0}:{0}", ns.name());
        APART.try_kubectl(&["auth", "can-i", "get", "configmaps", "-n", namespace, &user]).code == 0
    };
    ns.add_group(json!({"targetNamespaces": [target.name()]}));
    ns.install(&bundles, json!({}));
    let copy = target.wait_for_csv(&csv, "Succeeded Copied");
    assert_eq!(copy["metadata"]["labels"]["olm.copiedFrom"], ns.name());
    assert!(copy["metadata"]["annotations"]["olm.targetNamespaces"].is_null());
    eventually("the operator to have its Role in the target", || may_read(target.name()));
    assert!(!may_read(rival.name()));

    rival.add_group(json!({"targetNamespaces": [target.name()]}));
    rival.subscribe(ns.name(), &rival.offer(&bundles), json!({}));
    rival.wait_for_csv(&csv, "Failed InterOperatorGroupOwnerConflict");
    assert!(rival.list("deployments", "").is_empty());
    rival.delete("subscriptions", ns.name());
    rival.delete("csv", &csv);

    ns.add_group(json!({}));
    rival.wait_for_csv(&csv, "Succeeded Copied");
    eventually("the operator to have its Role everywhere", || may_read(rival.name()));
    target.patch("csv", &csv, json!({"spec": {"displayName": "tampered"}}));
    target.wait_for("csv", &csv, |it| it["spec"]["displayName"] == ns.name());
    ns.apply(json!({
        "apiVersion": "operators.coreos.com/v1", "kind": "OLMConfig", "metadata": {"name": "cluster"},
        "spec": {"features": {"disableCopiedCSVs": true}},
    }));
    ns.wait_for_condition("olmconfigs", "cluster", "DisabledCopiedCSVs", "True");
    rival.wait_until_gone("csv", &csv);
    target.wait_until_gone("csv", &csv);
    console.wait_for_csv(&csv, "Succeeded Copied");
    ns.delete("olmconfigs", "cluster");
    target.wait_for_csv(&csv, "Succeeded Copied");

    ns.add_group(json!({"targetNamespaces": [ns.name()]}));
    target.wait_until_gone("csv", &csv);
    eventually("the operator to lose its rights elsewhere", || !may_read(target.name()));
}
