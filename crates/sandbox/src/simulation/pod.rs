//! The kubelet's part in a pod's life: admitting it, reporting on it, and finishing its deletion.
//!
//! A pod that behaves as usual costs one status patch and one delete.

use std::net::Ipv4Addr;

use evenkeel_model::{Controller, Identity, Index, Key, Object, Plan, Time, Trigger, World};

use super::behavior::{Behavior, Mode};
use super::container::{KILLED_CODE, Runtime, TERMINATED_CODE};
use super::node::{Health, Node};
use super::pod_view::{Container, ContainerStatus, Pod, PodStatus, Port, Waiting};
use super::{ANNOTATION, POD_DEFAULT_ANNOTATION};

/// Pod addresses come from 10.128.0.0/9, with last bytes from 1 to 254.
const POD_NETWORK: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
const POD_ADDRESSES: u64 = 254 << 15;

const BY_ADDRESS: Index<Pod> = Index::new("address", |pod, emit| {
    if !pod.status.pod_ip.is_empty() {
        emit(&pod.status.pod_ip);
    }
});
const HOST_PORT_USERS: Index<Pod> = Index::new("node-with-host-ports", |pod, emit| {
    if !pod.has_ended() && pod.host_ports().next().is_some() {
        emit(&pod.spec.node_name);
    }
});

pub(super) struct Pods;

impl Controller for Pods {
    fn identity(&self) -> Identity {
        super::identity("simulated-pods").component("kubelet")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<Pod>(|pod| !pod.spec.node_name.is_empty())]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(pod) = world.at::<Pod>(key) else { return };
        let Some(node) = world.get::<Node>("", &pod.spec.node_name) else { return };
        let Some(health) = Health::of(node) else { return };
        let annotation =
            pod.meta.annotations.get(ANNOTATION).or(node.meta.annotations.get(POD_DEFAULT_ANNOTATION));
        let behavior = Behavior::parse(annotation.unwrap_or_default());
        match (health, pod.meta.deleted) {
            (Health::Unreachable, _) => {}
            (_, Some(deadline)) => finish(world, pod, deadline, behavior.unwrap_or_default(), plan),
            (Health::Ready, None) if !pod.has_ended() => {
                let status = next_status(world, pod, node, behavior, plan);
                store(pod, &status, plan);
            }
            _ => {}
        }
    }
}

fn store(pod: &Object<Pod>, status: &PodStatus, plan: &mut Plan) {
    if let Some(patch) = status.patch_from(&pod.status, pod.meta.generation) {
        plan.patch(pod, patch).status();
    }
}

fn finish(world: &World, pod: &Object<Pod>, deadline: Time, behavior: Behavior, plan: &mut Plan) {
    let grace_seconds = pod.meta.deletion_grace_period_seconds.unwrap_or(0).max(0);
    if !pod.has_ended() {
        let stopped = deadline.plus_seconds(behavior.stop_seconds.min(grace_seconds) - grace_seconds);
        if world.now() < stopped {
            return plan.wake_at(stopped);
        }
        // Only a pod that outlasts its deletion shows how it ended, as Jobs need it to.
        if !pod.meta.finalizers.is_empty() {
            let code = if behavior.stop_seconds < grace_seconds { TERMINATED_CODE } else { KILLED_CODE };
            store(pod, &killed(pod, code, world.stamp()), plan);
        }
    }
    if grace_seconds > 0 {
        plan.delete(pod).grace_seconds(0);
    }
}

/// The pod's status, with an entry for each of its containers.
fn current_status(pod: &Pod, now: Time) -> PodStatus {
    let entries = |containers: &[Container], known| {
        containers.iter().map(|container| ContainerStatus::of(container, known)).collect()
    };
    PodStatus {
        start_time: pod.status.start_time.or(Some(now)),
        container_statuses: entries(&pod.spec.containers, &pod.status.container_statuses),
        init_container_statuses: entries(&pod.spec.init_containers, &pod.status.init_container_statuses),
        ..pod.status.clone()
    }
}

fn killed(pod: &Pod, exit_code: i32, now: Time) -> PodStatus {
    let mut status = current_status(pod, now);
    for container in status.container_statuses.iter_mut().chain(&mut status.init_container_statuses) {
        container.kill(exit_code, now);
    }
    status.summarize(&pod.spec, now);
    status
}

fn next_status(
    world: &World,
    pod: &Object<Pod>,
    node: &Object<Node>,
    behavior: Result<Behavior, String>,
    plan: &mut Plan,
) -> PodStatus {
    let now = world.stamp();
    let start_time = pod.status.start_time.unwrap_or(now);
    let mut fail = |status: PodStatus, reason: &'static str, message: &str| {
        plan.warn(pod, reason, message);
        PodStatus { phase: "Failed".into(), reason: reason.into(), message: message.into(), ..status }
    };
    if let Some((reason, message)) = rejection(world, pod, behavior.as_ref().ok()) {
        return fail(PodStatus { start_time: Some(start_time), ..pod.status.clone() }, reason, message);
    }
    if let Some(deadline) = pod.spec.active_deadline_seconds.map(|seconds| start_time.plus_seconds(seconds)) {
        if now >= deadline {
            let message = "Pod was active on the node longer than the specified deadline";
            return fail(killed(pod, TERMINATED_CODE, now), "DeadlineExceeded", message);
        }
        plan.wake_at(deadline);
    }

    let obstacle = obstacle(pod, &behavior, start_time, now, plan);
    let mut status = current_status(pod, now);
    status.host_ip = node.address().to_owned();
    if status.pod_ip.is_empty() && obstacle.is_none() {
        status.pod_ip = if pod.spec.host_network { status.host_ip.clone() } else { free_address(world, pod) };
    }
    let runtime = Runtime { pod, behavior: behavior.unwrap_or(Behavior::of(Mode::Run)), obstacle, now };
    run_containers(&runtime, &mut status, plan);
    status.summarize(&pod.spec, now);
    status
}

fn run_containers(runtime: &Runtime, status: &mut PodStatus, plan: &mut Plan) {
    let spec = &runtime.pod.spec;
    let init_containers = spec.init_containers.iter().zip(&mut status.init_container_statuses);
    let mut initialized = true;
    for (container, entry) in init_containers {
        if initialized {
            runtime.advance_init(container, entry, plan);
            initialized = entry.has_started();
        } else {
            entry.wait("PodInitializing", String::new());
        }
    }
    for (container, entry) in spec.containers.iter().zip(&mut status.container_statuses) {
        if initialized {
            runtime.advance(container, entry, plan);
        } else {
            entry.wait("PodInitializing", String::new());
        }
    }
    if status.container_statuses.iter().all(|entry| entry.state.terminated.is_some()) {
        status.init_container_statuses.iter_mut().for_each(|sidecar| sidecar.end(0, runtime.now));
    }
}

/// Why no container can be created yet.
fn obstacle(
    pod: &Object<Pod>,
    behavior: &Result<Behavior, String>,
    start_time: Time,
    now: Time,
    plan: &mut Plan,
) -> Option<Waiting> {
    let creating = || Waiting { reason: "ContainerCreating".into(), message: String::new() };
    match behavior {
        Err(complaint) => {
            let message = format!("annotation {ANNOTATION}: {complaint}");
            plan.warn(pod, "InvalidSimulation", &message);
            Some(Waiting { reason: "CreateContainerConfigError".into(), message })
        }
        Ok(behavior) if behavior.mode == Mode::Hang => Some(creating()),
        Ok(behavior) => {
            let created = start_time.plus_seconds(behavior.start_seconds);
            (now < created).then(|| {
                plan.wake_at(created);
                creating()
            })
        }
    }
}

/// The reason and message with which the node turns a new pod away.
fn rejection(
    world: &World,
    pod: &Object<Pod>,
    behavior: Option<&Behavior>,
) -> Option<(&'static str, &'static str)> {
    if pod.status.start_time.is_some() {
        None
    } else if behavior.is_some_and(|behavior| behavior.mode == Mode::Reject) {
        Some(("OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu (simulated)"))
    } else {
        let message = "Pod was rejected: Predicate NodePorts failed: node(s) didn't have free ports for the \
                       requested pod ports";
        host_port_is_taken(world, pod).then_some(("NodePorts", message))
    }
}

fn host_port_is_taken(world: &World, pod: &Object<Pod>) -> bool {
    if pod.host_ports().next().is_none() {
        return false;
    }
    let rank = |pod: &Object<Pod>| (pod.status.start_time.is_none(), pod.meta.version());
    let everywhere = |port: &Port| matches!(port.host_ip.as_str(), "" | "0.0.0.0");
    let clash = |a: &Port, b: &Port| {
        (a.host_port, &a.protocol) == (b.host_port, &b.protocol)
            && (everywhere(a) || everywhere(b) || a.host_ip == b.host_ip)
    };
    let neighbours = world.find(&HOST_PORT_USERS, "", &pod.spec.node_name);
    let mut taken =
        neighbours.iter().filter(|other| rank(other) < rank(pod)).flat_map(|other| other.host_ports());
    taken.any(|theirs| pod.host_ports().any(|ours| clash(ours, theirs)))
}

/// No two objects share a resource version, so pods that start together draw different addresses
/// without reading each other. The index guards against the numbers wrapping round.
fn free_address(world: &World, pod: &Object<Pod>) -> String {
    let address = |offset: u64| {
        let number = (pod.meta.version() % POD_ADDRESSES + offset) % POD_ADDRESSES;
        let host = ((number / 254) << 8) + number % 254 + 1;
        Ipv4Addr::from_bits(POD_NETWORK.to_bits() + host as u32).to_string()
    };
    (0..POD_ADDRESSES).map(address).find(|ip| world.find(&BY_ADDRESS, "", ip).is_empty()).unwrap_or_default()
}
