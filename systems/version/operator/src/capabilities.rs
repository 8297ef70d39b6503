//! Which optional components are on. None ever goes off again.

use std::collections::BTreeSet;

use evenkeel_definitions::DEFINITIONS;
use evenkeel_model::{Condition, Key, Time, Topic, View, World};
use evenkeel_version_api::capabilities::{GATED, built_in, is_in_baseline};
use evenkeel_version_api::{Capabilities, ClusterVersion, Status};
use evenkeel_version_payload::{Payload, Selection};
use serde_json::Value;

use crate::Settings;

type Names = BTreeSet<String>;

/// The names that ClusterVersion's definition allows, if it limits them. A release brings its own
/// definition, which is how we learn of capabilities that are newer than we are.
#[derive(Clone, Default)]
pub struct Vocabulary {
    read_from: Option<Topic>,
    names: Option<Names>,
}

impl Vocabulary {
    pub fn refresh(&mut self, world: &World) {
        const NAMES: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/capabilities/\
                             properties/knownCapabilities/items/enum";
        let key = Key::new(DEFINITIONS, "", &ClusterVersion::KIND.to_string());
        let version =
            world.metadata(&key).ok().flatten().map(|it| Topic::of((&it.meta().uid, it.meta().generation)));
        if version != self.read_from
            && let Ok(Some(definition)) = world.document::<Value>(&key)
        {
            let names =
                definition.pointer(NAMES).and_then(|names| serde_json::from_value(names.clone()).ok());
            *self = Self { read_from: version, names };
        }
    }
}

pub struct Standing {
    known: Names,
    asked: Names,
    pub enabled: Names,
}

impl Standing {
    pub fn new(
        cluster: &ClusterVersion,
        settings: &Settings,
        vocabulary: &Vocabulary,
        payload: Option<&Payload>,
        selection: &Selection,
        claimed: &Names,
    ) -> Self {
        let (spec, recorded) =
            (&cluster.spec.capabilities, &cluster.status.capabilities.enabled_capabilities);
        let known = vocabulary.names.clone().unwrap_or_else(|| {
            let named = payload.iter().flat_map(|it| &it.manifests).flat_map(|it| it.capabilities());
            let is_shut = |name: &str| {
                GATED.iter().any(|(it, gates)| {
                    *it == name && !gates.iter().any(|it| selection.feature_gates.contains(*it))
                })
            };
            let open = built_in().chain(named.map(String::as_str)).filter(|name| !is_shut(name));
            open.map(str::to_owned).chain(recorded.iter().cloned()).collect()
        });
        let is_asked = |name: &&String| {
            is_in_baseline(&spec.baseline_capability_set, name) == Some(true)
                || spec.additional_enabled_capabilities.contains(name)
        };
        let asked: Names = known.iter().filter(is_asked).cloned().collect();
        let enabled =
            asked.iter().chain(recorded).chain(&settings.always_enabled).chain(claimed).cloned().collect();
        Self { known, asked, enabled }
    }

    pub fn report(&self, status: &mut Status, now: Time) {
        let enabled: Vec<_> = self.enabled.intersection(&self.known).cloned().collect();
        let implicit: Vec<_> =
            enabled.iter().filter(|name| !self.asked.contains(*name)).map(String::as_str).collect();
        let (reason, message) = match implicit.is_empty() {
            true => ("AsExpected", "Capabilities match configured spec".to_owned()),
            false => (
                "CapabilitiesImplicitlyEnabled",
                format!("These stay enabled, though the spec lacks them: {}", implicit.join(", ")),
            ),
        };
        status.conditions.set(Condition::new(
            "ImplicitlyEnabledCapabilities",
            !implicit.is_empty(),
            reason,
            message,
            now,
        ));
        status.capabilities = Capabilities {
            enabled_capabilities: enabled,
            known_capabilities: self.known.iter().cloned().collect(),
        };
    }
}
