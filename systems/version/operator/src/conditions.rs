//! Turns a survey into progress, and progress into Available, Failing and Progressing.

use evenkeel_model::{Condition, Plan, Time};
use evenkeel_version_api::{Effect, HistoryEntry, Holdup, LevelProgress, Progress, Status};

use crate::health::DEGRADED;
use crate::rollout::Survey;

const MAX_HOLDUPS: usize = 50;
const MAX_MESSAGE_BYTES: usize = 1000;
/// Of those that a condition's message spells out.
const MAX_NAMED: usize = 10;
/// While objects are being written, the count is reported this often.
const COUNT_EVERY_SECONDS: i64 = 3;
const DEGRADED_FAILS_AFTER_MINUTES: i64 = 40;
/// API servers restart in the course of an update.
const OUTAGE_FAILS_AFTER_MINUTES: i64 = 1;

fn slow_after_minutes(operator: &str) -> i64 {
    if operator == "machine-config" { 90 } else { 30 }
}

pub fn advance(old: &Progress, survey: &Survey, is_reconciling: bool, now: Time) -> Progress {
    if survey.is_partial && (is_reconciling || now < old.at.plus_seconds(COUNT_EVERY_SECONDS)) {
        return old.clone();
    }
    let levels = survey.levels.iter().map(|(level, &(done, total))| {
        let level = level.to_string();
        // A lower level that has to be repaired takes nothing back from the higher ones.
        let reached =
            old.levels.iter().find(|it| it.level == level && !is_reconciling).map_or(0, |it| it.done);
        LevelProgress { level, done: done.max(reached).min(total), total }
    });
    let mut troubles: Vec<_> = survey.troubles.iter().collect();
    troubles.sort_by_key(|(_, object, trouble)| (trouble.effect == Effect::Wait, !object.is_operator()));
    let holdups = troubles.into_iter().take(MAX_HOLDUPS).map(|(level, object, trouble)| Holdup {
        level: level.to_string(),
        object: object.clone(),
        effect: trouble.effect,
        reason: trouble.reason.to_owned(),
        message: trouble.message[..trouble.message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
        since: old.holdups.iter().find(|it| it.object == *object).map_or(now.whole_seconds(), |it| it.since),
    });
    let holdups = if survey.is_partial { old.holdups.clone() } else { holdups.collect() };
    let new = Progress { levels: levels.collect(), holdups, spent: survey.spent.clone(), ..old.clone() };
    if new == *old { new } else { Progress { at: now.whole_seconds(), ..new } }
}

/// `history` must say already whether the release is complete.
pub fn report(status: &mut Status, progress: &Progress, now: Time, plan: &mut Plan) {
    let mut has_lasted = |holdup: &Holdup, minutes: i64| {
        let deadline = holdup.since.plus_seconds(minutes * 60);
        if deadline > now {
            plan.wake_at(deadline);
        }
        deadline <= now
    };
    let (failures, waits): (Vec<_>, Vec<_>) =
        progress.holdups.iter().partition(|holdup| match holdup.effect {
            Effect::Wait => false,
            Effect::FailLater if holdup.reason == DEGRADED => {
                has_lasted(holdup, DEGRADED_FAILS_AFTER_MINUTES)
            }
            Effect::FailLater => has_lasted(holdup, OUTAGE_FAILS_AFTER_MINUTES),
            Effect::Fail | Effect::Report => true,
        });
    let slow: Vec<_> = (waits.iter().copied())
        .filter(|it| it.effect == Effect::Wait && it.object.is_operator())
        .filter(|it| has_lasted(it, slow_after_minutes(&it.object.name)))
        .collect();
    let is_complete = status.history.first().is_some_and(HistoryEntry::is_completed);
    let (version, reason) = (status.desired.version.clone(), reason_of(&failures));

    let failing = match (failures.is_empty(), slow.is_empty()) {
        (false, _) => Condition::new("Failing", true, &reason, spelt_out(&failures), now),
        (true, true) => Condition::new("Failing", false, "", "", now),
        (true, false) => {
            let message = format!("waiting on {} for longer than expected", names(&slow));
            Condition {
                status: "Unknown".to_owned(),
                ..Condition::new("Failing", false, "SlowClusterOperator", message, now)
            }
        }
    };
    let summary = match &failures[..] {
        [only] => format!("{} {}", only.object, only.message),
        several => format!("see Failing about {}", names(several)),
    };
    let (done, total) = progress.count();
    let count = format!(
        "{done} of {total} done ({}% complete)",
        done.saturating_mul(100).checked_div(total).unwrap_or(0)
    );
    let is_blocked = failures.iter().any(|it| it.effect != Effect::Report);
    let (reason, message) = match is_complete {
        true if failures.is_empty() => (String::new(), format!("Cluster version is {version}")),
        true => (reason, format!("Error while reconciling {version}: {summary}")),
        false if is_blocked => (reason, format!("Unable to apply {version}: {summary}")),
        false if total == 0 => (String::new(), format!("Working towards {version}")),
        false if waits.is_empty() => (String::new(), format!("Working towards {version}: {count}")),
        false => {
            let operators: Vec<_> = waits.iter().copied().filter(|it| it.object.is_operator()).collect();
            let reason = if operators.is_empty() { String::new() } else { reason_of(&operators) };
            let reason =
                if reason == "MultipleErrors" { "ClusterOperatorsUpdating".to_owned() } else { reason };
            (reason, format!("Working towards {version}: {count}, waiting on {}", names(&waits)))
        }
    };
    let applied = status.last_completed().map(|entry| format!("Done applying {}", entry.version));
    status.conditions.set(Condition::new(
        "Available",
        applied.is_some(),
        "",
        applied.unwrap_or_default(),
        now,
    ));
    status.conditions.set(failing);
    status.conditions.set(Condition::new("Progressing", !is_complete, &reason, message, now));
    if is_complete && progress.holdups.is_empty() {
        status.conditions.remove(Progress::CONDITION);
    } else {
        status.conditions.set(progress.to_condition(now));
    }
}

fn reason_of(holdups: &[&Holdup]) -> String {
    match holdups {
        [] => String::new(),
        [only] => only.reason.clone(),
        [first, rest @ ..] if rest.iter().all(|it| it.reason == first.reason) => {
            first.reason.replace("ClusterOperator", "ClusterOperators")
        }
        _ => "MultipleErrors".to_owned(),
    }
}

fn shortened(holdups: &[&Holdup], separator: &str, show: impl Fn(&Holdup) -> String) -> String {
    let more =
        holdups.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    holdups.iter().take(MAX_NAMED).map(|it| show(it)).chain(more).collect::<Vec<_>>().join(separator)
}

fn names(holdups: &[&Holdup]) -> String {
    shortened(holdups, ", ", |it| {
        if it.object.is_operator() { it.object.name.clone() } else { it.object.to_string() }
    })
}

fn spelt_out(holdups: &[&Holdup]) -> String {
    shortened(holdups, "\n", |it| format!("{} {}", it.object, it.message))
}
