//! Hints that keep traffic near its source: by `trafficDistribution`, or balanced over zones.

use std::collections::BTreeMap;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{Object, Plan, World};

use super::zone_of;
use crate::api::{Endpoint, Hints};
use crate::packing::{Groups, Slice};

/// How far beyond its fair share of traffic an endpoint may be loaded.
const OVERLOAD: f64 = 1.2;
const DISABLED: &str = "TopologyAwareHintsDisabled";

/// Remembered while the hints are balanced over zones.
struct Balanced;

pub fn add(
    world: &World,
    service: &Object<Service>,
    knows_prefer_same: bool,
    stored: &[Slice],
    (address_type, groups): (&str, &mut Groups),
    plan: &mut Plan,
) {
    let ready = groups.values_mut().flatten().filter(|endpoint| endpoint.is_ready());
    let of_type = |text: &str| format!("{text}, addressType: {address_type}");
    if wants_balance(service) {
        let stored = stored.iter().filter(|slice| slice.address_type == address_type);
        let stored = stored.flat_map(|slice| &slice.endpoints).filter(|endpoint| endpoint.is_ready());
        match balance(world, &mut ready.collect::<Vec<_>>(), &stored.collect::<Vec<_>>()) {
            Ok(()) => {
                plan.remember(Balanced);
                plan.event(
                    service,
                    "TopologyAwareHintsEnabled",
                    of_type("Topology Aware Hints has been enabled"),
                );
            }
            Err(obstacle) => plan.warn(service, DISABLED, of_type(&obstacle)),
        }
        return;
    }
    if world.memory::<Balanced>().is_some() {
        plan.warn(service, DISABLED, of_type("Topology Aware Hints has been disabled"));
    }
    let by_node = match service.spec.traffic_distribution.as_deref() {
        Some("PreferClose") => false,
        Some("PreferSameZone") if knows_prefer_same => false,
        Some("PreferSameNode") if knows_prefer_same => true,
        _ => return,
    };
    for endpoint in ready {
        endpoint.hints =
            Hints::new(endpoint.zone.as_deref(), endpoint.node_name.as_deref().filter(|_| by_node));
    }
}

fn wants_balance(service: &Object<Service>) -> bool {
    let annotations = &service.meta.annotations;
    let old_spelling = annotations.get("service.kubernetes.io/topology-aware-hints");
    matches!(old_spelling.or(annotations.get("service.kubernetes.io/topology-mode")), Some("Auto" | "auto"))
}

/// How many endpoints should serve a zone.
struct Quota {
    fair: f64,
    least: usize,
}

/// Gives each zone endpoints in proportion to its CPUs, or says why that is not safe.
fn balance(world: &World, ready: &mut [&mut Endpoint], stored: &[&Endpoint]) -> Result<(), String> {
    let quotas = quotas(world, ready.len())?;
    let homes: Option<Vec<_>> = ready.iter().map(|endpoint| endpoint.zone.clone()).collect();
    let homes = homes.ok_or("One or more endpoints do not have a zone specified")?;
    let zones = stored_zones(ready, stored, &quotas).unwrap_or_else(|| lend(homes, &quotas));
    for (endpoint, zone) in ready.iter_mut().zip(zones) {
        endpoint.hints = Hints::new(Some(&zone), None);
    }
    Ok(())
}

fn quotas<'c>(world: &World<'c>, endpoints: usize) -> Result<BTreeMap<&'c str, Quota>, String> {
    let cpus = cpus_by_zone(world).filter(|zones| zones.len() > 1);
    let cpus = cpus
        .ok_or("Insufficient Node information: allocatable CPU or zone not specified on one or more nodes")?;
    let numbers = format!("({endpoints} endpoints, {} zones)", cpus.len());
    if endpoints < cpus.len() {
        return Err(format!("Insufficient number of endpoints {numbers}"));
    }
    let total: f64 = cpus.values().sum();
    let quota = |cpu: f64| {
        let share = cpu / total * endpoints as f64;
        let least = (share * (1.0 / OVERLOAD)).ceil();
        Quota { fair: share.max(least), least: least as usize }
    };
    let quotas: BTreeMap<_, _> = cpus.into_iter().map(|(zone, cpu)| (zone, quota(cpu))).collect();
    if least_total(&quotas) > endpoints {
        return Err(format!(
            "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold {numbers}"
        ));
    }
    Ok(quotas)
}

fn least_total(quotas: &BTreeMap<&str, Quota>) -> usize {
    quotas.values().map(|quota| quota.least).sum()
}

/// Of the ready workers. `None` if one of them lacks a zone or CPUs.
fn cpus_by_zone<'c>(world: &World<'c>) -> Option<BTreeMap<&'c str, f64>> {
    const CONTROL_PLANE: [&str; 2] =
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
    let mut zones = BTreeMap::new();
    for node in world.list_all::<Node>() {
        if node.is_ready() && !CONTROL_PLANE.iter().any(|role| node.meta.labels.contains(role)) {
            let millis =
                node.status.allocatable.get("cpu").map(|cpu| cpu.millis()).filter(|millis| *millis > 0)?;
            *zones.entry(zone_of(node)?).or_default() += millis as f64;
        }
    }
    Some(zones)
}

/// The zones that the endpoints serve now, if they are the same endpoints and no zone has too many.
fn stored_zones(
    ready: &[&mut Endpoint],
    stored: &[&Endpoint],
    quotas: &BTreeMap<&str, Quota>,
) -> Option<Vec<String>> {
    let hints: BTreeMap<_, _> =
        stored.iter().map(|endpoint| (endpoint.identity(), &endpoint.hints)).collect();
    let zone = |endpoint: &&mut Endpoint| {
        Some(hints.get(&endpoint.identity())?.as_ref()?.for_zones.first()?.name.clone())
    };
    let zones: Vec<_> = ready.iter().map(zone).collect::<Option<_>>()?;
    let slack = ready.len().saturating_sub(least_total(quotas));
    let fits = stored.len() == ready.len()
        && zones.iter().all(|zone| quotas.contains_key(zone.as_str()))
        && quotas.iter().all(|(zone, quota)| count(&zones, zone) <= quota.least + slack);
    fits.then_some(zones)
}

/// Starts each endpoint in its own zone, and lends from the richest to the poorest while that helps.
fn lend(mut zones: Vec<String>, quotas: &BTreeMap<&str, Quota>) -> Vec<String> {
    let mut surplus: Vec<_> =
        quotas.iter().map(|(zone, quota)| (*zone, count(&zones, zone) as f64 - quota.fair)).collect();
    loop {
        surplus.sort_by(|a, b| a.1.total_cmp(&b.1));
        let [(poorest, lack), .., (richest, spare)] = surplus.as_mut_slice() else { return zones };
        let helps = spare.min(-*lack) >= 0.5 && spare.max(-*lack) >= 1.0;
        let Some(lent) = zones.iter_mut().find(|zone| helps && zone == richest) else { return zones };
        *lent = (*poorest).to_owned();
        *spare -= 1.0;
        *lack += 1.0;
    }
}

fn count(zones: &[String], zone: &str) -> usize {
    zones.iter().filter(|each| *each == zone).count()
}
