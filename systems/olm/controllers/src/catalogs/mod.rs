//! CatalogSources: each is loaded, and says on its own status how that went.

mod load;
mod pod;

use evenkeel_model::{Condition, Key, Object, Plan, World};
use evenkeel_olm_api::marks::IMAGE_TEMPLATE;
use evenkeel_olm_api::{CatalogSource, CatalogStatus, ConnectionState, READY, Reference, RegistryService};
pub use load::{Loaded, State, access, load, parse_duration, visible, visible_namespaces};
use serde_json::json;

use crate::Settings;
use crate::kinds::{CONFIG_MAP, kubernetes_version};
use crate::works::{INSTALLER, Works};

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(source) = world.at::<CatalogSource>(key).filter(|it| !it.meta.is_deleting()) else { return };
    let mut status = source.status.clone();
    if let Some(image) = follow_template(world, source, &mut status).filter(|it| *it != source.spec.image) {
        plan.update(source, json!({"spec": {"image": image}}));
        return;
    }
    let loaded = load(settings, world, source);
    let mut works = Works::new(world, INSTALLER, world.memory());
    if loaded.server.is_some() || loaded.snapshot().is_some() {
        pod::keep(&mut works, source, loaded.server.as_ref());
    }
    let trouble = works.trouble.take();
    let ledger = works.finish(plan);
    plan.remember(ledger);

    let poll = source.spec.update_strategy.registry_poll.as_ref();
    let (state, reason, message) = match (&loaded.state, trouble, loaded.stale) {
        // After a restart, what was known stands until there is news.
        (State::Loading, ..) if !status.state().is_empty() => return,
        (State::Loading, ..) => ("CONNECTING", "", String::new()),
        (State::Failed(reason, _), Some((object, why)), _) => {
            ("TRANSIENT_FAILURE", *reason, format!("{object}: {why}"))
        }
        (State::Failed(reason, why), ..) => ("TRANSIENT_FAILURE", *reason, why.clone()),
        (_, _, Some(why)) => {
            (READY, "RegistryServerError", format!("the last good catalog is in use: {why}"))
        }
        _ if poll.is_some_and(|it| parse_duration(&it.interval).is_none()) => (
            READY,
            "InvalidIntervalError",
            "registryPoll.interval is not a duration, so 15m is used".to_owned(),
        ),
        _ => (READY, "", String::new()),
    };
    (status.reason, status.message) = (reason.to_owned(), message);
    let address = loaded.server.as_ref().map_or(&source.spec.address, |it| &it.address).clone();
    if status.state() != state {
        let last_observed_state = state.to_owned();
        status.connection_state =
            Some(ConnectionState { address, last_observed_state, last_connect: Some(world.stamp()) });
    }
    if let Some(server) = loaded.server {
        status.registry_service = Some(RegistryService {
            protocol: "grpc".to_owned(),
            service_name: server.service,
            service_namespace: key.namespace.clone(),
            port: pod::PORT.to_string(),
        });
    }
    if !source.spec.config_map.is_empty() {
        let found =
            world.lifecycle(&Key::new(CONFIG_MAP, &key.namespace, &source.spec.config_map)).ok().flatten();
        let bare = |it| Reference { api_version: String::new(), kind: String::new(), ..Reference::to(it) };
        status.config_map_reference = found.map(bare);
    }
    plan.report(source, &source.status, &status).mergeable(state == "CONNECTING");
}

/// The image that the source's template gives for this version of Kubernetes.
fn follow_template(
    world: &World,
    source: &Object<CatalogSource>,
    status: &mut CatalogStatus,
) -> Option<String> {
    const CONDITIONS: [&str; 2] = ["TemplatesHaveResolved", "ResolvedImage"];
    let Some(template) = source.meta.annotations.get(IMAGE_TEMPLATE) else {
        CONDITIONS.iter().for_each(|kind| status.conditions.remove(kind));
        return None;
    };
    let version = kubernetes_version(world)?.0;
    let parts = [("major", version.major), ("minor", version.minor), ("patch", version.patch)];
    let fill = |text: String, (part, number): (&str, u64)| {
        text.replace(&format!("{{kube_{part}_version}}"), &number.to_string())
    };
    let image = parts.into_iter().fold(template.to_owned(), fill);
    let (is_whole, reason, verdict) = match image.contains('{') {
        true => (false, "UnableToResolve", format!("{image} has a variable that is not known")),
        false => (true, "AllTemplatesResolved", "every variable has a value".to_owned()),
    };
    for (kind, message) in CONDITIONS.into_iter().zip([verdict, image.clone()]) {
        status.conditions.set(Condition::new(kind, is_whole, reason, message, world.now()));
    }
    is_whole.then_some(image)
}
