//! The order in which a cluster gets a release's manifests.

use std::collections::{BTreeSet, HashMap};

use evenkeel_managed::Blueprint;

use crate::{Manifest, Payload, Role, Selection, Surroundings, Treatment};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// All components at once.
    Install,
    /// Level by level.
    Update,
    /// No manifest waits for another.
    Reconcile,
}

#[derive(Debug)]
pub struct Step {
    /// Its position in the payload.
    pub manifest: usize,
    pub treatment: Treatment,
    /// As this cluster gets it, or why it cannot.
    pub object: Result<Blueprint, String>,
}

/// Components that go side by side, each a series of steps.
pub type Stage = Vec<Vec<Step>>;

/// A stage starts when the one before it is done.
#[derive(Debug)]
pub struct Schedule {
    pub stages: Vec<Stage>,
    /// Groups and kinds.
    pub kinds: BTreeSet<(String, String)>,
}

impl Schedule {
    pub fn new(payload: &Payload, selection: &Selection, surroundings: &Surroundings, order: Order) -> Self {
        let included: Vec<(usize, &Manifest)> = (payload.manifests.iter().enumerate())
            .filter(|(_, it)| selection.includes(it, payload.version.major) && it.role != Role::Usurper)
            .collect();
        let last_words: HashMap<_, _> =
            included.iter().map(|(at, it)| (it.reference(), (*at, *it))).collect();
        let kinds =
            included.iter().map(|(_, it)| (it.object.group.clone(), it.object.kind.clone())).collect();
        let (mut stages, mut components) = (Vec::<Stage>::new(), HashMap::new());
        let mut previous: Option<&Manifest> = None;
        for (at, manifest) in included {
            // Two manifests for one object would undo each other for ever.
            let treatment = match last_words.get(&manifest.reference()) {
                Some((last, _)) if *last == at => manifest.treatment,
                Some((_, last)) if ![last.treatment, manifest.treatment].contains(&Treatment::Delete) => {
                    Treatment::CreateOnly
                }
                _ => continue,
            };
            let starts_stage = previous.replace(manifest).is_none_or(|previous| {
                let at_job = previous.role == Role::Job || manifest.role == Role::Job;
                (order != Order::Reconcile && at_job)
                    || (order == Order::Update && previous.level != manifest.level)
            });
            if starts_stage {
                stages.push(Stage::new());
                components.clear();
            }
            let Some(stage) = stages.last_mut() else { continue };
            let alone = (order == Order::Reconcile).then_some(at);
            let component =
                *components.entry((manifest.level, &manifest.component, alone)).or_insert_with(|| {
                    stage.push(Vec::new());
                    stage.len() - 1
                });
            stage[component].push(Step { manifest: at, treatment, object: surroundings.fit(manifest) });
        }
        Self { stages, kinds }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flatten().flatten()
    }
}
