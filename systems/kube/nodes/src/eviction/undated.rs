//! Dates a taint without `timeAdded`, such as those of `kubectl taint`, for a new leader.

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::placement::Taint;
use evenkeel_kube_api::pod::PODS_BY_NODE;
use evenkeel_model::{Object, Query, Stored, Time, World};
use serde::Deserialize;
use serde_json::Value;

use super::tolerated_seconds;

#[derive(Deserialize)]
struct Document {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Writer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Writer {
    time: Time,
    fields_v1: Value,
}

/// The last write of whoever owns the node's taints, by the server's clock. The list is owned as a
/// whole, so no taint in it is younger. The node is read only if some pod's deadline depends on it.
pub fn added_by(world: &World, node: &Object<Node>, taint: &Taint) -> Option<Time> {
    let pods = world.find(&PODS_BY_NODE, "", &node.meta.name);
    pods.iter().find(|pod| tolerated_seconds(pod, taint) > Some(0))?;
    let answer = world.ask(Query::read(node.key().path()).as_of(&node.meta.resource_version))?;
    let writers = answer.json::<Document>().ok()?.metadata.managed_fields.into_iter();
    writers.filter(|it| it.fields_v1["f:spec"].get("f:taints").is_some()).map(|it| it.time).max()
}
