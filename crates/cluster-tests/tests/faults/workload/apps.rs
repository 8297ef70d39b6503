//! Stories of the workload controllers.

use evenkeel_harness::{Value, deployment, image, json, merged, names_of, pod_template, service};

use super::Story;
use super::user::User;

/// Few enough that templates come back, and that no revision falls out of the history limit.
const VERSIONS: u32 = 4;

fn template_version(user: &mut User) -> Value {
    let containers = json!([{"name": "app", "image": image(user.rng.u32(1..=VERSIONS))}]);
    json!({"spec": {"template": {"spec": {"containers": containers}}}})
}

fn random_bounds(user: &mut User) -> Value {
    let (surge, unavailable) = user.pick(&[
        (json!(1), json!(0)),
        (json!(0), json!(1)),
        (json!(2), json!(1)),
        (json!("25%"), json!("25%")),
    ]);
    json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}})
}

/// A Deployment of one size behind a Service, rolled again and again.
pub struct Rolling;

impl Story for Rolling {
    fn prepare(&mut self, user: &mut User) {
        let manifest = merged(deployment("rolling", user.rng.usize(2..=4)), random_bounds(user));
        user.api.create(manifest);
        user.api.create(service("rolling"));
        user.api.wait_for_rollout("rolling");
    }

    fn step(&mut self, user: &mut User) {
        let patch = template_version(user);
        user.api.patch("deployments", "rolling", patch);
    }
}

/// A workload that is created, scaled, changed and deleted, and then followed by another.
pub struct Scaling {
    kind: &'static str,
    made: u32,
    exists: bool,
}

impl Scaling {
    pub fn of(kind: &'static str) -> Self {
        Self { kind, made: 0, exists: false }
    }

    fn name(&self) -> String {
        format!("{}{}", self.kind.to_lowercase(), self.made)
    }

    fn create(&mut self, user: &mut User) {
        (self.made, self.exists) = (self.made + 1, true);
        let particulars = match self.kind {
            "Deployment" => random_bounds(user),
            "StatefulSet" => json!({"spec": {
                "podManagementPolicy": user.pick(&["OrderedReady", "Parallel"]),
                "persistentVolumeClaimRetentionPolicy": {"whenDeleted": user.pick(&["Retain", "Delete"])},
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": super::storage::claim_spec()}],
            }}),
            _ => json!({}),
        };
        let manifest = merged(deployment(&self.name(), self.size(user)), json!({"kind": self.kind}));
        user.api.create(merged(manifest, particulars));
    }

    fn size(&self, user: &mut User) -> usize {
        user.rng.usize(1..=if self.kind == "StatefulSet" { 2 } else { 4 })
    }

    fn delete_a_pod(&self, user: &mut User) {
        let choice = user.rng.usize(..1000);
        let pods = names_of(&user.api.list("pods", &format!("app={}", self.name())));
        if !pods.is_empty() {
            user.delete_in_background("pods", &pods[choice % pods.len()]);
        }
    }
}

impl Story for Scaling {
    fn step(&mut self, user: &mut User) {
        if !self.exists {
            return self.create(user);
        }
        let patch = match (user.rng.u32(..6), self.kind) {
            (0, _) => {
                self.exists = false;
                return user.delete_with_any_policy(self.kind, &self.name());
            }
            (1, "Deployment" | "StatefulSet") | (2, "Deployment") => template_version(user),
            (1 | 2, _) => return self.delete_a_pod(user),
            _ => json!({"spec": {"replicas": self.size(user) - user.rng.usize(..2)}}),
        };
        user.api.patch(self.kind, &self.name(), patch);
    }
}

/// Jobs that succeed, and Jobs that fail at their first pod: a retry would wait ten seconds.
#[derive(Default)]
pub struct Jobs {
    made: u32,
}

impl Story for Jobs {
    fn step(&mut self, user: &mut User) {
        if self.made > 0 && user.one_in(3) {
            let name = format!("job{}", user.rng.u32(1..=self.made));
            return user.delete_with_any_policy("jobs", &name);
        }
        self.made += 1;
        let name = format!("job{}", self.made);
        let behavior = if user.one_in(4) { "fail" } else { "succeed" };
        let ending = json!({"metadata": {"annotations": {"evenkeel.dev/simulate": behavior}}, "spec": {"restartPolicy": "Never"}});
        let spec = json!({
            "completions": user.rng.u32(1..=4), "parallelism": user.rng.u32(1..=3), "backoffLimit": 0,
            "completionMode": user.pick(&["NonIndexed", "NonIndexed", "Indexed"]),
            "template": merged(pod_template(&name), ending),
        });
        user.api.create(
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}),
        );
    }
}
