//! Nothing is lost, and nothing is written that need not be.

use super::*;

#[test]
fn a_rollout_has_no_conflict_and_is_followed_by_silence() {
    let ns = CLUSTERS.namespace();
    ns.apply(deployment("web", 10));
    ns.wait_for_rollout("web");
    roll_out(&ns, version(2, "run"));
    for set in ns.list("replicasets", "") {
        assert_eq!(set["status"]["replicas"], set["spec"]["replicas"], "a ReplicaSet trails its Deployment");
    }
    ns.assert_quiet();
    let writes = ns.writes();
    let count = |verb, target| writes.iter().filter(|write| write.is(verb, target)).count();
    assert_eq!(
        [
            count("create", "pods"),
            count("delete", "pods"),
            count("create", "replicasets"),
            count("update", "deployments")
        ],
        [20, 10, 2, 0]
    );
    let failed: Vec<_> = writes.iter().filter(|write| write.code >= 400).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn fields_that_no_view_has_survive() {
    let ns = CLUSTERS.namespace();
    let rare = json!({
        "hostAliases": [{"ip": "127.0.0.2", "hostnames": ["a.test"]}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "1"}]},
        "os": {"name": "linux"},
        "securityContext": {"sysctls": [{"name": "kernel.shm_rmid_forced", "value": "0"}]},
    });
    let note = json!({"note": "<a> & größe \u{2028}"});
    let template = json!({"metadata": {"annotations": note}, "spec": rare});
    let stored = ns.create(merged(deployment("web", 1), json!({"spec": {"template": template}})));
    ns.wait_for_rollout("web");
    let foreign = json!({"type": "Audited", "status": "True", "reason": "ByAnother"});
    let set = name_of(&ns.list("replicasets", "")[0]).to_owned();
    ns.patch_status("replicasets", &set, json!({"conditions": [foreign]}));
    ns.patch("replicasets", &set, json!({"metadata": {"finalizers": ["example.com/hold"]}}));

    let scaled = roll_out(&ns, json!({"spec": {"replicas": 2}}));
    assert_eq!(scaled["spec"]["template"], stored["spec"]["template"]);
    let set = ns.get("replicasets", &set);
    assert_eq!(set["spec"]["template"]["spec"], stored["spec"]["template"]["spec"]);
    assert_eq!(condition(&set, "Audited")["reason"], "ByAnother");
    assert_eq!(set["metadata"]["finalizers"], json!(["example.com/hold"]));
    for pod in ns.wait_for_count("pods", "", 2) {
        assert_eq!(merged(pod["spec"].clone(), rare.clone()), pod["spec"]);
        assert_eq!(pod["metadata"]["annotations"], note);
    }
}

#[test]
fn nothing_is_pending_beside_a_settled_upstream() {
    let cluster = CLUSTERS.shared(Manager::Upstream);
    let ns = cluster.namespace();
    ns.apply(replica_set("set", 2));
    ns.apply(replication_controller("controller", 2));
    let lacking = json!({"spec": {"template": {"spec": {"serviceAccountName": "missing"}}}});
    ns.apply(merged(deployment("refused", 1), lacking));
    let recreate = json!({"type": "Recreate", "rollingUpdate": null});
    let changes = [
        ("rolled", version(2, "run")),
        ("empty", json!({"spec": {"replicas": 0}})),
        ("paused", merged(version(2, "run"), json!({"spec": {"paused": true}}))),
        ("stuck", version(2, "unready")),
        ("recreated", merged(json!({"spec": {"strategy": recreate}}), version(2, "run"))),
        ("late", merged(version(2, "unready"), json!({"spec": {"progressDeadlineSeconds": 1}}))),
    ];
    changes.iter().for_each(|(name, _)| drop(ns.apply(deployment(name, 2))));
    for (name, change) in changes {
        ns.wait_for_rollout(name);
        ns.patch("deployments", name, change);
    }
    ns.wait_for_condition("deployments", "late", "Progressing", "False");
    ns.wait_for_condition("deployments", "refused", "ReplicaFailure", "True");
    ["rolled", "recreated"].iter().for_each(|name| drop(ns.wait_for_rollout(name)));
    let pending = || {
        let shadow = cluster.evenkeel(&["shadow", "--once"]);
        assert!(shadow.code < 2, "{shadow:?}");
        let is_ours = |line: &&str| {
            let controllers = ["(deployment-", "(replicaset-", "(replicationcontroller-"];
            line.contains(&format!(" {}/", ns.name())) && controllers.iter().any(|it| line.contains(it))
        };
        shadow.stdout.lines().filter(is_ours).collect::<String>()
    };
    eventually_eq(pending, "");
    limit(&ns, json!({"pods": "1"}));
    ns.patch("replicasets", "set", json!({"spec": {"replicas": 3}}));
    eventually("a write that upstream cannot make to be noticed", || !pending().is_empty());
}
