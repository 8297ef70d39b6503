use evenkeel_model::{Scene, Verb, Wait, Write};
use serde_json::{Value, json};

use super::tracking::{FAILURES_ANNOTATION, IGNORED_FAILURES_ANNOTATION, INDEX_KEY};
use super::*;
use crate::testing::scene;

const JOBS: Jobs = Jobs { honours_managed_by: true };

/// A Job and its pods, to which plans are applied one write at a time.
struct Run {
    scene: Scene,
    job: Value,
    pods: Vec<Value>,
    created: usize,
}

impl Run {
    fn of(spec: Value) -> Self {
        let mut job = json!({"metadata": {"name": "j"}, "spec": {
            "parallelism": 1, "backoffLimit": 6, "selector": {"matchLabels": {"job": "j"}},
            "template": {"metadata": {"labels": {"job": "j"}}, "spec": {"containers": [{"name": "app"}]}},
        }});
        json_patch::merge(&mut job["spec"], &spec);
        let mut run = Self { scene: Scene::default(), job, pods: Vec::new(), created: 0 };
        run.settle();
        run
    }

    fn plan(&mut self) -> Plan {
        let mut scene = scene();
        (scene.now, scene.memory) = (self.scene.now, self.scene.memory.take());
        self.pods.iter().for_each(|pod| _ = scene.put::<Pod>(pod.clone()));
        let key = scene.put::<Job>(self.job.clone());
        self.scene = scene;
        self.scene.plan(&JOBS, &key)
    }

    fn apply(&mut self, write: &Write) {
        let pod = self.pods.iter_mut().find(|pod| pod["metadata"]["name"] == write.target.name);
        match (write.verb(), pod) {
            (Verb::Update, _) => json_patch::merge(&mut self.job, write.body()),
            (Verb::Patch, Some(pod)) => pod["metadata"]["finalizers"] = json!([]),
            (Verb::Delete, Some(pod)) => pod["metadata"]["deletionTimestamp"] = json!(self.scene.now),
            (Verb::Create, _) => (0..write.count).for_each(|_| {
                self.pods.push(write.body().clone());
                self.pods.last_mut().unwrap()["metadata"]["name"] = format!("p{}", self.created).into();
                self.created += 1;
            }),
            _ => panic!("unexpected {write:?}"),
        }
    }

    /// Applies at most so many writes of the next plan.
    fn step(&mut self, most: usize) -> Plan {
        let plan = self.plan();
        let writes = if plan.actions.is_empty() { &plan.reports } else { &plan.actions };
        writes.iter().take(most).for_each(|write| self.apply(write));
        plan
    }

    fn settle(&mut self) -> Plan {
        (0..20).map(|_| self.step(usize::MAX)).find(Plan::is_quiet).expect("the Job to settle")
    }

    fn end(&mut self, position: usize, code: i32) {
        let state = json!({"terminated": {"exitCode": code, "finishedAt": self.scene.now}});
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        self.pods[position]["status"] =
            json!({"phase": phase, "containerStatuses": [{"name": "app", "state": state}]});
    }

    fn after_end(&mut self, position: usize, code: i32) -> Plan {
        self.end(position, code);
        self.settle()
    }

    fn after_change(&mut self, spec: Value) -> Plan {
        json_patch::merge(&mut self.job["spec"], &spec);
        self.settle()
    }

    /// Sleeps until the Job wakes, and says for how many seconds.
    fn sleep(&mut self) -> u64 {
        let wake = self.settle().wake.expect("a time to wake");
        let before = std::mem::replace(&mut self.scene.now, wake);
        self.settle();
        wake.since(before).as_secs()
    }

    fn conditions(&self) -> Vec<String> {
        let conditions = self.job["status"]["conditions"].as_array().into_iter().flatten();
        conditions.map(|it| format!("{} {}", it["type"], it["reason"]).replace('"', "")).collect()
    }

    fn count(&self, counter: &str) -> u64 {
        self.job["status"][counter].as_u64().unwrap_or(0)
    }

    fn deleted(&self) -> Vec<bool> {
        self.pods.iter().map(|pod| !pod["metadata"]["deletionTimestamp"].is_null()).collect()
    }
}

fn cause(plan: &Plan) -> &'static str {
    plan.waits
        .iter()
        .find_map(|wait| if let Wait::Cause { reason, .. } = wait { Some(*reason) } else { None })
        .unwrap_or("")
}

fn on_code(action: &str, code: i32) -> Value {
    json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}})
}

#[test]
fn every_pod_is_counted_once_wherever_the_manager_stops() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut spec = json!({"completions": 5, "parallelism": 3, "backoffLimit": 1000});
        spec["completionMode"] = if seed % 3 == 0 { "NonIndexed" } else { "Indexed" }.into();
        spec["backoffLimitPerIndex"] = (seed % 3 == 2).then_some(1000).into();
        let (mut run, mut failures) = (Run::of(spec), 0);
        for _ in 0..500 {
            let running: Vec<_> =
                (0..run.pods.len()).filter(|at| run.pods[*at]["status"].is_null()).collect();
            assert!(running.len() <= 3, "seed {seed}");
            if let Some(&position) = random.choice(&running).filter(|_| random.bool()) {
                let fails = random.u8(..3) == 0;
                failures += u64::from(fails);
                run.end(position, fails.into());
            }
            run.pods.retain(|pod| pod["metadata"]["finalizers"] != json!([]) || random.bool());
            run.scene.memory.take_if(|_| random.bool());
            run.scene.now = run.scene.now.plus_seconds(30);
            run.step(random.usize(..4));
            if run.conditions().len() == 2 {
                break;
            }
        }
        assert_eq!(run.conditions()[1], "Complete CompletionsReached", "seed {seed}");
        let counts = (run.count("succeeded"), run.count("failed"), run.created as u64);
        assert_eq!(counts, (5, failures, 5 + failures), "seed {seed}");
    }
}

#[test]
fn the_pause_doubles_outlives_a_restart_and_ends_with_a_success() {
    let mut run = Run::of(json!({"completions": 2, "backoffLimit": 20}));
    for (position, pause) in [10, 20, 40, 80, 160, 320, 600, 600].into_iter().enumerate() {
        assert_eq!(cause(&run.after_end(position, 1)), "JobBackingOff");
        run.scene.memory.take_if(|_| position % 2 == 1);
        assert_eq!((run.pods.len(), run.sleep()), (position + 1, pause));
    }
    run.after_end(8, 0);
    run.scene.now = run.scene.now.plus_seconds(1);
    run.after_end(9, 1);
    assert_eq!(run.sleep(), 10);
}

#[test]
fn a_job_fails_only_once_its_pods_have_ended() {
    let mut run = Run::of(json!({"completions": 2, "parallelism": 2, "backoffLimit": 0}));
    let plan = run.after_end(0, 1);
    assert_eq!(run.conditions(), ["FailureTarget BackoffLimitExceeded"]);
    assert_eq!((run.deleted(), run.count("failed"), run.count("terminating")), (vec![false, true], 2, 1));
    assert!(matches!(&plan.waits[..], [Wait::For { object, .. }] if object.name == "p1"));
    assert_eq!(cause(&run.after_end(1, 143)), "JobFailed");
    assert_eq!((run.conditions().len(), run.count("failed")), (2, 2));
}

#[test]
fn restarts_in_place_count_towards_the_limit() {
    let mut run = Run::of(json!({"backoffLimit": 2, "template": {"spec": {"restartPolicy": "OnFailure"}}}));
    for (restarts, verdicts) in [(1, 0), (2, 1)] {
        run.pods[0]["status"] =
            json!({"phase": "Running", "containerStatuses": [{"restartCount": restarts}]});
        run.settle();
        assert_eq!(run.conditions().len(), verdicts);
    }
}

#[test]
fn suspension_is_no_failure_and_restarts_the_deadline() {
    let mut run = Run::of(
        json!({"activeDeadlineSeconds": 100, "podFailurePolicy": {"rules": [on_code("FailJob", 143)]}}),
    );
    let plan = run.after_change(json!({"suspend": true}));
    assert_eq!((cause(&plan), plan.wake, run.deleted()), ("JobSuspended", None, vec![true]));
    run.after_end(0, 143);
    run.scene.now = run.scene.now.plus_seconds(500);
    run.after_change(json!({"suspend": false}));
    assert_eq!((run.pods.len(), run.count("failed"), run.sleep()), (2, 0, 100));
    assert_eq!(run.conditions(), ["Suspended JobResumed", "FailureTarget DeadlineExceeded"]);
}

#[test]
fn a_job_that_ends_as_it_is_suspended_is_not_called_suspended() {
    let mut run = Run::of(json!({"completions": 1}));
    run.end(0, 0);
    run.after_change(json!({"suspend": true}));
    assert_eq!(run.conditions(), ["SuccessCriteriaMet CompletionsReached", "Complete CompletionsReached"]);
}

#[test]
fn a_work_queue_starts_no_pod_after_a_success() {
    let mut run = Run::of(json!({"parallelism": 2}));
    run.after_end(0, 0);
    assert_eq!((run.deleted(), run.conditions().len()), (vec![false, false], 0));
    run.after_end(1, 1);
    assert_eq!((run.pods.len(), run.conditions().len()), (2, 2));
}

#[test]
fn the_first_failure_rule_that_matches_decides() {
    let others = json!({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [9]}});
    let mut run =
        Run::of(json!({"podFailurePolicy": {"rules": [on_code("Ignore", 1), on_code("Count", 2), others]}}));
    for (position, (code, failed)) in [(1, 0), (2, 1), (9, 2)].into_iter().enumerate() {
        run.after_end(position, code);
        assert_eq!(run.count("failed"), failed);
        run.sleep();
    }
    run.after_end(3, 3);
    let message = "Container app for pod default/p3 failed with exit code 3 matching FailJob rule at index 2";
    assert_eq!(run.job["status"]["conditions"][1]["message"], message);
}

#[test]
fn an_index_carries_its_failures_from_pod_to_pod() {
    let mut run = Run::of(json!({
        "completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimitPerIndex": 1,
        "podFailurePolicy": {"rules": [on_code("Ignore", 7)]},
    }));
    run.after_end(1, 7);
    assert_eq!(run.pods[1]["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(run.sleep(), 10);
    run.after_end(2, 1);
    assert_eq!(run.sleep(), 20);
    let expected = json!({INDEX_KEY: "1", FAILURES_ANNOTATION: "1", IGNORED_FAILURES_ANNOTATION: "1"});
    assert_eq!(run.pods[3]["metadata"]["annotations"], expected);
    run.after_end(3, 1);
    assert_eq!((&run.job["status"]["failedIndexes"], run.conditions().len()), (&json!("1"), 0));
    run.after_end(0, 0);
    assert_eq!(run.conditions()[1], "Failed FailedIndexes");
}

#[test]
fn a_success_rule_needs_enough_of_the_indexes_that_it_names() {
    let mut run = Run::of(json!({
        "completionMode": "Indexed", "completions": 4, "parallelism": 4,
        "successPolicy": {"rules": [{"succeededIndexes": "1-3", "succeededCount": 2}]},
    }));
    run.after_end(0, 0);
    run.after_end(1, 0);
    assert!(run.conditions().is_empty());
    run.after_end(3, 0);
    assert_eq!(run.conditions(), ["SuccessCriteriaMet SuccessPolicy"]);
    assert_eq!((run.deleted(), run.count("failed")), (vec![false, false, true, false], 0));
}

#[test]
fn pods_without_an_index_of_their_own_go() {
    let mut run = Run::of(json!({"completionMode": "Indexed", "completions": 3, "parallelism": 3}));
    let mut twin = run.pods[0].clone();
    twin["metadata"]["name"] = "twin".into();
    twin["status"] = json!({"phase": "Running"});
    run.pods.push(twin);
    run.after_change(json!({"completions": 2, "parallelism": 2}));
    assert_eq!((run.deleted(), run.count("failed")), (vec![true, false, true, false], 0));
}

#[test]
fn a_job_that_is_not_ours_is_left_alone() {
    let mut run = Run::of(json!({"managedBy": "example.com/queue"}));
    assert_eq!((cause(&run.plan()), run.pods.len()), ("JobManagedElsewhere", 0));
    assert!(run.job["status"].is_null());
}

#[test]
fn the_finalizer_comes_off_when_the_job_is_surely_gone() {
    let (mut scene, key) = (Run::of(json!({})).scene, Key::of::<Job>("default", "j"));
    let orphans = Orphans { honours_managed_by: true };
    assert!(scene.plan(&orphans, &key).is_quiet());
    scene.change(&key, &json!({"metadata": {"uid": "a namesake"}}));
    let plan = scene.plan(&orphans, &key);
    assert_eq!((&*plan.actions[0].target.name, plan.confirmations.len()), ("p0", 1));
}
