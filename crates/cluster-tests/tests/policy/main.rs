//! Quota, disruption budgets, autoscalers and admission policy status.

mod admission_policy;
mod autoscaler;
mod disruption;
mod metrics_api;
mod quota;

use evenkeel_harness::*;

static FAST: Setup = Setup::new().flags(&[
    "--controllers=resourcequota,disruption,horizontalpodautoscaling,validatingadmissionpolicy-status-controller,\
     deployment,replicaset,serviceaccount,root-ca-cert-publisher",
    "--resource-quota-sync-period=5s",
    "--horizontal-pod-autoscaler-sync-period=1s",
    "--horizontal-pod-autoscaler-downscale-stabilization=3s",
]);

/// The statuses of a resource's objects. Beside upstream, shadow must have nothing to add to them.
#[track_caller]
fn settled(ns: &Namespace, resource: &str, kind: &str) -> Snapshot {
    if ns.is_upstream() {
        eventually_eq(|| pending_writes(ns, kind), "");
    }
    ns.snapshot(&[resource]).without(resource, "/spec").without(resource, "/metadata/annotations")
}

fn pending_writes(ns: &Namespace, kind: &str) -> String {
    let shadow = ns.cluster().evenkeel(&[
        "shadow",
        "--once",
        "--controllers=resourcequota,disruption,horizontalpodautoscaling",
    ]);
    assert!(shadow.code == 0 || shadow.code == 1, "{}", shadow.stderr);
    let is_pending = shadow.stdout.lines().any(|line| line.contains(kind) && line.contains(ns.name()));
    if is_pending { shadow.stdout } else { String::new() }
}

#[track_caller]
fn assert_why(ns: &Namespace, object: &str, expected: &str) {
    let why = ns.cluster().evenkeel(&["why", object, "-n", ns.name()]);
    assert!(why.stdout.contains(expected), "{}{}", why.stdout, why.stderr);
}
