//! Managers that take turns at the lease.

use std::sync::atomic::{AtomicUsize, Ordering};

use evenkeel_harness::*;
use jiff::Timestamp;

/// Upstream does not release its lease, so each switch from it takes this long.
const SHORT_LEASE: [&str; 2] = ["--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=9s"];

pub struct Relay<'c> {
    cluster: &'c Cluster,
    leader: ManagerProcess,
    passed_at: Timestamp,
}

fn candidate(cluster: &Cluster, kind: Manager) -> ManagerProcess {
    cluster.manager(kind).leader_election().flags(SHORT_LEASE).start()
}

impl<'c> Relay<'c> {
    pub fn start(cluster: &'c Cluster, kind: Manager) -> Self {
        let relay = Self { cluster, passed_at: Timestamp::now(), leader: candidate(cluster, kind) };
        relay.wait_until_working();
        relay
    }

    /// Starts a standby, stops the leader, and returns once the standby is at work.
    pub fn pass_to(&mut self, kind: Manager) {
        let holder = || {
            let lease = self.cluster.within("kube-system").get("leases", "kube-controller-manager");
            lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned()
        };
        let (before, standby) = (holder(), candidate(self.cluster, kind));
        self.passed_at = Timestamp::now();
        std::mem::replace(&mut self.leader, standby).stop();
        eventually("the lease to pass", || ![before.as_str(), ""].contains(&holder().as_str()));
        self.wait_until_working();
    }

    /// Stops the last leader.
    pub fn end(self) {
        self.leader.stop();
    }

    /// The writes to a namespace since the last switch began, once they have ceased.
    pub fn writes(&self, ns: &Namespace) -> Vec<Request> {
        ns.assert_quiet();
        ns.writes().into_iter().filter(|write| write.received > self.passed_at).collect()
    }

    /// Those that made or removed an object which a switch must leave alone.
    pub fn replacements(&self, ns: &Namespace) -> Vec<String> {
        const LASTING: [&str; 5] =
            ["pods", "replicasets", "controllerrevisions", "endpointslices", "persistentvolumeclaims"];
        let replaces =
            |write: &Request| LASTING.iter().any(|it| write.is("create", it) || write.is("delete", it));
        let line = |write: Request| format!("{} {} {}", write.verb, write.resource, write.name);
        self.writes(ns).into_iter().filter(replaces).map(line).collect()
    }

    /// Upstream starts its controllers one by one, so each that matters here is given something to do.
    fn wait_until_working(&self) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("probe-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let probes = self.cluster.within("default");
        let nowhere = json!({"replicas": null, "template": {"spec": {"nodeSelector": {"no": "node"}}}});
        probes.apply(deployment(&name, 0));
        probes.apply(merged(deployment(&name, 0), json!({"kind": "StatefulSet"})));
        probes.apply(merged(deployment(&name, 0), json!({"kind": "DaemonSet", "spec": nowhere})));
        probes.apply(merged(crate::workloads::job(&name, "run"), json!({"spec": {"suspend": true}})));
        probes.apply(service(&name));
        for resource in crate::workloads::ROLLING.map(|(resource, _)| resource) {
            probes.wait_for(resource, &name, |probe| probe["status"]["observedGeneration"] == 1);
        }
        probes.wait_for_list("replicasets", &format!("app={name}"), |sets| {
            sets.iter().any(|set| set["status"]["observedGeneration"] == 1)
        });
        probes.wait_for_condition("jobs", &name, "Suspended", "True");
        probes.wait_for_count("endpointslices", &format!("kubernetes.io/service-name={name}"), 1);
    }
}
