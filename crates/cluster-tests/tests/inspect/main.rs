//! `shadow` and `why`, which only read.

mod shadow;
mod why;

use std::path::PathBuf;
use std::process::Command;

use evenkeel_harness::*;

/// Credentials that may get, list and watch everything, and nothing else.
fn read_only(cluster: &Cluster, user: &str) -> PathBuf {
    let rbac = "rbac.authorization.k8s.io";
    cluster
        .apply(json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": {"name": user},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]}));
    cluster.apply(
        json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": user},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": user},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}]}),
    );
    cluster.control_plane().kubeconfig_for(user, &[]).unwrap()
}

fn evenkeel(kubeconfig: &std::path::Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(evenkeel_program());
    command.args(arguments).arg("--kubeconfig").arg(kubeconfig);
    command
}

/// A workload of `kind` whose pods behave as `simulation` says.
fn simulated(kind: &str, name: &str, replicas: usize, simulation: &str) -> Value {
    let template = json!({"metadata": {"annotations": {"evenkeel.dev/simulate": simulation}}});
    merged(deployment(name, replicas), json!({"kind": kind, "spec": {"template": template}}))
}

fn job_spec(name: &str, simulation: &str) -> Value {
    let changes = json!({"metadata": {"annotations": {"evenkeel.dev/simulate": simulation}}, "spec": {"restartPolicy": "Never"}});
    json!({"template": merged(pod_template(name), changes)})
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, spec)
}

fn budget(name: &str, min_available: u32) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": name}}}),
    )
}

fn autoscaler(name: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        name,
        json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 5}),
    )
}
