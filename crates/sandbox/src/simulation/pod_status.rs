//! A pod's phase and conditions, which follow from its containers, and the patch that stores them.

use evenkeel_model::{Time, changes};
use serde_json::{Value, json};

use super::pod_view::{ContainerStatus, PodCondition, PodSpec, PodStatus};

/// The reason and message of a condition that does not hold.
type Unmet = Option<(&'static str, String)>;

impl PodStatus {
    /// Sets the phase, and the conditions that a kubelet owns, from the containers' statuses.
    pub fn summarize(&mut self, spec: &PodSpec, now: Time) {
        self.phase = self.phase_of_containers().to_owned();
        let ended = match self.phase.as_str() {
            "Succeeded" => Some(("PodCompleted", String::new())),
            "Failed" => Some(("PodFailed", String::new())),
            _ => None,
        };
        let uninitialized =
            names(&self.init_container_statuses, |status| !status.has_started()).map(|names| {
                ("ContainersNotInitialized", format!("containers with incomplete status: [{names}]"))
            });
        let containers_unready = ended.clone().or_else(|| {
            let names = names(&self.container_statuses, |status| !status.ready)?;
            Some(("ContainersNotReady", format!("containers with unready status: [{names}]")))
        });
        let unready = containers_unready.clone().or_else(|| self.closed_gates(spec));
        let without_network = (self.pod_ip.is_empty() || ended.is_some()).then(|| ("", String::new()));

        self.set_condition("PodReadyToStartContainers", without_network, now);
        self.set_condition("Initialized", uninitialized, now);
        self.set_condition("Ready", unready, now);
        self.set_condition("ContainersReady", containers_unready, now);
        self.set_condition("PodScheduled", None, now);
    }

    /// A strategic merge patch from `old`, which leaves other writers' conditions alone.
    pub fn patch_from(&self, old: &PodStatus, generation: i64) -> Option<Value> {
        // Servers before 1.34 drop `observedGeneration`, so its absence is no reason to write.
        if self == old && [0, generation].contains(&old.observed_generation) {
            return None;
        }
        let mut patch = changes(old, self);
        let fields = patch.as_object_mut()?;
        if fields.contains_key("conditions") {
            let changed: Vec<_> =
                self.conditions.iter().filter(|new| !old.conditions.contains(new)).collect();
            fields.insert("conditions".into(), json!(changed));
        }
        for (single, list) in [("podIP", "podIPs"), ("hostIP", "hostIPs")] {
            if let Some(ip) = fields.get(single) {
                fields.insert(list.into(), json!([{"ip": ip}]));
            }
        }
        if generation > 0 {
            fields.insert("observedGeneration".into(), generation.into());
        }
        Some(json!({"status": patch}))
    }

    fn phase_of_containers(&self) -> &'static str {
        let containers = || self.container_statuses.iter();
        let codes: Option<Vec<i32>> =
            containers().map(|status| Some(status.state.terminated.as_ref()?.exit_code)).collect();
        match codes {
            Some(codes) if codes.iter().all(|code| *code == 0) => "Succeeded",
            Some(_) => "Failed",
            None if containers().all(ContainerStatus::has_started) => "Running",
            None => "Pending",
        }
    }

    fn closed_gates(&self, spec: &PodSpec) -> Unmet {
        let complaint = |gate: &str| match self.conditions.iter().find(|condition| condition.kind == gate) {
            None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
            Some(PodCondition { status, .. }) => (status != "True")
                .then(|| format!("the status of pod readiness gate {gate:?} is not \"True\", but {status}")),
        };
        let complaints: Vec<_> =
            spec.readiness_gates.iter().filter_map(|gate| complaint(&gate.condition_type)).collect();
        (!complaints.is_empty()).then(|| ("ReadinessGatesNotReady", complaints.join(", ")))
    }

    fn set_condition(&mut self, kind: &str, unmet: Unmet, now: Time) {
        let status = if unmet.is_some() { "False" } else { "True" }.to_owned();
        let (reason, message) = unmet.unwrap_or_default();
        let new = PodCondition {
            kind: kind.into(),
            status,
            last_transition_time: Some(now),
            reason: reason.into(),
            message,
        };
        match self.conditions.iter_mut().find(|old| old.kind == kind) {
            Some(old) if old.status == new.status => (old.reason, old.message) = (new.reason, new.message),
            Some(old) => *old = new,
            None => self.conditions.push(new),
        }
    }
}

fn names(statuses: &[ContainerStatus], test: impl Fn(&ContainerStatus) -> bool) -> Option<String> {
    let names: Vec<_> =
        statuses.iter().filter(|status| test(status)).map(|status| status.name.as_str()).collect();
    (!names.is_empty()).then(|| names.join(" "))
}
