//! Steps that would lose data if they trusted a watch that trails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::attaching::{attach, attachments, managed_node, report_in_use};
use super::*;

#[test]
fn what_the_watches_have_not_brought_still_protects_a_volume() {
    let cluster = STORAGE.start_without_manager();
    let stalled =
        Arc::new(["nodes", "pods", "persistentvolumeclaims"].map(|kind| (kind, AtomicBool::new(false))));
    let stall = |index: usize| stalled[index].1.store(true, Ordering::Relaxed);
    let proxy = Proxy::start(&cluster, {
        let stalled = stalled.clone();
        move |call, moment| {
            let stalls =
                stalled.iter().any(|(kind, is)| call.resource == *kind && is.load(Ordering::Relaxed));
            (stalls && moment == Moment::WatchData).then_some(Fault::Delay(secs(600)))
        }
    });
    let ns = cluster.namespace();
    let _manager = cluster.manager(Manager::Evenkeel).kubeconfig(proxy.kubeconfig()).start();
    let node = managed_node(&ns, "a");
    bound_pair(&ns, "mounted", json!({}));
    bound_pair(&ns, "used", json!({}));
    ns.create(user("leaving", &node, &["mounted"]));
    let disk = attach(&ns, "leaving", &node);
    // Each step is then known to have been weighed, since it has read live.
    let reads_live = |resource: &str, act: &dyn Fn()| {
        let reads = || {
            cluster.requests_where(|it| it.resource == resource && !it.is_write() && it.verb != "watch").len()
        };
        let before = reads();
        act();
        eventually(&format!("a live read of {resource}"), || reads() > before);
    };

    stall(0);
    report_in_use(&ns, &node, json!([disk]));
    reads_live("nodes", &|| ns.force_delete("pods", "leaving"));

    stall(1);
    ns.create(user("unseen", "somewhere", &["used"]));
    reads_live("pods", &|| ns.delete("pvc", "used"));

    stall(2);
    let volumes = ns.record("pv");
    let uid = ns.create(claim(&ns, "unseen", json!({})))["metadata"]["uid"].clone();
    let holder = json!({"namespace": ns.name(), "name": "unseen", "uid": uid});
    ns.create(volume(&ns, "unseen", json!({"claimRef": holder, "persistentVolumeReclaimPolicy": "Delete"})));
    await_phase(&ns, "pvc", "unseen", "Bound");

    ns.assert_quiet();
    assert_eq!(attachments(&ns, &node).len(), 1);
    assert!(ns.find("pvc", "used").is_some());
    assert!(volumes.changes().iter().all(|change| change.object["status"]["phase"] != "Released"));
}
