use evenkeel_harness::*;

use crate::metrics_api::{CUSTOM, EXTERNAL, MetricsApi, RESOURCE};
use crate::{FAST, assert_why, settled};

/// Later than any pod became ready.
const TAKEN: &str = "2100-01-01T00:00:00Z";

/// Two pods that request 100m each.
fn workload(ns: &Namespace, name: &str) {
    let mut workload = deployment(name, 2);
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "100m"}});
    ns.apply(workload);
    ns.wait_for_rollout(name);
}

fn autoscale(ns: &Namespace, name: &str, spec: Value) {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    ns.apply(json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
        "spec": merged(json!({"scaleTargetRef": target, "maxReplicas": 4}), spec),
    }));
}

fn pods_of(ns: &Namespace, app: &str) -> Vec<String> {
    names_of(&ns.list("pods", &format!("app={app}")))
}

fn report_cpu(ns: &Namespace, app: &str, cpu: &str) {
    let containers = json!([{"name": "app", "usage": {"cpu": cpu, "memory": "64Mi"}}]);
    let usage = |pod| json!({"metadata": {"name": pod}, "timestamp": TAKEN, "window": "15s", "containers": containers});
    let usages = pods_of(ns, app).into_iter().map(usage).collect();
    MetricsApi::serving(ns, RESOURCE).answer(
        ns,
        RESOURCE,
        &format!("pods?labelSelector=app%3D{app}"),
        usages,
    );
}

fn wait_for_reason(ns: &Namespace, name: &str, kind: &str, reason: &str) -> Value {
    condition(&ns.wait_for("hpa", name, |it| condition(it, kind)["reason"] == reason), kind)["message"]
        .clone()
}

fn wait_for_size(ns: &Namespace, name: &str, size: usize) {
    ns.wait_for("hpa", name, |it| {
        it["status"]["currentReplicas"] == size
            && condition(it, "AbleToScale")["reason"] == "ReadyForNewScale"
    });
    ns.wait_for_count("pods", &format!("app={name}"), size);
    ns.wait_for_rollout(name);
}

fn rescales(ns: &Namespace, name: &str) -> Value {
    ns.wait_for_event(name, "SuccessfulRescale");
    let events = ns.events(name).into_iter().filter(|event| event["reason"] == "SuccessfulRescale");
    events.map(|event| event["message"].clone()).collect()
}

#[test]
fn resource_metrics_scale_up_and_down_as_upstream_does() {
    FAST.differential(|ns| {
        workload(ns, "web");
        report_cpu(ns, "web", "100m");
        autoscale(ns, "web", json!({"metrics": [
            {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}},
            {"type": "ContainerResource", "containerResource": {
                "name": "memory", "container": "app", "target": {"type": "AverageValue", "averageValue": "1Gi"},
            }},
        ]}));
        wait_for_size(ns, "web", 4);
        let up = rescales(ns, "web");
        report_cpu(ns, "web", "90m");
        let limited = wait_for_reason(ns, "web", "ScalingLimited", "TooManyReplicas");
        assert_why(ns, "hpa/web", "maximum of 4");
        report_cpu(ns, "web", "0");
        wait_for_size(ns, "web", 1);
        let mut state = settled(ns, "hpa", "HorizontalPodAutoscaler");
        // Older managers write memory in decimal.
        if ns.cluster().minor_version() < 34 {
            state = state.without("hpa", "/status/currentMetrics/*/containerResource/current");
        }
        (state, json!([up, limited]))
    });
}

#[test]
fn custom_metrics_and_policies_match_upstream() {
    FAST.differential(|ns| {
        let api = MetricsApi::serving(ns, CUSTOM);
        let value = |name: &str, value| json!({"describedObject": {"name": name}, "timestamp": TAKEN, "value": value});
        workload(ns, "web");
        let per_pod = pods_of(ns, "web").iter().map(|pod| value(pod, "1500m")).collect();
        api.answer(ns, CUSTOM, "pods/*/calls?labelSelector=app%3Dweb&metricLabelSelector=verb%3Dget", per_pod);
        api.answer(ns, CUSTOM, "deployments.apps/web/backlog", vec![value("web", "40")]);
        api.answer(ns, CUSTOM, "metrics/users", vec![value(ns.name(), "1")]);
        let object = |api_version, kind, metric, target| {
            let object = json!({"apiVersion": api_version, "kind": kind, "name": "web"});
            json!({"type": "Object", "object": {"describedObject": object, "metric": {"name": metric}, "target": target}})
        };
        autoscale(ns, "web", json!({
            "behavior": {"scaleUp": {"policies": [{"type": "Percent", "value": 40, "periodSeconds": 900}]}},
            "metrics": [
                {"type": "Pods", "pods": {
                    "metric": {"name": "calls", "selector": {"matchLabels": {"verb": "get"}}},
                    "target": {"type": "AverageValue", "averageValue": "2"},
                }},
                object("apps/v1", "Deployment", "backlog", json!({"type": "AverageValue", "averageValue": "10"})),
                object("v1", "Namespace", "users", json!({"type": "Value", "value": "100"})),
            ],
        }));
        wait_for_size(ns, "web", 3);
        let mut state = ns.snapshot(&["hpa"]);
        // Older managers leave the object of an average unnamed.
        if ns.cluster().minor_version() < 34 {
            state = state.without("hpa", "/status/currentMetrics/*/object/describedObject");
        }
        (state, rescales(ns, "web"))
    });
}

#[test]
fn an_external_metric_is_followed_once_its_api_is_installed() {
    FAST.differential(|ns| {
        workload(ns, "web");
        autoscale(
            ns,
            "web",
            json!({"metrics": [{"type": "External", "external": {
                "metric": {"name": "queue", "selector": {"matchLabels": {"topic": "orders"}}},
                "target": {"type": "AverageValue", "averageValue": "10"},
            }}]}),
        );
        let missing = wait_for_reason(ns, "web", "ScalingActive", "FailedGetExternalMetric");
        assert_why(ns, "hpa/web", "external.metrics.k8s.io API is missing");
        let series =
            ["10", "20"].map(|value| json!({"metricName": "queue", "timestamp": TAKEN, "value": value}));
        MetricsApi::serving(ns, EXTERNAL).answer(
            ns,
            EXTERNAL,
            "queue?labelSelector=topic%3Dorders",
            series.into(),
        );
        wait_for_size(ns, "web", 3);
        (ns.snapshot(&["hpa"]), json!([missing, rescales(ns, "web")]))
    });
}

#[test]
fn autoscalers_that_cannot_scale_say_what_upstream_says() {
    FAST.differential(|ns| {
        ns.apply(deployment("off", 0));
        ns.apply(deployment("bare", 1));
        workload(ns, "shared");
        ns.wait_for_rollout("bare");
        report_cpu(ns, "bare", "10m");
        for name in ["off", "bare", "shared", "missing"] {
            autoscale(ns, name, json!({}));
        }
        autoscale(ns, "rival", json!({"scaleTargetRef": {"name": "shared"}}));
        autoscale(ns, "unknown", json!({"scaleTargetRef": {"kind": "Nothing"}}));
        autoscale(ns, "unscalable", json!({"scaleTargetRef": {"kind": "DaemonSet"}}));
        wait_for_reason(ns, "off", "ScalingActive", "ScalingDisabled");
        wait_for_reason(ns, "bare", "ScalingActive", "FailedGetResourceMetric");
        wait_for_reason(ns, "rival", "ScalingActive", "AmbiguousSelector");
        wait_for_reason(ns, "shared", "ScalingActive", "AmbiguousSelector");
        wait_for_reason(ns, "missing", "AbleToScale", "FailedGetScale");
        assert_why(ns, "hpa/missing", "Deployment missing");
        assert_why(ns, "hpa/bare", "missing request for cpu");
        // Upstream lists the two in no fixed order.
        ns.delete("hpa", "rival");
        ns.delete("hpa", "shared");
        if !ns.is_upstream() {
            ns.assert_quiet();
        }
        let event = ns.wait_for_event("missing", "FailedGetScale")["message"].clone();
        let state = settled(ns, "hpa", "HorizontalPodAutoscaler");
        // Older servers word a missing scale differently.
        if ns.cluster().minor_version() < 34 {
            return (state.without("hpa", "/status/conditions/*/message"), Value::Null);
        }
        (state, event)
    });
}
