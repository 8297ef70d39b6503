//! Endpoints, EndpointSlices, their mirroring, and Service ranges.

mod mirroring;
mod ranges;
mod services;

use evenkeel_harness::*;

/// Slices this small fill with a few pods.
static SMALL: Setup = Setup::new().flags(&["--max-endpoints-per-slice=3"]);

fn slices(ns: &Namespace, service: &str) -> Vec<Value> {
    ns.list("endpointslices", &format!("kubernetes.io/service-name={service}"))
}

fn endpoints(ns: &Namespace, service: &str) -> Vec<Value> {
    slices(ns, service).iter().flat_map(|slice| items(&slice["endpoints"]).to_vec()).collect()
}

/// Whether a trigger time is left depends on how the changes happened to be batched.
fn published(ns: &Namespace) -> Snapshot {
    const TRIGGER_TIME: &str = "/metadata/annotations/endpoints.kubernetes.io~1last-change-trigger-time";
    let snapshot = ns.snapshot(&["endpoints", "endpointslices"]);
    let snapshot = snapshot.without("endpoints", TRIGGER_TIME).without("endpointslices", TRIGGER_TIME);
    if ns.cluster().minor_version() >= 33 {
        return snapshot;
    }
    snapshot.without("endpoints", "/metadata/labels/endpoints.kubernetes.io~1managed-by")
}

/// Under upstream: Evenkeel would write no Endpoints or slice here. Otherwise: it has stopped writing.
fn assert_settled(ns: &Namespace) {
    ns.assert_quiet();
    if ns.is_upstream() {
        let shadow = ns.cluster().evenkeel(&["shadow", "--once"]);
        assert!(shadow.code < 2, "{}", shadow.stderr);
        let is_ours = |line: &&str| line.contains(ns.name()) && line.contains("Endpoint");
        assert_eq!(shadow.stdout.lines().find(is_ours), None, "{}", shadow.stdout);
    }
}
