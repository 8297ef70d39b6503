//! Updates of a release in the same weather, with a process that is killed again and again.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_harness::*;
use fastrand::Rng;

use crate::managers::pause_until;
use crate::round::SEEDS_PER_ROUND;
use crate::weather::Weather;
use crate::{APISERVER_FLAGS, chosen_seeds};

/// The storm ends then, so that a slow machine finishes too.
const LIVES_IN_THE_STORM: usize = 4;

#[test]
fn no_level_of_a_release_starts_before_the_one_below_it_is_done() {
    let cluster = Setup::new().nodes(0).apiserver_flags(APISERVER_FLAGS).start_without_manager();
    let (registry, operators) = (Registry::start(), Operators::play(&cluster));
    let weather = Arc::<Weather>::default();
    let faults = weather.clone();
    let proxy = Proxy::start(&cluster, move |call, moment| faults.fault_for(0, call, moment));
    let first = Payload::small("app", "4.1.0").push(&registry).by_digest;
    let command =
        cluster.version_system().kubeconfig(proxy.kubeconfig()).flags([format!("--release={first}")]);
    let mut process = command.start();
    cluster.wait_for_release("4.1.0");

    for seed in chosen_seeds().step_by(SEEDS_PER_ROUND as usize) {
        let (mut rng, payload) = (Rng::with_seed(seed), Payload::small("app", &format!("4.1.{}", seed + 1)));
        let ladder = Ladder::record(&cluster, &payload);
        let current = || cluster.get("clusterversions", "version");
        let before = current()["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        weather.begin_storm(&[], rng.fork(), before);
        // One operator is late, so that whatever does not wait for it has time to show.
        let late = ["app-a", "app-b", "app-c"][rng.usize(..3)];
        operators.hold(late);
        cluster.ask_for_update(json!({"image": payload.push(&registry).by_digest, "force": true}));
        for life in 1..=LIVES_IN_THE_STORM {
            if life == LIVES_IN_THE_STORM {
                operators.free(late);
            }
            pause_until(Duration::from_millis(rng.u64(500..3000)), || {
                has_completed(&current(), &payload.version)
            });
            process.kill();
            assert!(!process.log().contains("panicked"), "seed {seed}: {}", process.log());
            process = command.start();
        }
        weather.end_storm();
        println!("seed {seed}, faults so far: {:?}", weather.tally());
        ladder.assert_climbed(&payload);
    }
    assert!(!weather.tally().is_empty());
}
