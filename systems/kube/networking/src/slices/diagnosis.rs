//! Explains a Service that has nowhere to send its traffic.

use std::collections::BTreeSet;

use evenkeel_kube_api::IntOrString;
use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::{Service, ServicePort};
use evenkeel_model::{Key, Object, Plan, Selector, Stored, World};

use crate::backends::{address_of, address_types, target_port};

const PODS_NAMED: usize = 3;

pub fn explain(
    world: &World,
    service: &Object<Service>,
    pods: &[&Object<Pod>],
    has_ready: bool,
    plan: &mut Plan,
) {
    let Some(first) = pods.first() else { return explain_selector(world, service, plan) };
    for port in
        service.spec.ports.iter().filter(|port| pods.iter().all(|pod| target_port(port, pod).is_none()))
    {
        explain_port(service, port, first, plan);
    }
    if !has_ready {
        pods.iter().take(PODS_NAMED).for_each(|pod| explain_pod(world, service, pod, pods.len(), plan));
    }
}

fn explain_selector(world: &World, service: &Object<Service>, plan: &mut Plan) {
    let (namespace, terms) = (&service.meta.namespace, &service.spec.selector);
    let selector = Selector::from(terms.clone());
    let near_miss = |pod: &Object<Pod>| {
        let mut wrong = terms.iter().filter(|(key, value)| pod.meta.labels.get(key) != Some(value));
        let name = &pod.meta.name;
        match (wrong.next().map(|(key, _)| (key, pod.meta.labels.get(key))), wrong.next()) {
            (None, _) => Some((0, format!("{name} has finished"))),
            (Some((key, Some(value))), None) => Some((1, format!("{name} has {key}={value}"))),
            (Some((key, None)), None) if terms.iter().count() > 1 => Some((2, format!("{name} lacks {key}"))),
            _ => None,
        }
    };
    let misses: BTreeSet<_> = world.list::<Pod>(namespace).into_iter().filter_map(near_miss).collect();
    let nearest: Vec<_> = misses.into_iter().take(PODS_NAMED).map(|(_, miss)| miss).collect();
    let nearest =
        if nearest.is_empty() { String::new() } else { format!(" (nearest: {})", nearest.join(", ")) };
    plan.blocked(
        "NoMatchingPods",
        service.key(),
        format!("no running pod matches its selector {selector}{nearest}"),
        format!("Start its pods, or correct the selector: kubectl get pods -n {namespace} --show-labels"),
    );
}

fn explain_port(service: &Object<Service>, port: &ServicePort, pod: &Object<Pod>, plan: &mut Plan) {
    let IntOrString::String(name) = &port.target_port else { return };
    let declared = pod.spec.lasting_containers().flat_map(|container| &container.ports);
    let declared =
        declared.filter(|each| !each.name.is_empty()).map(|each| format!("{}/{}", each.name, each.protocol));
    let declared = declared.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| "none".to_owned());
    plan.blocked(
        "NamedPortMissing",
        service.key(),
        format!(
            "its port {} targets {name}/{}, and no pod has a port of that name ({} names {declared})",
            port.port, port.protocol, pod.meta.name
        ),
        "Name the port in the pod template, or set the Service's targetPort to a number",
    );
}

fn explain_pod(world: &World, service: &Object<Service>, pod: &Object<Pod>, count: usize, plan: &mut Plan) {
    let (name, types) = (&pod.meta.name, address_types(service));
    if !pod.is_ready() || pod.meta.is_deleting() {
        plan.wait_for(pod.key(), format!("none of its {count} pods is ready"));
    } else if world.get::<Node>("", &pod.node_name).is_none() {
        plan.blocked(
            "NodeMissing",
            Key::of::<Node>("", &pod.node_name),
            format!("its pod {name} is on the node {}, which does not exist", pod.node_name),
            "Register the node again, or wait a minute for its pods to be collected",
        );
    } else if types.iter().all(|wanted| address_of(pod, wanted).is_none()) {
        plan.blocked(
            "NoAddressInFamily",
            service.key(),
            format!("its pod {name} has no {} address", types.join(" or ")),
            "Set the Service's ipFamilies to a family that the pod network provides",
        );
    }
}
