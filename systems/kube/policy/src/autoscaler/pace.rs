//! Slows a recommendation down: stabilisation windows, rate policies, and the size limits.

use std::time::Duration;

use evenkeel_model::Time;

use super::api::{Policy, Rules, Spec};

/// The longest period that a policy may have.
const LONGEST_PERIOD_SECONDS: i64 = 1800;

/// A condition's reason and message.
pub type Remark = (&'static str, &'static str);

pub const READY: Remark = ("ReadyForNewScale", "recommended size matches current size");
const HELD_UP: Remark = (
    "ScaleDownStabilized",
    "recent recommendations were higher than current one, applying the highest recent recommendation",
);
const HELD_DOWN: Remark = (
    "ScaleUpStabilized",
    "recent recommendations were lower than current one, applying the lowest recent recommendation",
);
pub const TOO_MANY: Remark =
    ("TooManyReplicas", "the desired replica count is more than the maximum replica count");
const TOO_FEW: Remark =
    ("TooFewReplicas", "the desired replica count is less than the minimum replica count");
const UP_LIMIT: Remark =
    ("ScaleUpLimit", "the desired replica count is increasing faster than the maximum scale rate");
const DOWN_LIMIT: Remark =
    ("ScaleDownLimit", "the desired replica count is decreasing faster than the maximum scale rate");
pub const IN_RANGE: Remark = ("DesiredWithinRange", "the desired count is within the acceptable range");

#[derive(Clone, Default)]
pub struct History {
    /// The size when we first saw the target. It stands in for the recommendations before that.
    pub inherited: Option<(Time, i32)>,
    recommendations: Vec<(Time, i32)>,
    changes: Vec<(Time, i32)>,
}

pub struct Paced {
    pub replicas: i32,
    pub stabilized: Remark,
    pub limited: Remark,
}

/// One decision's givens.
pub struct Pace<'a> {
    pub spec: &'a Spec,
    pub default_down_window: Duration,
    pub current: i32,
    pub now: Time,
}

impl History {
    pub fn without_inherited(&self) -> Self {
        Self { inherited: None, ..self.clone() }
    }

    pub fn record_change(&mut self, by: i32, now: Time) {
        self.changes.retain(|(time, _)| time.plus_seconds(LONGEST_PERIOD_SECONDS) > now);
        self.changes.push((now, by));
    }

    pub fn record_recommendation(&mut self, replicas: i32, pace: &Pace) {
        let (up, down) = pace.windows();
        // The latest of equal recommendations outlasts the others.
        self.recommendations.retain(|(time, size)| *size != replicas && time.plus(up.max(down)) > pace.now);
        self.recommendations.push((pace.now, replicas));
    }
}

impl Pace<'_> {
    pub fn apply(&self, recommended: i32, history: &History) -> Paced {
        let (stable, stabilized) = self.stabilize(recommended, history);
        let (min, max) = (self.spec.min_replicas(), self.spec.max_replicas);
        let (lowest, highest) = match &self.spec.behavior {
            None => (min, self.current.saturating_mul(2).max(4)),
            Some(behavior) => {
                (self.reach(&behavior.scale_down, -1, history), self.reach(&behavior.scale_up, 1, history))
            }
        };
        let floor = if lowest > min { (lowest, DOWN_LIMIT) } else { (min, TOO_FEW) };
        let ceiling = if highest < max { (highest, UP_LIMIT) } else { (max, TOO_MANY) };
        let (replicas, limited) = match stable {
            _ if stable < floor.0 => floor,
            _ if stable > ceiling.0 => ceiling,
            _ => (stable, IN_RANGE),
        };
        Paced { replicas, stabilized, limited }
    }

    /// For scaling up, and down.
    fn windows(&self) -> (Duration, Duration) {
        let window = |rules: &Rules| Some(Duration::from_secs(rules.stabilization_window_seconds?.into()));
        let behavior = self.spec.behavior.as_ref();
        let up = behavior.and_then(|it| window(&it.scale_up)).unwrap_or_default();
        (up, behavior.and_then(|it| window(&it.scale_down)).unwrap_or(self.default_down_window))
    }

    fn stabilize(&self, recommended: i32, history: &History) -> (i32, Remark) {
        let within = |window: Duration| {
            let past = history.inherited.iter().chain(&history.recommendations);
            past.filter(move |(time, _)| time.plus(window) > self.now).map(|(_, replicas)| *replicas)
        };
        let (up, down) = self.windows();
        let highest = within(down).fold(recommended, i32::max);
        let stable = match self.spec.behavior {
            None => highest,
            Some(_) => self.current.max(within(up).fold(recommended, i32::min)).min(highest),
        };
        let is_held_down = self.spec.behavior.is_some() && recommended >= self.current;
        (
            stable,
            if stable == recommended {
                READY
            } else if is_held_down {
                HELD_DOWN
            } else {
                HELD_UP
            },
        )
    }

    /// The furthest size that the policies allow now. `sign` is 1 for up and -1 for down.
    fn reach(&self, rules: &Rules, sign: i32, history: &History) -> i32 {
        let room = |policy: &Policy| {
            let is_recent =
                |(time, _): &&(Time, i32)| time.plus_seconds(policy.period_seconds.into()) > self.now;
            let changed: f64 = history.changes.iter().filter(is_recent).map(|(_, by)| f64::from(*by)).sum();
            let (start, step) =
                (f64::from(self.current) - changed, f64::from(sign) * f64::from(policy.value));
            let end = match policy.kind.as_str() {
                "Percent" if sign > 0 => (start * (1.0 + step / 100.0)).ceil(),
                "Percent" => (start * (1.0 + step / 100.0)).trunc(),
                _ => start + step,
            };
            ((end - f64::from(self.current)) * f64::from(sign)) as i32
        };
        let rooms = rules.policies.iter().map(room);
        let room = match rules.select_policy.as_str() {
            "Disabled" => None,
            "Min" => rooms.min(),
            _ => rooms.max(),
        };
        self.current.saturating_add(room.unwrap_or(0).max(0) * sign)
    }
}
