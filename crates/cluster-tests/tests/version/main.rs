//! The version system: installing, holding and updating a release. Needs `curl`.

mod commands;
mod full_size;
mod holding;
mod offers;
mod order;
mod real_manifests;
mod refusals;
mod signer;
mod stage;

use std::path::{Path, PathBuf};

use evenkeel_harness::*;

fn upstream_data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream").join(path)
}

/// Waits until a condition of the latest spec has a status and says something, and returns it.
#[track_caller]
fn wait_until_said(api: &Api, kind: &str, status: &str, words: &str) -> Value {
    let cluster_version = api.wait_for("clusterversions", "version", |it| {
        let found = condition(it, kind);
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && found["status"] == status
            && found["message"].as_str().unwrap_or_default().contains(words)
    });
    condition(&cluster_version, kind).clone()
}

/// Waits until the version system has asked for nothing but watches and its lease for a while.
#[track_caller]
fn wait_for_rest(cluster: &Cluster) {
    let count = || {
        let is_work = |it: &Request| it.is_from_evenkeel() && it.verb != "watch" && it.resource != "leases";
        cluster.requests_where(is_work).len()
    };
    let mut last = (count(), std::time::Instant::now());
    eventually("the version system to rest", || {
        if count() != last.0 {
            last = (count(), std::time::Instant::now());
        }
        last.1.elapsed() > secs(2)
    });
}

/// Its writes since a time, but for Events and the lease.
fn writes_since(cluster: &Cluster, since: jiff::Timestamp) -> Vec<String> {
    let is_work = |it: &Request| it.is_write() && !["events", "leases"].contains(&&*it.resource);
    let writes = cluster.requests_where(|it| it.is_from_evenkeel() && it.received > since && is_work(it));
    writes.iter().map(|it| format!("{} {} {}/{}", it.verb, it.target(), it.namespace, it.name)).collect()
}

fn annotated(object: Value, name: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {name: value}}}))
}
