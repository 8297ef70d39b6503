//! Rolls a Deployment's template out through ReplicaSets.

pub mod annotations;
mod family;
mod rollback;
mod sizes;
mod status;
#[cfg(test)]
mod tests;
mod view;
mod waits;
mod writes;

use evenkeel_kube_api::adoption::claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Plan, Source, Trigger, World};

pub use view::Deployment;

use crate::Features;
use crate::replica_set::ReplicaSet;
use annotations::ROLLBACK_TO;
use family::{Family, Memory};

pub struct Deployments {
    pub features: Features,
}

impl Controller for Deployments {
    fn identity(&self) -> Identity {
        Identity::new("deployment-controller").queue("deployment")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Deployment>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<ReplicaSet>(), Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(deployment) = world.at::<Deployment>(key) else { return };
        if deployment.spec.selector.is_empty() {
            let message = "This deployment is selecting all pods. A non-empty selector is required.";
            return plan.warn(deployment, "SelectingAll", message);
        }
        let claimed = claim::<ReplicaSet>(world, plan, deployment, &deployment.spec.selector, |_| true, &[]);
        let family = Family::new(world, deployment, claimed.owned);
        let mut creates = false;
        if deployment.meta.is_deleting() {
            status::report(world, plan, &family, self.features);
        } else {
            creates = !claimed.unsettled && self.advance(world, plan, &family);
            if world.is_explaining() {
                waits::explain(plan, &family);
            }
        }
        family
            .members()
            .filter_map(|member| member.census.next_available)
            .for_each(|time| plan.wake_at(time));
        let created = (creates || family.mutated().is_some()).then_some(deployment.spec.template.digest);
        let memory = Memory { created, headings: family.headings() };
        if memory.created.is_some() || !memory.headings.is_empty() {
            plan.remember(memory);
        }
    }
}

impl Deployments {
    /// Plans the next step and the status. Answers whether it creates a ReplicaSet.
    fn advance(&self, world: &World, plan: &mut Plan, family: &Family) -> bool {
        let deployment = family.deployment;
        if let Some(revision) =
            annotations::number(&deployment.meta, ROLLBACK_TO).filter(|_| !deployment.spec.paused)
        {
            rollback::roll_back(plan, family, revision);
            return false;
        }
        let step = sizes::next_step(family);
        let creates = step.create.is_some_and(|size| writes::create(world, plan, family, size));
        writes::update(plan, family, &step);
        if plan.actions.is_empty() {
            let keeps_history = deployment.meta.annotations.contains(ROLLBACK_TO);
            if !keeps_history && (deployment.spec.paused || status::is_complete(family)) {
                writes::prune(plan, family);
            }
        } else if step.create.is_some() {
            return creates;
        }
        // Beside a step too, or a rollout that always has a next step would never be reported.
        status::report(world, plan, family, self.features);
        creates
    }
}
