//! No rollout passes its surge or unavailability bounds.

use serde_json::Value;

use super::world::{Transition, World};
use super::{Verdict, require};
use crate::object::Object;

fn pods_in(bound: &Value, replicas: usize, round: fn(f64) -> f64) -> usize {
    let percent = bound.as_str().and_then(|text| text.strip_suffix('%')?.parse::<f64>().ok());
    percent.map_or(bound.as_f64().unwrap_or(0.0), |percent| round(percent * replicas as f64 / 100.0)) as usize
}

fn most_pods(deployment: &Object) -> usize {
    let spec = &deployment.spec;
    spec.replicas + pods_in(&spec.strategy.rolling_update.max_surge, spec.replicas, f64::ceil)
}

fn fewest_ready(deployment: &Object) -> usize {
    let spec = &deployment.spec;
    let unavailable = pods_in(&spec.strategy.rolling_update.max_unavailable, spec.replicas, f64::floor);
    let could_not_move = unavailable == 0 && most_pods(deployment) == spec.replicas;
    spec.replicas.saturating_sub(if could_not_move { 1 } else { unavailable })
}

/// Kubernetes bounds what the ReplicaSets ask for. That each makes no more is the twins' invariant.
pub fn check_surge(world: &World, change: &Transition) -> Verdict {
    let set = &change.object;
    let grew = set.spec.replicas > change.before.as_ref().map_or(0, |before| before.spec.replicas);
    let Some(deployment) = world.owner(set, "Deployment").filter(|_| grew) else { return Ok(()) };
    if deployment.is_deleting() || world.is_being_emptied(set) {
        return Ok(());
    }
    let asked: usize = world.dependents(deployment).map(|set| set.spec.replicas).sum();
    let most = world.life_of(deployment).specs_in_force().map(most_pods).max().unwrap_or(0);
    require(asked <= most, || format!("{} asks for {asked} pods, and may have {most}", deployment.id()))
}

/// Holds from a Deployment's first full availability for as long as nobody scales it: proportional
/// scaling may take ready pods away.
pub fn check_availability(world: &World, change: &Transition) -> Verdict {
    let pod = &change.object;
    let takes_ready_pod =
        change.begins_deletion() && change.before.as_ref().is_some_and(|pod| pod.is_ready_pod());
    if !takes_ready_pod || change.doomed_by_user || world.is_being_emptied(pod) {
        return Ok(());
    }
    let deployment = world.owner(pod, "ReplicaSet").and_then(|set| world.owner(set, "Deployment"));
    let Some(deployment) = deployment.filter(|deployment| !deployment.is_deleting()) else { return Ok(()) };
    let life = world.life_of(deployment);
    let was_scaled = life.versions().any(|version| version.spec.replicas != deployment.spec.replicas);
    if was_scaled || life.first(Object::reports_all_available).is_none() {
        return Ok(());
    }
    let pods = world.dependents(deployment).flat_map(|set| world.dependents(set));
    let (ready, fewest) = (pods.filter(|pod| pod.is_ready_pod()).count(), fewest_ready(deployment));
    require(ready >= fewest, || {
        format!(
            "deleting {} leaves {} with {ready} ready pods of the {fewest} it needs",
            pod.id(),
            deployment.id()
        )
    })
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::{Value, json, merged};

    use crate::checker::script::*;

    const WEB: &str = "Deployment/web";

    fn replicas(count: usize) -> Value {
        json!({"spec": {"replicas": count}})
    }

    /// Two ready pods, and a new ReplicaSet that has used the surge of one.
    fn rolling() -> Script {
        let ready_pod = || merged(owned_by("ReplicaSet/old"), becomes("Ready"));
        let template = json!({"spec": {"containers": [{"image": "new"}]}});
        let bounds = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
        Script::default()
            .put(WEB, json!({"spec": {"replicas": 2, "strategy": {"rollingUpdate": bounds}}}))
            .put("ReplicaSet/old", merged(owned_by(WEB), replicas(2)))
            .put("Pod/a", ready_pod())
            .put("Pod/b", ready_pod())
            .put(WEB, json!({"status": {"replicas": 2, "availableReplicas": 2}}))
            .put(
                "ReplicaSet/new",
                merged(owned_by(WEB), json!({"spec": {"replicas": 1, "template": template}})),
            )
            .put("Pod/c", owned_by("ReplicaSet/new"))
    }

    #[test]
    fn a_set_may_grow_only_within_the_surge() {
        rolling().put("ReplicaSet/new", replicas(2)).violates("asks for 4 pods, and may have 3");
        rolling().put("ReplicaSet/old", replicas(1)).put("ReplicaSet/new", replicas(2)).passes();
    }

    #[test]
    fn a_ready_pod_may_go_only_once_it_is_replaced() {
        rolling().remove("Pod/a").violates("with 1 ready pods of the 2");
        rolling().put("Pod/c", becomes("Ready")).remove("Pod/a").passes();
    }
}
