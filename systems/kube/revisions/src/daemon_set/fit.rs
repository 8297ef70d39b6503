//! Which nodes a DaemonSet's pods belong on.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::placement::Toleration;
use evenkeel_kube_api::pod::PodSpec;
use evenkeel_model::{Object, Selector};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    Wanted,
    /// A pod that is there may stay, but none is made.
    Tolerated,
    Unwanted,
    NodeGone,
}

pub struct Needs<'c> {
    spec: &'c PodSpec,
    project_selector: Selector,
    implied: Vec<Toleration>,
}

/// Daemons run on nodes that are in trouble, so every one tolerates these.
pub fn implied_tolerations(spec: &PodSpec) -> Vec<Toleration> {
    const ALWAYS: [(&str, &str); 6] = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let toleration = |(key, effect): (&str, &str)| Toleration {
        key: format!("node.kubernetes.io/{key}"),
        operator: "Exists".into(),
        effect: effect.into(),
        ..Toleration::default()
    };
    let on_host_network = spec.host_network.then_some(("network-unavailable", "NoSchedule"));
    ALWAYS.into_iter().chain(on_host_network).map(toleration).collect()
}

impl<'c> Needs<'c> {
    pub fn new(spec: &'c PodSpec, project_selector: Selector) -> Self {
        Self { spec, project_selector, implied: implied_tolerations(spec) }
    }

    pub fn fit(&self, node: &Object<Node>) -> Fit {
        let repels = |effect: &str| {
            let mut taints = node.spec.taints.iter().filter(|taint| taint.effect == effect);
            taints
                .any(|taint| !self.spec.tolerations.iter().chain(&self.implied).any(|it| it.tolerates(taint)))
        };
        let pinned = &self.spec.template_node_name;
        let is_selected =
            (pinned.is_empty() || *pinned == node.meta.name) && self.spec.selects_node(&node.meta);
        if !is_selected || repels("NoExecute") {
            Fit::Unwanted
        } else if repels("NoSchedule") {
            Fit::Tolerated
        } else if self.project_selector.matches(&node.meta.labels) {
            Fit::Wanted
        } else {
            Fit::Unwanted
        }
    }
}
