//! No test waits for a minute to pass: each puts a run in the past.

use jiff::{Timestamp, ToSpan};

use super::*;

pub fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() / 60 * 60).unwrap() - hours.hours()
}

/// The schedule that has this run once a year.
pub fn yearly(run: Timestamp) -> String {
    run.strftime("%M %H %d %m *").to_string()
}

fn job_name(cron: &str, run: Timestamp) -> String {
    format!("{cron}-{}", run.as_second() / 60)
}

/// Creates a CronJob that last ran at `last`.
pub fn create_since(ns: &Namespace, cron: Value, last: Timestamp) {
    let cron = ns.create(merged(cron, json!({"spec": {"suspend": true}})));
    ns.patch_status("cronjobs", name_of(&cron), json!({"lastScheduleTime": last.to_string()}));
    ns.patch("cronjobs", name_of(&cron), json!({"spec": {"suspend": false}}));
}

#[track_caller]
pub fn wait_for_run(ns: &Namespace, cron: &str, run: Timestamp) -> String {
    ns.wait_for("cronjobs", cron, |cron| cron["status"]["lastScheduleTime"] == run.to_string());
    job_name(cron, run)
}

pub fn reschedule(ns: &Namespace, cron: &str, run: Timestamp) {
    // Upstream does not look at once at a CronJob whose schedule has changed.
    ns.patch("cronjobs", cron, json!({"spec": {"suspend": true, "schedule": yearly(run)}}));
    ns.patch("cronjobs", cron, json!({"spec": {"suspend": false}}));
}

#[test]
fn concurrency_policies_match_upstream() {
    let [last, first, second] = [3, 2, 1].map(hours_ago);
    differential(|ns| {
        for policy in ["Allow", "Forbid", "Replace"] {
            let name = policy.to_lowercase();
            create_since(
                ns,
                cron_job(&name, "run", json!({"schedule": yearly(first), "concurrencyPolicy": policy})),
                last,
            );
            wait_for_run(ns, &name, first);
            running_pod(ns, &format!("app={name}"));
            reschedule(ns, &name, second);
        }
        ns.wait_for_event("forbid", "JobAlreadyActive");
        assert_eq!(ns.list("jobs", "app=forbid").len(), 1);
        end_pod(ns, "app=forbid", "succeed");
        for (name, jobs) in [("allow", 2), ("forbid", 2), ("replace", 1)] {
            wait_for_run(ns, name, second);
            ns.wait_for_count("jobs", &format!("app={name}"), jobs);
        }
        ns.wait_for_event("forbid", "SawCompletedJob");
        ns.snapshot(&["cronjobs", "jobs", "pods"])
    });
}

#[test]
fn history_and_missing_jobs_match_upstream() {
    let [last, first, second] = [3, 2, 1].map(hours_ago);
    differential(|ns| {
        let spec =
            json!({"schedule": yearly(first), "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0});
        for (name, simulation) in [("good", "succeed"), ("bad", "fail"), ("lost", "run")] {
            create_since(ns, cron_job(name, simulation, spec.clone()), last);
        }
        ns.delete("jobs", &wait_for_run(ns, "lost", first));
        ns.wait_for_event("lost", "MissingJob");
        wait_for_run(ns, "bad", first);
        ends(ns, &wait_for_run(ns, "good", first), "Complete", "CompletionsReached");
        reschedule(ns, "good", second);
        eventually_eq(|| names_of(&ns.list("jobs", "")), [job_name("good", second)]);
        ns.snapshot(&["cronjobs", "jobs"])
    });
}

#[test]
fn missed_runs_and_time_zones_match_upstream() {
    let (run, long_ago) = (hours_ago(12), hours_ago(24 * 200));
    differential(|ns| {
        let daily = |time: Timestamp| time.strftime("%M %H * * ?").to_string();
        let zoned = json!({"schedule": daily(run + 330.minutes()), "timeZone": "Asia/Kolkata"});
        let expired = json!({"schedule": daily(run), "startingDeadlineSeconds": 3600});
        create_since(ns, cron_job("expired", "run", expired), long_ago);
        create_since(ns, cron_job("zoned", "run", zoned), long_ago);
        let annotations = ns.get("jobs", &wait_for_run(ns, "zoned", run))["metadata"]["annotations"].clone();
        ns.wait_for_event("zoned", "TooManyMissedTimes");
        assert_eq!(ns.list("jobs", "").len(), 1);
        (annotations, ns.snapshot(&["cronjobs", "jobs"]))
    });
}

#[test]
fn the_clock_starts_a_run() {
    let ns = namespace();
    ns.create(cron_job("soon", "succeed", json!({"schedule": "@every 2s"})));
    ns.wait_for("cronjobs", "soon", |cron| cron["status"]["lastSuccessfulTime"].is_string());
    ns.delete("cronjobs", "soon");
    ns.wait_for_count("jobs", "", 0);
}
