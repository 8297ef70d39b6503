//! Empties a released NFS or hostPath volume with a pod, and offers it again.

use std::time::Duration;

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::flags::{FlagError, duration};
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Object, Plan, Scope, Stored, Time, Verb, World};
use serde_json::{Value, json};

use super::{fail, unbind};
use crate::pods::users_of_claim;
use crate::views::{ClaimRef, Volume, size};

/// On a recycler pod: the release that it cleans up after. A pod that is left from an earlier one
/// proves nothing about the data that is there now.
const RELEASE: &str = "evenkeel.dev/recycles";
const FAILED: &str = "VolumeFailedRecycle";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct RecyclerFlags {
    /// The pod that empties an NFS volume, as YAML or JSON
    #[arg(long, default_value = "", value_name = "FILE")]
    pv_recycler_pod_template_filepath_nfs: String,
    /// The least time that the pod gets for an NFS volume
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    pv_recycler_minimum_timeout_nfs: u32,
    /// The time that the pod gets for each Gi of an NFS volume
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    pv_recycler_increment_timeout_nfs: u32,
    /// The pod that empties a hostPath volume, as YAML or JSON
    #[arg(long, default_value = "", value_name = "FILE")]
    pv_recycler_pod_template_filepath_hostpath: String,
    /// The least time that the pod gets for a hostPath volume
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    pv_recycler_minimum_timeout_hostpath: u32,
    /// The time that the pod gets for each Gi of a hostPath volume
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    pv_recycler_timeout_increment_hostpath: u32,
    /// The pause before a failed recycling is tried again
    #[arg(long, default_value = "15s", value_parser = duration, value_name = "DURATION")]
    pvclaimbinder_sync_period: Duration,
}

struct Template {
    pod: Value,
    minimum_seconds: u32,
    seconds_per_gi: u32,
}

impl Template {
    fn load(kind: &str, path: &str, minimum_seconds: u32, seconds_per_gi: u32) -> Result<Self, FlagError> {
        let refuse = |cause: &dyn std::fmt::Display| {
            FlagError(format!("--pv-recycler-pod-template-filepath-{kind}: {path}: {cause}"))
        };
        let pod: Value = if path.is_empty() {
            default_pod()
        } else {
            let text = std::fs::read_to_string(path).map_err(|error| refuse(&error))?;
            serde_saphyr::from_str(&text).map_err(|error| refuse(&error))?
        };
        if !pod["spec"]["volumes"][0]["name"].is_string() {
            return Err(refuse(&"the pod needs a volume, which becomes the one to empty"));
        }
        Ok(Self { pod, minimum_seconds, seconds_per_gi })
    }

    fn key(&self, volume: &str) -> Key {
        let namespace = self.pod["metadata"]["namespace"].as_str().unwrap_or("default");
        Key::of::<Pod>(namespace, &format!("recycler-for-{volume}"))
    }

    fn pod_for(&self, volume: &Volume, mut source: Value, release: &str) -> Value {
        let (metadata, mut spec) = (&self.pod["metadata"], self.pod["spec"].clone());
        let seconds = (size(&volume.spec.capacity).units() >> 30).saturating_mul(self.seconds_per_gi.into());
        spec["activeDeadlineSeconds"] = seconds.clamp(self.minimum_seconds.into(), u32::MAX.into()).into();
        source["name"] = spec["volumes"][0]["name"].take();
        spec["volumes"][0] = source;
        let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(RELEASE.into(), release.into());
        json!({"metadata": {"labels": metadata["labels"], "annotations": annotations}, "spec": spec})
    }
}

fn default_pod() -> Value {
    let script =
        r#"test -e /scrub && find /scrub -mindepth 1 -delete && test -z "$(ls -A /scrub)" || exit 1"#;
    json!({"spec": {
        "restartPolicy": "Never",
        "volumes": [{"name": "vol"}],
        "containers": [{
            "name": "pv-recycler",
            "image": "registry.k8s.io/build-image/debian-base:bookworm-v1.0.6",
            "command": ["/bin/sh"],
            "args": ["-c", script],
            "volumeMounts": [{"name": "vol", "mountPath": "/scrub"}],
        }],
    }})
}

#[derive(Clone, Copy)]
struct NextAttempt(Time);

pub struct Recycler {
    nfs: Template,
    host_path: Template,
    pause: Duration,
}

impl Recycler {
    pub fn new(flags: &RecyclerFlags) -> Result<Self, FlagError> {
        Ok(Self {
            nfs: Template::load(
                "nfs",
                &flags.pv_recycler_pod_template_filepath_nfs,
                flags.pv_recycler_minimum_timeout_nfs,
                flags.pv_recycler_increment_timeout_nfs,
            )?,
            host_path: Template::load(
                "hostpath",
                &flags.pv_recycler_pod_template_filepath_hostpath,
                flags.pv_recycler_minimum_timeout_hostpath,
                flags.pv_recycler_timeout_increment_hostpath,
            )?,
            pause: flags.pvclaimbinder_sync_period,
        })
    }

    /// Removes the pod of a volume that is not to be recycled (any more). Says whether there is
    /// one: the volume must not be offered while it may run.
    pub fn stop(&self, world: &World, volume: &str, plan: &mut Plan) -> bool {
        let mut pods =
            [&self.nfs, &self.host_path].into_iter().filter_map(|it| world.at::<Pod>(&it.key(volume)));
        pods.find(|pod| pod.meta.annotations.contains(RELEASE)).map(|pod| remove(pod, plan)).is_some()
    }

    pub fn recycle(&self, world: &World, volume: &Object<Volume>, holder: &ClaimRef, plan: &mut Plan) {
        if is_still_used(world, volume, holder, plan) {
            return;
        }
        let (template, source) = match (&volume.spec.nfs, &volume.spec.host_path) {
            (Some(nfs), _) => (&self.nfs, json!({"nfs": {"server": nfs.server, "path": nfs.path}})),
            (_, Some(folder)) => (&self.host_path, json!({"hostPath": {"path": folder.path}})),
            (None, None) => {
                fail(plan, volume, FAILED, "No recycler plugin found for the volume!");
                let message = "only NFS and hostPath volumes can be recycled";
                return plan.blocked(FAILED, volume.key(), message, "Change its reclaim policy.");
            }
        };
        let (key, release) = (template.key(&volume.meta.name), format!("{}/{}", volume.meta.uid, holder.uid));
        if volume.status.phase == "Failed" {
            let advice =
                format!("It is tried again. Watch {key}, or empty the volume and remove spec.claimRef.");
            plan.blocked(FAILED, volume.key(), &volume.status.message, advice);
        }
        match world.at::<Pod>(&key) {
            Some(pod) if pod.meta.annotations.get(RELEASE) != Some(&release) => remove(pod, plan),
            Some(pod) if pod.has_succeeded() => {
                _ = unbind(plan, volume).event(volume, "VolumeRecycled", "Volume recycled")
            }
            Some(pod) if pod.has_failed() => {
                let cause = Some(&*pod.status.message).filter(|it| !it.is_empty()).unwrap_or("pod failed");
                fail(plan, volume, FAILED, &format!("Recycle failed: failed to recycle volume: {cause}"));
                remove(pod, plan);
                plan.remember(NextAttempt(world.now().plus(self.pause)));
            }
            Some(pod) => plan.wait_for(pod.key(), "a pod is emptying it"),
            None => {
                if let Some(next) = world.memory::<NextAttempt>().filter(|next| next.0 > world.now()) {
                    plan.remember(*next);
                    return plan.wake_at(next.0);
                }
                if let Some(failure) = world.failure().filter(|failure| failure.verb == Verb::Create) {
                    let message = format!("its recycler pod was refused: {}", failure.refusal);
                    plan.blocked(
                        FAILED,
                        key.clone(),
                        message,
                        "Change the template, or the policy that refuses it.",
                    );
                }
                plan.confirm_object(volume);
                plan.confirm::<Pod>(Scope::namespace(&holder.namespace));
                plan.create::<Pod>(&key.namespace, &key.name, template.pod_for(volume, source, &release))
                    .failure_event(
                        volume,
                        FAILED,
                        "Recycle failed: unexpected error creating recycler pod: ",
                    );
            }
        }
    }
}

fn remove(pod: &Object<Pod>, plan: &mut Plan) {
    if pod.meta.is_deleting() {
        plan.wait_for(pod.key(), "its recycler pod has to go first");
    } else {
        plan.delete(pod);
    }
}

/// Pods outlive a claim whose protection was removed. Those of a new claim of that name do not count.
fn is_still_used(world: &World, volume: &Object<Volume>, holder: &ClaimRef, plan: &mut Plan) -> bool {
    if world.at::<Claim>(&holder.key()).is_some() {
        return false;
    }
    let users = users_of_claim(world, &holder.namespace, &holder.name);
    let Some(first) = users.first() else { return false };
    let names: Vec<_> = users.iter().map(|pod| format!("{}/{}", pod.meta.namespace, pod.meta.name)).collect();
    let message = format!("Volume is used by pods: {}", names.join(","));
    plan.event(volume, FAILED, &message);
    plan.blocked("VolumeInUse", first.key(), message, "Delete those pods; the volume is emptied after that.");
    true
}
