//! The next size of each of a Deployment's ReplicaSets.

use std::cmp::Reverse;

use super::annotations::{self, DESIRED_REPLICAS, MAX_REPLICAS};
use super::family::{Family, Member};
use super::view::Bounds;

#[derive(Default)]
pub struct Step<'f> {
    /// The size at which to create the current set.
    pub create: Option<i64>,
    /// Sets to give a size, and with it a record of the Deployment's.
    pub resize: Vec<(&'f Member<'f>, i64)>,
    /// Whether pods are on their way that would make this step larger, and save a later one.
    pub may_grow: bool,
}

pub fn next_step<'f>(family: &'f Family<'f>) -> Step<'f> {
    let spec = &family.deployment.spec;
    let bounds = spec.bounds();
    if spec.paused
        || (spec.is_rolling() && family.members().any(|member| was_sized_for_another(member, bounds)))
    {
        Step { resize: scale(family, bounds), ..Step::default() }
    } else if spec.is_rolling() {
        roll(family, bounds)
    } else {
        recreate(family, bounds)
    }
}

fn was_sized_for_another(member: &Member, bounds: Bounds) -> bool {
    member.size() > 0
        && annotations::number(&member.set.meta, DESIRED_REPLICAS).is_some_and(|then| then != bounds.desired)
}

impl<'f> Step<'f> {
    fn size_current(&mut self, family: &'f Family<'f>, size: i64, bounds: Bounds) {
        match &family.current {
            None => self.create = Some(size),
            Some(it) if it.size() != size || was_sized_for_another(it, bounds) => {
                self.resize.push((it, size))
            }
            Some(_) => {}
        }
    }
}

fn recreate<'f>(family: &'f Family<'f>, bounds: Bounds) -> Step<'f> {
    let resize = family.old.iter().filter(|old| old.size() > 0).map(|old| (old, 0)).collect();
    let mut step = Step { resize, ..Step::default() };
    if family.old.iter().all(Member::has_stopped) {
        step.size_current(family, bounds.desired, bounds);
    }
    step
}

/// Grows the current set into the room that there is, and shrinks the old ones by what can be spared.
fn roll<'f>(family: &'f Family<'f>, bounds: Bounds) -> Step<'f> {
    let old_total = |count: fn(&Member<'f>) -> i64| family.old.iter().map(count).sum::<i64>();
    let (size, lasting) =
        family.current.as_ref().map_or((0, 0), |current| (current.size(), current.lasting()));
    let new_size = (bounds.max_total - old_total(Member::footprint)).max(size).min(bounds.desired);
    let mut step = Step::default();
    step.size_current(family, new_size, bounds);

    let to_keep = bounds.min_available - lasting.min(new_size);
    // Unavailable pods go first, but old sets stay large enough to carry the load should they recover.
    let mut removable = (old_total(Member::size) - to_keep).max(0);
    let mut spare = (old_total(Member::lasting) - to_keep).max(0);
    let mut shrinks = false;
    for old in &family.old {
        let unavailable = (old.size() - old.census.available).clamp(0, removable);
        let available = spare.min(old.size() - unavailable);
        removable -= unavailable;
        spare -= available;
        if unavailable + available > 0 {
            step.resize.push((old, old.size() - unavailable - available));
            shrinks = true;
        }
    }

    let more_room_is_coming =
        new_size < bounds.desired && old_total(Member::footprint) > old_total(Member::size);
    let more_will_be_spare = lasting < size && step.resize.iter().all(|(_, size)| *size > 0);
    step.may_grow = step.create.is_none()
        && new_size >= size
        && (new_size == size || more_room_is_coming)
        && (!shrinks || more_will_be_spare);
    step
}

/// Follows a change of `spec.replicas` without moving the rollout on.
fn scale<'f>(family: &'f Family<'f>, bounds: Bounds) -> Vec<(&'f Member<'f>, i64)> {
    let active: Vec<_> = family.members().filter(|member| member.size() > 0).collect();
    let is_saturated = |current: &Member| {
        [current.size(), current.census.available] == [bounds.desired; 2]
            && annotations::number(&current.set.meta, DESIRED_REPLICAS) == Some(bounds.desired)
    };
    let sizes = if active.len() <= 1 {
        let only = active.first().copied().or(family.current.as_ref()).or(family.old.last());
        let only = only.filter(|only| only.size() != bounds.desired || was_sized_for_another(only, bounds));
        only.map(|only| (only, bounds.desired)).into_iter().collect()
    } else if family.current.as_ref().is_some_and(is_saturated) {
        family.old.iter().filter(|old| old.size() > 0).map(|old| (old, 0)).collect()
    } else if family.deployment.spec.is_rolling() {
        in_proportion(active, bounds, family.deployment.status.replicas)
    } else {
        Vec::new()
    };
    // The room that pods about to be deleted take up is not there to be shared out yet.
    let grows = sizes.iter().any(|(member, size)| *size > member.size());
    let is_shedding = family.members().any(|it| it.footprint() > it.size() && it.failure().is_none());
    if grows && is_shedding { Vec::new() } else { sizes }
}

fn in_proportion<'f>(
    mut active: Vec<&'f Member<'f>>,
    bounds: Bounds,
    reported_total: i64,
) -> Vec<(&'f Member<'f>, i64)> {
    let total = if bounds.desired > 0 { bounds.max_total } else { 0 };
    let mut change = total - active.iter().map(|member| member.size()).sum::<i64>();
    let grows = change > 0;
    // The largest comes first. Among equals the newer grows first and the older shrinks first.
    active.sort_by_key(|member| (member.set.meta.created, &member.set.meta.name));
    if grows {
        active.reverse();
    }
    active.sort_by_key(|member| Reverse(member.size()));
    let mut sizes = Vec::new();
    for member in active {
        let recorded = annotations::number(&member.set.meta, MAX_REPLICAS).filter(|total| *total > 0);
        let share = match recorded.unwrap_or(reported_total) {
            0 if total > 0 => member.size(),
            0 => 0,
            before => {
                (member.size() as f64 * total as f64 / before as f64).round().min(i32::MAX.into()) as i64
            }
        };
        let difference = match share - member.size() {
            _ if change == 0 => 0,
            difference if grows => difference.min(change),
            difference => difference.max(change),
        };
        change -= difference;
        sizes.push((member, member.size() + difference));
    }
    if let Some((_, largest)) = sizes.first_mut() {
        *largest = (*largest + change).max(0);
    }
    sizes
}
