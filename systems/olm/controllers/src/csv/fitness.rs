//! Whether a CSV is sound, fits its OperatorGroup, and is the only provider of its APIs.

use std::collections::HashSet;

use evenkeel_model::{Index, Object, World};
use evenkeel_olm_api::{Csv, CsvSpec, OperatorGroup, Phase, Webhook};

use super::{Context, deployments};
use crate::groups::{Group, listed_apis};
use crate::kinds::items;
use crate::tenant::Tenant;

pub const GROUP_CONFLICT: &str = "InterOperatorGroupOwnerConflict";
pub const STATIC_APIS: &str = "CannotModifyStaticOperatorGroupProvidedAPIs";
pub const OWNER_CONFLICT: &str = "OwnerConflict";
const UNSUPPORTED: &str = "UnsupportedOperatorGroup";
const NO_TARGETS: &str = "NoTargetNamespaces";
const INVALID_MODES: &str = "InvalidInstallModes";
const INVALID_STRATEGY: &str = "InvalidInstallStrategy";
const INVALID_WEBHOOK: &str = "InvalidWebhookDescription";

/// A reason and a message.
pub type Objection = (&'static str, String);

const BY_OWNED_API: Index<Csv> =
    Index::new("api", |csv, emit| csv.spec.owned().for_each(|it| emit(&it.api().to_string())));
const BY_STATIC_API: Index<OperatorGroup> = Index::new("api", |group, emit| {
    listed_apis(group).filter(|_| group.spec.static_provided_apis).for_each(emit);
});

/// Whether its group has not turned it away, so that it has a claim to its APIs.
pub fn is_member(csv: &Object<Csv>) -> bool {
    let refusals = [
        "NoOperatorGroup",
        "TooManyOperatorGroups",
        UNSUPPORTED,
        NO_TARGETS,
        INVALID_MODES,
        INVALID_STRATEGY,
        INVALID_WEBHOOK,
        OWNER_CONFLICT,
        GROUP_CONFLICT,
        STATIC_APIS,
    ];
    !(csv.meta.is_deleting()
        || csv.status.now.phase == Phase::Failed && refusals.contains(&&*csv.status.now.reason))
}

pub fn check(context: &Context) -> Result<(), Objection> {
    let spec = &context.csv.spec;
    check_modes(spec, context.group)?;
    check_strategy(spec).map_err(|why| (INVALID_STRATEGY, why))?;
    let mut names = HashSet::new();
    for webhook in &spec.webhooks {
        let twice = (!names.insert(&webhook.generate_name)).then_some("is declared twice");
        if let Some(fault) = twice.or_else(|| webhook_fault(spec, webhook)) {
            return Err((INVALID_WEBHOOK, format!("webhook {} {fault}", webhook.generate_name)));
        }
    }
    spec.owned().try_for_each(|it| check_claim(context, &it.api().to_string()))
}

/// The APIs that a CSV owns and has no better rival for. Its group's annotation records them.
pub fn granted_apis<'c>(
    world: &World<'c>,
    csv: &'c Object<Csv>,
    tenant: &Tenant<'c>,
    group: &Group<'c>,
) -> Vec<String> {
    let (context, owned) = (Context { world, csv, tenant, group }, csv.spec.owned());
    let apis: Vec<_> = owned.map(|it| it.api().to_string()).collect();
    let is_granted = is_member(csv) && apis.iter().all(|api| check_claim(&context, api).is_ok());
    if is_granted { apis } else { Vec::new() }
}

fn check_modes(spec: &CsvSpec, group: &Group) -> Result<(), Objection> {
    let mut seen = HashSet::new();
    if let Some(twice) = spec.install_modes.iter().find(|it| !seen.insert(&it.kind)) {
        return Err((INVALID_MODES, format!("the install mode {} is listed twice", twice.kind)));
    }
    let (name, own) = (&group.object.meta.name, &group.object.meta.namespace);
    let needed: &[&str] = match &group.targets[..] {
        [] => return Err((NO_TARGETS, format!("OperatorGroup {name} selects no namespace"))),
        _ if group.is_global() => &["AllNamespaces"],
        [only] if only == own => &["OwnNamespace"],
        [_] => &["SingleNamespace"],
        many if many.contains(own) => &["MultiNamespace", "OwnNamespace"],
        _ => &["MultiNamespace"],
    };
    let Some(lacking) = needed.iter().find(|mode| !spec.supports(mode)) else { return Ok(()) };
    let offered: Vec<_> = spec.install_modes.iter().filter(|it| it.supported).map(|it| &*it.kind).collect();
    let offered = if offered.is_empty() { "none".to_owned() } else { offered.join(", ") };
    Err((
        UNSUPPORTED,
        format!("OperatorGroup {name} needs the install mode {lacking}, and the operator supports {offered}"),
    ))
}

fn check_strategy(spec: &CsvSpec) -> Result<(), String> {
    if spec.install.strategy != "deployment" {
        return Err(format!("the install strategy must be deployment, and is {:?}", spec.install.strategy));
    }
    let mut names = HashSet::new();
    for deployment in &spec.install.spec.deployments {
        let (name, template) = (&deployment.name, &deployment.spec["template"]);
        let containers = items(&template["spec"]["containers"]);
        if name.is_empty() || !names.insert(name) {
            return Err("each deployment needs a name of its own".to_owned());
        } else if containers.is_empty() || containers.iter().any(|it| !it.is_object()) {
            return Err(format!("deployment {name} needs a list of containers"));
        }
    }
    let serving = spec.api_services.owned.iter().map(|it| &it.deployment_name);
    match serving.chain(spec.webhooks.iter().map(|it| &it.deployment_name)).find(|it| !names.contains(it)) {
        Some(stranger) => {
            Err(format!("a webhook or API service names the deployment {stranger:?}, which the CSV lacks"))
        }
        None => Ok(()),
    }
}

fn webhook_fault(spec: &CsvSpec, webhook: &Webhook) -> Option<&'static str> {
    match webhook.kind.as_str() {
        "ValidatingAdmissionWebhook" | "MutatingAdmissionWebhook" => {}
        "ConversionWebhook" => {
            let is_owned = |name: &String| spec.crds.owned.iter().any(|it| it.name == *name);
            if webhook.conversion_crds.is_empty() || !webhook.conversion_crds.iter().all(is_owned) {
                return Some("must name CRDs that the CSV owns");
            } else if spec.install_modes.iter().any(|it| it.supported != (it.kind == "AllNamespaces")) {
                return Some("converts CRDs, which needs AllNamespaces as the only install mode");
            }
        }
        _ => return Some("is of no known type"),
    }
    webhook.rules.iter().find_map(|rule| {
        let has = |field: &str, name: &str| items(&rule[field]).iter().any(|it| it == name);
        let covers_webhooks = items(&rule["resources"])
            .iter()
            .filter_map(|it| it.as_str())
            .any(|it| it.starts_with('*') || it.to_lowercase().contains("webhookconfiguration"));
        if has("apiGroups", "*") {
            Some("may not cover all API groups")
        } else if has("apiGroups", evenkeel_olm_api::GROUP) {
            Some("may not cover operators.coreos.com")
        } else {
            (has("apiGroups", "admissionregistration.k8s.io") && covers_webhooks)
                .then_some("may not cover webhook configurations")
        }
    })
}

/// Of two providers for the same namespaces, the one whose group has recorded the API wins,
/// then the one that runs, and then the older.
fn check_claim(context: &Context, api: &str) -> Result<(), Objection> {
    let Context { world, csv, tenant, group, .. } = *context;
    let own = &*csv.meta.namespace;
    if group.object.spec.static_provided_apis && listed_apis(group.object).all(|it| it != api) {
        return Err((
            STATIC_APIS,
            format!("OperatorGroup {} has fixed APIs, and {api} is not among them", group.object.meta.name),
        ));
    }
    let overlaps = |home: &String, targets: &[String]| {
        let is_ours = |it: &String| it.is_empty() || it == own || group.targets.contains(it);
        group.is_global() || targets.iter().chain([home]).any(is_ours)
    };
    for other in world.find(&BY_STATIC_API, "", api).into_iter().filter(|it| it.meta.namespace != own) {
        if overlaps(&other.meta.namespace, &other.status.namespaces) {
            let name = format!("{}/{}", other.meta.namespace, other.meta.name);
            return Err((
                GROUP_CONFLICT,
                format!("OperatorGroup {name} provides {api} in some of the same namespaces"),
            ));
        }
    }
    for rival in world.find(&BY_OWNED_API, "", api).into_iter().filter(|it| it.meta.uid != csv.meta.uid) {
        let (home, name) = (&rival.meta.namespace, &rival.meta.name);
        // The rival's annotations say the same, but its tenant may be able to edit those.
        let Ok(theirs) = Group::of(world, home) else { continue };
        let competes =
            if home == own { !tenant.are_kin(csv, rival) } else { overlaps(home, &theirs.targets) };
        if competes && precedes(world, api, (rival, &theirs), (csv, group)) {
            return Err(match home == own {
                true => (OWNER_CONFLICT, format!("{name} already provides {api} in this namespace")),
                false => {
                    (GROUP_CONFLICT, format!("{home}/{name} provides {api} in some of the same namespaces"))
                }
            });
        }
    }
    Ok(())
}

type Claimant<'a, 'c> = (&'a Object<Csv>, &'a Group<'c>);

fn precedes(world: &World, api: &str, rival: Claimant, own: Claimant) -> bool {
    let rank = |(csv, group): Claimant| {
        let is_new = listed_apis(group.object).all(|it| it != api);
        (is_new, deployments::of(world, csv).is_empty(), csv.meta.created, csv.meta.uid.clone())
    };
    // One that lost before stays behind, or the two would take turns.
    let stage = &own.0.status.now;
    let has_lost = stage.phase == Phase::Failed && [OWNER_CONFLICT, GROUP_CONFLICT].contains(&&*stage.reason);
    is_member(rival.0) && (has_lost || rank(rival) < rank(own))
}
