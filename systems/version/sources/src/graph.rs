//! The Cincinnati client: which updates a channel offers to a version.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{Pending, Probe, Refusal};
use evenkeel_version_api::{ConditionalUpdate, Release, Risk};
use evenkeel_web::{Get, Network};
use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use crate::Board;

const REFRESH: Duration = Duration::from_secs(240);
const MAX_BYTES: u64 = 64 << 20;

/// A refusal's reason is that of the RetrievedUpdates condition.
#[derive(Clone, Hash)]
pub struct GraphQuery {
    pub upstream: String,
    pub architecture: String,
    pub channel: String,
    pub cluster_id: String,
    pub version: Version,
    pub network: Network,
    pub board: Board,
}

/// The part of a graph that concerns one version. Updates are newest first.
#[derive(Debug, Default, PartialEq)]
pub struct Offer {
    /// `None` if the channel lacks the version.
    pub current: Option<Release>,
    pub updates: Vec<Release>,
    pub conditional: Vec<ConditionalUpdate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Graph {
    nodes: Vec<Node>,
    #[serde(default, deserialize_with = "evenkeel_model::or_default")]
    edges: Vec<(usize, usize)>,
    #[serde(default, deserialize_with = "evenkeel_model::or_default")]
    conditional_edges: Vec<RiskyEdges>,
}

#[derive(Deserialize)]
struct Node {
    version: String,
    payload: String,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct RiskyEdges {
    edges: Vec<Edge>,
    risks: Vec<Risk>,
}

#[derive(Deserialize)]
struct Edge {
    from: String,
    to: String,
}

impl Offer {
    pub fn read(json: &[u8], version: &Version) -> Result<Self, String> {
        let graph: Graph = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let release = |node: &Node| Release::described(&node.version, &node.payload, &node.metadata);
        let is_current =
            |node: &Node| Version::parse(&node.version).is_ok_and(|it| it.cmp_precedence(version).is_eq());
        let Some((from, current)) = graph.nodes.iter().enumerate().find(|(_, node)| is_current(node)) else {
            return Ok(Self::default());
        };
        let mut updates = Vec::new();
        for (_, to) in graph.edges.iter().filter(|edge| edge.0 == from) {
            updates.push(release(
                graph.nodes.get(*to).ok_or(format!("an edge leads to node {to}, which is missing"))?,
            ));
        }
        let by_version: HashMap<_, _> = graph.nodes.iter().map(|node| (&node.version, node)).collect();
        let mut conditional = Vec::<ConditionalUpdate>::new();
        for group in &graph.conditional_edges {
            for Edge { to, .. } in group.edges.iter().filter(|edge| edge.from == current.version) {
                let target = by_version
                    .get(to)
                    .ok_or(format!("a conditional edge leads to {to}, which is missing"))?;
                let at = conditional.iter().position(|it| it.release.version == *to).unwrap_or_else(|| {
                    conditional.push(ConditionalUpdate { release: release(target), ..Default::default() });
                    conditional.len() - 1
                });
                let risks = &mut conditional[at].risks;
                for risk in &group.risks {
                    if risks.iter().all(|known| known.name != risk.name) {
                        risks.push(risk.clone());
                    }
                }
            }
        }
        updates.retain(|update| conditional.iter().all(|it| it.release.image != update.image));
        // The definition allows only rules that we know, and a risk without one cannot be ruled out.
        for risk in conditional.iter_mut().flat_map(|update| &mut update.risks) {
            let has_query =
                |query: &Option<evenkeel_version_api::PromQl>| query.iter().any(|it| !it.promql.is_empty());
            risk.matching_rules
                .retain(|rule| rule.kind == "Always" || (rule.kind == "PromQL" && has_query(&rule.promql)));
        }
        conditional
            .retain(|it| !it.risks.is_empty() && it.risks.iter().all(|risk| !risk.matching_rules.is_empty()));
        updates.sort_by_cached_key(Self::newest_first);
        updates.dedup();
        conditional.sort_by_cached_key(|update| Self::newest_first(&update.release));
        Ok(Self { current: Some(release(current)), updates, conditional })
    }

    /// A key to sort by.
    pub fn newest_first(release: &Release) -> impl Ord + use<> {
        std::cmp::Reverse(Version::parse(&release.version).ok())
    }
}

impl Probe for GraphQuery {
    type Found = Offer;

    const TIMEOUT: Duration = Get::TIMEOUT;

    fn refresh(&self) -> Option<Duration> {
        Some(REFRESH)
    }

    fn fetch(self: Arc<Self>) -> Pending<Offer> {
        Box::pin(evenkeel_web::off_thread(move || {
            let get = Get::new(&self.upstream).accept("application/json").max_bytes(MAX_BYTES);
            let get = get.query("arch", &self.architecture).query("channel", &self.channel);
            let get = get.query("id", &self.cluster_id).query("version", &self.version.to_string());
            let body = get.network(self.network.clone()).run_blocking().map_err(|refusal| {
                let reason = match (refusal.code, refusal.reason.as_str()) {
                    (0, _) => "RemoteFailed",
                    (_, "NotSent") => "InvalidRequest",
                    _ => "ResponseFailed",
                };
                Refusal { reason: reason.to_owned(), ..refusal }
            })?;
            let offer =
                Offer::read(&body, &self.version).map_err(|why| Refusal::new(422, "ResponseInvalid", why))?;
            if offer.current.is_some() {
                self.board.note_retrieval();
            }
            Ok(offer)
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(graph: Value) -> Result<Offer, String> {
        Offer::read(graph.to_string().as_bytes(), &Version::new(4, 1, 0))
    }

    #[test]
    fn an_edge_with_a_risk_is_never_offered_plainly() {
        let nodes: Vec<_> = [0, 2, 10, 3, 4]
            .map(|z| json!({"version": format!("4.1.{z}"), "payload": format!("i{z}")}))
            .into();
        let risky = |to: &str, name: &str, rule: &str| json!({"edges": [{"from": "4.1.0", "to": to}], "risks": [{"name": name, "matchingRules": [{"type": rule}]}]});
        let offer = read(json!({
            "nodes": nodes, "edges": [[0, 1], [0, 2], [0, 3], [0, 4], [1, 2]],
            "conditionalEdges": [risky("4.1.3", "A", "Always"), risky("4.1.3", "B", "Always"), risky("4.1.4", "C", "New")],
        }))
        .unwrap();
        assert_eq!(offer.updates.iter().map(|it| &it.version).collect::<Vec<_>>(), ["4.1.10", "4.1.2"]);
        assert_eq!(
            offer.conditional.iter().map(|it| (&*it.release.image, it.risks.len())).collect::<Vec<_>>(),
            [("i3", 2)]
        );
    }

    #[test]
    fn a_broken_graph_is_an_error() {
        let nodes = json!([{"version": "4.1.0", "payload": "i"}]);
        for edges in [json!([[0, 7]]), json!([[0, -1]]), json!([[0]])] {
            assert!(read(json!({"nodes": nodes, "edges": edges})).is_err(), "{edges}");
        }
        assert_eq!(read(json!({"nodes": [], "edges": []})), Ok(Offer::default()));
    }
}
