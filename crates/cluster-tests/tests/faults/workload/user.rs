//! The workload's hands and dice.

use std::collections::HashSet;

use evenkeel_harness::{Api, Propagation, Value, json};
use fastrand::Rng;

pub struct User {
    pub api: Api,
    pub namespace: String,
    pub rng: Rng,
    /// The UIDs whose deletion the user began, so that the checker can tell the manager's from them.
    pub deleted: HashSet<String>,
}

impl User {
    pub fn new(api: Api, namespace: String, rng: Rng) -> Self {
        Self { api, namespace, rng, deleted: HashSet::new() }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    pub fn delete_with_any_policy(&mut self, resource: &str, name: &str) {
        let policy = self.pick(&[Propagation::Background, Propagation::Foreground, Propagation::Orphan]);
        self.delete(resource, name, policy);
    }

    pub fn delete_in_background(&mut self, resource: &str, name: &str) {
        self.delete(resource, name, Propagation::Background);
    }

    /// Leaves an object that is already going alone: a second delete would replace the first one's policy.
    fn delete(&mut self, resource: &str, name: &str, policy: Propagation) {
        while let Some(object) = self.api.find(resource, name) {
            let metadata = &object["metadata"];
            if !metadata["deletionTimestamp"].is_null() {
                return;
            }
            let unchanged = json!({"resourceVersion": metadata["resourceVersion"]});
            let options = json!({"propagationPolicy": format!("{policy:?}"), "preconditions": unchanged});
            let reply = self.api.request("DELETE", &self.api.path(resource, name), options);
            if !matches!(reply.code, 404 | 409) {
                reply.success();
                self.deleted.extend(metadata["uid"].as_str().map(String::from));
                return;
            }
        }
    }

    /// For an object that the manager may have collected.
    pub fn patch_if_present(&self, resource: &str, name: &str, patch: Value) {
        let reply = self.api.try_patch(resource, name, patch);
        if reply.code != 404 {
            reply.success();
        }
    }
}
