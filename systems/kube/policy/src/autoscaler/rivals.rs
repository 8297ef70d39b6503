//! Finds other autoscalers of the same pods, which would undo each other's work.

use std::collections::HashMap;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Object, Selector, Shared, Topic, World};

use super::api::Autoscaler;
use super::target_of;
use crate::scale;

/// The selectors of the neighbours' targets, kept so that a round need not ask for them again.
pub type Selectors = HashMap<Topic, Shared<Selector>>;

/// The names of the autoscalers that select any of `pods`, this one included.
pub fn controlling<'c>(
    world: &World<'c>,
    own: &Object<Autoscaler>,
    pods: &[&Object<Pod>],
    selectors: &mut Selectors,
) -> Vec<&'c str> {
    let known = std::mem::take(selectors);
    let mut selector_of = |other: &Object<Autoscaler>| {
        let target = target_of(world, other).ok()?;
        let has_fixed_selector = target.kind().group == "apps";
        let epoch = if has_fixed_selector { target.meta().uid.clone() } else { scale::spec_epoch(target) };
        let id = Topic::of(&epoch);
        let read = || {
            let text = scale::read(world, target, epoch).ok()?.status.selector;
            // A scale without a selector has no pods, though an empty selector matches all.
            text.parse::<Selector>().ok().filter(|_| !text.trim().is_empty())
        };
        let selector = known.get(&id).cloned().or_else(|| read().map(Shared::new))?;
        selectors.insert(id, selector.clone());
        Some(selector)
    };
    let mut all = world.list::<Autoscaler>(&own.meta.namespace);
    all.retain(|other| {
        other.meta.uid == own.meta.uid
            || selector_of(other).is_some_and(|it| pods.iter().any(|pod| it.matches(&pod.meta.labels)))
    });
    all.into_iter().map(|autoscaler| autoscaler.meta.name.as_str()).collect()
}
