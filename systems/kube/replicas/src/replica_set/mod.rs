//! Keeps the right number of pods, for ReplicaSets and ReplicationControllers alike.

mod census;
mod failure;
mod rejections;
#[cfg(test)]
mod tests;
mod victims;
mod view;
mod waits;

use std::borrow::Borrow;
use std::marker::PhantomData;

use evenkeel_kube_api::admission::{explain_refusal, refused_create};
use evenkeel_kube_api::adoption::claim_among;
use evenkeel_kube_api::pod::{Pod, is_active};
use evenkeel_kube_api::template::{PodTemplate, name_prefix};
use evenkeel_model::{Condition, Controller, Identity, Key, Object, Plan, Source, Trigger, View, World};

pub use census::Census;
pub use failure::REPLICA_FAILURE;
pub use view::{ReplicaSet, ReplicationController};

use crate::Features;
use crate::deployment::annotations::{self, DESIRED_REPLICAS};
use failure::{FAILED_CREATE, FAILED_DELETE};
use rejections::Rejections;
use view::Status;

/// The most pods that one plan creates or deletes.
const BURST: i64 = 500;

pub struct Replicator<T> {
    identity: Identity,
    features: Features,
    kind: PhantomData<T>,
}

impl Replicator<ReplicaSet> {
    pub fn of_replica_sets(features: Features) -> Self {
        Self {
            identity: Identity::new("replicaset-controller").queue("replicaset"),
            features,
            kind: PhantomData,
        }
    }
}

impl Replicator<ReplicationController> {
    pub fn of_replication_controllers(features: Features) -> Self {
        let identity = Identity::new("replicationcontroller-controller")
            .account("replication-controller")
            .component("replication-controller")
            .queue("replicationmanager");
        Self { identity, features: Features { terminating_replicas: false, ..features }, kind: PhantomData }
    }
}

impl<T: View + Borrow<ReplicaSet>> Controller for Replicator<T> {
    fn identity(&self) -> Identity {
        self.identity
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<T>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Pod>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(object) = world.at::<T>(key) else { return };
        let set: &ReplicaSet = object.view.borrow();
        let claimed = claim_among::<Pod>(world, plan, object, &set.spec.selector, is_active, |_| true, &[]);
        let pods = claimed.owned;
        let census = Census::of(set, &pods, set.spec.min_ready_seconds, world.now());
        let missing = if object.meta.is_deleting() { 0 } else { set.size() - census.active };
        let failure = failure::condition(world, set, missing);
        let rejections = Rejections::of(&object.meta, set.size(), &pods, world.memory());

        if missing > 0 && !claimed.unsettled {
            if let Some(failure) = &failure {
                explain_refusal(plan, key, refused_create(world).unwrap_or(&failure.message));
            }
            if !failure::lacks_account(world, &key.namespace, set) {
                create(world, plan, object, missing, &rejections);
            }
        } else if missing < 0 && !claimed.unsettled {
            self.delete(world, plan, object, &pods, -missing);
        }
        if world.is_explaining() && !object.meta.is_deleting() {
            waits::explain(plan, key, set, &pods, &census, failure.as_ref());
        }
        if let Some(time) = census.next_available {
            plan.wake_at(time);
        }
        if rejections.rounds() > 0 {
            plan.remember(rejections);
        }
        self.report(plan, object, &census, failure);
    }
}

fn create<T: View>(
    world: &World,
    plan: &mut Plan,
    set: &Object<T>,
    mut missing: i64,
    rejections: &Rejections,
) {
    if let Some(time) = rejections.retry_at().filter(|time| *time > world.now()) {
        plan.wake_at(time);
        // Only replacements wait, so that the set can still be scaled up.
        missing -= rejections.to_replace();
        if rejections.rounds() > 1 {
            plan.warn(set, "BackOff", "Pods end as soon as they are made; replacing them more slowly");
        }
    }
    if missing > 0 {
        let pod = PodTemplate::of(set).into_pod(set);
        plan.create_generated::<Pod>(
            &set.meta.namespace,
            &name_prefix(&set.meta.name),
            missing.min(BURST) as u32,
            pod,
        )
        .event_naming(set, "SuccessfulCreate", "Created pod: ")
        .failure_event(set, FAILED_CREATE, "Error creating: ");
    }
}

impl<T: View + Borrow<ReplicaSet>> Replicator<T> {
    fn delete(&self, world: &World, plan: &mut Plan, set: &Object<T>, pods: &[&Object<Pod>], surplus: i64) {
        let mut active: Vec<_> = pods.iter().copied().filter(|pod| is_active(pod)).collect();
        let count = surplus.min(BURST) as usize;
        if count < active.len() {
            victims::rank(world, set, &mut active, self.features);
        }
        for pod in active.into_iter().take(count) {
            plan.delete(pod).event_naming(set, "SuccessfulDelete", "Deleted pod: ").failure_event(
                set,
                FAILED_DELETE,
                "Error deleting: ",
            );
        }
    }

    fn report(&self, plan: &mut Plan, object: &Object<T>, census: &Census, failure: Option<Condition>) {
        let set: &ReplicaSet = object.view.borrow();
        let mut conditions = set.status.conditions.clone();
        match failure {
            Some(failure) => conditions.set(failure),
            None => conditions.remove(REPLICA_FAILURE),
        }
        let status = Status {
            replicas: census.active,
            fully_labeled_replicas: census.fully_labeled,
            ready_replicas: census.ready,
            available_replicas: census.available,
            terminating_replicas: self.features.terminating_replicas.then_some(census.terminating),
            observed_generation: object.meta.generation,
            conditions,
        };
        if status == set.status {
            return;
        }
        let size = set.size();
        let is_mid_rollout =
            size > 0 && annotations::number(&object.meta, DESIRED_REPLICAS).is_some_and(|all| all != size);
        let is_final = census.active == size && census.available == size && !is_mid_rollout;
        plan.report(object, &set.status, &status)
            .mergeable(!is_final && status.conditions == set.status.conditions);
    }
}
