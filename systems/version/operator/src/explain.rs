//! Planners for `why`. They need no release, and work whichever operator runs the cluster.

use std::sync::Arc;

use evenkeel_model::{Controller, Controllers, Identity, Key, Plan, Trigger, World};
use evenkeel_version_api::{ClusterOperator, ClusterVersion, Holdup, Progress};

use crate::health;

pub fn explainers() -> Controllers {
    vec![Arc::new(VersionExplainer), Arc::new(OperatorExplainer)]
}

struct VersionExplainer;

impl Controller for VersionExplainer {
    fn identity(&self) -> Identity {
        crate::identity("cluster-version")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<ClusterVersion>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(cluster) = world.at::<ClusterVersion>(key) else { return };
        let status = &cluster.status;
        let mut blame = |kind: &str, when: &str, reason, advice: &str| {
            if let Some(condition) = status.conditions.get(kind).filter(|it| it.status == when) {
                plan.blocked(reason, key.clone(), &condition.message, advice);
            }
        };
        blame("Invalid", "True", "InvalidClusterVersion", "Correct the spec.");
        blame(
            "ReleaseAccepted",
            "Unknown",
            "RetrievePayload",
            "If this lasts, check the way to the registry.",
        );
        let advice =
            "Remove the cause, or clear spec.desiredUpdate. The current release is kept as it is meanwhile.";
        blame("ReleaseAccepted", "False", "ReleaseNotAccepted", advice);
        if status.history.is_empty() && cluster.spec.desired_update.is_none() {
            blame("Progressing", "False", "NoRelease", "Set spec.desiredUpdate, or pass --release.");
        }
        if status.observed_generation < cluster.meta.generation {
            let advice =
                "If this lasts, check that the version system is running and leading, and read its log.";
            plan.blocked("ControllerBehind", key.clone(), "nobody has acted on its latest spec", advice);
        }
        let progress = Progress::of(status);
        progress.iter().flat_map(|it| &it.holdups).for_each(|holdup| follow(world, key, holdup, plan));
        let unsettled = ["Failing", "Progressing"]
            .iter()
            .find_map(|it| status.conditions.get(it).filter(|it| it.is_true()));
        let Some(unsettled) = unsettled.filter(|_| progress.as_ref().is_none_or(|it| it.holdups.is_empty()))
        else {
            return;
        };
        let is_named = |name: &str| unsettled.message.split([' ', ',', ':', '\n']).any(|word| word == name);
        let named: Vec<_> =
            world.list_all::<ClusterOperator>().into_iter().filter(|it| is_named(&it.meta.name)).collect();
        if named.is_empty() {
            let advice = "Follow it with `evenkeel release status --watch`.";
            plan.blocked("ReleaseUnsettled", key.clone(), &unsettled.message, advice);
        }
        for operator in named {
            plan.wait_for(Key::of::<ClusterOperator>("", &operator.meta.name), &unsettled.message);
        }
    }
}

fn follow(
    world: &World,
    own: &Key,
    Holdup { level, object, reason, message, since, .. }: &Holdup,
    plan: &mut Plan,
) {
    let kind = world.catalog().find(&object.group, &object.kind).map(|resource| resource.kind);
    let key = kind.map_or(own.clone(), |kind| Key::new(kind, &object.namespace, &object.name));
    let place = if level.is_empty() { String::new() } else { format!(" (level {level}, since {since})") };
    let text = format!("{object} {message}{place}");
    match reason.as_str() {
        health::NO_VERSIONS => {
            plan.blocked(health::NO_VERSIONS, key, text, "Add status.versions to its manifest.")
        }
        health::UPDATING => plan.blocked(health::UPDATING, key, text, operator_advice(&object.name)),
        "NotEstablished" => {
            plan.blocked("NotEstablished", key, text, "Read its conditions: its names may be taken.")
        }
        "UpdatePayloadResourceTypeMissing" => {
            plan.blocked(
                "KindMissing",
                key,
                text,
                "Install the CRD or the API server that serves this kind.",
            );
        }
        _ if reason.starts_with("UpdatePayload")
            && (object.kind != "Job" || reason != "UpdatePayloadFailed") =>
        {
            let advice = "Remove the cause, or mark the object unmanaged in spec.overrides. It is tried again by itself.";
            plan.blocked("ManifestNotApplied", key, text, advice);
        }
        _ => plan.wait_for(key, text),
    }
}

fn operator_advice(name: &str) -> String {
    format!(
        "Read the operator's log. `kubectl get clusteroperator {name} -o yaml` lists its related objects."
    )
}

struct OperatorExplainer;

impl Controller for OperatorExplainer {
    fn identity(&self) -> Identity {
        crate::identity("cluster-operator")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<ClusterOperator>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(operator) = world.at::<ClusterOperator>(key) else { return };
        let status = &operator.status;
        if let Some(trouble) = health::operator_condition(status) {
            plan.blocked(
                trouble.reason,
                key.clone(),
                format!("it {}", trouble.message),
                operator_advice(&key.name),
            );
        } else if let Some(progress) = status.conditions.get("Progressing").filter(|it| it.is_true()) {
            let message = format!("it is progressing: {}", progress.message);
            plan.blocked(health::UPDATING, key.clone(), message, operator_advice(&key.name));
        }
    }
}
