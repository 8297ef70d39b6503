use evenkeel_model::{Failure, Kind, Question, Refusal, Scene, Verb, Wait};
use serde_json::Value;

use super::*;

const DEPLOYMENTS: Kind = Kind::namespaced("apps", "v1", "Deployment", "deployments");
const CONTROLLER: Autoscalers = Autoscalers(Settings {
    period: Duration::from_secs(15),
    tolerance: 0.1,
    reads_own_tolerance: true,
    downscale_stabilization: Duration::from_secs(300),
    cpu_initialization_period: Duration::from_secs(300),
    initial_readiness_delay: Duration::from_secs(30),
});

/// A Deployment whose pods each request 100m, and an autoscaler that aims at half of that.
struct Cluster {
    scene: Scene,
    key: Key,
    replicas: i64,
    /// Millicores for each pod, or `None` for no sample.
    usage: Vec<Option<i64>>,
}

impl Cluster {
    fn new(usage: &[Option<i64>], spec: Value) -> Self {
        let mut scene = Scene::default();
        scene.put_kind(DEPLOYMENTS, json!({"metadata": {"name": "web"}}));
        let key = scene.put::<Autoscaler>(json!({"metadata": {"name": "web"}, "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 50,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}}],
        }}));
        scene.change(&key, &json!({"spec": spec}));
        for index in 0..usage.len() {
            scene.put::<Pod>(json!({
                "metadata": {"name": index.to_string(), "labels": {"app": "web"}},
                "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "100m"}}}]},
                "status": {
                    "phase": "Running", "startTime": Time::default(), "conditions": [{"type": "Ready", "status": "True"}],
                },
            }));
        }
        Self { scene, key, replicas: usage.len() as i64, usage: usage.to_vec() }
    }

    fn plan(&mut self) -> Plan {
        let scale = json!({"spec": {"replicas": self.replicas}, "status": {"replicas": self.replicas, "selector": "app=web"}});
        let sample = |(index, usage): (usize, &Option<i64>)| {
            let containers = json!([{"name": "app", "usage": {"cpu": format!("{}m", (*usage)?)}}]);
            Some(json!({"metadata": {"name": index.to_string()}, "containers": containers}))
        };
        let samples = json!({"items": self.usage.iter().enumerate().filter_map(sample).collect::<Vec<_>>()});
        self.scene.answer(move |question| match question {
            Question::Read(path) if path.ends_with("/scale") => Ok(scale.to_string().into()),
            Question::Read(path) if path.ends_with("/pods?labelSelector=app%3Dweb") => {
                Ok(samples.to_string().into())
            }
            other => Err(Refusal::new(400, "BadRequest", format!("{other:?}"))),
        });
        self.scene.plan(&CONTROLLER, &self.key)
    }

    /// Carries out plans until there is nothing to do, waits a period, and gives the size.
    fn round(&mut self) -> i64 {
        for _ in 0..3 {
            let plan = self.plan();
            for write in plan.writes() {
                match write.subresource {
                    Some("scale") => self.replicas = write.body()["spec"]["replicas"].as_i64().unwrap(),
                    _ => self.scene.change(&self.key, write.body()),
                }
            }
        }
        assert!(self.plan().is_quiet());
        self.scene.now = self.scene.now.plus_seconds(15);
        self.replicas
    }

    fn cause(&mut self) -> (&'static str, String) {
        self.round();
        match self.plan().waits.pop() {
            Some(Wait::Cause { reason, message, .. }) => (reason, message),
            other => panic!("{other:?}"),
        }
    }
}

fn eager() -> Value {
    let rules = json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 99, "periodSeconds": 1}]});
    json!({"behavior": {"scaleUp": rules, "scaleDown": rules}})
}

#[test]
fn tolerance_and_pods_without_samples_damp_the_change() {
    for (usage, size) in [
        (&[Some(54); 4][..], 4),
        (&[Some(56); 4], 5),
        (&[Some(20); 4], 2),
        (&[Some(100), Some(100), None, None], 4),
        (&[Some(150), Some(150), None, None], 6),
        (&[Some(0), Some(0), Some(0), None], 2),
        (&[Some(10), Some(10), None, None], 4),
    ] {
        assert_eq!(Cluster::new(usage, eager()).round(), size, "{usage:?}");
    }
}

#[test]
fn a_starting_pod_s_cpu_is_not_load() {
    let mut cluster = Cluster::new(&[Some(50), Some(900)], eager());
    let status =
        json!({"startTime": cluster.scene.now, "conditions": [{"type": "Ready", "status": "False"}]});
    cluster.scene.change(&Key::of::<Pod>("default", "1"), &json!({"status": status}));
    assert_eq!(cluster.round(), 2);
}

#[test]
fn scales_once_a_period_however_often_it_is_planned_and_across_a_failover() {
    let mut cluster = Cluster::new(&[Some(5000); 2], json!({}));
    assert_eq!([cluster.round(), cluster.round()], [4, 8]);
    cluster.scene.memory = None;
    cluster.scene.now = cluster.scene.now.plus_seconds(-14);
    assert_eq!([cluster.round(), cluster.round()], [8, 16]);
}

#[test]
fn the_downscale_window_starts_from_the_current_size() {
    let mut cluster = Cluster::new(&[Some(5); 4], json!({}));
    let sizes: Vec<_> = (0..21).map(|_| cluster.round()).collect();
    assert_eq!((sizes[19], sizes[20]), (4, 1));
}

#[test]
fn taking_over_at_the_minimum_writes_nothing() {
    let mut cluster = Cluster::new(&[Some(5); 2], json!({"minReplicas": 2}));
    (0..21).for_each(|_| assert_eq!(cluster.round(), 2));
    cluster.scene.memory = None;
    for _ in 0..2 {
        assert!(cluster.plan().is_quiet());
        cluster.scene.now = cluster.scene.now.plus_seconds(15);
    }
}

#[test]
fn no_load_takes_the_size_past_the_limits_or_the_rate_policies() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (up, down) = (random.i64(1..5), random.i64(1..5));
        let rules = |pods| {
            let policies = json!([
                {"type": "Pods", "value": pods, "periodSeconds": 60}, {"type": "Percent", "value": 900, "periodSeconds": 15},
            ]);
            json!({"stabilizationWindowSeconds": 0, "selectPolicy": "Min", "policies": policies})
        };
        let behavior = json!({"scaleUp": rules(up), "scaleDown": rules(down)});
        let mut cluster =
            Cluster::new(&[None; 6], json!({"minReplicas": 2, "maxReplicas": 12, "behavior": behavior}));
        let mut sizes = vec![6; 4];
        for _ in 0..30 {
            cluster.usage = vec![random.choice([0, 30, 90, i64::MAX]); 6];
            let (size, a_minute_ago) = (cluster.round(), sizes[sizes.len() - 4]);
            let last = sizes[sizes.len() - 1];
            assert!((2..=12).contains(&size), "seed {seed}");
            assert!(
                size <= last.max(a_minute_ago + up) && size >= last.min(a_minute_ago - down),
                "seed {seed}"
            );
            sizes.push(size);
        }
        assert!(sizes.iter().any(|size| *size != 6));
    }
}

#[test]
fn a_failing_metric_stops_scaling_down_but_not_up_and_its_name_stays_text() {
    let mut spec = eager();
    spec["metrics"] = json!([
        {"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}},
        {"type": "External", "external": {
            "metric": {"name": "a?b#c", "selector": {"matchLabels": {"x": "1&limit=1"}}}, "target": {"value": "1"},
        }},
    ]);
    assert_eq!(Cluster::new(&[Some(100); 2], spec.clone()).round(), 4);
    let mut idle = Cluster::new(&[Some(5); 2], spec);
    let (_, message) = idle.cause();
    assert!(message.contains("/default/a%3Fb%23c?labelSelector=x%3D1%26limit%3D1"), "{message}");
    assert_eq!(idle.replicas, 2);
}

#[test]
fn a_refused_rescale_is_reported() {
    let mut cluster = Cluster::new(&[Some(100); 2], json!({}));
    let target = cluster.plan().actions.remove(0).target;
    let refusal = Refusal::new(403, "Forbidden", "frozen");
    cluster.scene.failure = Some(Failure { verb: Verb::Update, target, refusal, at: cluster.scene.now });
    assert_eq!(cluster.plan().reports[0].body()["status"]["conditions"][0]["reason"], "FailedUpdateScale");
}

#[test]
fn a_cluster_scoped_object_is_never_a_target() {
    let reference = json!({"apiVersion": "example.com/v1", "kind": "Fleet"});
    let mut cluster = Cluster::new(&[Some(100); 2], json!({"scaleTargetRef": reference}));
    let fleets = Kind::cluster_scoped("example.com", "v1", "Fleet", "fleets");
    cluster.scene.put_kind(fleets, json!({"metadata": {"name": "web"}}));
    assert_eq!((cluster.cause().0, cluster.replicas), ("ScaleTargetMissing", 2));
}

#[test]
fn says_why_it_cannot_scale() {
    assert_eq!(Cluster::new(&[Some(100); 2], json!({"maxReplicas": 2})).cause().0, "AutoscalerAtMaximum");
    assert_eq!(Cluster::new(&[], json!({})).cause().0, "ScaledToZero");
    let mut cluster = Cluster::new(&[Some(50); 2], json!({}));
    cluster.round();
    assert_eq!(cluster.plan().waits, []);
    cluster.scene.now = cluster.scene.now.plus_seconds(15);
    cluster
        .scene
        .change(&Key::of::<Pod>("default", "0"), &json!({"spec": {"containers": [{"name": "app"}]}}));
    assert_eq!(cluster.cause().0, "RequestsMissing");
}
