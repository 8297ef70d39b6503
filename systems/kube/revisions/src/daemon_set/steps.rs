//! Which pods a DaemonSet makes and deletes next.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Plan, Scope};

use super::fit::Fit;
use super::fleet::{Fleet, Post};
use crate::backoff::FailedPods;

#[derive(Default)]
pub struct Steps<'c> {
    pub create_on: Vec<&'c str>,
    pub delete: Vec<&'c Object<Pod>>,
}

impl Steps<'_> {
    pub fn is_empty(&self) -> bool {
        self.create_on.is_empty() && self.delete.is_empty()
    }
}

/// What stands on one node during a rollout.
enum Stage<'c> {
    Empty,
    Old(&'c Object<Pod>),
    New(&'c Object<Pod>),
    Both { old: &'c Object<Pod>, new: &'c Object<Pod> },
    Crowded,
}

impl<'c> Fleet<'c> {
    /// Puts a pod where one is lacking, and removes those that are misplaced, finished or too many.
    pub fn populate(&self, plan: &mut Plan, failed: &mut FailedPods) -> Steps<'c> {
        let mut steps = Steps::default();
        for post in &self.posts {
            match post.fit {
                Fit::Wanted | Fit::Tolerated => self.tend(plan, failed, post, &mut steps),
                Fit::Unwanted => steps.delete.extend(post.standing()),
                // The pod collector sees to those that were bound.
                Fit::NodeGone => {
                    for pod in post.standing().filter(|pod| pod.node_name.is_empty()) {
                        plan.confirm::<Node>(Scope::object("", post.node));
                        steps.delete.push(pod);
                    }
                }
            }
        }
        steps
    }

    fn tend(&self, plan: &mut Plan, failed: &mut FailedPods, post: &Post<'c>, steps: &mut Steps<'c>) {
        let (finished, running): (Vec<_>, Vec<_>) = post.standing().partition(|pod| pod.has_finished());
        if let Some(pod) = finished.first()
            && failed.is_due(plan, post.node, &pod.meta)
        {
            let found = format!("daemon pod {}/{} on node {}", pod.meta.namespace, pod.meta.name, post.node);
            if pod.has_failed() {
                plan.warn(self.set, "FailedDaemonPod", format!("Found failed {found}, will try to kill it"));
            } else {
                plan.event(
                    self.set,
                    "SucceededDaemonPod",
                    format!("Found succeeded {found}, will try to delete it"),
                );
            }
            steps.delete.push(pod);
        }
        let surges = self.set.spec.update_strategy.surges();
        let is_vacant = post.pods.is_empty() || (surges && running.is_empty() && finished.is_empty());
        if is_vacant && post.fit == Fit::Wanted {
            steps.create_on.push(post.node);
        }
        if !surges {
            return steps.delete.extend(running.into_iter().skip(1));
        }
        let (new, old): (Vec<_>, Vec<_>) = running.into_iter().partition(|pod| self.is_updated(pod));
        steps.delete.extend(new.iter().skip(1).chain(old.iter().skip(1)));
        if let (Some(new), Some(old)) = (new.first(), old.first())
            && (!old.is_ready() || self.is_available(new))
        {
            steps.delete.push(old);
        }
    }

    pub fn roll(&self) -> Steps<'c> {
        let (strategy, nodes) = (&self.set.spec.update_strategy, self.wanted().count());
        match strategy.max_surge(nodes) {
            _ if !strategy.rolls() => Steps::default(),
            0 => self.replace(strategy.max_unavailable(nodes).max(nodes.min(1))),
            max_surge => self.surge(max_surge, nodes),
        }
    }

    fn stage(&self, post: &Post<'c>) -> Stage<'c> {
        let mut pods = post.standing().map(|pod| (self.is_updated(pod), pod));
        match (pods.next(), pods.next(), pods.next()) {
            (None, ..) => Stage::Empty,
            (Some((true, new)), None, _) => Stage::New(new),
            (Some((false, old)), None, _) => Stage::Old(old),
            (Some((true, new)), Some((false, old)), None) | (Some((false, old)), Some((true, new)), None) => {
                Stage::Both { old, new }
            }
            _ => Stage::Crowded,
        }
    }

    /// Deletes old pods first. One that is down already costs nothing more.
    fn replace(&self, max_unavailable: usize) -> Steps<'c> {
        let (mut steps, mut serving, mut unavailable) = (Steps::default(), Vec::new(), 0);
        for post in &self.posts {
            match self.stage(post) {
                Stage::New(new) if self.is_available(new) => {}
                Stage::Old(old) if self.is_available(old) => serving.push(old),
                Stage::Old(old) => {
                    steps.delete.push(old);
                    unavailable += 1;
                }
                _ => unavailable += 1,
            }
        }
        steps.delete.extend(serving.into_iter().take(max_unavailable.saturating_sub(unavailable)));
        steps
    }

    /// Starts new pods beside the old. [`Self::populate`] deletes each old one when it is relieved.
    fn surge(&self, max_surge: usize, nodes: usize) -> Steps<'c> {
        let (mut steps, mut due, mut leftover) = (Steps::default(), Vec::new(), Vec::new());
        let (mut surging, mut available) = (0, 0_usize);
        for post in &self.posts {
            match self.stage(post) {
                Stage::Empty => {}
                Stage::Crowded => surging += 1,
                Stage::New(new) => available += usize::from(self.is_available(new)),
                Stage::Both { old, new } => {
                    available += usize::from(self.is_available(old));
                    surging += usize::from(!self.is_available(new));
                }
                Stage::Old(old) => {
                    available += usize::from(self.is_available(old));
                    match (post.fit == Fit::Wanted, self.is_available(old)) {
                        (true, true) => due.push(post.node),
                        (true, false) => steps.create_on.push(post.node),
                        (false, true) => leftover.push(old),
                        (false, false) => steps.delete.push(old),
                    }
                }
            }
        }
        steps.delete.extend(leftover.into_iter().take(available.saturating_sub(nodes)));
        steps.create_on.extend(due.into_iter().take(max_surge.saturating_sub(surging)));
        steps
    }
}
