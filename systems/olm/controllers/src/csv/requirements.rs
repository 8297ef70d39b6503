//! What a CSV needs of the cluster, and which of that is missing.

use evenkeel_model::{Key, Object, World};
use evenkeel_olm_api::{ApiDescription, Csv, Dependent, RequirementStatus, Rule};
use evenkeel_olm_catalog::{Api, Version};

use crate::kinds::{self, ACCOUNT, API_SERVICE, CRD};
use crate::rbac;

const MOST_NAMED: usize = 5;

fn entry(api: (&str, &str, &str), name: &str, fault: Option<(&str, String)>) -> RequirementStatus {
    let (status, message) = fault.unwrap_or(("Present", String::new()));
    let [group, version, kind, name, status] = [api.0, api.1, api.2, name, status].map(str::to_owned);
    RequirementStatus { group, version, kind, name, status, message, dependents: Vec::new() }
}

pub fn check(world: &World, csv: &Object<Csv>) -> Vec<RequirementStatus> {
    let (spec, mut all) = (&csv.spec, Vec::new());
    if !spec.min_kube_version.is_empty() {
        let fault = match (spec.min_kube_version.parse::<Version>(), kinds::kubernetes_version(world)) {
            (Err(why), _) => Some(format!("minKubeVersion {why}")),
            (_, None) => Some("the version of Kubernetes cannot be read".to_owned()),
            (Ok(least), Some(ours)) => {
                ours.compare(&least).is_lt().then(|| format!("Kubernetes {ours} is older than {least}"))
            }
        };
        let own = (evenkeel_olm_api::GROUP, "v1alpha1", "ClusterServiceVersion");
        all.push(entry(own, &csv.meta.name, fault.map(|why| ("PresentNotSatisfied", why))));
    }
    let unserved = |it: &ApiDescription| {
        let Api { group, version, kind } = it.api();
        (!kinds::serves(world, &group, &version, &kind))
            .then(|| format!("the API {} is not served", it.api()))
    };
    for api in spec.crds.owned.iter().chain(&spec.crds.required) {
        let mut served = world.catalog().resources().iter().map(|it| it.kind);
        let fault = match world.lifecycle(&Key::new(CRD, "", &api.name)) {
            Ok(None) => Some(("NotPresent", format!("the CRD {} does not exist", api.name))),
            _ if served
                .any(|it| (it.plural, it.group) == api.plural_and_group() && it.version == api.version) =>
            {
                None
            }
            _ => {
                Some(("PresentNotAvailable", format!("the CRD {} does not serve {}", api.name, api.version)))
            }
        };
        all.push(entry((CRD.group, CRD.version, CRD.name), &api.name, fault));
    }
    for api in &spec.api_services.required {
        let kind = (API_SERVICE.group, API_SERVICE.version, API_SERVICE.name);
        all.push(entry(kind, &api.api_service_name(), unserved(api).map(|why| ("NotPresent", why))));
    }
    for api in &spec.native_apis {
        let kind = (&*api.group, &*api.version, &*api.kind);
        all.push(entry(kind, &api.api_service_name(), unserved(api).map(|why| ("NotPresent", why))));
    }
    let strategy = &spec.install.spec;
    let accounts =
        strategy.permissions.iter().chain(&strategy.cluster_permissions).map(|it| &it.service_account_name);
    all.extend(
        accounts.collect::<std::collections::BTreeSet<_>>().into_iter().map(|it| account(world, csv, it)),
    );
    all
}

/// Only the rules that it lacks are listed.
fn account(world: &World, csv: &Object<Csv>, name: &str) -> RequirementStatus {
    let (key, kind) = (Key::new(ACCOUNT, &csv.meta.namespace, name), ("", "v1", ACCOUNT.name));
    if matches!(world.lifecycle(&key), Ok(None)) {
        return entry(kind, name, Some(("NotPresent", format!("ServiceAccount {name} does not exist"))));
    }
    let ((everywhere, at_home), strategy) =
        (rbac::rights(world, &key.namespace, name), &csv.spec.install.spec);
    let mut lacking = Vec::new();
    for (permissions, held, place) in [
        (&strategy.permissions, at_home, "in its namespace"),
        (&strategy.cluster_permissions, everywhere, "across the cluster"),
    ] {
        let rules = permissions.iter().filter(|it| it.service_account_name == name).flat_map(|it| &it.rules);
        let shortfalls = rules.filter_map(|rule: &Rule| rbac::shortfall(&held, rule));
        lacking.extend(shortfalls.map(|what| format!("ServiceAccount {name} may not {what} {place}")));
    }
    let dependent = |message: &String| Dependent {
        group: rbac::GROUP.to_owned(),
        version: "v1".to_owned(),
        kind: "PolicyRule".to_owned(),
        status: "NotSatisfied".to_owned(),
        message: message.clone(),
    };
    let fault = lacking.first().map(|first| ("PresentNotSatisfied", first.clone()));
    RequirementStatus { dependents: lacking.iter().map(dependent).collect(), ..entry(kind, name, fault) }
}

/// What is missing, in words.
pub fn missing(all: &[RequirementStatus]) -> Option<String> {
    let mut unmet: Vec<_> = all.iter().filter(|it| !it.is_met()).map(|it| it.message.clone()).collect();
    if unmet.len() > MOST_NAMED {
        let more = unmet.split_off(MOST_NAMED).len();
        unmet.push(format!("and {more} more"));
    }
    (!unmet.is_empty()).then(|| unmet.join("; "))
}
