//! What slows the manager down: a fixed rate, and a server that asks for a pause.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_harness::*;
use parking_lot::Mutex;

use crate::{CLUSTER, assert_managed, take_turn};

const CONTROLLERS: &str = "--controllers=replicaset,serviceaccount,root-ca-cert-publisher";

/// When each request to create one of five pods was made. `fault` is given the request's number.
fn create_times(flags: &[&str], fault: fn(usize) -> Option<Fault>) -> Vec<Instant> {
    let (_turn, times) = (take_turn(), Arc::new(Mutex::new(Vec::new())));
    let proxy = Proxy::start(&CLUSTER, {
        let times = times.clone();
        move |call, moment| {
            ((moment, &*call.method, &*call.resource) == (Moment::Request, "POST", "pods")).then_some(())?;
            let mut times = times.lock();
            times.push(Instant::now());
            fault(times.len())
        }
    });
    let command = CLUSTER.manager(Manager::Evenkeel).kubeconfig(proxy.kubeconfig());
    let _manager = command.flags([CONTROLLERS]).flags(flags).start();
    let ns = assert_managed();
    ns.wait_for("serviceaccounts", "default", |_| true);
    ns.create(merged(deployment("web", 5), json!({"kind": "ReplicaSet"})));
    ns.wait_for_count("pods", "", 5);
    ns.delete("replicasets", "web");
    times.lock().clone()
}

#[test]
fn a_fixed_rate_spaces_the_writes() {
    let times = create_times(&["--kube-api-qps=2", "--kube-api-burst=1"], |_| None);
    assert!(times[4] - times[1] >= Duration::from_secs(1), "{times:?}");
}

#[test]
fn retry_after_is_obeyed() {
    let times = create_times(&[], |number| (number == 1).then_some(Fault::Fail(429)));
    assert!(times[1] - times[0] >= Duration::from_secs(1), "{times:?}");
}
