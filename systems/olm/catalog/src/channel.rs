//! A channel's upgrade graph.

use foldhash::{HashMap, HashSet};

use crate::{Operator, Range};

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub name: String,
    pub replaces: String,
    pub skips: Vec<String>,
    pub skip_range: Option<Range>,
}

impl Entry {
    /// Whether an installed operator may be upgraded to this in one hop.
    pub fn covers(&self, installed: &Operator) -> bool {
        self.name != installed.name
            && (self.replaces == installed.name
                || self.skips.contains(&installed.name)
                || self.skip_range.as_ref().is_some_and(|range| range.contains(&installed.version)))
    }
}

#[derive(Debug, Default)]
pub struct Channel {
    pub name: String,
    pub entries: Vec<Entry>,
    pub deprecation: Option<String>,
    /// Why its entries have no order, in which case it offers none.
    pub fault: Option<String>,
    chain: Vec<usize>,
}

impl Channel {
    /// The entries from the head down its `replaces`, less those that are skipped.
    pub fn offered(&self) -> impl Iterator<Item = &Entry> {
        self.chain.iter().filter_map(|at| self.entries.get(*at))
    }

    pub fn head(&self) -> Option<&Entry> {
        self.offered().next()
    }

    pub(crate) fn settle(&mut self) {
        match chain(&self.entries) {
            Ok(chain) => self.chain = chain,
            Err(fault) => self.fault = Some(fault),
        }
    }
}

fn chain(entries: &[Entry]) -> Result<Vec<usize>, String> {
    let positions: HashMap<&str, usize> =
        entries.iter().enumerate().map(|(at, it)| (&*it.name, at)).collect();
    if positions.len() < entries.len() {
        return Err("it lists a bundle twice".to_owned());
    }
    let skipped: HashSet<&str> = entries.iter().flat_map(|it| &it.skips).map(String::as_str).collect();
    let replaced: HashSet<&str> = entries.iter().map(|it| &*it.replaces).collect();
    let names = entries.iter().map(|it| &*it.name);
    let heads: Vec<_> = names.filter(|name| !skipped.contains(name) && !replaced.contains(name)).collect();
    let [head] = heads[..] else {
        return Err(match heads.len() {
            0 => "it has no head: every entry is replaced or skipped".to_owned(),
            count => format!("it has {count} heads, such as {}", heads[..2].join(" and ")),
        });
    };
    let next = |at: &usize| positions.get(&*entries[*at].replaces).copied();
    let mut chain: Vec<_> =
        std::iter::successors(positions.get(head).copied(), next).take(entries.len() + 1).collect();
    if chain.len() > entries.len() {
        return Err(format!("the entries below {head} replace each other in a circle"));
    }
    chain.retain(|at| !skipped.contains(&*entries[*at].name));
    Ok(chain)
}
