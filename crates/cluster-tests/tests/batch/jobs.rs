//! A Job's life in each mode.

use jiff::Timestamp;

use super::*;

#[test]
fn every_mode_completes_as_upstream() {
    differential(|ns| {
        let long_name = "long".repeat(15);
        let with_init = json!({"spec": {"initContainers": [{"name": "init", "image": image(1)}]}});
        let jobs = [
            ("plain", json!({})),
            ("counted", json!({"completions": 3, "parallelism": 2})),
            ("queue", json!({"parallelism": 2})),
            ("empty", json!({"completions": 0})),
            (
                &long_name,
                json!({"completionMode": "Indexed", "completions": 3, "parallelism": 2, "template": with_init}),
            ),
        ];
        for (name, spec) in &jobs {
            ns.create(job(name, "succeed", spec.clone()));
        }
        for (name, _) in &jobs {
            ends(ns, name, "Complete", "CompletionsReached");
        }
        ns.wait_for_event("plain", "SuccessfulCreate");
        ns.wait_for_event("plain", "Completed");
        jobs_and_pods(ns)
    });
}

#[test]
fn limits_fail_a_job_as_upstream() {
    differential(|ns| {
        ns.create(job("retried", "fail", json!({"backoffLimit": 1})));
        ns.create(job("late", "run", json!({"activeDeadlineSeconds": 3})));
        let in_place = json!({"backoffLimit": 1, "template": {"spec": {"restartPolicy": "OnFailure"}}});
        ns.create(job("restarted", "fail", in_place));
        ends(ns, "late", "Failed", "DeadlineExceeded");
        ends(ns, "restarted", "Failed", "BackoffLimitExceeded");
        ends(ns, "retried", "Failed", "BackoffLimitExceeded");
        ns.wait_for_event("late", "DeadlineExceeded");

        let born = |pod: &Value| {
            pod["metadata"]["creationTimestamp"].as_str().unwrap().parse::<Timestamp>().unwrap()
        };
        let pods = ns.list("pods", "app=retried");
        assert!(born(&pods[0]).duration_since(born(&pods[1])).abs().as_secs() >= 10);
        jobs_and_pods(ns)
    });
}

#[test]
fn suspending_and_scaling_match_upstream() {
    differential(|ns| {
        let change = |name, spec: Value| ns.patch("jobs", name, json!({"spec": spec}));
        ns.create(job("work", "run", json!({"suspend": true, "completions": 5, "parallelism": 3})));
        ns.create(indexed("elastic", 3, json!({})));
        ns.wait_for_condition("jobs", "work", "Suspended", "True");
        let unstarted = ns.get("jobs", "work")["status"]["startTime"].clone();

        change("work", json!({"suspend": false}));
        wait_for_status(ns, "work", json!({"ready": 3}));
        change("work", json!({"suspend": true}));
        wait_for_status(ns, "work", json!({"active": null, "terminating": 0}));
        change("work", json!({"suspend": false}));
        wait_for_status(ns, "work", json!({"ready": 3}));
        change("work", json!({"parallelism": 1}));

        end_pod(ns, &of_index("elastic", 2), "succeed");
        wait_for_status(ns, "elastic", json!({"completedIndexes": "2", "ready": 2}));
        change("elastic", json!({"completions": 1, "parallelism": 1}));
        for name in ["work", "elastic"] {
            wait_for_status(
                ns,
                name,
                json!({"ready": 1, "terminating": 0, "failed": null, "succeeded": null}),
            );
        }
        ns.wait_for_event("work", "Resumed");
        (unstarted, jobs_and_pods(ns))
    });
}

#[test]
fn pods_are_let_go_and_adopted_as_upstream() {
    differential(|ns| {
        let is_free = |pod: &Value| pod["metadata"]["finalizers"].is_null();
        let manual = json!({"manualSelector": true, "selector": {"matchLabels": {"app": "heir"}}});
        ns.create(merged(pod("stray"), json!({"metadata": {"labels": {"app": "heir"}}})));
        ns.create(job("heir", "run", manual));
        let adopted = ns.wait_for("pods", "stray", |pod| !is_free(pod));
        assert_eq!(adopted["metadata"]["ownerReferences"][0]["name"], "heir");
        ns.patch("pods", "stray", json!({"metadata": {"labels": {"app": "none"}}}));
        ns.wait_for("pods", "stray", |pod| is_free(pod) && pod["metadata"]["ownerReferences"].is_null());

        for (name, policy, left) in [
            ("back", Propagation::Background, 0),
            ("fore", Propagation::Foreground, 0),
            ("orphan", Propagation::Orphan, 1),
        ] {
            let selector = format!("app={name}");
            ns.create(job(name, "run", json!({})));
            assert!(!is_free(&running_pod(ns, &selector)));
            ns.delete_with("jobs", name, policy);
            ns.wait_until_gone("jobs", name);
            ns.wait_for_list("pods", &selector, |pods| pods.len() == left && pods.iter().all(is_free));
        }
        // Either manager may or may not have seen the stray before it started a pod of its own.
        wait_for_status(ns, "heir", json!({"ready": 1, "terminating": 0}));
        jobs_and_pods(ns)
    });
}

#[test]
fn finished_jobs_expire_as_upstream() {
    let left = differential(|ns| {
        ns.create(job("running", "run", json!({"ttlSecondsAfterFinished": 0})));
        ns.create(job("kept", "succeed", json!({"ttlSecondsAfterFinished": 3600})));
        ns.create(job("lowered", "succeed", json!({"ttlSecondsAfterFinished": 3600})));
        ns.create(job("failed", "fail", json!({"ttlSecondsAfterFinished": 2, "backoffLimit": 0})));
        ends(ns, "lowered", "Complete", "CompletionsReached");
        ns.patch("jobs", "lowered", json!({"spec": {"ttlSecondsAfterFinished": 0}}));
        ns.wait_for_count("jobs", "", 2);
        jobs_and_pods(ns)
    });
    let names: Vec<_> = left.as_object().unwrap().keys().collect();
    assert_eq!(names, ["jobs/kept", "jobs/running", "pods/kept-*", "pods/running-*"]);
}

#[test]
fn a_job_costs_two_writes_for_each_pod_and_then_rests() {
    let ns = namespace();
    ns.create(job("five", "succeed", json!({"completions": 5})));
    assert_eq!(ends(&ns, "five", "Complete", "CompletionsReached")["status"]["succeeded"], 5);
    ns.assert_quiet();
    let writes = ns.writes();
    let to_pods: Vec<_> = writes.iter().filter(|it| it.resource == "pods").map(|it| &*it.verb).collect();
    assert_eq!(to_pods, ["create", "patch"].repeat(5));
    assert!(writes.iter().all(|write| write.resource != "jobs" || write.code == 200));
}
