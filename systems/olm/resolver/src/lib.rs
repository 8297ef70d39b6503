//! Chooses the bundles that a namespace should have.
//!
//! Every Subscription gets a bundle, every requirement of a chosen bundle is met, and no package or
//! API has two operators. Among the answers that allow, each choice in turn takes its favourite:
//! first the Subscriptions in order, then requirements, breadth first.
//!
//! `graph` lists the options of each choice, `search` makes the choices, `formula` is the same
//! rules for the SAT solver, and `conflict` puts a failure into words.

mod conflict;
mod formula;
mod graph;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use conflict::Conflict;
use evenkeel_olm_catalog::{Catalog, Operator, Range};

#[derive(Clone, Default)]
pub struct Problem {
    /// In order of preference.
    pub sources: Vec<Source>,
    pub installed: Vec<Operator>,
    pub wants: Vec<Want>,
}

#[derive(Clone)]
pub struct Source {
    /// For messages.
    pub name: String,
    pub catalog: Arc<Catalog>,
}

/// A Subscription.
#[derive(Clone, Debug, Default, Hash)]
pub struct Want {
    pub name: String,
    pub package: String,
    /// Empty for any, the default first.
    pub channel: String,
    pub starting: String,
    pub pin: Option<Range>,
    /// A position in `installed`.
    pub installed: Option<usize>,
    /// A position in `sources`. With none it stays as it is: at its version, or not installed.
    pub source: Option<usize>,
}

/// A bundle to install.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub source: usize,
    pub package: String,
    pub channel: String,
    pub bundle: String,
    pub reason: Reason,
    /// The options that would have been preferred, but that conflict with something.
    pub passed_over: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// A position in `wants`.
    Wanted(usize),
    Required {
        by: String,
        requirement: String,
    },
}

/// What has to be installed, apart from what is there and stays.
pub fn resolve(problem: &Problem) -> Result<Vec<Choice>, Conflict> {
    let mut graph = graph::Graph::new(problem)?;
    match search::choose(&mut graph) {
        Ok(picks) => Ok(picks.iter().filter_map(|pick| graph.choice(pick)).collect()),
        Err(search::Stuck::Impossible) => Err(conflict::explain(&mut graph)),
        Err(search::Stuck::OutOfTime) => Err(Conflict::out_of_time()),
    }
}
