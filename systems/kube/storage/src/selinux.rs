//! Warns of pods that share a disk but would mount it with different SELinux labels.

use std::collections::BTreeSet;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Trigger, World};
use serde::Deserialize;

use crate::disk::{Use, disk_triggers, disks_of_key, uses_of_disk};
use crate::pods::fetch_spec;
use crate::views::CsiDriver;

const RECURSIVE: &str = "Recursive";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    security_context: Context,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    security_context: Context,
    volume_mounts: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Context {
    se_linux_options: Option<Label>,
    se_linux_change_policy: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
struct Label {
    user: String,
    role: String,
    r#type: String,
    level: String,
}

impl Label {
    /// The node fills in a missing user, role or type, perhaps with the other's. A missing level
    /// is drawn at random.
    fn conflicts_with(&self, other: &Self) -> bool {
        let pairs = [(&self.user, &other.user), (&self.role, &other.role), (&self.r#type, &other.r#type)];
        self.level != other.level || pairs.iter().any(|(a, b)| a != b && !a.is_empty() && !b.is_empty())
    }

    fn text(&self) -> String {
        let text = [&*self.user, &self.role, &self.r#type, &self.level].join(":");
        if *self == Self::default() { String::new() } else { text }
    }
}

/// How one pod would have a disk mounted.
struct Mount<'c> {
    pod: &'c Object<Pod>,
    label: Label,
    policy: String,
}

impl<'c> Mount<'c> {
    fn of(world: &World, Use { pod, volume, disk }: Use<'c>, plan: &mut Plan) -> Option<Self> {
        let spec: Spec = fetch_spec(world, pod)?.ok()?;
        let all = spec.containers.iter().chain(&spec.init_containers);
        let mut mounting =
            all.filter(|it| it.volume_mounts.iter().any(|mount| mount.name == volume)).peekable();
        mounting.peek()?;
        let inherited = spec.security_context.se_linux_options.as_ref();
        let labels: BTreeSet<_> =
            mounting.filter_map(|it| it.security_context.se_linux_options.as_ref().or(inherited)).collect();
        if labels.len() > 1 {
            let message =
                format!("Volume {volume:?} is mounted twice with different SELinux labels inside this pod");
            plan.warn(pod, "MultipleSELinuxLabels", message);
            return None;
        }
        let takes_label = disk.csi.is_none_or(|csi| {
            world.get::<CsiDriver>("", &csi.driver).is_some_and(|driver| driver.spec.se_linux_mount)
        });
        let chosen = spec.security_context.se_linux_change_policy.as_deref().unwrap_or("MountOption");
        let policy = if takes_label { chosen } else { RECURSIVE };
        let label = labels.first().filter(|_| policy != RECURSIVE).map(|label| (*label).clone());
        Some(Self { pod, label: label.unwrap_or_default(), policy: policy.to_owned() })
    }

    /// Says nothing about a pod in another namespace.
    fn conflict(&self, other: &Self, property: &str, value: impl Fn(&Self) -> String) -> String {
        let (ours, theirs) = (value(self), value(other));
        let shares = "that uses the same volume as this pod with";
        let rival = if self.pod.meta.namespace == other.pod.meta.namespace {
            format!("pod {} {shares} {property} \"{theirs}\"", other.pod.meta.name)
        } else {
            format!("another pod {shares} a different {property}")
        };
        format!(
            "{property} \"{ours}\" conflicts with {rival}. If both pods land on the same node, only one of them \
             may access the volume."
        )
    }
}

pub struct SeLinuxWarnings;

impl Controller for SeLinuxWarnings {
    fn identity(&self) -> Identity {
        Identity::new("selinux-warning-controller").component("selinux_warning").queue("selinux_warning")
    }

    fn triggers(&self) -> Vec<Trigger> {
        disk_triggers()
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        for disk in disks_of_key(world, key) {
            let uses = uses_of_disk(world, &disk).into_iter().filter(|it| !it.pod.has_finished());
            let mounts: Vec<_> = uses.filter_map(|it| Mount::of(world, it, plan)).collect();
            for mount in &mounts {
                if let Some(other) = mounts.iter().find(|other| other.policy != mount.policy) {
                    let message = mount.conflict(other, "SELinuxChangePolicy", |it| it.policy.clone());
                    plan.event(mount.pod, "SELinuxChangePolicyConflict", message);
                }
                if let Some(other) = mounts.iter().find(|other| other.label.conflicts_with(&mount.label)) {
                    let message = mount.conflict(other, "SELinuxLabel", |it| it.label.text());
                    plan.event(mount.pod, "SELinuxLabelConflict", message);
                }
            }
        }
    }
}
