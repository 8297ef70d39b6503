//! Sizes workloads by their metrics.
//!
//! Once a period, a round reads the target's scale and the metrics afresh and decides. The plans
//! between rounds only carry that decision out, so one reading never causes two changes.

mod api;
mod metrics;
mod pace;
mod proposal;
mod replicas;
mod rivals;
mod round;
#[cfg(test)]
mod tests;
mod waits;

use std::time::Duration;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{
    Condition, Controller, Identity, Key, Object, Plan, Source, Stored, Time, Trigger, World,
};
use serde_json::json;

use self::api::{ABLE_TO_SCALE, Autoscaler, Status};
use self::metrics::NO_SUCH_API;
use self::pace::History;
use self::round::{Rescale, Round, Warnings};
use crate::scale::{self, NoWorkload};

pub struct Settings {
    pub period: Duration,
    pub tolerance: f64,
    pub reads_own_tolerance: bool,
    pub downscale_stabilization: Duration,
    pub cpu_initialization_period: Duration,
    pub initial_readiness_delay: Duration,
}

pub struct Autoscalers(pub Settings);

#[derive(Clone, Default)]
struct Memory {
    uid: String,
    target: api::Reference,
    next_round: Time,
    history: History,
    warnings: Warnings,
    /// What the last round decided, until it is stored.
    status: Option<Status>,
    rescale: Option<Rescale>,
}

impl Controller for Autoscalers {
    fn identity(&self) -> Identity {
        Identity::new("horizontal-pod-autoscaler-controller")
            .account("horizontal-pod-autoscaler")
            .component("horizontal-pod-autoscaler")
            .queue("horizontalpodautoscaler")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Autoscaler>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(autoscaler) = world.at::<Autoscaler>(key) else { return };
        if world.is_explaining() {
            waits::explain(world, autoscaler, plan);
        }
        let (uid, target) = (&autoscaler.meta.uid, &autoscaler.spec.scale_target_ref);
        let past = world.memory::<Memory>().filter(|past| past.uid == *uid && past.target == *target);
        let mut memory = past.cloned().unwrap_or_else(|| {
            // The last leader may have only just acted on the metrics that are current now.
            let last_scaled = autoscaler.status.last_scale_time.map(|time| time.min(world.now()));
            let next_round = last_scaled.map(|time| time.plus(self.0.period)).unwrap_or_default();
            Memory { uid: uid.clone(), target: target.clone(), next_round, ..Memory::default() }
        });

        self.notice_rescale(world, autoscaler, &mut memory);
        if memory.next_round <= world.now() {
            self.run_round(world, autoscaler, &mut memory);
            // Readings always differ a little from those of the manager that we take over from.
            let is_first = past.is_none() && memory.rescale.is_none();
            memory.status.take_if(|status| is_first && has_same_verdict(status, &autoscaler.status));
        }
        if let Some(rescale) = &memory.rescale {
            resize(world, autoscaler, rescale, memory.status.as_ref(), plan);
        } else {
            memory.status.take_if(|status| *status == autoscaler.status);
            if let Some(status) = &memory.status {
                plan.report(autoscaler, &autoscaler.status, status).failure_event(
                    autoscaler,
                    "FailedUpdateStatus",
                    "",
                );
            }
        }
        for (reason, message) in &memory.warnings {
            plan.warn(autoscaler, reason, message);
        }
        plan.wake_at(memory.next_round);
        plan.remember(memory);
    }
}

impl Autoscalers {
    fn run_round(&self, world: &World, autoscaler: &Object<Autoscaler>, memory: &mut Memory) {
        let mut status = autoscaler.status.clone();
        status.last_scale_time =
            status.last_scale_time.max(memory.status.as_ref().and_then(|it| it.last_scale_time));
        memory.warnings.clear();
        let round = Round {
            world,
            settings: &self.0,
            autoscaler,
            epoch: format!("{} {}", memory.uid, memory.next_round.0),
            history: &mut memory.history,
            warnings: &mut memory.warnings,
            status: &mut status,
        };
        memory.rescale = round.decide();
        memory.status = Some(status);
        memory.next_round = world.now().plus(self.0.period);
    }

    /// Ends a rescale that has happened, or that a change to the target or the limits has overtaken.
    fn notice_rescale(&self, world: &World, autoscaler: &Object<Autoscaler>, memory: &mut Memory) {
        let (Some(Rescale { from, to, .. }), Some(status)) = (&memory.rescale, &mut memory.status) else {
            return;
        };
        let target = target_of(world, autoscaler).ok();
        let scale = target.and_then(|target| scale::read(world, target, scale::spec_epoch(target)).ok());
        let limits = autoscaler.spec.min_replicas()..=autoscaler.spec.max_replicas;
        match scale.map(|scale| scale.spec.replicas) {
            Some(size) if size == *to => {
                let message = format!("the HPA controller was able to update the target scale to {to}");
                status.conditions.set(Condition::new(
                    ABLE_TO_SCALE,
                    true,
                    "SucceededRescale",
                    message,
                    world.now(),
                ));
                (status.desired_replicas, status.last_scale_time) = (*to, Some(world.stamp()));
                memory.history.record_change(to.saturating_sub(*from), world.now());
                memory.next_round = world.now().plus(self.0.period);
            }
            Some(size) if size == *from && limits.contains(to) => return,
            // It may have happened all the same, and the rate policies must allow for that.
            None => memory.history.record_change(to.saturating_sub(*from), world.now()),
            Some(_) => {}
        }
        memory.rescale = None;
    }
}

fn resize(
    world: &World,
    autoscaler: &Object<Autoscaler>,
    rescale: &Rescale,
    status: Option<&Status>,
    plan: &mut Plan,
) {
    let Ok(target) = target_of(world, autoscaler) else { return };
    let (meta, summary) = (target.meta(), format!("New size: {}; reason: {}", rescale.to, rescale.reason));
    let scale = json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": rescale.to},
        "metadata": {
            "name": meta.name, "namespace": meta.namespace, "uid": meta.uid, "resourceVersion": meta.resource_version,
        },
    });
    plan.replace(target, "scale", scale)
        .failure_event(autoscaler, "FailedRescale", format!("{summary}; error: "))
        .event(autoscaler, "SuccessfulRescale", summary);

    if let Some((failure, status)) = world.failure().filter(|it| it.target == target.key()).zip(status) {
        let message =
            format!("the HPA controller was unable to update the target scale: {}", failure.refusal);
        let mut failed = Condition::new(ABLE_TO_SCALE, false, "FailedUpdateScale", message, failure.at);
        // The round has set the condition to true on its way, which is no transition.
        if let Some(stored) = autoscaler.status.conditions.get(ABLE_TO_SCALE).filter(|it| !it.is_true()) {
            failed.last_transition_time = stored.last_transition_time;
        }
        let mut status = status.clone();
        status.conditions.set(failed);
        plan.report(autoscaler, &autoscaler.status, &status);
    }
}

fn has_same_verdict(new: &Status, old: &Status) -> bool {
    let verdict = |status: &Status| {
        let conditions =
            status.conditions.0.iter().map(|it| (it.kind.clone(), it.status.clone(), it.reason.clone()));
        (status.current_replicas, status.desired_replicas, conditions.collect::<Vec<_>>())
    };
    verdict(new) == verdict(old)
}

fn target_of<'c>(world: &World<'c>, autoscaler: &Object<Autoscaler>) -> Result<&'c dyn Stored, String> {
    let api::Reference { api_version, kind, name } = &autoscaler.spec.scale_target_ref;
    scale::workload(world, &autoscaler.meta.namespace, api_version, kind, name).map_err(|absence| {
        match absence {
            NoWorkload::UnknownKind => {
                format!("no matches for kind {kind:?} in group {:?}", scale::group_of(api_version))
            }
            NoWorkload::NotScalable(_) => NO_SUCH_API.to_owned(),
            NoWorkload::Missing(Key { kind, .. }) => format!("{kind} {name:?} not found"),
            NoWorkload::Unavailable(cause) => cause,
        }
    })
}
