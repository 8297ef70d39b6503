//! The Jobs of a CronJob: making one, keeping the status true to them, and deleting old ones.

use evenkeel_model::{Meta, Object, Plan, Propagation, Scope, Stored, Time, View, World};
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::{CronJob, JobReference, Status};
use crate::job::Job;

const SCHEDULED_ANNOTATION: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

/// One name for each minute, so that the server refuses a second run.
pub fn job_name(cron: &Object<CronJob>, scheduled: Time) -> String {
    format!("{}-{}", cron.meta.name, scheduled.as_second() / 60)
}

pub fn start(plan: &mut Plan, cron: &Object<CronJob>, scheduled: Time, zone: &TimeZone) {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Template {
        metadata: Meta,
        spec: Value,
    }
    let whole: Value = cron.read().unwrap_or_default();
    let Template { metadata, spec } =
        Template::deserialize(&whole["spec"]["jobTemplate"]).unwrap_or_default();
    let stamp = match zone.to_offset(scheduled.0) {
        offset if offset.seconds() == 0 => scheduled.to_string(),
        offset => scheduled.0.display_with_offset(offset).to_string(),
    };
    let metadata = json!({
        "labels": metadata.labels,
        "annotations": metadata.annotations.with(SCHEDULED_ANNOTATION, &stamp),
        "ownerReferences": [cron.as_controller()],
    });
    let name = job_name(cron, scheduled);
    plan.create::<Job>(&cron.meta.namespace, &name, json!({"metadata": metadata, "spec": spec}))
        .event(cron, "SuccessfulCreate", format!("Created job {name}"))
        .failure_event(cron, "FailedCreate", "Error creating job: ");
}

pub fn delete(plan: &mut Plan, cron: &Object<CronJob>, job: &Object<Job>) {
    if !job.meta.is_deleting() {
        plan.delete(job)
            .propagation(Propagation::Background)
            .event(cron, "SuccessfulDelete", format!("Deleted job {}", job.meta.name))
            .failure_event(cron, "FailedDelete", "Deleted job: ");
    }
}

/// Puts a run on record.
pub fn record(status: &mut Status, job: &Object<Job>, scheduled: Time) {
    status.last_schedule_time = status.last_schedule_time.max(Some(scheduled));
    if !job.is_finished() && !is_listed(status, job) {
        status.active.push(JobReference {
            api_version: Job::KIND.api_version(),
            kind: Job::KIND.name.to_owned(),
            namespace: job.meta.namespace.clone(),
            name: job.meta.name.clone(),
            uid: job.meta.uid.clone(),
            resource_version: job.meta.resource_version.clone(),
        });
    }
}

pub fn is_listed(status: &Status, job: &Object<Job>) -> bool {
    status.active.iter().any(|active| active.uid == job.meta.uid)
}

pub fn resolve<'c>(
    world: &World<'c>,
    cron: &Object<CronJob>,
    active: &JobReference,
) -> Option<&'c Object<Job>> {
    world.get::<Job>(&cron.meta.namespace, &active.name).filter(|job| job.meta.uid == active.uid)
}

/// The status that the Jobs bear out.
pub fn observe(world: &World, plan: &mut Plan, cron: &Object<CronJob>, jobs: &[&Object<Job>]) -> Status {
    let mut status = cron.status.clone();
    status.active.retain(|active| {
        let (name, job) = (&active.name, resolve(world, cron, active));
        match job.map(|job| job.ending()) {
            Some(None) => return true,
            Some(Some(ending)) => {
                plan.event(
                    cron,
                    "SawCompletedJob",
                    format!("Saw completed job: {name}, condition: {}", ending.kind),
                );
            }
            None => {
                plan.confirm::<Job>(Scope::object(&cron.meta.namespace, name));
                plan.event(cron, "MissingJob", format!("Active job went missing: {name}"));
            }
        }
        false
    });
    for job in jobs {
        // The Job is made first and recorded after, by whoever leads by then.
        let scheduled =
            job.meta.annotations.get(SCHEDULED_ANNOTATION).and_then(|text| text.parse().ok()).map(Time);
        let is_news = |time: &Time| Some(*time) > cron.status.last_schedule_time && *time <= world.now();
        if let Some(time) = scheduled.filter(|time| is_news(time) && job_name(cron, *time) == job.meta.name) {
            record(&mut status, job, time);
        }
        if job.status.conditions.is_true("Complete") {
            status.last_successful_time = status.last_successful_time.max(job.status.completion_time);
        } else if !job.is_finished() && !job.meta.is_deleting() && !is_listed(&status, job) {
            let message =
                format!("Saw a job that the controller did not create or forgot: {}", job.meta.name);
            plan.warn(cron, "UnexpectedJob", message);
        }
    }
    status
}

pub fn prune(plan: &mut Plan, cron: &Object<CronJob>, jobs: &[&Object<Job>]) {
    let spec = &cron.spec;
    for (ending, limit) in
        [("Complete", spec.successful_jobs_history_limit), ("Failed", spec.failed_jobs_history_limit)]
    {
        let mut ended: Vec<_> = jobs.iter().filter(|job| job.status.conditions.is_true(ending)).collect();
        ended.sort_by_key(|job| (job.status.start_time.is_none(), job.status.start_time));
        let excess = limit.map_or(0, |limit| ended.len().saturating_sub(limit));
        ended.into_iter().take(excess).for_each(|job| delete(plan, cron, job));
    }
}
