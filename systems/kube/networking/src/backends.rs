//! The pods behind a Service, as both Endpoints and EndpointSlices describe them.

use std::net::IpAddr;

use evenkeel_kube_api::IntOrString;
use evenkeel_kube_api::namespace::Namespace;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::service::{Service, ServicePort};
use evenkeel_model::{Meta, Object, StringMap, World};

use crate::api::{HEADLESS, Port, Target, address_type};

pub fn selects_pods(service: &Object<Service>) -> bool {
    !service.spec.selector.is_empty() && service.spec.kind != "ExternalName"
}

/// Those that match and have not finished.
pub fn pods_of<'c>(world: &World<'c>, service: &Object<Service>) -> Vec<&'c Object<Pod>> {
    let mut pods = world.select::<Pod>(&service.meta.namespace, &service.spec.selector.clone().into());
    pods.retain(|pod| !pod.has_finished());
    pods
}

pub fn is_headless(service: &Service) -> bool {
    matches!(service.spec.cluster_ip.as_str(), "" | "None")
}

/// The labels that a Service hands down.
pub fn labels_of(service: &Object<Service>) -> StringMap {
    let labels = &service.meta.labels;
    if is_headless(service) { labels.with(HEADLESS, "") } else { labels.without(HEADLESS) }
}

/// `IPv4`, `IPv6` or both, the primary first.
pub fn address_types(service: &Service) -> Vec<&str> {
    match (service.spec.ip_families.as_slice(), parse_ip(&service.spec.cluster_ip)) {
        ([], Some(ip)) => vec![address_type(ip)],
        ([], None) => vec!["IPv4", "IPv6"],
        (families, _) => families.iter().map(String::as_str).collect(),
    }
}

/// Old objects may spell an IPv4 address with leading zeros, or mapped into IPv6.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    let with_zeros = || {
        let octets: Vec<u8> = text.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
        <[u8; 4]>::try_from(octets).ok().map(IpAddr::from)
    };
    text.parse().ok().or_else(with_zeros).map(|ip: IpAddr| ip.to_canonical())
}

pub fn address_of(pod: &Pod, wanted_type: &str) -> Option<String> {
    let mut addresses = pod.status.pod_ips.iter().filter_map(|each| parse_ip(&each.ip));
    addresses.find(|ip| address_type(*ip) == wanted_type).map(|ip| ip.to_string())
}

pub fn target_port(port: &ServicePort, pod: &Pod) -> Option<i32> {
    match &port.target_port {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => {
            let mut declared = pod.spec.lasting_containers().flat_map(|container| &container.ports);
            declared
                .find(|each| each.name == *name && each.protocol == port.protocol)
                .map(|each| each.container_port)
        }
    }
}

/// The Service's ports that the pod has.
pub fn ports_of(service: &Service, pod: &Pod) -> Vec<Port> {
    let resolve = |port: &ServicePort| {
        Some(Port {
            port: target_port(port, pod)?,
            name: port.name.clone(),
            protocol: port.protocol.clone(),
            app_protocol: port.app_protocol.clone(),
        })
    };
    service.spec.ports.iter().filter_map(resolve).collect()
}

pub fn hostname_of(service: &Object<Service>, pod: &Pod) -> Option<String> {
    (!pod.spec.hostname.is_empty() && pod.spec.subdomain == service.meta.name)
        .then(|| pod.spec.hostname.clone())
}

pub fn target_of(pod: &Meta) -> Target {
    let (namespace, name, uid) = (pod.namespace.clone(), pod.name.clone(), pod.uid.clone());
    Target { kind: "Pod".to_owned(), namespace, name, uid, ..Target::default() }
}

/// The server would refuse to create anything there.
pub fn is_terminating(world: &World, namespace: &str) -> bool {
    world.get::<Namespace>("", namespace).is_some_and(|namespace| namespace.meta.is_deleting())
}
