//! Upstream hands a cluster to Evenkeel through their shared lease, and gets it back.

mod relay;
mod workloads;

use std::collections::HashSet;
use std::thread;

use evenkeel_harness::*;

use relay::Relay;
use workloads::{
    REPLICAS, ROLLING, finish_gated_rollout, start_gated_rollout, start_rollout, wait_until_settled,
};

const NOTHING: [&str; 0] = [];

/// Runs a step in several namespaces at once.
fn in_each(namespaces: &[&Namespace], step: impl Fn(&Namespace) + Sync) {
    let step = &step;
    thread::scope(|scope| namespaces.iter().for_each(|ns| drop(scope.spawn(move || step(ns)))));
}

fn populate(ns: &Namespace) {
    workloads::create(ns);
    wait_until_settled(ns);
}

/// However the managers shared the work, each version took one set of pods and one revision.
fn assert_rolled_out_once(ns: &Namespace, pods: &Recording) {
    let changes = pods.changes();
    for version in ["2", "3"] {
        let all = changes.iter().map(|change| &change.object["metadata"]);
        let uids: HashSet<_> =
            all.filter(|pod| pod["labels"]["version"] == version).map(|pod| &pod["uid"]).collect();
        assert_eq!(uids.len(), ROLLING.len() * REPLICAS, "pods of version {version} in {}", ns.name());
    }
    let counts = ["replicasets", "controllerrevisions", "endpointslices"].map(|it| ns.list(it, "").len());
    assert_eq!(counts, [3, 6, 3], "in {}", ns.name());
}

#[test]
fn both_ways_at_rest_and_mid_rollout() {
    let cluster = Setup::new().release(Release::V1_34).start_without_manager();
    let mut relay = Relay::start(&cluster, Manager::Upstream);
    // During each switch, rollouts stand still in `held` and are under way in `moving`.
    let [theirs, held, moving, ours] =
        ["theirs", "held", "moving", "ours"].map(|it| cluster.namespace_named(it));
    in_each(&[&theirs, &held, &moving], populate);
    let (held_pods, moving_pods) = (held.record("pods"), moving.record("pods"));
    start_gated_rollout(&held, 2);
    in_each(&[&theirs, &held], |ns| ns.assert_quiet());
    start_rollout(&moving, 2);

    relay.pass_to(Manager::Evenkeel);
    in_each(&[&theirs, &held], |ns| {
        let writes: Vec<_> = relay.writes(ns).into_iter().filter(Request::is_from_evenkeel).collect();
        assert!(writes.is_empty(), "Evenkeel wrote on taking over: {writes:#?}");
    });
    workloads::create(&ours);
    finish_gated_rollout(&held);
    start_gated_rollout(&held, 3);
    in_each(&[&moving, &ours], |ns| wait_until_settled(ns));
    in_each(&[&held, &ours], |ns| ns.assert_quiet());
    start_rollout(&moving, 3);

    relay.pass_to(Manager::Upstream);
    in_each(&[&theirs, &held, &ours], |ns| assert_eq!(relay.replacements(ns), NOTHING, "in {}", ns.name()));
    finish_gated_rollout(&held);
    wait_until_settled(&moving);
    assert_rolled_out_once(&held, &held_pods);
    assert_rolled_out_once(&moving, &moving_pods);
}

#[test]
fn objects_made_by_1_31() {
    const NAMES: [&str; 2] = ["at-rest", "held"];
    let mut cluster = Setup::new().release(Release::V1_31).start_without_manager();
    {
        let mut relay = Relay::start(&cluster, Manager::Upstream);
        let [at_rest, held] = &NAMES.map(|name| cluster.namespace_named(name));
        in_each(&[at_rest, held], populate);
        start_gated_rollout(held, 2);
        in_each(&[at_rest, held], |ns| ns.assert_quiet());
        relay.pass_to(Manager::Evenkeel);
        in_each(&[at_rest, held], |ns| assert_eq!(relay.replacements(ns), NOTHING, "on 1.31"));
        relay.end();
    }
    cluster.upgrade(Release::V1_34);
    let [at_rest, held] = &NAMES.map(|name| cluster.existing_namespace(name));

    // Evenkeel goes first, so that upstream 1.34 has not already brought anything up to date.
    let mut relay = Relay::start(&cluster, Manager::Evenkeel);
    in_each(&[at_rest, held], |ns| assert_eq!(relay.replacements(ns), NOTHING, "after the upgrade"));

    // By itself, upstream 1.34 gives such a DaemonSet a new revision, and keeps its pods.
    relay.pass_to(Manager::Upstream);
    in_each(&[at_rest, held], |ns| {
        let mut replacements = relay.replacements(ns);
        replacements.retain(|write| !write.starts_with("create controllerrevisions agent-"));
        assert_eq!(replacements, NOTHING, "under upstream 1.34");
    });

    relay.pass_to(Manager::Evenkeel);
    in_each(&[at_rest, held], |ns| {
        assert_eq!(relay.replacements(ns), NOTHING, "beside upstream's revisions")
    });
    wait_until_settled(at_rest);
    finish_gated_rollout(held);
}
