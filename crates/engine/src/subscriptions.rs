//! Which keys to wake when a topic fires.

use std::collections::BTreeSet;

use evenkeel_model::Topic;

use crate::planning::TaskId;

#[derive(Default)]
pub struct Subscriptions(BTreeSet<(Topic, TaskId)>);

impl Subscriptions {
    pub fn subscribers(&self, topic: Topic) -> impl Iterator<Item = TaskId> {
        self.0.range((topic, TaskId::MIN)..=(topic, TaskId::MAX)).map(|(_, task)| *task)
    }

    /// Replaces a task's topics, which are sorted, and returns those that it dropped.
    pub fn replace(&mut self, task: TaskId, held: &mut Box<[Topic]>, new: Vec<Topic>) -> Vec<Topic> {
        if **held == *new {
            return Vec::new();
        }
        self.0.extend(
            new.iter().filter(|topic| held.binary_search(topic).is_err()).map(|topic| (*topic, task)),
        );
        let mut dropped = std::mem::replace(held, new.into()).into_vec();
        dropped.retain(|topic| held.binary_search(topic).is_err() && self.0.remove(&(*topic, task)));
        dropped
    }
}
