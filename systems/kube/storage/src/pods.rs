//! What several controllers need to know of the pods that use volumes.

use evenkeel_kube_api::pod::{PODS_BY_CLAIM, Pod};
use evenkeel_model::{Object, Query, Stored, World};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Whether the pod's containers have ended for good, so that it needs its volumes no longer.
pub fn has_stopped(pod: &Object<Pod>) -> bool {
    let mut containers = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    pod.has_finished()
        || pod.meta.is_deleting()
            && containers.all(|it| it.state.terminated.is_some() || it.state.waiting.is_some())
}

/// The pods that name a claim and have not stopped.
pub fn users_of_claim<'c>(world: &World<'c>, namespace: &str, claim: &str) -> Vec<&'c Object<Pod>> {
    let mut pods = world.find(&PODS_BY_CLAIM, namespace, claim);
    pods.retain(|pod| !has_stopped(pod));
    pods
}

/// Fetches parts of a pod's spec that the view leaves out, and that cannot change.
pub fn fetch_spec<Spec: DeserializeOwned>(world: &World, pod: &Object<Pod>) -> Option<Result<Spec, String>> {
    #[derive(Deserialize)]
    struct Whole<Spec> {
        metadata: evenkeel_model::Meta,
        spec: Spec,
    }
    let answer = world.ask(Query::read(pod.key().path()).as_of(&pod.meta.uid))?;
    match answer.json::<Whole<Spec>>() {
        Ok(whole) => (whole.metadata.uid == pod.meta.uid).then_some(Ok(whole.spec)),
        Err(refusal) if refusal.is_not_found() => None,
        Err(refusal) => Some(Err(refusal.message)),
    }
}
