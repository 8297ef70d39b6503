//! Takes the tracking finalizer off pods that no Job will count.

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{
    Controller, Identity, Index, Key, Object, Plan, Scope, Source, Stored, Trigger, View, World,
};

use super::tracking::{is_tracked, release};
use super::view::Job;

pub struct Orphans {
    pub honours_managed_by: bool,
}

const TRACKED_BY_JOB: Index<Pod> = Index::new("tracking job", |pod, emit| {
    if let Some(job) = pod.meta.controller().filter(|owner| owner.is(Job::KIND) && is_tracked(pod)) {
        emit(&job.name);
    }
});

/// A Job's pods share its key. A pod that some other kind controls is none of our business.
fn key_of(pod: &Object<Pod>) -> Option<Key> {
    match pod.meta.controller() {
        _ if !is_tracked(pod) => None,
        None => Some(pod.key()),
        Some(owner) => owner.is(Job::KIND).then(|| Key::of::<Job>(&pod.meta.namespace, &owner.name)),
    }
}

impl Controller for Orphans {
    fn identity(&self) -> Identity {
        Identity::new("job-controller").queue("job_orphan_pod")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::mapped(key_of)]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Job>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if key.kind == Pod::KIND {
            if let Some(pod) = world.at::<Pod>(key).filter(|pod| key_of(pod).as_ref() == Some(key)) {
                // A Job may be adopting it.
                release(plan, pod).if_unchanged();
            }
            return;
        }
        let job = world.at::<Job>(key);
        let mut rests_on_absence = false;
        for pod in world.find(&TRACKED_BY_JOB, &key.namespace, &key.name) {
            let owner = job.filter(|job| pod.meta.is_controlled_by(&job.meta));
            let is_ours = |job: &Job| !self.honours_managed_by || job.spec.outside_manager().is_none();
            if owner.is_none_or(|job| job.is_finished() && is_ours(job)) {
                rests_on_absence |= owner.is_none();
                release(plan, pod);
            }
        }
        if rests_on_absence {
            plan.confirm::<Job>(Scope::object(&key.namespace, &key.name));
        }
    }
}
