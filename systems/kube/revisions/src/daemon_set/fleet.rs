//! A DaemonSet's pods by node, and the status that they add up to.

use std::collections::BTreeMap;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan, Time, World};

use super::fit::{Fit, Needs};
use super::view::{DaemonSet, Status};
use crate::history::REVISION_LABEL;

pub const GENERATION_LABEL: &str = "pod-template-generation";
const GENERATION_ANNOTATION: &str = "deprecated.daemonset.template.generation";

pub struct Fleet<'c> {
    pub set: &'c Object<DaemonSet>,
    pub hash: &'c str,
    /// Counted up by the server with each change of the template.
    pub template_generation: Option<&'c str>,
    /// The nodes that should have a pod or do have one, by name.
    pub posts: Vec<Post<'c>>,
    now: Time,
}

pub struct Post<'c> {
    pub node: &'c str,
    pub fit: Fit,
    /// Those that are bound come first, then the oldest.
    pub pods: Vec<&'c Object<Pod>>,
}

impl<'c> Post<'c> {
    pub fn standing(&self) -> impl Iterator<Item = &'c Object<Pod>> {
        self.pods.iter().copied().filter(|pod| !pod.meta.is_deleting())
    }
}

/// The node that a pod is bound to, or pinned to by its affinity.
fn node_of(pod: &Pod) -> Option<&str> {
    if !pod.node_name.is_empty() {
        return Some(&pod.node_name);
    }
    let mut fields = pod.spec.required_node_affinity()?.terms.iter().flat_map(|term| &term.match_fields);
    match fields.find(|field| field.key == "metadata.name" && field.operator == "In")?.values.as_slice() {
        [node] => Some(node),
        _ => None,
    }
}

impl<'c> Fleet<'c> {
    pub fn new(
        world: &World<'c>,
        set: &'c Object<DaemonSet>,
        needs: &Needs,
        hash: &'c str,
        pods: &[&'c Object<Pod>],
    ) -> Self {
        let mut by_node: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for &pod in pods.iter().filter(|pod| !(pod.has_finished() && pod.meta.is_deleting())) {
            if let Some(node) = node_of(pod) {
                by_node.entry(node).or_default().push(pod);
            }
        }
        for pods in by_node.values_mut() {
            pods.sort_by_key(|pod| (pod.node_name.is_empty(), pod.meta.created));
        }
        let mut posts = Vec::new();
        for node in world.list_all::<Node>() {
            let (fit, pods) = (needs.fit(node), by_node.remove(node.meta.name.as_str()).unwrap_or_default());
            if fit == Fit::Wanted || !pods.is_empty() {
                posts.push(Post { node: &node.meta.name, fit, pods });
            }
        }
        posts.extend(by_node.into_iter().map(|(node, pods)| Post { node, fit: Fit::NodeGone, pods }));
        let template_generation = set.meta.annotations.get(GENERATION_ANNOTATION);
        Self { set, hash, template_generation, posts, now: world.now() }
    }

    pub fn wanted(&self) -> impl Iterator<Item = &Post<'c>> {
        self.posts.iter().filter(|post| post.fit == Fit::Wanted)
    }

    pub fn is_updated(&self, pod: &Object<Pod>) -> bool {
        let labels = &pod.meta.labels;
        labels.get(REVISION_LABEL) == Some(self.hash)
            || labels.get(GENERATION_LABEL).is_some_and(|it| Some(it) == self.template_generation)
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        pod.available_at(self.set.spec.min_ready_seconds).is_some_and(|at| at <= self.now)
    }

    pub fn report(&self, plan: &mut Plan) {
        let set = self.set;
        let serving: Vec<_> = self.wanted().filter_map(|post| post.pods.first().copied()).collect();
        let desired = self.wanted().count();
        let available = serving.iter().filter(|pod| self.is_available(pod)).count();
        let misplaced = self.posts.iter().filter(|post| matches!(post.fit, Fit::Tolerated | Fit::Unwanted));
        let status = Status {
            observed_generation: set.meta.generation,
            desired_number_scheduled: desired,
            current_number_scheduled: serving.len(),
            updated_number_scheduled: serving.iter().filter(|pod| self.is_updated(pod)).count(),
            number_misscheduled: misplaced.count(),
            number_ready: serving.iter().filter(|pod| pod.is_ready()).count(),
            number_available: available,
            number_unavailable: desired - available,
            collision_count: set.status.collision_count,
        };
        let pods = self.posts.iter().flat_map(|post| &post.pods);
        let ripening = pods.filter_map(|pod| pod.available_at(set.spec.min_ready_seconds));
        if let Some(next) = ripening.filter(|at| *at > self.now).min() {
            plan.wake_at(next);
        }
        plan.report(set, &set.status, &status).mergeable(available < desired);
    }
}
