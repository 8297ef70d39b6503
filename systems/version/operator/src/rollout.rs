//! Walks a schedule as far as the cluster has come, and plans the next step of each component.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evenkeel_managed::{Desired, Keeper, Ledger, Manager, Obstacle, Standing, Unplaceable};
use evenkeel_model::{Kind, Plan, Stored, Topic, World};
use evenkeel_version_api::{ClusterOperator, Effect, OperatorStatus, Reference};
use evenkeel_version_payload::{Level, Manifest, Order, Payload, Role, Schedule, Step, Treatment};
use serde::Deserialize;
use serde_json::json;

use crate::health::{self, Trouble, Workload};

const MANAGER: Manager = Manager { name: "evenkeel-version", predecessors: &["cluster-version-operator"] };

/// What one walk hands to the next.
#[derive(Clone, Default)]
pub struct Notes {
    ledger: Ledger,
    /// By a workload's UID and version.
    health: HashMap<Topic, Option<Trouble>>,
}

#[derive(Default)]
pub struct Survey {
    /// Manifests done, and manifests in all.
    pub levels: BTreeMap<Level, (usize, usize)>,
    pub troubles: Vec<(Level, Reference, Trouble)>,
    /// Objects that the release deletes, and that are not gone yet.
    pub deleting: Vec<Reference>,
    /// Deletions and Jobs that are not to be done again, by their manifests' digests.
    pub spent: BTreeSet<u64>,
    /// Whether some object is still being read, so that there may be more trouble than is listed.
    pub is_partial: bool,
    /// Whether some object has been applied, but not yet read back. Its component goes on
    /// meanwhile, and the next stage does not.
    is_unconfirmed: bool,
}

impl Survey {
    pub fn is_complete(&self) -> bool {
        !self.is_partial && !self.is_unconfirmed && self.levels.values().all(|(done, total)| done == total)
    }
}

enum Outcome {
    Done,
    Checking,
    Changing,
    Troubled(Trouble),
}

/// How a series of steps, or a stage, stands. The worst of its parts decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    Open,
    /// What follows may be read meanwhile, but not written.
    Unsure,
    Shut,
}

pub struct Rollout<'w, 'c> {
    world: &'w World<'c>,
    payload: &'w Payload,
    schedule: &'w Schedule,
    order: Order,
    past_degraded: bool,
    keeper: Keeper<'w, 'c>,
    earlier: &'w Notes,
    health: HashMap<Topic, Option<Trouble>>,
    loading: Vec<Kind>,
    survey: Survey,
}

impl<'w, 'c> Rollout<'w, 'c> {
    pub fn new(
        world: &'w World<'c>,
        (payload, schedule, order): (&'w Payload, &'w Schedule, Order),
        past_degraded: bool,
        earlier: &'w Notes,
        spent: BTreeSet<u64>,
    ) -> Self {
        // A release that is complete was applied whole, if not by us then by upstream's operator.
        let keeper = Keeper::new(world, MANAGER, Some(&earlier.ledger)).adopting(order == Order::Reconcile);
        let (health, survey) = (HashMap::new(), Survey { spent, ..Survey::default() });
        // A server takes a second to list a new kind, which should hold up nothing else.
        let served = schedule.kinds.iter().filter_map(|(group, kind)| world.catalog().find(group, kind));
        let loading = served.map(|resource| resource.kind).filter(|kind| !world.poll_kind(*kind)).collect();
        Self { world, payload, schedule, order, past_degraded, keeper, earlier, health, loading, survey }
    }

    pub fn walk(mut self, plan: &mut Plan) -> (Survey, Notes) {
        for step in self.schedule.steps() {
            self.survey.levels.entry(self.manifest(step).level).or_default().1 += 1;
        }
        let mut gate = Gate::Open;
        for stage in &self.schedule.stages {
            gate = stage.iter().map(|series| self.series(plan, series, gate)).max().unwrap_or(gate);
            if self.survey.is_unconfirmed {
                gate = gate.max(Gate::Unsure);
            }
            if gate == Gate::Shut {
                break;
            }
        }
        // No write depends on another, and neighbours of one kind are sent together.
        plan.actions.sort_by_key(|write| (write.subresource, write.target.kind, write.verb() as u8));
        (self.survey, Notes { ledger: self.keeper.finish(), health: self.health })
    }

    fn manifest(&self, step: &Step) -> &'w Manifest {
        &self.payload.manifests[step.manifest]
    }

    fn series(&mut self, plan: &mut Plan, steps: &[Step], mut gate: Gate) -> Gate {
        // ClusterOperators come first, so that a component that fails early has one to be found by.
        let mut early = HashMap::new();
        for step in steps {
            if matches!(self.manifest(step).role, Role::Operator(_)) && step.treatment != Treatment::Delete {
                early.insert(step.manifest, self.visit(plan, step, gate));
            }
        }
        for (at, step) in steps.iter().enumerate() {
            let manifest = self.manifest(step);
            match early.remove(&step.manifest).unwrap_or_else(|| self.visit(plan, step, gate)) {
                Outcome::Done => {
                    let is_once = step.treatment == Treatment::Delete || manifest.role == Role::Job;
                    if is_once && gate == Gate::Open && self.order != Order::Reconcile {
                        self.survey.spent.insert(manifest.object.digest());
                    }
                }
                Outcome::Checking => (gate, self.survey.is_partial) = (Gate::Unsure, true),
                Outcome::Changing => {
                    steps.get(at + 1).into_iter().for_each(|next| self.read_ahead(next));
                    return Gate::Shut;
                }
                Outcome::Troubled(trouble) => {
                    let holds_up = trouble.effect != Effect::Report;
                    self.survey.troubles.push((manifest.level, manifest.reference(), trouble));
                    if holds_up {
                        return Gate::Shut;
                    }
                }
            }
            self.survey.levels.entry(manifest.level).or_default().0 += usize::from(gate == Gate::Open);
        }
        gate
    }

    fn read_ahead(&self, step: &Step) {
        if let Ok(object) = &step.object
            && let Ok(desired) = object.place(self.world.catalog(), "")
            && step.treatment == Treatment::Apply
            && !self.loading.contains(&desired.key.kind)
        {
            self.keeper.read_ahead(&desired);
        }
    }

    fn visit(&mut self, plan: &mut Plan, step: &Step, gate: Gate) -> Outcome {
        let mut unsent = Plan::default();
        let plan = if gate == Gate::Open { plan } else { &mut unsent };
        let invalid =
            |why| Trouble::new(Effect::Fail, "UpdatePayloadResourceInvalid", format!("is invalid: {why}"));
        let placed = match &step.object {
            Ok(object) => object.place(self.world.catalog(), ""),
            Err(why) => return Outcome::Troubled(invalid(why.clone())),
        };
        // A pending deletion forbids the next minor update, so no plan may go without knowing of it.
        let can_wait = self.order != Order::Reconcile || step.treatment != Treatment::Delete;
        let desired = match placed {
            Ok(desired) if can_wait && self.loading.contains(&desired.key.kind) => return Outcome::Checking,
            Ok(desired) if let Some(path) = self.manifest(step).exclusive => desired.exclusive(path),
            Ok(desired) => desired,
            // A group that is down still has its objects.
            Err(Unplaceable::UnknownKind { api_version, .. })
                if self.world.catalog().unavailable.contains(&api_version) =>
            {
                return Outcome::Troubled(unreadable(&format!("{api_version} is not answering")));
            }
            Err(Unplaceable::UnknownKind { .. }) if step.treatment == Treatment::Delete => {
                return Outcome::Done;
            }
            Err(why @ Unplaceable::UnknownKind { .. }) => {
                return self.lacking(step, "UpdatePayloadResourceTypeMissing", &why);
            }
            Err(why) => return Outcome::Troubled(invalid(why.to_string())),
        };
        let is_spent = self.survey.spent.contains(&self.manifest(step).object.digest());
        let standing = match step.treatment {
            // Only an update deletes, and once: whoever makes the object again means to have it.
            Treatment::Delete if self.order != Order::Update || is_spent => {
                if self.world.lifecycle(&desired.key).ok().flatten().is_some_and(|it| it.meta().is_deleting())
                {
                    self.survey.deleting.push(self.manifest(step).reference());
                }
                return Outcome::Done;
            }
            _ if self.manifest(step).role == Role::Job
                && (self.order == Order::Reconcile || is_spent)
                && self.has_expired(&desired) =>
            {
                return Outcome::Done;
            }
            Treatment::Apply => self.keeper.ensure(plan, &desired),
            Treatment::CreateOnly => self.keeper.ensure_exists(plan, &desired),
            Treatment::Delete => match self.keeper.ensure_absent(plan, &desired.key) {
                // A kind that is not loaded yet voids the plan.
                None => return Outcome::Done,
                Some(Standing::Current(_)) => {
                    self.survey.deleting.push(self.manifest(step).reference());
                    return Outcome::Done;
                }
                Some(standing) => standing,
            },
        };
        Outcome::Troubled(match standing {
            Standing::Current(object) => return self.judge(plan, step, &desired, object),
            Standing::Checking => {
                let applied = self.keeper.applied(&desired).filter(|_| self.order != Order::Reconcile);
                self.survey.is_unconfirmed |= applied.is_some();
                return applied.map_or(Outcome::Checking, |object| self.judge(plan, step, &desired, object));
            }
            Standing::Changing => return Outcome::Changing,
            Standing::Blocked(why @ Obstacle::Unserved(_)) => {
                return self.lacking(step, "UpdatePayloadResourceTypeMissing", &why);
            }
            Standing::Blocked(why @ Obstacle::NoNamespace(_)) => {
                return self.lacking(step, "UpdatePayloadResourceNotFound", &why);
            }
            Standing::Blocked(Obstacle::Deleting) => {
                Trouble::new(Effect::Wait, "Deleting", "is being deleted")
            }
            Standing::Blocked(Obstacle::Unreadable(why)) => unreadable(&why.0),
            Standing::Blocked(Obstacle::Refused(refusal)) => Trouble::refused(&refusal),
        })
    }

    /// A Job that clears itself away would otherwise be run for ever.
    fn has_expired(&self, job: &Desired) -> bool {
        self.world.lifecycle(&job.key).is_ok_and(|found| found.is_none_or(|it| it.meta().is_deleting()))
            && !job.body()["spec"]["ttlSecondsAfterFinished"].is_null()
    }

    /// To lack a namespace or a kind is no failure if the release is about to bring it.
    fn lacking(&self, step: &Step, reason: &'static str, why: &dyn std::fmt::Display) -> Outcome {
        let manifest = self.manifest(step);
        let lacks_kind = reason == "UpdatePayloadResourceTypeMissing";
        let is_coming = self.schedule.steps().any(|other| {
            let provider = self.manifest(other);
            let waits_for_us = other.manifest > step.manifest
                && match self.order {
                    Order::Reconcile => false,
                    Order::Update if provider.level > manifest.level => true,
                    _ => (provider.level, &provider.component) == (manifest.level, &manifest.component),
                };
            provider.provides_for(&manifest.object)
                && matches!(provider.role, Role::Definition { .. }) == lacks_kind
                && !waits_for_us
        });
        let effect = if is_coming { Effect::Wait } else { Effect::Fail };
        Outcome::Troubled(Trouble::new(effect, reason, format!("cannot be created: {why}")))
    }

    fn judge(&mut self, plan: &mut Plan, step: &Step, desired: &Desired, object: &dyn Stored) -> Outcome {
        let trouble = match &self.manifest(step).role {
            Role::Operator(expected) => {
                let Some(actual) = self.world.at::<ClusterOperator>(&desired.key) else {
                    return Outcome::Checking;
                };
                introduce(plan, actual, expected);
                health::operator(expected, &actual.status, self.order, self.past_degraded)
            }
            _ if self.order == Order::Install => None,
            Role::Definition { group, kind } => {
                let served = self.world.catalog().find(group, kind);
                let is_established = served.is_some_and(|it| it.kind.to_string() == desired.key.name);
                (!is_established).then(|| Trouble::new(Effect::Wait, "NotEstablished", "is not established"))
            }
            role @ (Role::Deployment | Role::Job) => {
                let version = Topic::of((&object.meta().uid, &object.meta().resource_version));
                let trouble = match self.earlier.health.get(&version) {
                    Some(known) => known.clone(),
                    None => {
                        let held =
                            object.document().and_then(|document| Workload::deserialize(document).ok());
                        match held.map(Ok).or_else(|| self.world.poll_document(&desired.key)?.transpose()) {
                            Some(Ok(workload)) => workload.trouble(role),
                            Some(Err(why)) => return Outcome::Troubled(unreadable(&why.0)),
                            None => return Outcome::Checking,
                        }
                    }
                };
                self.health.insert(version, trouble.clone());
                trouble
            }
            _ => None,
        };
        trouble.map_or(Outcome::Done, Outcome::Troubled)
    }
}

fn unreadable(why: &str) -> Trouble {
    let reason = match why {
        _ if why.contains("Unauthorized") => "UpdatePayloadClusterUnauthorized",
        _ if why.contains("forbidden") => "UpdatePayloadResourceForbidden",
        _ if why.to_lowercase().contains("too many requests") => "UpdatePayloadClusterOverloaded",
        _ => "UpdatePayloadClusterDown",
    };
    Trouble::new(Effect::FailLater, reason, format!("cannot be checked: {why}"))
}

/// Gives an operator that has not spoken yet the related objects of its manifest.
fn introduce(plan: &mut Plan, actual: &evenkeel_model::Object<ClusterOperator>, expected: &OperatorStatus) {
    if actual.status == OperatorStatus::default() && !expected.related_objects.is_empty() {
        let mut related = expected.related_objects.clone();
        for object in &mut related {
            for required in ["group", "resource", "name"] {
                object.entry(required).or_insert("".into());
            }
        }
        plan.update(actual, json!({"status": {"relatedObjects": related}})).status();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kind_that_cannot_be_read_has_the_reason_of_its_cause() {
        for (cause, reason) in [
            (
                "the API server does not accept our credentials (401 Unauthorized)",
                "UpdatePayloadClusterUnauthorized",
            ),
            ("Too many requests, please try again later.", "UpdatePayloadClusterOverloaded"),
            ("configmaps is forbidden", "UpdatePayloadResourceForbidden"),
        ] {
            assert_eq!(super::unreadable(cause).reason, reason);
        }
    }
}
