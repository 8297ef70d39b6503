use evenkeel_model::{Scene, Wait};
use serde_json::{Value, json};

use super::*;
use crate::testing::scene;

const CRON_JOBS: CronJobs = CronJobs { local_zone: TimeZone::UTC };

fn time(text: &str) -> Time {
    Time(text.parse().unwrap())
}

fn runs_after(schedule: &str, after: &str) -> Vec<String> {
    let schedule = Schedule::parse(schedule, &TimeZone::UTC, &TimeZone::UTC).unwrap();
    let runs = std::iter::successors(schedule.next(time(after)), |run| schedule.next(*run));
    runs.take(3).map(|run| run.0.strftime("%y-%m-%d %H:%M").to_string()).collect()
}

#[test]
fn the_dialect() {
    // The start is a Tuesday.
    for (schedule, expected) in [
        ("5/25 * * * *", ["30-01-01 00:05", "30-01-01 00:30", "30-01-01 00:55"]),
        ("0 9 ? FEB,mar fri-sat", ["30-02-01 09:00", "30-02-02 09:00", "30-02-08 09:00"]),
        ("0 0 9 * 5", ["30-01-04 00:00", "30-01-09 00:00", "30-01-11 00:00"]),
        ("0 0 */10 * 6", ["30-01-05 00:00", "30-01-11 00:00", "30-01-12 00:00"]),
        ("0 0 29 2 *", ["32-02-29 00:00", "36-02-29 00:00", "40-02-29 00:00"]),
        ("@weekly", ["30-01-06 00:00", "30-01-13 00:00", "30-01-20 00:00"]),
        ("@every 1h30m", ["30-01-01 01:30", "30-01-01 03:00", "30-01-01 04:30"]),
        ("TZ=Asia/Kolkata @daily", ["30-01-01 18:30", "30-01-02 18:30", "30-01-03 18:30"]),
    ] {
        assert_eq!(runs_after(schedule, "2030-01-01T00:00:00Z"), expected, "{schedule}");
    }
    for bad in
        ["", "* * * *", "60 * * * *", "* * * * 7", "5-1 * * * *", "*/0 * * * *", "@often", "TZ=Mars @daily"]
    {
        assert!(Schedule::parse(bad, &TimeZone::UTC, &TimeZone::UTC).is_err(), "{bad}");
    }
}

#[test]
fn a_time_that_the_clocks_skip_has_no_run_and_a_repeated_one_has_two() {
    let nightly = "TZ=Europe/Berlin 30 2 * * *";
    assert_eq!(runs_after(nightly, "2030-03-30T00:00:00Z")[..2], ["30-03-30 01:30", "30-04-01 00:30"]);
    assert_eq!(
        runs_after(nightly, "2030-10-27T00:00:00Z"),
        ["30-10-27 00:30", "30-10-27 01:30", "30-10-28 01:30"]
    );
}

#[test]
fn the_latest_run_is_the_last_of_all_runs() {
    let mut random = fastrand::Rng::with_seed(1);
    for text in ["0 6-16/4 * * 1-5", "TZ=America/New_York 30 1,2 * * *", "0 0 13 * fri", "@every 7h"] {
        let schedule = Schedule::parse(text, &TimeZone::UTC, &TimeZone::UTC).unwrap();
        for _ in 0..50 {
            let after = Scene::default().now.plus_seconds(random.i64(0..30_000_000));
            let until = after.plus_seconds(random.i64(0..1_000_000));
            assert_eq!(schedule.latest(after, until), schedule.between(after, until).last(), "{text}");
        }
    }
}

/// An hourly CronJob, 10 s after the run of midnight fell due. Its last run was at 21:00.
fn hourly(spec: Value) -> (Scene, Key) {
    let mut scene = scene();
    let status = json!({"lastScheduleTime": scene.now.plus_seconds(-3 * 3600)});
    let key = scene.put::<CronJob>(
        json!({"metadata": {"name": "c"}, "spec": {"schedule": "@hourly"}, "status": status}),
    );
    scene.change(&key, &json!({"spec": spec}));
    scene.now = scene.now.plus_seconds(10);
    (scene, key)
}

const DUE: &str = "c-31557600";

fn put_job(scene: &mut Scene, name: &str, status: Value) -> Key {
    let owner = json!({"kind": "CronJob", "name": "c", "uid": "uid-c", "controller": true});
    scene.put::<Job>(json!({"metadata": {"name": name, "ownerReferences": [owner]}, "status": status}))
}

fn with_active_run(policy: &str) -> (Scene, Key, Key) {
    let (mut scene, key) = hourly(json!({"concurrencyPolicy": policy}));
    let job = put_job(&mut scene, "old", json!({}));
    scene.change(&key, &json!({"status": {"active": [{"name": "old", "uid": "uid-old"}]}}));
    (scene, key, job)
}

/// The plan's writes, Events and root causes.
fn outline(scene: &mut Scene, key: &Key) -> String {
    let plan = scene.plan(&CRON_JOBS, key);
    let writes = plan.writes().map(|write| format!("{} {}", write.verb(), write.target.name));
    let events = plan.events.iter().map(|event| event.reason.to_owned());
    let causes = plan.waits.iter().filter_map(|wait| match wait {
        Wait::Cause { reason, .. } => Some(format!("why {reason}")),
        Wait::For { .. } => None,
    });
    writes.chain(events).chain(causes).collect::<Vec<_>>().join(", ")
}

#[test]
fn only_the_latest_run_starts_and_any_leader_records_it() {
    let (mut scene, key) = hourly(json!({"timeZone": "Europe/Berlin"}));
    let plan = scene.plan(&CRON_JOBS, &key);
    assert_eq!((plan.actions.len(), plan.wake), (1, Some(time("2030-01-01T01:00:00Z"))));
    let body = plan.actions[0].body();
    assert!(body["metadata"]["annotations"].to_string().contains("2030-01-01T01:00:00+01:00"));

    let job = put_job(&mut scene, DUE, json!({}));
    scene.change(&job, &json!({"metadata": body["metadata"]}));
    let plan = scene.plan(&CRON_JOBS, &key);
    let status = &plan.actions[0].body()["status"];
    assert_eq!(
        (&status["lastScheduleTime"], &status["active"][0]["name"]),
        (&json!("2030-01-01T00:00:00Z"), &json!(DUE))
    );
    scene.change(&key, plan.actions[0].body());
    assert_eq!(outline(&mut scene, &key), "");
}

#[test]
fn concurrency_policies() {
    let (mut scene, key, _) = with_active_run("Allow");
    assert_eq!(outline(&mut scene, &key), format!("create {DUE}"));
    let (mut scene, key, _) = with_active_run("Replace");
    assert_eq!(outline(&mut scene, &key), format!("delete old, update c, create {DUE}"));

    let (mut scene, key, job) = with_active_run("Forbid");
    assert_eq!(outline(&mut scene, &key), "JobAlreadyActive, why EarlierRunActive");
    scene.change(&job, &json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    assert_eq!(outline(&mut scene, &key), format!("update c, create {DUE}, SawCompletedJob"));
    scene.remove(&job);
    assert_eq!(outline(&mut scene, &key), format!("update c, create {DUE}, MissingJob"));
    assert_eq!(scene.plan(&CRON_JOBS, &key).confirmations.len(), 1);
}

#[test]
fn whatever_stops_a_run_is_a_root_cause() {
    for (spec, expected) in [
        (json!({"suspend": true}), "why CronJobSuspended"),
        (json!({"startingDeadlineSeconds": 5}), "MissSchedule, why RunMissed"),
        (json!({"schedule": "0 0 30 2 *"}), "InvalidSchedule, why InvalidSchedule"),
        (json!({"schedule": "soon"}), "UnparseableSchedule, why UnparseableSchedule"),
        (json!({"timeZone": "Mars"}), "UnknownTimeZone, why UnknownTimeZone"),
    ] {
        let (mut scene, key) = hourly(spec);
        assert_eq!(outline(&mut scene, &key), expected);
    }
    let (mut scene, key) = hourly(json!({}));
    scene.put::<Job>(json!({"metadata": {"name": DUE}}));
    assert_eq!(outline(&mut scene, &key), "why JobNameTaken");
}

#[test]
fn many_missed_runs_are_reported_and_the_last_still_starts() {
    let (mut scene, key) = hourly(json!({"schedule": "* * * * *"}));
    assert_eq!(outline(&mut scene, &key), format!("create {DUE}, TooManyMissedTimes"));
    scene.change(&key, &json!({"spec": {"startingDeadlineSeconds": 600}}));
    assert_eq!(outline(&mut scene, &key), format!("create {DUE}"));
}

#[test]
fn the_oldest_finished_jobs_are_pruned() {
    let (mut scene, key) =
        hourly(json!({"suspend": true, "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0}));
    for (name, ending, started) in [("a", "Complete", 9), ("b", "Complete", 8), ("f", "Failed", 1)] {
        let conditions = json!([{"type": ending, "status": "True"}]);
        put_job(&mut scene, name, json!({"startTime": Time::from_second(started), "conditions": conditions}));
    }
    assert_eq!(outline(&mut scene, &key), "delete b, delete f, why CronJobSuspended");
}
