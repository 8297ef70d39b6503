//! Why a pod is not ready, or will not go. It plans no write.
//!
//! A cause that lies in the pod's template names the pod's controller as the culprit, so that
//! siblings are reported together.

mod containers;
#[cfg(test)]
mod tests;

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Source, Stored, Trigger, World};

pub struct PodDiagnosis;

impl Controller for PodDiagnosis {
    fn identity(&self) -> Identity {
        Identity::new("pod-diagnosis").own_credentials()
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Pod>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<Node>(), Source::of::<Claim>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(pod) = world.at::<Pod>(key) else { return };
        let mut case = Case { world, plan, pod };
        if pod.meta.is_deleting() {
            case.terminating();
        } else if pod.has_finished() {
            case.finished();
        } else if pod.node_name.is_empty() {
            case.unscheduled();
        } else if !case.node_is_down() && !pod.is_ready() {
            case.unready();
        }
    }
}

struct Case<'a, 'c> {
    world: &'a World<'c>,
    plan: &'a mut Plan,
    pod: &'c Object<Pod>,
}

impl Case<'_, '_> {
    fn blocked(&mut self, reason: &'static str, message: impl Into<String>, advice: impl Into<String>) {
        let meta = &self.pod.meta;
        let controller = meta.controller().and_then(|owner| {
            let resource = self.world.catalog().find(owner.group(), &owner.kind)?;
            Some(Key::new(resource.kind, &meta.namespace, &owner.name))
        });
        self.plan.blocked(reason, controller.unwrap_or_else(|| self.pod.key()), message, advice);
    }

    /// A command about this pod, such as `kubectl logs web-1 -n shop`.
    fn kubectl(&self, verb: &str) -> String {
        format!("kubectl {verb} {} -n {}", self.pod.meta.name, self.pod.meta.namespace)
    }

    fn node_key(&self) -> Key {
        Key::of::<Node>("", &self.pod.node_name)
    }

    /// Says so if it is: nothing else that the pod's status tells can then be trusted.
    fn node_is_down(&mut self) -> bool {
        let name = &self.pod.node_name;
        // Somebody who may see only a namespace still gets the pod's own story.
        let Ok(node) = self.world.metadata(&self.node_key()) else { return false };
        match node.and_then(|_| self.world.get::<Node>("", name)) {
            Some(node) if node.is_ready() => return false,
            Some(_) => self.plan.wait_for(self.node_key(), format!("its node {name} is not ready")),
            None => {
                let advice = "Bring the node back, or wait for the pod garbage collector to delete its pods.";
                self.plan.blocked(
                    "NodeMissing",
                    self.node_key(),
                    format!("node {name} does not exist"),
                    advice,
                );
            }
        }
        true
    }

    fn terminating(&mut self) {
        let meta = &self.pod.meta;
        // Once its containers have ended only finalizers hold it, and they are explained for every kind alike.
        if (self.pod.has_finished() || meta.deletion_grace_period_seconds == Some(0))
            && !meta.finalizers.is_empty()
        {
            return;
        }
        if !self.pod.node_name.is_empty() && self.node_is_down() {
            return;
        }
        let due = meta.deleted.unwrap_or_default();
        if self.world.now() <= due {
            return self.blocked(
                "Terminating",
                "it is shutting down",
                format!("Wait: its grace period ends at {due}."),
            );
        }
        let node = &self.pod.node_name;
        let message = format!(
            "its grace period ended at {due}, and the kubelet on {node} has not confirmed that it stopped"
        );
        let advice = format!(
            "Read the kubelet's log on {node}. Only once the containers are surely gone: {} --force",
            self.kubectl("delete pod")
        );
        self.plan.blocked("StuckTerminating", self.node_key(), message, advice);
    }

    fn finished(&mut self) {
        if self.pod.has_succeeded() {
            return;
        }
        let (status, node) = (&self.pod.status, &self.pod.node_name);
        let why = with_detail(&status.reason, &status.message);
        let has_run =
            status.container_statuses.iter().chain(&status.init_container_statuses).next().is_some();
        match status.reason.as_str() {
            "Evicted" => {
                let advice = format!(
                    "Set requests and limits to fit what it uses, or relieve the node: kubectl describe node {node}"
                );
                self.blocked("Evicted", format!("node {node} evicted it: {}", status.message), advice);
            }
            "DeadlineExceeded" => {
                self.blocked("PodFailed", why, "Raise activeDeadlineSeconds, or make it finish sooner.")
            }
            reason if !reason.is_empty() && !has_run => {
                let advice = format!(
                    "Make the pod fit the node (kubectl describe node {node}), or let it be scheduled elsewhere."
                );
                self.blocked("RejectedByNode", format!("node {node} rejected it: {why}"), advice);
            }
            _ => self.failed_container(&why),
        }
    }

    fn unscheduled(&mut self) {
        let verdict = self.pod.condition("PodScheduled");
        if verdict.is_some_and(|verdict| verdict.reason == "SchedulingGated") {
            let advice = format!(
                "Whatever set the gates must lift them. List them: {} -o jsonpath='{{.spec.schedulingGates}}'",
                self.kubectl("get pod")
            );
            return self.blocked("SchedulingGated", "scheduling gates hold it back", advice);
        }
        // A claim that waits for its first consumer is unbound because the pod is unscheduled, not the reverse.
        let may_be_a_claim = verdict.is_none_or(|it| it.message.to_lowercase().contains("volume"));
        if may_be_a_claim && self.waits_for_claims() {
            return;
        }
        match verdict {
            Some(verdict) => self.blocked(
                "Unschedulable",
                with_detail("no node can take it", &verdict.message),
                "Add or free a node that fits, or relax the pod's requests, selectors and affinity.",
            ),
            None => self.blocked(
                "NotScheduled",
                "no scheduler has looked at it",
                "Check that the scheduler named in spec.schedulerName is running.",
            ),
        }
    }

    fn waits_for_claims(&mut self) -> bool {
        let meta = &self.pod.meta;
        let before = self.plan.waits.len();
        for name in self.pod.spec.volumes.iter().filter_map(|volume| volume.claim_name(&meta.name)) {
            let key = Key::of::<Claim>(&meta.namespace, &name);
            match self.world.at::<Claim>(&key) {
                Some(claim) if claim.meta.is_deleting() => {
                    self.plan.wait_for(key, format!("its claim {name} is being deleted"))
                }
                Some(claim) if claim.status.phase == "Bound" => {}
                Some(_) => self.plan.wait_for(key, format!("its claim {name} is not bound")),
                None => {
                    let message = format!("PersistentVolumeClaim {name} does not exist");
                    self.plan.blocked("ClaimMissing", key, message, "Create the claim, or name another.");
                }
            }
        }
        self.plan.waits.len() > before
    }

    fn unready(&mut self) {
        if self.troubled_containers() || self.waits_for_claims() || self.closed_gates() {
            return;
        }
        let message = format!("it is still starting on node {}", self.pod.node_name);
        let advice = format!("If this lasts, read its Events: {}", self.kubectl("describe pod"));
        self.blocked("Starting", message, advice);
    }

    fn closed_gates(&mut self) -> bool {
        let pod = self.pod;
        let gates = pod.spec.readiness_gates.iter().map(|gate| gate.condition_type.as_str());
        let closed: Vec<_> =
            gates.filter(|gate| !pod.condition(gate).is_some_and(|it| it.is_true())).collect();
        if closed.is_empty() || pod.status.phase != "Running" {
            return false;
        }
        let message = format!("its readiness gates are not all true: {}", closed.join(", "));
        self.blocked("ReadinessGate", message, "Check the controller that sets those conditions.");
        true
    }
}

fn with_detail(summary: &str, detail: &str) -> String {
    [summary, detail].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}
