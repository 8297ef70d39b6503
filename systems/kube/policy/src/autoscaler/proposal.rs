//! What each kind of metric proposes, and how it reads in the status.

use evenkeel_kube_api::quantity::Quantity;

use super::api::{Level, Metric, NamedMetric, ResourceMetric};
use super::metrics::Metrics;
use super::replicas::{Calculator, PodTarget};
use crate::messages::selector_text;

pub struct Proposal {
    pub replicas: i32,
    /// Names the metric in conditions and Events.
    pub label: String,
    pub reading: Metric,
}

pub struct Failure {
    pub reason: &'static str,
    /// Names the metric after "failed to get".
    pub subject: String,
    pub cause: String,
}

pub fn propose(spec: &Metric, metrics: &Metrics, calculator: &Calculator) -> Result<Proposal, Failure> {
    let mut reading = spec.clone();
    let (reason, subject, proposed) = match &mut reading {
        Metric { resource: Some(it), .. } => {
            ("FailedGetResourceMetric", format!("{} resource", it.name), resource(it, metrics, calculator))
        }
        Metric { container_resource: Some(it), .. } => {
            let subject = format!("{} container", it.container.as_deref().unwrap_or_default());
            ("FailedGetContainerResourceMetric", subject, resource(it, metrics, calculator))
        }
        Metric { pods: Some(it), .. } => {
            ("FailedGetPodsMetric", "pods".into(), pods(it, metrics, calculator))
        }
        Metric { object: Some(it), .. } => {
            ("FailedGetObjectMetric", "object".into(), object(it, metrics, calculator))
        }
        Metric { external: Some(it), .. } => (
            "FailedGetExternalMetric",
            format!("{} external", it.metric.name),
            external(it, metrics, calculator),
        ),
        Metric { kind, .. } => {
            ("InvalidMetricSourceType", kind.clone(), Err(format!("unknown metric source type {kind:?}")))
        }
    };
    let (replicas, label) = proposed.map_err(|cause| Failure { reason, subject, cause })?;
    Ok(Proposal { replicas, label, reading })
}

/// The replicas and the label. Each function below also turns the metric's target into its reading.
type Proposed = Result<(i32, String), String>;

fn resource(metric: &mut ResourceMetric, metrics: &Metrics, calculator: &Calculator) -> Proposed {
    let (name, container) = (metric.name.as_str(), metric.container.as_deref());
    let (target, aspect, label) = match metric.level {
        Level { average_value: Some(target), .. } => {
            (PodTarget::Average(target.millis()), "usage", format!("{name} resource"))
        }
        Level { average_utilization: Some(percent), .. } => {
            let scope = if container.is_some() { "container resource" } else { "resource" };
            let label = format!("{name} {scope} utilization (percentage of request)");
            (PodTarget::Utilization { percent, resource: name, container }, "utilization", label)
        }
        _ => {
            return Err(
                "invalid resource metric source: neither an average utilization target nor an average \
                        value (usage) target was set"
                    .to_owned(),
            );
        }
    };
    let estimate = metrics
        .of_resource(name, container)
        .map_err(|cause| format!("unable to get metrics for resource {name}: {cause}"))
        .and_then(|samples| calculator.for_pods(&samples, target, name == "cpu"))
        .map_err(|cause| format!("failed to get {name} {aspect}: {cause}"))?;
    let average = Quantity::from_millis(estimate.average);
    metric.level = Level {
        average_value: Some(if name == "memory" { average.in_binary() } else { average }),
        average_utilization: estimate.utilization,
        ..Level::default()
    };
    Ok((estimate.replicas, label))
}

fn pods(pods: &mut NamedMetric, metrics: &Metrics, calculator: &Calculator) -> Proposed {
    let name = &pods.metric.name;
    let target =
        pods.level.average_value.ok_or("invalid pods metric source: no average value target was set")?;
    let samples =
        metrics.of_pods(&pods.metric).map_err(|cause| format!("unable to get metric {name}: {cause}"))?;
    let estimate = calculator.for_pods(&samples, PodTarget::Average(target.millis()), false)?;
    pods.level = Level { average_value: Some(Quantity::from_millis(estimate.average)), ..Level::default() };
    Ok((estimate.replicas, format!("pods metric {name}")))
}

fn object(metric: &mut NamedMetric, metrics: &Metrics, calculator: &Calculator) -> Proposed {
    let (name, object) = (metric.metric.name.clone(), metric.described_object.clone().unwrap_or_default());
    let value = metrics.of_object(&metric.metric, &object).map_err(|cause| {
        format!(
            "unable to get metric {name}: {} on {} {}/{cause}",
            object.kind, metrics.namespace, object.name
        )
    });
    match (metric.level.kind.as_str(), metric.level.value, metric.level.average_value) {
        ("Value", Some(target), _) => {
            Ok((whole(metric, value?, target, calculator)?, format!("{} metric {name}", object.kind)))
        }
        ("AverageValue", _, Some(target)) => {
            let value = value.map_err(|cause| format!("failed to get {name} object metric: {cause}"))?;
            Ok((shared(metric, value, target, calculator), external_label(metric)))
        }
        _ => Err(no_target("object")),
    }
}

fn external(metric: &mut NamedMetric, metrics: &Metrics, calculator: &Calculator) -> Proposed {
    let value = metrics.external(&metric.metric).map_err(|cause| {
        let series = selector_text(metric.metric.selector.as_ref());
        format!(
            "unable to get external metric {}/{}/{series}: {cause}",
            metrics.namespace, metric.metric.name
        )
    });
    let replicas = match (metric.level.average_value, metric.level.value) {
        (Some(target), _) => shared(metric, value?, target, calculator),
        (None, Some(target)) => whole(metric, value?, target, calculator)?,
        (None, None) => return Err(no_target("external")),
    };
    Ok((replicas, external_label(metric)))
}

fn whole(
    metric: &mut NamedMetric,
    value: i64,
    target: Quantity,
    calculator: &Calculator,
) -> Result<i32, String> {
    metric.level = Level { value: Some(Quantity::from_millis(value)), ..Level::default() };
    calculator.for_value(value, target.millis())
}

fn shared(metric: &mut NamedMetric, value: i64, target: Quantity, calculator: &Calculator) -> i32 {
    let (replicas, share) = calculator.for_share(value, target.millis());
    metric.level = Level { average_value: Some(Quantity::from_millis(share)), ..Level::default() };
    replicas
}

fn external_label(NamedMetric { metric, .. }: &NamedMetric) -> String {
    format!("external metric {}({})", metric.name, selector_text(metric.selector.as_ref()))
}

fn no_target(source: &str) -> String {
    format!("invalid {source} metric source: neither a value target nor an average value target was set")
}
