use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use evenkeel_harness::*;

use crate::{CLUSTER, Port, assert_managed, take_turn};

const LEASE: &str = "kube-controller-manager";

fn candidate(manager: Manager) -> ManagerCommand<'static> {
    CLUSTER.manager(manager).leader_election().flags(["--controllers=root-ca-cert-publisher"])
}

fn holder() -> String {
    let lease = CLUSTER.within("kube-system").find("leases", LEASE).unwrap_or_default();
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned()
}

/// What a killed leader leaves would keep the next test waiting.
fn discard_lease() {
    CLUSTER.within("kube-system").delete("leases", LEASE);
}

#[test]
fn a_warm_standby_takes_over_from_a_leader_that_exits() {
    let (_turn, port) = (take_turn(), Port::free());
    // Only a release, noticed through a watch, can end this lease within the test's patience.
    let timings = [
        "--leader-elect-lease-duration=600s",
        "--leader-elect-renew-deadline=500s",
        "--leader-elect-retry-period=300s",
    ];
    let leader = candidate(Manager::Evenkeel).flags(timings).start();
    let ns = assert_managed();
    let (first, since) = (holder(), jiff::Timestamp::now());
    let standby = candidate(Manager::Evenkeel).flags(timings).flags(port.flags()).start();
    port.wait_until_healthy();
    let has_listed =
        |it: &Request| it.received > since && it.is("list", "configmaps") && it.is_from_manager();
    eventually("the standby's cache to fill", || !CLUSTER.requests_where(has_listed).is_empty());

    leader.freeze();
    ns.delete("configmaps", "kube-root-ca.crt");
    consistently(secs(2), "the standby writes nothing", || {
        ns.find("configmaps", "kube-root-ca.crt").is_none()
    });
    leader.thaw();
    assert_eq!(leader.stop(), 0);
    assert_managed();
    assert!(![first, String::new()].contains(&holder()));
    assert_eq!(standby.stop(), 0);
    assert_eq!(holder(), "");
}

#[test]
fn the_lease_passes_to_upstream_and_back() {
    let _turn = take_turn();
    let ours = candidate(Manager::Evenkeel).start();
    assert_managed();
    let timings = ["--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s"];
    let theirs = candidate(Manager::Upstream).flags(timings).start();
    ours.stop();
    assert!(assert_managed().writes().iter().all(|write| !write.is_from_evenkeel()));
    let (upstream, ours) = (holder(), candidate(Manager::Evenkeel).start());
    consistently(secs(2), "upstream keeps the lease", || holder() == upstream);
    theirs.kill();
    assert_managed();
    ours.stop();
}

#[test]
fn a_leader_that_cannot_renew_exits() {
    let (_turn, cut_off) = (take_turn(), Arc::new(AtomicBool::new(false)));
    let is_cut_off = cut_off.clone();
    let proxy = Proxy::start(&CLUSTER, move |_, _| is_cut_off.load(Ordering::Relaxed).then_some(Fault::Drop));
    let leader = candidate(Manager::Evenkeel).kubeconfig(proxy.kubeconfig()).start();
    assert_managed();
    cut_off.store(true, Ordering::Relaxed);
    assert_eq!(leader.wait_for_exit(), 1);
    discard_lease();
    assert!(
        leader.log().contains("error: lost Lease kube-system/kube-controller-manager"),
        "{}",
        leader.log()
    );
}

#[test]
fn run_leads_through_the_same_lease_from_outside_the_cluster() {
    let _turn = take_turn();
    let mut command = std::process::Command::new(evenkeel_program());
    command.args(["run", "--systems=kube", "--controllers=root-ca-cert-publisher", "--kubeconfig"]);
    command.arg(CLUSTER.control_plane().admin_kubeconfig());
    let running =
        evenkeel_sandbox::ChildProcess::spawn("run", command, &CLUSTER.dir().join("run.log")).unwrap();
    assert_managed();
    assert_ne!(holder(), "");
    drop(running);
    discard_lease();
}
