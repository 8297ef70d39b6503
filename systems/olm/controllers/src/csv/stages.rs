//! A CSV's phase, its history and the Event for each step. Several steps may share one write.

use evenkeel_model::{Object, Plan, Time};
use evenkeel_olm_api::{Csv, CsvStatus, Phase, Stage};

const STAGES_KEPT: usize = 20;

pub struct Stages<'c> {
    csv: &'c Object<Csv>,
    now: Time,
    pub status: CsvStatus,
    entered: Vec<(Phase, &'static str, String)>,
}

impl<'c> Stages<'c> {
    pub fn new(csv: &'c Object<Csv>, now: Time) -> Self {
        Self { csv, now: now.whole_seconds(), status: csv.status.clone(), entered: Vec::new() }
    }

    pub fn phase(&self) -> Phase {
        self.status.now.phase
    }

    /// When the phase began.
    pub fn since(&self) -> Time {
        self.status.now.last_transition_time.unwrap_or(self.now)
    }

    pub fn enter(&mut self, phase: Phase, reason: &'static str, message: impl Into<String>) {
        let (message, since, old) = (message.into(), self.since(), &self.status.now);
        let is_same_step = (old.phase, &*old.reason) == (phase, reason);
        if is_same_step && old.message == message {
            return;
        }
        self.status.now = Stage {
            last_transition_time: Some(if old.phase == phase { since } else { self.now }),
            last_update_time: Some(self.now),
            reason: reason.to_owned(),
            phase,
            message,
        };
        if !is_same_step {
            let history = &mut self.status.conditions;
            history.push(self.status.now.clone());
            history.drain(..history.len().saturating_sub(STAGES_KEPT));
            self.entered.push((phase, reason, self.status.now.message.clone()));
        }
    }

    pub fn write(self, plan: &mut Plan) {
        for (phase, reason, message) in self.entered {
            if phase == Phase::Failed {
                plan.warn(self.csv, reason, message)
            } else {
                plan.event(self.csv, reason, message)
            }
        }
        plan.report(self.csv, &self.csv.status, &self.status);
    }
}
