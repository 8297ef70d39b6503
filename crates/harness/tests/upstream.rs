//! The harness itself, tried on upstream's manager, whose behaviour is known.

use evenkeel_harness::*;

static SETUP: Setup = Setup::new();

fn upstream() -> Namespace<'static> {
    SETUP.shared(Manager::Upstream).namespace()
}

#[test]
fn two_runs_of_one_scenario_give_one_snapshot() {
    let states = [upstream(), upstream()].map(|ns| {
        ns.apply(service("web"));
        ns.apply(deployment("web", 2));
        ns.wait_for_count("po", "app=web", 2);
        ns.kubectl(&["scale", "deploy/web", "--replicas=3"]);
        ns.wait_for_rollout("web");
        ns.assert_quiet();
        assert_eq!(ns.writes().iter().filter(|write| write.is("create", "pods")).count(), 3);
        let state = ns.snapshot(&["deploy", "rs", "pods", "svc", "endpoints", "endpointslices", "cm"]).now();
        state.to_string().replace(ns.name(), "")
    });
    assert_eq!(states[0], states[1]);
    assert!(states[0].contains("pods/web-<hash1>-* #3"), "{}", states[0]);
}

#[test]
fn a_new_kind_is_usable_at_once_and_every_change_is_recorded() {
    let ns = upstream();
    ns.apply(crd("Widget", "example.com"));
    let widgets = ns.record("widgets.example.com");
    ns.apply(
        "
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a}
        size: 1
    ",
    );
    ns.patch("widget", "a", json!({"size": 2}));
    ns.delete("widgets", "a");
    let sizes = || {
        widgets
            .changes()
            .iter()
            .map(|change| json!([change.object["size"], change.deleted]))
            .collect::<Value>()
    };
    eventually_eq(sizes, json!([[1, false], [2, false], [2, true]]));
}

#[test]
fn only_authorization_counts_as_a_refusal() {
    let ns = upstream();
    ns.apply(merged(
        deployment("web", 1),
        json!({"spec": {"template": {"spec": {"serviceAccountName": "absent"}}}}),
    ));
    let manager = Api::connect(ns.cluster().control_plane().manager_kubeconfig()).within(ns.name());
    assert_eq!(manager.try_create(pod("direct")).code, 403);
    let forbidden = || ns.writes().into_iter().filter(|write| write.code == 403);
    eventually("a refusal by admission", || forbidden().any(|write| !write.refused));
    eventually_eq(
        || forbidden().filter(|write| write.refused).map(|write| write.user).collect::<Vec<_>>(),
        ["system:kube-controller-manager"],
    );
}

#[test]
fn upstream_understands_the_proxy_and_its_expired_watches() {
    let cluster = Setup::new().nodes(0).start_without_manager();
    let proxy = Proxy::start(&cluster, |call, moment| {
        (moment == Moment::WatchData && call.resource == "replicasets").then_some(Fault::Fail(410))
    });
    let flags = ["--controllers=replicaset", "--feature-gates=WatchListClient=false", "-v=4"];
    let manager = cluster.manager(Manager::Upstream).kubeconfig(proxy.kubeconfig()).flags(flags).start();
    let ns = cluster.namespace();
    ns.apply(merged(deployment("web", 1), json!({"kind": "ReplicaSet"})));
    ns.wait_for_count("pods", "", 1);
    let says_expired = |line: &str| line.contains("a fault from the test proxy");
    eventually("upstream to decode the event", || manager.log().lines().any(says_expired));
    let is_create =
        |write: &Request| write.is("create", "pods") && write.user.ends_with(":replicaset-controller");
    assert!(ns.writes().iter().any(is_create));
}
