//! Every way in which a Job or a CronJob stands still has a root cause.

use super::cron_jobs::{create_since, hours_ago, reschedule, wait_for_run, yearly};
use super::*;

#[track_caller]
fn has_causes(ns: &Namespace, expected: &[&str]) {
    let reasons = || {
        let listing = ns.cluster().evenkeel(&["why", "-n", ns.name(), "-o", "json"]).success();
        let causes: Value = serde_json::from_str(&listing).unwrap();
        let mut reasons: Vec<_> =
            items(&causes).iter().map(|it| it["reason"].as_str().unwrap().to_owned()).collect();
        reasons.retain(|reason| reason != "PodFailed");
        reasons.sort();
        reasons
    };
    eventually_eq(reasons, expected);
}

#[test]
fn stuck_jobs() {
    let ns = namespace();
    ns.create(job("suspended", "run", json!({"suspend": true})));
    ns.create(job("idle", "run", json!({"parallelism": 0})));
    ns.create(job("failed", "fail", json!({"backoffLimit": 0})));
    ns.create(job("failing", "fail", json!({})));
    ns.create(job("lost", "run", json!({"template": {"spec": {"serviceAccountName": "ghost"}}})));
    ns.create(job("healthy", "run", json!({})));
    ns.wait_for_event("lost", "FailedCreate");
    has_causes(
        &ns,
        &["JobBackingOff", "JobFailed", "JobSuspended", "JobWithoutParallelism", "ServiceAccountMissing"],
    );
}

#[test]
fn stuck_cron_jobs() {
    let (ns, [last, first, second]) = (namespace(), [3, 2, 1].map(hours_ago));
    let cron =
        |name, simulation, spec| cron_job(name, simulation, merged(json!({"schedule": yearly(first)}), spec));
    ns.create(cron("suspended", "run", json!({"suspend": true})));
    ns.create(cron("never", "run", json!({"schedule": "0 0 30 2 *"})));
    create_since(&ns, cron("missed", "run", json!({"startingDeadlineSeconds": 60})), last);
    create_since(&ns, cron("waiting", "run", json!({"concurrencyPolicy": "Forbid"})), last);
    wait_for_run(&ns, "waiting", first);
    reschedule(&ns, "waiting", second);
    has_causes(&ns, &["CronJobSuspended", "EarlierRunActive", "InvalidSchedule", "RunMissed"]);
}
