//! The reports as text for a terminal.

use std::collections::BTreeSet;

use evenkeel_model::Key;

use super::report::{Group, Node, State};
use crate::output::plain;

const MAX_NAMES_PER_GROUP: usize = 5;

pub fn tree(root: &Node) -> String {
    let name = plain(&root.object.0.to_string());
    match root.state {
        State::Healthy => return format!("{name} is healthy: it waits for nothing."),
        State::Unmanaged => return format!("{name} is healthy: no controller has anything to do for it."),
        _ => {}
    }
    let mut lines = vec![format!("{name} is not settled")];
    branches(root, "", &mut lines);
    let mut reasons = BTreeSet::new();
    let causes =
        root.root_causes().into_iter().filter(|cause| reasons.insert((cause.reason, &cause.culprit)));
    let mut advice: Vec<_> = causes.map(|cause| plain(&cause.advice)).collect();
    advice.dedup();
    match &advice[..] {
        [] => lines.push("\nWhat to do: wait. Nothing is wrong with what it waits for.".to_owned()),
        [only] => lines.push(format!("\nWhat to do: {only}")),
        several => {
            lines.push("\nWhat to do:".to_owned());
            lines.extend(several.iter().map(|advice| format!("- {advice}")));
        }
    }
    lines.join("\n")
}

fn branches(node: &Node, indent: &str, lines: &mut Vec<String>) {
    // Siblings with the same causes, such as the pods of one ReplicaSet, are shown once.
    let mut alike: Vec<(_, &Node, usize)> = Vec::new();
    for child in &node.waits_for {
        let causes: BTreeSet<_> =
            child.root_causes().into_iter().map(|cause| (cause.reason, &cause.culprit)).collect();
        let likeness = (child.object.0.kind, child.state, causes);
        match alike.iter_mut().find(|(other, ..)| *other == likeness) {
            Some((_, _, more)) => *more += 1,
            None => alike.push((likeness, child, 0)),
        }
    }
    let causes = node.causes.iter().map(|cause| (format!("{}: {}", cause.reason, cause.message), None));
    let children = alike.iter().map(|(_, child, more)| {
        let more = if *more > 0 { format!(" and {more} more like it") } else { String::new() };
        let note = match child.state {
            State::Missing => " (does not exist)",
            State::Repeated => " (see above)",
            _ => "",
        };
        (format!("{}{more}{note}: {}", child.object.0, child.message), Some(*child))
    });
    let mut entries = causes.chain(children).peekable();
    while let Some((text, child)) = entries.next() {
        let (fork, below) = if entries.peek().is_some() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
        lines.push(format!("{indent}{fork}{}", plain(&text)));
        if let Some(child) = child {
            branches(child, &format!("{indent}{below}"), lines);
        }
    }
}

pub fn groups(groups: &[Group], namespace: &str) -> String {
    if groups.is_empty() {
        return match namespace {
            "" => "Nothing is stuck.".to_owned(),
            _ => format!("Nothing is stuck in namespace {namespace}. Pass -A to look at the whole cluster."),
        };
    }
    let describe = |Group { cause, stuck }: &Group| {
        let Key { name, .. } = &cause.culprit.0;
        let culprit = if name.is_empty() { String::new() } else { format!(" ({})", cause.culprit.0) };
        let mut lines = vec![format!("{}{culprit}: {}", cause.reason, cause.message)];
        lines.extend(stuck.iter().take(MAX_NAMES_PER_GROUP).map(|object| format!("  stuck: {}", object.0)));
        if stuck.len() > MAX_NAMES_PER_GROUP {
            lines.push(format!("  and {} more", stuck.len() - MAX_NAMES_PER_GROUP));
        }
        lines.push(format!("  What to do: {}", cause.advice));
        lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n")
    };
    groups.iter().map(describe).collect::<Vec<_>>().join("\n\n")
}
