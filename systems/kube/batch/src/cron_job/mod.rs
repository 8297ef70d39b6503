//! The CronJob controller. Of the runs that are due, only the latest starts.

mod runs;
mod schedule;
#[cfg(test)]
mod tests;
mod view;

use evenkeel_kube_api::admission::explain_last_refusal;
use evenkeel_model::{
    Controller, Identity, Key, Object, Plan, Source, Stored, Time, Trigger, World, changes_at,
};
use jiff::tz::TimeZone;

use self::schedule::Schedule;
use self::view::{CronJob, Status};
use crate::job::Job;

const MANY_MISSED_RUNS: usize = 100;

pub struct CronJobs {
    /// For a CronJob that names no time zone.
    pub local_zone: TimeZone,
}

impl Controller for CronJobs {
    fn identity(&self) -> Identity {
        Identity::new("cronjob-controller").queue("cronjob")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<CronJob>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Job>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(cron) = world.at::<CronJob>(key) else { return };
        let jobs = world.controlled_by::<Job>(&cron.meta);
        let mut status = runs::observe(world, plan, cron, &jobs);
        let start = self.schedule(plan, cron).and_then(|(schedule, zone)| {
            let due = due_run(world, plan, cron, &status, &schedule)?;
            make_way(world, plan, cron, &mut status, due).then_some((due, zone))
        });
        // A run must be on record before its Job is pruned, or it would be due again.
        plan.update(cron, changes_at(&["status"], &cron.status, &status)).status();
        let independent = plan.actions.len();
        if !cron.meta.is_deleting() {
            runs::prune(plan, cron, &jobs);
        }
        if let Some((due, zone)) = start {
            runs::start(plan, cron, due, &zone);
            explain_last_refusal(world, plan, cron);
        }
        plan.put_refused_last(world, independent);
        let latest = jobs.iter().max_by_key(|job| job.meta.created);
        if let Some(job) = latest.filter(|job| job.status.conditions.is_true("Failed")) {
            plan.wait_for(job.key(), format!("its last run, {}, failed", job.meta.name));
        }
    }
}

fn edit_command(cron: &Object<CronJob>) -> String {
    format!("kubectl edit cronjob {} -n {}", cron.meta.name, cron.meta.namespace)
}

fn refuse(plan: &mut Plan, cron: &Object<CronJob>, reason: &'static str, message: String) {
    plan.warn(cron, reason, &message);
    plan.blocked(reason, cron.key(), message, format!("Correct it: {}", edit_command(cron)));
}

impl CronJobs {
    /// The schedule, and the zone in which a run's time is written. `None` if nothing may run.
    fn schedule(&self, plan: &mut Plan, cron: &Object<CronJob>) -> Option<(Schedule, TimeZone)> {
        let (spec, local) = (&cron.spec, &self.local_zone);
        if cron.meta.is_deleting() {
            return None;
        }
        let name = spec.time_zone.as_deref().unwrap_or("");
        let zone = schedule::zone(name, local)
            .map_err(|error| {
                refuse(plan, cron, "UnknownTimeZone", format!("invalid timeZone: {name:?}: {error}"))
            })
            .ok()?;
        if spec.suspend {
            let advice = format!("Set spec.suspend to false: {}", edit_command(cron));
            plan.blocked("CronJobSuspended", cron.key(), "it is suspended", advice);
            return None;
        }
        let text = &spec.schedule;
        if text.contains("TZ") {
            let message = format!(
                "CRON_TZ or TZ used in schedule {text:?} is not officially supported; use spec.timeZone"
            );
            plan.warn(cron, "UnsupportedSchedule", message);
        }
        let schedule = Schedule::parse(text, if spec.time_zone.is_some() { &zone } else { local }, local)
            .map_err(|error| {
                refuse(plan, cron, "UnparseableSchedule", format!("unparseable schedule: {text:?} : {error}"))
            })
            .ok()?;
        Some((schedule, zone))
    }
}

/// The run that should start now. Also has the key woken for the one after.
fn due_run(
    world: &World,
    plan: &mut Plan,
    cron: &Object<CronJob>,
    status: &Status,
    schedule: &Schedule,
) -> Option<Time> {
    let (now, since) = (world.now(), status.last_schedule_time.unwrap_or(cron.meta.created));
    let due = schedule.latest(since, now);
    match schedule.next(due.unwrap_or(since)) {
        Some(next) => plan.wake_at(next),
        None => refuse(
            plan,
            cron,
            "InvalidSchedule",
            format!("invalid schedule: {} : no such date", cron.spec.schedule),
        ),
    }
    let (due, allowed_seconds) = (due?, cron.spec.starting_deadline_seconds);
    if let Some(seconds) = allowed_seconds.filter(|seconds| due.plus_seconds(*seconds) <= now) {
        let when = due.0.strftime("%a, %d %b %Y %H:%M:%S +0000");
        plan.warn(cron, "MissSchedule", format!("Missed scheduled time to start a job: {when}"));
        let message = format!("the run of {due} did not start within its {seconds} s, and is skipped");
        let advice =
            format!("Wait for the next, or raise spec.startingDeadlineSeconds: {}", edit_command(cron));
        plan.blocked("RunMissed", cron.key(), message, advice);
        return None;
    }
    let counted_from =
        allowed_seconds.map_or(since, |seconds| since.max(now.plus_seconds(seconds.saturating_neg())));
    if schedule.between(counted_from, now).nth(MANY_MISSED_RUNS).is_some() {
        let message =
            "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        plan.warn(cron, "TooManyMissedTimes", message);
    }
    Some(due)
}

/// Applies the concurrency policy, and says whether the run may start.
fn make_way(world: &World, plan: &mut Plan, cron: &Object<CronJob>, status: &mut Status, due: Time) -> bool {
    let namespace = &cron.meta.namespace;
    if let Some(holder) = world.get::<Job>(namespace, &runs::job_name(cron, due)) {
        let name = &holder.meta.name;
        if !holder.meta.is_controlled_by(&cron.meta) {
            let message = format!("the run of {due} cannot start: {name} exists and is not this CronJob's");
            let advice =
                format!("Wait for the next run, or make way: kubectl delete job {name} -n {namespace}");
            plan.blocked("JobNameTaken", holder.key(), message, advice);
        } else if !runs::is_listed(status, holder) {
            runs::record(status, holder, due);
        }
        return false;
    }
    let running: Vec<_> =
        status.active.iter().filter_map(|active| runs::resolve(world, cron, active)).collect();
    match cron.spec.concurrency_policy.as_str() {
        "Forbid" if !running.is_empty() => {
            let message =
                "Not starting job because prior execution is running and concurrency policy is Forbid";
            plan.event(cron, "JobAlreadyActive", message);
            for job in running {
                let name = &job.meta.name;
                if job.status.ready.unwrap_or(0) < job.status.active.max(1) {
                    plan.wait_for(job.key(), format!("the run of {due} waits for {name}, which is held up"));
                }
                let message = format!("{name} is still running, and concurrencyPolicy is Forbid");
                let advice = format!("Let it finish, or end it: kubectl delete job {name} -n {namespace}");
                plan.blocked("EarlierRunActive", job.key(), message, advice);
            }
            return false;
        }
        "Replace" => {
            running.into_iter().for_each(|job| runs::delete(plan, cron, job));
            status.active.clear();
        }
        _ => {}
    }
    true
}
