//! The five conditions of a terminating namespace. Tools match on their words.

use std::collections::BTreeMap;

use evenkeel_kube_api::namespace::NamespaceStatus;
use evenkeel_model::{Condition, Kind, World};

use super::content::Content;

const CONTENT_FAILURE: &str = "NamespaceDeletionContentFailure";

pub fn stored_failure(status: &NamespaceStatus) -> Option<&str> {
    status
        .conditions
        .get(CONTENT_FAILURE)
        .filter(|stored| stored.is_true())
        .map(|stored| stored.message.as_str())
}

/// As upstream, this counts what remains only once the pods are gone.
pub fn status(
    world: &World,
    stored: &NamespaceStatus,
    content: &Content,
    refusals: &[(Kind, String)],
    awaits_pods: bool,
) -> NamespaceStatus {
    let remaining = || content.objects().filter(|object| !awaits_pods && object.meta().is_deleting());
    let kinds = remaining().map(|object| format!("{}.{} has", object.kind().plural, object.kind().group));
    let finalizers =
        remaining().flat_map(|object| &object.meta().finalizers).map(|name| format!("{name} in"));

    let mut status = stored.clone();
    let mut set = |kind, (well, fine): (&str, &str), (reason, problem): (&str, Option<String>)| {
        status.conditions.set(match problem {
            Some(problem) => Condition::new(kind, true, reason, problem, world.now()),
            None => Condition::new(kind, false, well, fine, world.now()),
        });
    };
    set(
        "NamespaceDeletionDiscoveryFailure",
        ("ResourcesDiscovered", "All resources successfully discovered"),
        ("DiscoveryFailed", discovery_failure(&world.catalog().unavailable)),
    );
    set(
        "NamespaceDeletionGroupVersionParsingFailure",
        ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
        ("GroupVersionParsingFailed", None),
    );
    set(
        CONTENT_FAILURE,
        ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
        ("ContentDeletionFailed", content_failure(stored, content, refusals)),
    );
    set(
        "NamespaceContentRemaining",
        ("ContentRemoved", "All content successfully removed"),
        ("SomeResourcesRemain", tally("Some resources are remaining", kinds)),
    );
    set(
        "NamespaceFinalizersRemaining",
        ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
        ("SomeFinalizersRemain", tally("Some content in the namespace has finalizers remaining", finalizers)),
    );
    status
}

fn discovery_failure(unavailable: &[String]) -> Option<String> {
    let groups = unavailable.iter().map(|api| format!("{api}: stale GroupVersion discovery: {api}"));
    let start = format!("Discovery failed for some groups, {} failing", unavailable.len());
    listing(&format!("{start}: unable to retrieve the complete list of server APIs"), groups)
}

fn content_failure(
    stored: &NamespaceStatus,
    content: &Content,
    refusals: &[(Kind, String)],
) -> Option<String> {
    let may_last = !content.unreadable.is_empty() || content.undeleted().next().is_some();
    if let Some(stored) = stored_failure(stored).filter(|_| may_last && refusals.is_empty()) {
        return Some(stored.to_owned());
    }
    let reasons: BTreeMap<_, _> = refusals.iter().chain(&content.unreadable).cloned().collect();
    listing(
        &format!("Failed to delete all resource types, {} remaining", reasons.len()),
        reasons.into_values(),
    )
}

fn tally(heading: &str, subjects: impl Iterator<Item = String>) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    subjects.for_each(|subject| *counts.entry(subject).or_default() += 1);
    listing(heading, counts.iter().map(|(subject, count)| format!("{subject} {count} resource instances")))
}

fn listing(heading: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    (!items.is_empty()).then(|| format!("{heading}: {}", items.join(", ")))
}
