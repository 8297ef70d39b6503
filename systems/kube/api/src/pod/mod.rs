//! Pods. There may be 150,000, so the view is small and siblings share their spec.

mod in_tree;
mod spec;
mod status;
mod writes;

use evenkeel_model::{DecodeError, Index, Kind, Object, Shared, Time, View};
pub use in_tree::*;
use prost::Message;
use serde::Deserialize;
pub use spec::*;
pub use status::*;
pub use writes::*;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    /// Empty until the pod is scheduled.
    pub node_name: String,
    /// The default time for a pod that no scheduler placed.
    pub scheduled: Time,
    pub spec: Shared<PodSpec>,
    pub status: PodStatus,
}

impl View for Pod {
    const KIND: Kind = Kind::namespaced("", "v1", "Pod", "pods");
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> =
        Some(|bytes| Ok(WirePod::decode(bytes)?.into()));
}

pub const PODS_BY_NODE: Index<Pod> = Index::new("node", |pod, emit| {
    if !pod.node_name.is_empty() {
        emit(&pod.node_name);
    }
});

pub const PODS_BY_CLAIM: Index<Pod> = Index::new("claim", |pod, emit| {
    pod.spec
        .volumes
        .iter()
        .filter_map(|volume| volume.claim_name(&pod.meta.name))
        .for_each(|name| emit(&name));
});

impl Pod {
    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn ready_since(&self) -> Option<Time> {
        self.condition("Ready").filter(|ready| ready.is_true()).map(|ready| ready.last_transition_time)
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since().is_some()
    }

    /// When the pod counts as available if it stays ready. The answer may lie in the future.
    pub fn available_at(&self, min_ready_seconds: i32) -> Option<Time> {
        match self.ready_since()? {
            // The node's clock may be ahead of ours, which must not delay a pod that has no wait.
            _ if min_ready_seconds == 0 => Some(Time::default()),
            since if since == Time::default() => None,
            since => Some(since.plus_seconds(min_ready_seconds.into())),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.status.phase == "Failed"
    }

    pub fn has_succeeded(&self) -> bool {
        self.status.phase == "Succeeded"
    }

    pub fn has_finished(&self) -> bool {
        self.has_failed() || self.has_succeeded()
    }
}

/// Neither finished nor being deleted.
pub fn is_active(pod: &Object<Pod>) -> bool {
    !pod.has_finished() && !pod.meta.is_deleting()
}

/// Being deleted, with containers that may still run.
pub fn is_terminating(pod: &Object<Pod>) -> bool {
    !pod.has_finished() && pod.meta.is_deleting()
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct WirePod {
    #[prost(message, required, tag = "2")]
    spec: PodSpec,
    #[prost(message, required, tag = "3")]
    status: PodStatus,
}

impl From<WirePod> for Pod {
    fn from(WirePod { mut spec, mut status }: WirePod) -> Self {
        let placed = status.conditions.iter().find(|it| it.kind == "PodScheduled" && it.is_true());
        let scheduled = placed.map(|placed| placed.last_transition_time).unwrap_or_default();
        const MILESTONES: [&str; 4] =
            ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady"];
        status
            .conditions
            .retain(|condition| !(condition.is_true() && MILESTONES.contains(&&*condition.kind)));
        for container in status.container_statuses.iter_mut().chain(&mut status.init_container_statuses) {
            let declared = spec.lasting_containers().find(|declared| declared.name == container.name);
            container
                .resources
                .take_if(|actual| declared.is_none_or(|declared| declared.resources == **actual));
        }
        // The token volume has a random name, which would keep siblings from sharing a spec.
        spec.volumes.retain(|volume| volume.source != VolumeSource::default());
        spec.volumes.shrink_to_fit();
        spec.containers.shrink_to_fit();
        spec.tolerations.shrink_to_fit();
        status.conditions.shrink_to_fit();
        status.container_statuses.shrink_to_fit();
        status.init_container_statuses.shrink_to_fit();
        status.pod_ips.shrink_to_fit();
        let node_name = std::mem::take(&mut spec.template_node_name);
        Self { node_name, scheduled, spec: Shared::new(spec), status }
    }
}
