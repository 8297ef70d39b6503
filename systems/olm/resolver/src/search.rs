//! Makes each choice in turn, taking the first option with which an answer still exists.
//!
//! A walk takes the first option that clashes with nothing chosen so far. If it gets to the end, it
//! has found the preferred answer, and most problems never need the solver. If not, the solver finds
//! the walk's first wrong step, which is then ruled out.

use std::collections::VecDeque;

use foldhash::HashSet;

use crate::formula::{Formula, Verdict};
use crate::graph::{Graph, NeedId, NodeId};

pub struct Pick {
    pub node: NodeId,
    pub need: NeedId,
    /// The operator that has the need.
    pub by: Option<NodeId>,
}

pub enum Stuck {
    Impossible,
    OutOfTime,
}

pub fn choose(graph: &mut Graph) -> Result<Vec<Pick>, Stuck> {
    let (mut picks, mut is_whole) = walk(graph, |_| false);
    if is_whole {
        return Ok(picks);
    }
    let mut formula = Formula::new(graph, false);
    // What follows from the rules without any search is usually enough.
    (picks, is_whole) = walk(graph, formula.ruled_out());
    if is_whole {
        return Ok(picks);
    }
    match formula.solve(&[]) {
        Verdict::Possible => {}
        Verdict::Impossible(_) => return Err(Stuck::Impossible),
        Verdict::Unknown => return Err(Stuck::OutOfTime),
    }
    // The picks before this one are known to be right.
    let mut sure = 0;
    while !is_whole {
        let steps: Vec<_> = picks[sure..].iter().map(|pick| formula.chosen(pick.node)).collect();
        let mut good = steps.len();
        while good > 0 {
            match formula.solve(&steps[..good]) {
                Verdict::Possible => break,
                Verdict::Impossible(blamed) => good = blamed.into_iter().max().unwrap_or(0),
                Verdict::Unknown => return Err(Stuck::OutOfTime),
            }
        }
        // A walk ends early only at a need that its own picks have left without options.
        let wrong = *steps.get(good).ok_or(Stuck::Impossible)?;
        steps[..good].iter().copied().chain([!wrong]).for_each(|fact| formula.assert(fact));
        sure += good;
        (picks, is_whole) = walk(graph, formula.ruled_out());
    }
    Ok(picks)
}

/// Also says whether every need was met.
fn walk(graph: &mut Graph, is_ruled_out: impl Fn(NodeId) -> bool) -> (Vec<Pick>, bool) {
    let (mut picks, mut chosen, mut taken) = (Vec::new(), HashSet::default(), HashSet::default());
    let mut queue: VecDeque<_> = (0..graph.roots).map(|need| (need, None)).collect();
    while let Some((need, by)) = queue.pop_front() {
        let mut options = graph.needs[need].options.iter().map(|(node, _)| *node);
        if options.clone().any(|node| chosen.contains(&node)) {
            continue;
        }
        let is_free = |node: NodeId| graph.nodes[node].seats.iter().all(|seat| !taken.contains(seat));
        let Some(node) = options.find(|node| is_free(*node) && !is_ruled_out(*node)) else {
            return (picks, false);
        };
        chosen.insert(node);
        taken.extend(graph.nodes[node].seats.iter().copied());
        picks.push(Pick { node, need, by });
        queue.extend(graph.needs_of(node).into_iter().map(|need| (need, Some(node))));
    }
    (picks, true)
}
