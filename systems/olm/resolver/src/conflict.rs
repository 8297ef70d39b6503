//! Why there is no answer: the fewest rules that cannot hold together, and what to do.

use std::fmt;

use foldhash::HashSet;

use crate::formula::{Formula, Rule, TIME_LIMIT, Verdict};
use crate::graph::{Cause, Graph, NodeId, Seat};

/// A conflict of more rules than this is shown as the solver found it.
const MOST_RULES_TO_TRIM: usize = 64;
const MOST_FACTS: usize = 12;
const MOST_NAMES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub facts: Vec<String>,
    pub advice: String,
    /// False where the resolver gave up.
    pub is_proven: bool,
}

impl Conflict {
    pub(crate) fn plain(fact: String, advice: String) -> Self {
        Self { facts: vec![fact], advice, is_proven: true }
    }

    pub(crate) fn out_of_time() -> Self {
        let fact = format!("no answer was found within the limit of {} s", TIME_LIMIT.as_secs());
        Self {
            is_proven: false,
            ..Self::plain(fact, "Set spec.startingCSV to narrow the search.".to_owned())
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.facts.join("; "), self.advice)
    }
}

pub fn explain(graph: &mut Graph) -> Conflict {
    let Some(rules) = fewest_rules(graph) else { return Conflict::out_of_time() };
    let needs = rules.iter().filter_map(|rule| if let Rule::Need(id) = rule { Some(*id) } else { None });
    let mut involved: Vec<NodeId> = needs.flat_map(|id| &graph.needs[id].options).map(|it| it.0).collect();
    let mut seen = HashSet::default();
    involved.retain(|node| seen.insert(*node));
    let mut told: Vec<_> = rules.iter().map(|rule| tell(graph, *rule, &involved)).collect();
    let advice =
        told.iter().map(|(_, advice)| advice.clone()).min().map(|(_, text)| text).unwrap_or_default();
    let more = told.len().saturating_sub(MOST_FACTS);
    told.truncate(MOST_FACTS);
    let facts = told.into_iter().map(|(fact, _)| fact).chain((more > 0).then(|| format!("and {more} more")));
    Conflict { facts: facts.collect(), advice, is_proven: true }
}

fn fewest_rules(graph: &mut Graph) -> Option<Vec<Rule>> {
    let mut formula = Formula::new(graph, true);
    let all = std::mem::take(&mut formula.switches);
    let mut blamed_among = |rules: &[(Rule, batsat::Lit)]| {
        let Verdict::Impossible(mut blamed) = formula.solve(&rules.iter().map(|it| it.1).collect::<Vec<_>>())
        else {
            return None;
        };
        blamed.sort_unstable();
        Some(blamed.into_iter().map(|at| rules[at]).collect::<Vec<_>>())
    };
    let mut rules = blamed_among(&all)?;
    let doubted = if rules.len() <= MOST_RULES_TO_TRIM { rules.clone() } else { Vec::new() };
    for rule in doubted.into_iter().rev() {
        if rules.contains(&rule) {
            let others: Vec<_> = rules.iter().copied().filter(|it| *it != rule).collect();
            rules = blamed_among(&others).unwrap_or(rules);
        }
    }
    Some(rules.into_iter().map(|(rule, _)| rule).collect())
}

fn names(graph: &Graph, nodes: impl Iterator<Item = NodeId>, word: &str) -> String {
    let mut names: Vec<_> = nodes.map(|node| graph.nodes[node].operator.name.clone()).collect();
    if names.len() > MOST_NAMES {
        let others = names.split_off(MOST_NAMES - 1).len();
        names.push(format!("{others} others"));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {word} {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// A rule in words, and advice with its rank: the lowest is the likeliest to help.
fn tell(graph: &mut Graph, rule: Rule, involved: &[NodeId]) -> (String, (u8, String)) {
    let id = match rule {
        Rule::Need(id) => id,
        Rule::Seat(seat) => {
            let rivals = involved.iter().copied().filter(|node| graph.nodes[*node].seats.contains(&seat));
            let rivals = names(graph, rivals, "and");
            return match graph.seats[seat] {
                Seat::Api(api) => (
                    format!("{rivals} provide the API {api}, which only one operator may"),
                    (3, format!("Keep one provider of {api}, or install the other in its own namespace.")),
                ),
                Seat::Package(_) | Seat::Subscription(_) => (
                    format!("only one of {rivals} can be installed"),
                    (4, "Move a subscription to a channel or version that suits the others.".to_owned()),
                ),
            };
        }
    };
    let dependents: Vec<_> =
        involved.iter().copied().filter(|it| graph.needs_of(*it).contains(&id)).collect();
    let (need, problem) = (&graph.needs[id], graph.problem);
    let options = names(graph, need.options.iter().map(|it| it.0), "or");
    match need.cause {
        Cause::Want(at) => {
            let want = &problem.wants[at];
            let advice = format!("Change or delete subscription {}.", want.name);
            (format!("subscription {} needs {options}", want.name), (5, advice))
        }
        Cause::Unsubscribed => {
            let advice = format!(
                "Delete ClusterServiceVersion {options}, which keeps its CRDs and their objects, or annotate \
                 its package's Subscription with evenkeel.dev/adopt=true."
            );
            (format!("{options} is installed and belongs to no subscription"), (2, advice))
        }
        Cause::Requirement(requirement) => {
            let verb = if dependents.len() == 1 { "requires" } else { "require" };
            let start = format!("{} {verb} {requirement}", names(graph, dependents.into_iter(), "and"));
            if !need.options.is_empty() {
                return (format!("{start}, which means {options}"), (6, String::new()));
            }
            let offering = problem.sources.iter().flat_map(|it| it.catalog.packages_for(requirement));
            let mut offering =
                offering.filter(|it| it.bundles.values().any(|it| requirement.is_met_by(&it.operator)));
            match offering.find(|package| graph.barred.contains(&*package.name)) {
                Some(held) => (
                    format!("{start}, whose own subscription is waiting"),
                    (0, format!("See the subscription to {}.", held.name)),
                ),
                None => (
                    format!("{start}, which no catalog offers"),
                    (1, format!("Add a CatalogSource that offers {requirement}.")),
                ),
            }
        }
    }
}
