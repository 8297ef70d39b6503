//! The size of a workload of any kind, through its `scale` subresource.

use evenkeel_model::{Key, Kind, Query, Refusal, Stored, World};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scale {
    pub spec: ScaleSpec,
    pub status: ScaleStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScaleSpec {
    pub replicas: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScaleStatus {
    pub replicas: i32,
    pub selector: String,
}

pub enum NoWorkload {
    UnknownKind,
    NotScalable(Kind),
    Missing(Key),
    Unavailable(String),
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Never a cluster-scoped object, which a namespace's users must not be able to reach.
pub fn workload<'c>(
    world: &World<'c>,
    namespace: &str,
    api_version: &str,
    kind: &str,
    name: &str,
) -> Result<&'c dyn Stored, NoWorkload> {
    let resource = world.catalog().find(group_of(api_version), kind).ok_or(NoWorkload::UnknownKind)?;
    if !resource.kind.namespaced || !resource.subresources.iter().any(|it| it == "scale") {
        return Err(NoWorkload::NotScalable(resource.kind));
    }
    let key = Key::new(resource.kind, namespace, name);
    let found = world.metadata(&key).map_err(|cause| NoWorkload::Unavailable(cause.0))?;
    found.ok_or(NoWorkload::Missing(key))
}

/// Changes whenever the workload's spec may have.
pub fn spec_epoch(workload: &dyn Stored) -> String {
    match workload.meta() {
        meta if meta.generation == 0 => format!("{} at {}", meta.uid, meta.resource_version),
        meta => format!("{} of {}", meta.uid, meta.generation),
    }
}

pub fn read(world: &World, workload: &dyn Stored, epoch: impl ToString) -> Result<Scale, Refusal> {
    ask(world, Query::read(format!("{}/scale", workload.key().path())).as_of(epoch))
}

/// An answer that is not there yet voids the plan, so it can pass for an error. The planner then
/// goes on to its other questions, and they are all asked at once.
pub fn ask<T: DeserializeOwned>(world: &World, query: Query) -> Result<T, Refusal> {
    world.ask(query).ok_or_else(|| Refusal::unanswered("no answer yet"))?.json()
}
