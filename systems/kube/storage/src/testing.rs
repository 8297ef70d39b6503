//! What the planner tests share.

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Confirmation, Controller, Key, Plan, Scene, Verb, Wait, Write};
use serde_json::{Value, json};

use crate::views::Volume;

pub fn deleted_with(finalizers: &[&str]) -> Value {
    json!({"metadata": {"deletionTimestamp": "2029-12-31T00:00:00Z", "finalizers": finalizers}})
}

/// A free CSI volume without a class, whose handle is its name.
pub fn put_volume(scene: &mut Scene, name: &str, size: &str) -> Key {
    scene.put::<Volume>(json!({"metadata": {"name": name}, "status": {"phase": "Available"}, "spec": {
        "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Retain",
        "csi": {"driver": "driver", "volumeHandle": name},
    }}))
}

pub fn put_claim(scene: &mut Scene, name: &str, size: &str) -> Key {
    scene.put::<Claim>(json!({"metadata": {"name": name}, "status": {"phase": "Pending"}, "spec": {
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}},
    }}))
}

/// The claim `data` and its volume `disk`.
pub fn put_bound_pair(scene: &mut Scene) -> (Key, Key) {
    let (claim, volume) = (put_claim(scene, "data", "1Gi"), put_volume(scene, "disk", "1Gi"));
    scene.change(&claim, &json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "disk"},
        "status": {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}},
    }));
    scene.change(&volume, &json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}, "status": {"phase": "Bound"},
        "spec": {"claimRef": {"namespace": "default", "name": "data", "uid": "uid-data"}},
    }));
    (claim, volume)
}

pub fn put_user(scene: &mut Scene, name: &str, node: &str, claim: &str) -> Key {
    let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]);
    let spec = json!({"nodeName": node, "volumes": volumes});
    scene.put::<Pod>(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Pending"}}))
}

/// Plans a key, and makes the plan's actions come true.
pub fn step(scene: &mut Scene, controller: &dyn Controller, key: &Key) -> Plan {
    let plan = scene.plan(controller, key);
    for write @ Write { target, .. } in &plan.actions {
        match write.verb() {
            Verb::Delete => scene.remove(target),
            Verb::Create => {
                let created = scene.put_kind(target.kind, json!({"metadata": {"name": target.name}}));
                scene.change(&created, write.body());
            }
            _ => scene.change(target, write.body()),
        }
    }
    plan
}

/// Each as `Verb name[/subresource]`.
pub fn actions(plan: &Plan) -> Vec<String> {
    let describe = |write: &Write| {
        let part = write.subresource.map(|name| format!("/{name}")).unwrap_or_default();
        format!("{:?} {}{part}", write.verb(), write.target.name)
    };
    plan.actions.iter().map(describe).collect()
}

/// Each as `resource/namespace/name`.
pub fn confirmations(plan: &Plan) -> Vec<String> {
    let describe = |confirmation: &Confirmation| match confirmation {
        Confirmation::Objects(source, scope) => {
            format!("{}/{}/{}", source.kind.plural, scope.namespace, scope.name)
        }
        Confirmation::Catalog => "catalog".to_owned(),
    };
    plan.confirmations.iter().map(describe).collect()
}

/// The first root cause, as `reason: message`.
pub fn cause(plan: &Plan) -> String {
    let describe = |wait: &Wait| match wait {
        Wait::Cause { reason, message, .. } => Some(format!("{reason}: {message}")),
        Wait::For { .. } => None,
    };
    plan.waits.iter().find_map(describe).unwrap_or_default()
}

pub fn reasons(plan: &Plan) -> Vec<&str> {
    plan.events.iter().map(|event| event.reason).collect()
}
