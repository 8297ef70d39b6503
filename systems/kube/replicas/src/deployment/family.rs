//! A Deployment's ReplicaSets, counted from their pods rather than from their stored status.

use evenkeel_kube_api::hash::{fnv1a, safe_encode};
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Condition, Object, World};
use xxhash_rust::xxh3::xxh3_128;

use super::annotations::{self, MADE_FROM};
use super::view::Deployment;
use crate::replica_set::{Census, REPLICA_FAILURE, ReplicaSet};

const MAX_NAME_LENGTH: usize = 253;

/// What a Deployment's plan hands to the next. It is about writes in flight, so a restart loses nothing.
#[derive(Default)]
pub struct Memory {
    /// The digest of the template for which a ReplicaSet has just been created.
    pub created: Option<u128>,
    pub headings: Vec<(String, Heading)>,
}

/// The sizes towards which a ReplicaSet may still be deleting and creating pods. It can be busy
/// with an earlier size until its status shows that it has seen the latest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heading {
    lowest: i64,
    highest: i64,
}

pub struct Member<'c> {
    pub set: &'c Object<ReplicaSet>,
    pub pods: Vec<&'c Object<Pod>>,
    pub census: Census,
    heading: Heading,
}

impl<'c> Member<'c> {
    fn new(world: &World<'c>, set: &'c Object<ReplicaSet>, min_ready_seconds: i32) -> Self {
        let pods = world.controlled_by::<Pod>(&set.meta);
        let census = Census::of(set, &pods, min_ready_seconds, world.now());
        let mut heading = Heading { lowest: set.size(), highest: set.size() };
        let earlier =
            world.memory::<Memory>().and_then(|it| it.headings.iter().find(|(uid, _)| *uid == set.meta.uid));
        if let Some((_, earlier)) = earlier.filter(|_| set.status.observed_generation < set.meta.generation) {
            if earlier.lowest < census.active {
                heading.lowest = heading.lowest.min(earlier.lowest);
            }
            if earlier.highest > census.active {
                heading.highest = heading.highest.max(earlier.highest);
            }
        }
        Self { set, pods, census, heading }
    }

    pub fn size(&self) -> i64 {
        self.set.size()
    }

    /// The most pods that it has or may come to have.
    pub fn footprint(&self) -> i64 {
        self.census.active.max(self.heading.highest)
    }

    /// The available pods that are sure to stay, whichever it picks to delete.
    pub fn lasting(&self) -> i64 {
        (self.census.available - (self.census.active - self.heading.lowest).max(0)).max(0)
    }

    pub fn failure(&self) -> Option<&'c Condition> {
        self.set.view.status.conditions.get(REPLICA_FAILURE)
    }

    /// Whether its stored status says what its pods do.
    pub fn has_reported(&self) -> bool {
        let (stored, census) = (&self.set.status, &self.census);
        stored.observed_generation >= self.set.meta.generation
            && (stored.replicas, stored.ready_replicas, stored.available_replicas)
                == (census.active, census.ready, census.available)
    }

    /// Whether it runs no container, and will start none.
    pub fn has_stopped(&self) -> bool {
        self.size() == 0 && self.has_reported() && self.pods.iter().all(|pod| pod.has_finished())
    }
}

pub struct Family<'c> {
    pub deployment: &'c Object<Deployment>,
    /// The set that has the Deployment's template.
    pub current: Option<Member<'c>>,
    /// The others, oldest first.
    pub old: Vec<Member<'c>>,
}

impl<'c> Family<'c> {
    pub fn new(
        world: &World<'c>,
        deployment: &'c Object<Deployment>,
        mut sets: Vec<&'c Object<ReplicaSet>>,
    ) -> Self {
        sets.sort_by_key(|set| set.meta.created);
        let digest = deployment.spec.template.digest;
        let just_created = world.memory::<Memory>().is_some_and(|memory| memory.created == Some(digest));
        let was_made_from_it = |set: &&Object<ReplicaSet>| {
            set.meta
                .annotations
                .get(MADE_FROM)
                .is_some_and(|mark| mark == origin_mark(deployment, &set.meta.name))
                || (just_created && set.meta.name == next_name(deployment).0)
        };
        let position = sets.iter().position(|set| set.spec.template.digest == digest);
        let current =
            position.or_else(|| sets.iter().position(was_made_from_it)).map(|position| sets.remove(position));
        Self {
            deployment,
            current: current.map(|set| Member::new(world, set, deployment.spec.min_ready_seconds)),
            old: sets.into_iter().map(|set| Member::new(world, set, set.spec.min_ready_seconds)).collect(),
        }
    }

    /// The current set first.
    pub fn members(&self) -> impl Iterator<Item = &Member<'c>> {
        self.current.iter().chain(&self.old)
    }

    pub fn total(&self, count: impl Fn(&Member<'c>) -> i64) -> i64 {
        self.members().map(count).sum()
    }

    pub fn highest_old_revision(&self) -> i64 {
        self.old.iter().map(|member| annotations::revision(&member.set.meta)).max().unwrap_or(0)
    }

    /// The current set, if its template is not the one that it was sent with.
    pub fn mutated(&self) -> Option<&Member<'c>> {
        self.current
            .as_ref()
            .filter(|current| current.set.spec.template.digest != self.deployment.spec.template.digest)
    }

    /// The headings of the sets that have pods to create or delete.
    pub fn headings(&self) -> Vec<(String, Heading)> {
        let busy = self
            .members()
            .filter(|it| it.heading != Heading { lowest: it.census.active, highest: it.census.active });
        busy.map(|member| (member.set.meta.uid.clone(), member.heading)).collect()
    }
}

/// The name and the `pod-template-hash` of a ReplicaSet for the Deployment's template.
pub fn next_name(deployment: &Object<Deployment>) -> (String, String) {
    let collisions = deployment.status.collision_count.unwrap_or(0);
    let bytes = deployment.spec.template.digest.to_le_bytes().into_iter().chain(collisions.to_le_bytes());
    let hash = safe_encode(fnv1a(bytes));
    let stem: String = deployment.meta.name.chars().take(MAX_NAME_LENGTH - 1 - hash.len()).collect();
    (format!("{}-{hash}", stem.trim_end_matches('.')), hash)
}

/// The value of [`MADE_FROM`]. It covers the set's name, because tools copy annotations from set to set.
pub fn origin_mark(deployment: &Deployment, set_name: &str) -> String {
    format!("{:032x}", xxh3_128(format!("{set_name}/{}", deployment.spec.template.digest).as_bytes()))
}
