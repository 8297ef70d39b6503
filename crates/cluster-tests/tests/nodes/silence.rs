//! Nodes that fall silent. Each manager here sees every node, so the tests take turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::*;

const GRACE: Duration = secs(3);
static TURN: Mutex<()> = Mutex::new(());

/// Runs `body` alone, without the nodes of earlier turns.
fn in_turn<T>(name: &str, body: impl FnOnce(&Namespace) -> T) -> T {
    let (ns, _turn) = (UNMANAGED.namespace_named(name), TURN.lock());
    let others = "/api/v1/nodes?labelSelector=!node.kubernetes.io/exclude-disruption";
    ns.request("DELETE", others, Value::Null).success();
    body(&ns)
}

fn manager(kind: Manager) -> ManagerCommand<'static> {
    UNMANAGED.manager(kind).flags([
        "--controllers=node-lifecycle-controller",
        "--node-monitor-period=300ms",
        "--node-startup-grace-period=1h",
        &format!("--node-monitor-grace-period={GRACE:?}"),
    ])
}

fn renew_lease(ns: &Namespace, node: &str) {
    ns.apply(json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": node, "namespace": "kube-node-lease"},
        "spec": {"renewTime": format!("{:.6}", Timestamp::now())},
    }));
}

fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

/// Plays the kubelet of a healthy node until something holds. After a stall it reports again.
#[track_caller]
fn keep_alive_until(ns: &Namespace, node: &str, what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || {
        renew_lease(ns, node);
        if !is_ready(&ns.get("nodes", node)) {
            report(ns, node, "True");
        }
        holds()
    });
}

#[test]
fn a_silent_node_matches_upstream() {
    let outcome = |ns: &Namespace, kind| {
        let steady = &add(ns, node(ns, "steady", "True"));
        let silent = &add(ns, node(ns, "silent", "True"));
        ns.patch_status("nodes", silent, conditions(&[("Ready", "True"), ("DiskPressure", "False")]));
        add_ready_pod(ns, "p", silent, json!([]));
        let _manager = manager(kind).start();
        keep_alive_until(ns, steady, "the silent node to be tainted", || {
            taints(ns, silent) == ["unreachable:NoExecute", "unreachable:NoSchedule"]
        });
        ns.wait_for_condition("pods", "p", "Ready", "False");

        // With every node down, the control plane is the suspect.
        wait_for_taints(ns, silent, &["unreachable:NoSchedule"]);
        explains(ns, silent, "no node at all is ready");
        let state = ns.snapshot(&["nodes", "pods"]).now();
        let events = [
            wait_for_node_event(ns, silent, "NodeNotReady"),
            ns.wait_for_event("p", "NodeNotReady")["message"].clone(),
        ];
        json!([state[format!("nodes/{silent}")], state["pods/p"], events])
            .to_string()
            .replace(ns.name(), "test")
    };
    let upstream = in_turn("test-upstream", |ns| outcome(ns, Manager::Upstream));
    assert_eq!(in_turn("test-evenkeel", |ns| outcome(ns, Manager::Evenkeel)), upstream);
}

#[test]
fn a_broken_lease_watch_makes_no_healthy_node_unready() {
    in_turn("test-deaf", |ns| {
        let steady = &add(ns, node(ns, "steady", "True"));
        let silent = &add(ns, node(ns, "silent", "True"));
        renew_lease(ns, steady);
        let (checks, nodes) = (Arc::new(AtomicUsize::new(0)), ns.record("nodes"));
        let (counter, name) = (checks.clone(), steady.clone());
        let proxy = Proxy::start(&UNMANAGED, move |call, moment| {
            let is_check =
                call.resource == "leases" && moment == Moment::Request && call.query.contains(&name);
            counter.fetch_add(is_check.into(), Ordering::Relaxed);
            (call.resource == "leases" && moment == Moment::WatchData).then_some(Fault::Delay(secs(3600)))
        });
        let _manager = manager(Manager::Evenkeel).kubeconfig(proxy.kubeconfig()).start();

        let (mut beat, mut longest_gap) = (Instant::now(), Duration::ZERO);
        keep_alive_until(ns, steady, "two checks of the Lease, and the silent node to be marked", || {
            longest_gap = longest_gap.max(std::mem::replace(&mut beat, Instant::now()).elapsed());
            checks.load(Ordering::Relaxed) >= 2 && !is_ready(&ns.get("nodes", silent))
        });
        let stayed_ready =
            nodes.changes().iter().all(|it| name_of(&it.object) != steady || is_ready(&it.object));
        assert!(stayed_ready || longest_gap > GRACE / 2, "the node was marked although it kept renewing");
    });
}

#[test]
fn a_new_leader_marks_the_pods_that_the_old_one_missed() {
    in_turn("test-leaders", |ns| {
        let steady = &add(ns, node(ns, "steady", "True"));
        let silent = &add(ns, node(ns, "silent", "True"));
        ["marked", "missed"].iter().for_each(|pod| add_ready_pod(ns, pod, silent, json!([])));
        let proxy = Proxy::start(&UNMANAGED, |call, moment| {
            (call.name == "missed" && call.is_write() && moment == Moment::Request)
                .then_some(Fault::Fail(503))
        });
        let old = manager(Manager::Evenkeel).kubeconfig(proxy.kubeconfig()).start();
        keep_alive_until(ns, steady, "a pod to be marked and the node tainted", || {
            !is_ready(&ns.get("pods", "marked")) && taints(ns, silent).len() == 2
        });
        old.kill();
        assert!(is_ready(&ns.get("pods", "missed")));

        report(ns, steady, "True");
        let before = ns.get("nodes", silent);
        let _new = manager(Manager::Evenkeel).flags(["--node-monitor-grace-period=1h"]).start();
        ns.wait_for_condition("pods", "missed", "Ready", "False");
        consistently(secs(1), "the taints keep their times", || ns.get("nodes", silent) == before);
    });
}
