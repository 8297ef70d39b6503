//! The ClusterRoles that let a namespace's admins, editors and viewers use an operator's APIs.

use evenkeel_managed::Desired;
use evenkeel_model::{Key, Plan, Stored, View, World};
use evenkeel_olm_api::marks::MANAGED;
use evenkeel_olm_api::{ApiDescription, Csv, Phase};
use evenkeel_olm_catalog::Api;
use serde_json::{Value, json};

use crate::groups::Group;
use crate::kinds::{API_SERVICE, CRD};
use crate::rbac::{self, ClusterRole};
use crate::tenant::proof_of;
use crate::works::{RUNNER, Works};
use crate::{Settings, names};

pub const LEVELS: [(&str, &[&str]); 3] = [
    ("admin", &["*"]),
    ("edit", &["create", "update", "patch", "delete"]),
    ("view", &["get", "list", "watch"]),
];

pub fn aggregation_label(api: &Api, level: &str) -> String {
    format!("olm.opgroup.permissions/aggregate-to-{}-{level}", names::api_hash(api))
}

pub fn plan(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(csv) = world.at::<Csv>(key).filter(|it| it.status.now.phase == Phase::Succeeded) else { return };
    let Ok(group) = Group::of(world, &key.namespace) else { return };
    let (mut works, proof) = (Works::new(world, RUNNER, world.memory()), proof_of(csv));
    let defined = csv.spec.crds.owned.iter().map(|it| (it, Key::new(CRD, "", &it.name)));
    // A dot in the plural would name some other group's resource.
    let served = csv.spec.api_services.owned.iter().filter(|it| it.plural_and_group().1 == it.group);
    let served = served.map(|it| (it, Key::new(API_SERVICE, "", &it.api_service_name())));
    let mut seen = std::collections::HashSet::new();
    for (api, owner) in defined.chain(served).filter(|(api, _)| seen.insert((&api.name, &api.version))) {
        if let Some(owner) = world.metadata(&owner).ok().flatten().filter(|it| !it.meta().is_deleting()) {
            // A CSV can say that it owns any API, and these roles give it to every namespace's admins.
            let is_proven = names::belongs_to(owner.meta(), csv)
                || proof.as_ref().is_some_and(|it| owner.meta().labels.contains(it));
            works.act_as(group.user.as_deref().filter(|_| !is_proven));
            keep(&mut works, api, owner);
        }
    }
    if let Some((role, why)) = &works.trouble {
        plan.warn(csv, "InstallComponentFailed", format!("{role}: {why}"));
    }
    let ledger = works.finish(plan);
    plan.remember(ledger);
}

/// They belong to the API's CRD or APIService, and outlive the operator as that does.
pub fn keep(works: &mut Works, api: &ApiDescription, owner: &dyn Stored) {
    let mut role = |suffix: &str, level: &str, rule: Value| {
        let to_level = format!("{}/aggregate-to-{level}", rbac::GROUP);
        let labels = json!({to_level: "true", aggregation_label(&api.api(), level): "true", MANAGED: "true"});
        let body = json!({"metadata": {"labels": labels, "ownerReferences": [names::reference(owner)]}, "rules": [rule]});
        works.ensure(&Desired::new(
            ClusterRole::KIND,
            "",
            &format!("{}-{}-{suffix}", api.name, api.version),
            body,
        ));
    };
    let (plural, group) = api.plural_and_group();
    for (level, verbs) in LEVELS {
        role(level, level, json!({"apiGroups": [group], "resources": [plural], "verbs": verbs}));
    }
    if owner.kind() == CRD {
        let rule = json!({"apiGroups": [CRD.group], "resources": [CRD.plural], "resourceNames": [api.name], "verbs": ["get"]});
        role("crdview", "view", rule);
    }
}
