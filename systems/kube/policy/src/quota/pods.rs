//! What a pod uses, and which scopes it is in.

use evenkeel_kube_api::placement::PodAffinityTerm;
use evenkeel_kube_api::pod::{Container, Pod, Resources};
use evenkeel_kube_api::quantity::Quantity;
use evenkeel_model::{Object, Requirement, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Request,
    Limit,
}

impl Bound {
    fn of(self, resources: &Resources, resource: &str) -> Option<Quantity> {
        match self {
            Self::Request => resources.requests.get(resource).copied(),
            Self::Limit => resources.limits.get(resource).copied(),
        }
    }
}

/// When a pod that is being deleted stops counting, so that a lost node does not hold quota.
pub fn written_off_at(pod: &Object<Pod>) -> Option<Time> {
    Some(pod.meta.deleted?.plus_seconds(pod.meta.deletion_grace_period_seconds?))
}

pub fn usage(pod: &Pod, bound: Bound, resource: &str) -> Quantity {
    let has_pod_level = matches!(resource, "cpu" | "memory") || resource.starts_with("hugepages-");
    let pod_level = pod.spec.resources.as_ref().filter(|_| has_pod_level);
    let own = pod_level.and_then(|it| bound.of(it, resource)).unwrap_or_else(|| peak(pod, bound, resource));
    // No limit is still no limit with the runtime's overhead on top.
    let overhead = pod.spec.overhead.get(resource).filter(|_| bound == Bound::Request || !own.is_zero());
    own + overhead.copied().unwrap_or_default()
}

/// The most that the containers hold at once: an init container runs beside the sidecars before it.
fn peak(pod: &Pod, bound: Bound, resource: &str) -> Quantity {
    let (mut lasting, mut starting) = (Quantity::default(), Quantity::default());
    for container in &pod.spec.init_containers {
        if container.is_sidecar() {
            lasting += held(pod, container, bound, resource);
        } else {
            starting = starting.max(bound.of(&container.resources, resource).unwrap_or_default() + lasting);
        }
    }
    for container in &pod.spec.containers {
        lasting += held(pod, container, bound, resource);
    }
    if starting > lasting { starting } else { lasting }
}

/// During a resize a container holds the larger of its old and new sizes, unless the node has
/// refused the new one for good.
fn held(pod: &Pod, container: &Container, bound: Bound, resource: &str) -> Quantity {
    let wanted = bound.of(&container.resources, resource);
    let mut statuses = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    let actual = statuses.find(|it| it.name == container.name).and_then(|it| it.resources.as_deref());
    let is_refused = || pod.condition("PodResizePending").is_some_and(|it| it.reason == "Infeasible");
    match actual {
        Some(actual) if is_refused() => bound.of(actual, resource),
        Some(actual) => bound.of(actual, resource).max(wanted),
        None => wanted,
    }
    .unwrap_or_default()
}

pub fn is_in_scope(pod: &Pod, scope: &Requirement) -> bool {
    let has_deadline = pod.spec.active_deadline_seconds.is_some_and(|seconds| seconds >= 0);
    let is_best_effort = pod.status.qos_class == "BestEffort";
    match scope.key.as_str() {
        "Terminating" => has_deadline,
        "NotTerminating" => !has_deadline,
        "BestEffort" => is_best_effort,
        "NotBestEffort" => !is_best_effort,
        "PriorityClass" => scope.accepts(Some(&*pod.spec.priority_class_name).filter(|it| !it.is_empty())),
        "CrossNamespacePodAffinity" => {
            affinity_terms(pod).any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        }
        _ => false,
    }
}

fn affinity_terms(pod: &Pod) -> impl Iterator<Item = &PodAffinityTerm> {
    let rules = pod.spec.affinity.iter().flat_map(|it| it.pod_affinity.iter().chain(&it.pod_anti_affinity));
    rules.flat_map(|it| it.required.iter().chain(it.preferred.iter().map(|it| &it.pod_affinity_term)))
}
