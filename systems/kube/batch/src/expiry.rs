//! Deletes finished Jobs whose `ttlSecondsAfterFinished` has passed.

use evenkeel_model::{Controller, Identity, Key, Object, Plan, Propagation, Time, Trigger, World};

use crate::job::Job;

pub struct Expiry;

fn expires_at(job: &Object<Job>) -> Option<Time> {
    let seconds = job.spec.ttl_seconds_after_finished.filter(|_| !job.meta.is_deleting())?;
    Some(job.ending()?.last_transition_time?.plus_seconds(seconds))
}

impl Controller for Expiry {
    fn identity(&self) -> Identity {
        Identity::new("ttl-after-finished-controller").queue("ttl_jobs_to_delete")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<Job>(|job| expires_at(job).is_some())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(job) = world.at::<Job>(key) else { return };
        match expires_at(job) {
            Some(time) if time > world.now() => plan.wake_at(time),
            // The time to live may have been raised a moment ago.
            Some(_) => _ = plan.delete(job).propagation(Propagation::Foreground).if_unchanged(),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_model::{Action, Scene};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_goes_once_it_has_been_finished_for_long_enough() {
        let mut scene = Scene::default();
        let key =
            scene.put::<Job>(json!({"metadata": {"name": "j"}, "spec": {"ttlSecondsAfterFinished": 30}}));
        assert_eq!(scene.plan(&Expiry, &key).wake, None);

        let failed = json!({"type": "Failed", "status": "True", "lastTransitionTime": scene.now});
        scene.change(&key, &json!({"status": {"conditions": [failed]}}));
        let plan = scene.plan(&Expiry, &key);
        assert!(plan.is_quiet());
        assert_eq!(plan.wake, Some(scene.now.plus_seconds(30)));

        scene.now = scene.now.plus_seconds(30);
        let plan = scene.plan(&Expiry, &key);
        let foreground = Action::Delete { propagation: Some(Propagation::Foreground), grace_seconds: None };
        assert_eq!((&plan.actions[0].action, plan.actions[0].pins_version), (&foreground, true));
    }
}
