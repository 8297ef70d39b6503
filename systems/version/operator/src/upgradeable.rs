//! What stands in the way of the next minor version.

use evenkeel_model::{Condition, Time, World};
use evenkeel_version_api::{ClusterOperator, Reference, Spec, Status};
use semver::Version;

use crate::cluster::{CONFIG, MANAGED_CONFIG, config_map};

pub const OVERRIDES_SET: &str = "ClusterVersionOverridesSet";

pub fn report(world: &World, spec: &Spec, deleting: &[Reference], status: &mut Status, now: Time) {
    let mut reasons: Vec<(&str, String)> = Vec::new();
    if status.history.first().is_some_and(|entry| !entry.is_completed()) {
        reasons.push((
            "ClusterVersionUpdating",
            "An update is under way: see the Progressing condition.".to_owned(),
        ));
    }
    if spec.overrides.iter().any(|it| it.unmanaged) {
        reasons.push((
            OVERRIDES_SET,
            "Objects are unmanaged. Remove spec.overrides before a minor or major update.".to_owned(),
        ));
    }
    if !deleting.is_empty() {
        let names: Vec<_> = deleting.iter().map(Reference::to_string).collect();
        reasons.push((
            "ResourceDeletionInProgress",
            format!("These are still being deleted: {}.", names.join(", ")),
        ));
    }
    reasons.extend(shut_gates(world, &status.desired.version).into_iter().map(|it| ("AdminAckRequired", it)));
    for operator in world.list_all::<ClusterOperator>() {
        if let Some(veto) = operator.status.conditions.get("Upgradeable").filter(|it| it.status == "False") {
            let message = format!(
                "ClusterOperator {} forbids a minor or major update: {}",
                operator.meta.name, veto.message
            );
            reasons.push((
                if veto.reason.is_empty() { "ClusterOperatorNotUpgradeable" } else { &veto.reason },
                message,
            ));
        }
    }
    let (reason, message) = match &reasons[..] {
        [] => return status.conditions.remove("Upgradeable"),
        [(reason, message)] => (*reason, message.clone()),
        several => {
            let lines: String = several.iter().map(|(_, message)| format!("\n* {message}")).collect();
            ("MultipleReasons", format!("Several things forbid a minor or major update:{lines}"))
        }
    };
    status.conditions.set(Condition::new("Upgradeable", false, reason, message, now));
}

fn shut_gates(world: &World, version: &str) -> Vec<String> {
    let Ok(version) = Version::parse(version) else { return Vec::new() };
    let (gates, acks) =
        match (config_map(world, MANAGED_CONFIG, "admin-gates"), config_map(world, CONFIG, "admin-acks")) {
            (Ok(gates), Ok(acks)) => (gates, acks),
            (Err(why), _) | (_, Err(why)) => return vec![why],
        };
    let gates = gates["data"].as_object().into_iter().flatten();
    let shut = gates.filter_map(|(name, text)| {
        let minor = name.strip_prefix("ack-").and_then(|rest| rest.split_once('-')).map(|(minor, _)| minor);
        match minor.and_then(|minor| Version::parse(&format!("{minor}.0")).ok()) {
            None => {
                Some(format!("The gate {name} in {MANAGED_CONFIG}/admin-gates is not named ack-X.Y-WHAT."))
            }
            Some(gated) if (gated.major, gated.minor) != (version.major, version.minor) => None,
            Some(_) if acks["data"][name] == "true" => None,
            Some(_) => {
                let text = text.as_str().unwrap_or_default().trim();
                Some(format!("{text} To go on, set {name} to \"true\" in the ConfigMap {CONFIG}/admin-acks."))
            }
        }
    });
    shut.collect()
}
