//! Why an autoscaler cannot scale, from its stored conditions.

use evenkeel_model::{Condition, Key, Kind, Object, Plan, Stored, World};

use super::api::{ABLE_TO_SCALE, Autoscaler, SCALING_ACTIVE, SCALING_LIMITED};
use super::metrics::{API_DOWN, CUSTOM_API, EXTERNAL_API, NO_SUCH_API, RESOURCE_API};
use super::pace::TOO_MANY;
use crate::scale::group_of;

const API_SERVICE: Kind = Kind::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices");

pub fn explain(world: &World, autoscaler: &Object<Autoscaler>, plan: &mut Plan) {
    let (own, reference) = (autoscaler.key(), &autoscaler.spec.scale_target_ref);
    let resource = world.catalog().find(group_of(&reference.api_version), &reference.kind);
    let target =
        resource.map_or_else(|| own.clone(), |it| Key::new(it.kind, &own.namespace, &reference.name));
    let named = format!("{} {}", reference.kind, reference.name);
    let edit = format!("kubectl edit hpa {} -n {}", own.name, own.namespace);
    let conditions = &autoscaler.status.conditions;
    let failing = |kind| conditions.get(kind).filter(|condition| condition.status == "False");

    if let Some(Condition { reason, message, .. }) = failing(ABLE_TO_SCALE) {
        if reason == "FailedUpdateScale" {
            let advice = "Change the policy or webhook that refuses the new size.";
            plan.blocked(
                "ScaleRefused",
                target,
                format!("{named} cannot be resized: {}", cause(message)),
                advice,
            );
        } else {
            let advice =
                format!("Create it, or point scaleTargetRef at something that can be scaled ({edit}).");
            let message = format!("its target, {named}, cannot be read: {}", cause(message));
            plan.blocked("ScaleTargetMissing", target, message, advice);
        }
    } else if let Some(Condition { reason, message, .. }) = failing(SCALING_ACTIVE) {
        match reason.as_str() {
            "ScalingDisabled" => {
                let message = format!("{named} is scaled to zero, which switches its autoscaler off");
                plan.blocked(
                    "ScaledToZero",
                    target,
                    message,
                    "Scale it to one replica or more (kubectl scale).",
                );
            }
            "AmbiguousSelector" => {
                let advice = "Keep one autoscaler for these pods, or give the workloads selectors that do not overlap.";
                plan.blocked("AutoscalersOverlap", target, message, advice);
            }
            "InvalidSelector" => {
                let advice = "Have its CRD set labelSelectorPath for the scale subresource, and its operator fill it in.";
                plan.blocked("ScaleHasNoSelector", target, message, advice);
            }
            _ => explain_metrics(own, target, reason, cause(message), plan),
        }
    } else if conditions.get(SCALING_LIMITED).is_some_and(|it| it.is_true() && it.reason == TOO_MANY.0) {
        let most = autoscaler.spec.max_replicas;
        let message = format!("its metrics call for more than its maximum of {most} replicas");
        plan.blocked(
            "AutoscalerAtMaximum",
            own,
            message,
            format!("Raise maxReplicas, or the targets ({edit})."),
        );
    }
}

fn explain_metrics(own: Key, target: Key, reason: &str, cause: &str, plan: &mut Plan) {
    let (api, provider) = match reason {
        "FailedGetPodsMetric" | "FailedGetObjectMetric" => (CUSTOM_API, "a metrics adapter"),
        "FailedGetExternalMetric" => (EXTERNAL_API, "a metrics adapter"),
        _ => (RESOURCE_API, "metrics-server"),
    };
    if [NO_SUCH_API, API_DOWN, "no custom metrics API"].iter().any(|sign| cause.contains(sign)) {
        let service = Key::new(API_SERVICE, "", &format!("v1beta1.{api}"));
        let advice = format!("Install or repair {provider} (kubectl get apiservices | grep {api}).");
        plan.blocked("MetricsApiUnavailable", service, format!("the {api} API is missing or down"), advice);
    } else if cause.contains("missing request for") || cause.contains("missing pod-level request for") {
        let advice = "Set that request on every container of the template, or use an averageValue target.";
        plan.blocked("RequestsMissing", target, cause, advice);
    } else {
        if cause.contains("pods might be unready") || cause.contains("no pods returned") {
            plan.wait_for(target, "it has no ready pod to measure");
        }
        let advice = format!("Check the metric's name, and that {provider} reports it for running pods.");
        plan.blocked("MetricUnavailable", own, cause, advice);
    }
}

/// A condition's message without its standard opening.
fn cause(message: &str) -> &str {
    message.split_once(": ").map_or(message, |(_, cause)| cause)
}
