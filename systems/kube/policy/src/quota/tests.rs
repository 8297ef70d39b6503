use evenkeel_kube_api::quantity::Quantity;
use evenkeel_model::{Scene, View, Wait};
use serde_json::{Value, json};

use super::*;

fn plan(scene: &mut Scene, key: &Key) -> Plan {
    scene.plan(&Quotas::new(Duration::from_secs(300)), key)
}

fn quota(scene: &mut Scene, spec: Value) -> Key {
    scene.put::<ResourceQuota>(json!({"metadata": {"name": "team"}, "spec": spec}))
}

fn used(plan: &Plan) -> Value {
    plan.actions.first().map_or(Value::Null, |write| write.body()["status"]["used"].clone())
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn cpu_of(spec: Value, status: Value) -> Value {
    let mut scene = Scene::default();
    let key = quota(&mut scene, json!({"hard": {"cpu": "10"}}));
    scene.put::<Pod>(json!({"metadata": {"name": "a"}, "spec": spec, "status": status}));
    used(&plan(&mut scene, &key))["cpu"].clone()
}

#[test]
fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
    let wanting = |cpu| json!({"containers": [container("app", cpu)]});
    let running = json!({"containerStatuses": [container("app", "2")]});
    assert_eq!(cpu_of(wanting("1"), running.clone()), "2");
    assert_eq!(cpu_of(wanting("3"), running.clone()), "3");
    let mut refused = running;
    refused["conditions"] = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
    assert_eq!(cpu_of(wanting("3"), refused), "2");
}

#[test]
fn overhead_comes_on_top_of_pod_level_requests() {
    let spec = json!({
        "containers": [container("app", "1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "250m"},
    });
    assert_eq!(cpu_of(spec, json!({})), "2250m");
}

#[test]
fn a_pod_stuck_in_deletion_is_written_off_after_its_grace_period() {
    let mut scene = Scene::default();
    let key = quota(&mut scene, json!({"hard": {"pods": "5", "count/pods": "5"}}));
    let metadata = json!({"name": "a", "deletionTimestamp": scene.now, "deletionGracePeriodSeconds": 30});
    scene.put::<Pod>(json!({"metadata": metadata}));
    let first = plan(&mut scene, &key);
    assert_eq!(used(&first), json!({"pods": "1", "count/pods": "1"}));
    scene.now = first.wake.unwrap();
    assert_eq!(used(&plan(&mut scene, &key)), json!({"pods": "0", "count/pods": "1"}));
}

#[test]
fn a_failing_kind_holds_up_only_its_own_figure() {
    let mut scene = Scene::default();
    let widgets = Kind::namespaced("example.com", "v1", "Widget", "widgets");
    scene.serve(widgets);
    scene.failing = vec![widgets, Service::KIND];
    let hard =
        json!({"pods": "5", "count/widgets.example.com": "5", "services.nodeports": "5", "count/typo": "1"});
    let key = quota(&mut scene, json!({"hard": hard}));
    scene.change(&key, &json!({"status": {"used": {"count/widgets.example.com": "3"}}}));
    let plan = plan(&mut scene, &key);
    assert_eq!(used(&plan), json!({"pods": "0"}));
    let reason = |wait: &Wait| if let Wait::Cause { reason, .. } = wait { *reason } else { "" };
    let reasons: Vec<_> = plan.waits.iter().map(reason).collect();
    assert_eq!(reasons, ["QuotaResourceUnknown", "QuotaKindUnavailable", "QuotaKindUnavailable"]);
}

/// A quota of pods, with the test playing admission.
struct Server {
    scene: Scene,
    key: Key,
    used: i64,
    version: u64,
}

impl Server {
    fn new(limit: i64) -> Self {
        let mut scene = Scene::default();
        let hard = json!({"pods": limit.to_string()});
        let key = quota(&mut scene, json!({"hard": hard}));
        scene.change(&key, &json!({"status": {"hard": hard, "used": {"pods": "0"}}}));
        Self { scene, key, used: 0, version: 1 }
    }

    fn store(&mut self, used: i64) {
        (self.used, self.version) = (used, self.version + 1);
        let metadata = json!({"resourceVersion": self.version.to_string()});
        self.scene.change(
            &self.key,
            &json!({"metadata": metadata, "status": {"used": {"pods": used.to_string()}}}),
        );
    }

    fn add_pod(&mut self, name: impl ToString) -> Key {
        self.scene.put::<Pod>(json!({"metadata": {"name": name.to_string()}}))
    }

    fn plan(&mut self) -> Plan {
        plan(&mut self.scene, &self.key)
    }

    fn proposal(&mut self) -> Option<i64> {
        used(&self.plan())["pods"].as_str().map(|text| text.parse::<Quantity>().unwrap().units())
    }
}

#[test]
fn a_deletion_is_given_back_at_once_and_a_failed_create_after_a_live_read() {
    let mut server = Server::new(2);
    let pod = server.add_pod("a");
    server.store(1);
    assert!(server.plan().is_quiet());
    server.store(2);
    assert!(server.plan().is_quiet());

    server.scene.remove(&pod);
    let release = server.plan();
    assert_eq!((used(&release), release.confirmations.len()), (json!({"pods": "1"}), 0));
    server.store(1);

    server.scene.now = server.plan().wake.unwrap();
    let refund = server.plan();
    assert_eq!((used(&refund), refund.confirmations.len()), (json!({"pods": "0"}), 1));
}

#[test]
fn a_release_waits_for_a_lull_while_there_is_ample_room() {
    let mut server = Server::new(100);
    assert!(server.plan().is_quiet());
    let pod = server.add_pod("a");
    server.store(1);
    assert!(server.plan().is_quiet());
    server.scene.remove(&pod);
    let waiting = server.plan();
    assert!(waiting.is_quiet());
    server.scene.now = waiting.wake.unwrap();
    assert_eq!(server.proposal(), Some(0));
}

#[test]
fn usage_never_falls_below_what_exists_or_is_being_created_and_ends_exact() {
    for seed in 0..40 {
        let (mut random, mut server) = (fastrand::Rng::with_seed(seed), Server::new(6));
        let (mut pods, mut creating, mut write) = (Vec::new(), Vec::new(), None);
        for step in 0..200 {
            server.scene.now = server.scene.now.plus(Duration::from_millis(random.u64(..400)));
            let is_overdue =
                creating.first().is_some_and(|began: &Time| began.plus_seconds(9) < server.scene.now);
            match if is_overdue { 1 } else { random.u8(..7) } {
                0 if server.used < 6 => {
                    server.store(server.used + 1);
                    creating.push(server.scene.now);
                }
                1 if !creating.is_empty() => {
                    creating.remove(0);
                    pods.extend((random.u8(..4) > 0).then(|| server.add_pod(step)));
                }
                2 if !pods.is_empty() => server.scene.remove(&pods.swap_remove(random.usize(..pods.len()))),
                3 | 4 => write = server.proposal().map(|used| (used, server.version)),
                5 => {
                    if let Some((used, _)) = write.take().filter(|(_, version)| *version == server.version) {
                        server.store(used);
                    }
                }
                6 if random.u8(..10) == 0 => server.scene.memory = None,
                _ => {}
            }
            assert!(server.used >= (pods.len() + creating.len()) as i64, "seed {seed}, step {step}");
        }
        for _ in 0..3 {
            server.proposal().into_iter().for_each(|used| server.store(used));
            server.scene.now = server.scene.now.plus(CHARGE_LIFETIME);
        }
        assert_eq!(server.used, pods.len() as i64, "seed {seed}");
    }
}
