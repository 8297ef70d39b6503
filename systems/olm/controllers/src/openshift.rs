//! The ClusterOperators, which tell OpenShift whether the installed operators allow its next minor.

use evenkeel_model::{Condition, Conditions, Key, Object, Plan, Trigger, World};
use evenkeel_olm_api::Csv;
use evenkeel_olm_api::marks::PROPERTIES;
use evenkeel_olm_catalog::Version;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Settings;
use crate::kinds::{CLUSTER_OPERATOR, CLUSTER_VERSION};

pub fn triggers(settings: &Settings) -> Vec<Trigger> {
    settings.status_names.iter().map(|name| Trigger::Always(Key::new(CLUSTER_OPERATOR, "", name))).collect()
}

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let (Ok(live), Ok(document)) = (world.versioned(key), world.document::<Value>(key)) else { return };
    let Some((live, document)) = live.zip(document) else {
        return world
            .catalog()
            .served(key.kind)
            .into_iter()
            .for_each(|_| _ = plan.create_at(key, json!({"spec": {}})));
    };
    let cluster =
        world.document::<Value>(&Key::new(CLUSTER_VERSION, "", "version")).ok().flatten().unwrap_or_default();
    let given = Some(&*settings.release_version).filter(|it| !it.is_empty());
    let release = given.or(cluster["status"]["desired"]["version"].as_str()).unwrap_or_default();
    let blockers: Vec<_> = match release.parse::<Version>() {
        Ok(current) if settings.status_names.first() == Some(&key.name) => {
            world.list_all::<Csv>().into_iter().filter_map(|csv| objection(csv, &current)).collect()
        }
        _ => Vec::new(),
    };
    let old = &document["status"];
    let mut conditions: Conditions = serde_json::from_value(old["conditions"].clone()).unwrap_or_default();
    let reason = if blockers.is_empty() { "" } else { "IncompatibleOperatorsInstalled" };
    for (kind, holds) in [("Available", true), ("Progressing", false), ("Degraded", false)] {
        if conditions.get(kind).is_none_or(|it| it.is_true() != holds) {
            conditions.set(Condition::new(kind, holds, "AsExpected", "", world.now()));
        }
    }
    conditions.set(Condition::new(
        "Upgradeable",
        blockers.is_empty(),
        reason,
        blockers.join("; "),
        world.now(),
    ));
    let mut new = json!({"conditions": conditions});
    if !release.is_empty()
        && !crate::kinds::items(&old["versions"]).contains(&json!({"name": "operator", "version": release}))
    {
        new["versions"] = json!([{"name": "operator", "version": release}]);
    }
    if new["conditions"] != old["conditions"] || !new["versions"].is_null() {
        plan.merge_patch(live, json!({"status": new})).status();
    }
}

/// A property as it was written, since the number 4.20 would be read as 4.2.
#[derive(Deserialize)]
struct Spelt<'a> {
    r#type: String,
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Deserialize)]
struct Listed<'a> {
    #[serde(borrow)]
    properties: Vec<Spelt<'a>>,
}

/// Why an operator keeps the cluster from its next minor version.
fn objection(csv: &Object<Csv>, current: &Version) -> Option<String> {
    let annotation = |name| csv.meta.annotations.get(name).unwrap_or_default();
    let declared = serde_json::from_str::<Vec<Spelt>>(annotation("olm.properties"));
    let listed = serde_json::from_str::<Listed>(annotation(PROPERTIES)).map(|it| it.properties);
    let mut properties = declared.into_iter().chain(listed).flatten();
    let limit = properties.find(|it| it.r#type == "olm.maxOpenShiftVersion")?.value.get().trim_matches('"');
    let name = format!("{}/{}", csv.meta.namespace, csv.meta.name);
    match limit.parse::<Version>() {
        Ok(Version(most)) => ((most.major, most.minor) <= (current.0.major, current.0.minor))
            .then(|| format!("{name} supports OpenShift up to {}.{}", most.major, most.minor)),
        Err(why) => Some(format!("{name} has an olm.maxOpenShiftVersion that cannot be read: {why}")),
    }
}
