//! What a pod's container statuses tell.

use evenkeel_kube_api::pod::{Container, ContainerStatus, Pod, Terminated};

use super::{Case, with_detail};

const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];

/// Each container that has a status, init containers first.
fn containers(pod: &Pod) -> impl Iterator<Item = (&Container, &ContainerStatus)> {
    pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses).filter_map(|status| {
        let mut declared = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        Some((declared.find(|container| container.name == status.name)?, status))
    })
}

fn exit(end: &Terminated) -> String {
    match end.reason.as_str() {
        "" => format!("exit code {}", end.exit_code),
        reason => format!("exit code {} ({reason})", end.exit_code),
    }
}

impl Case<'_, '_> {
    pub(super) fn failed_container(&mut self, pod_reason: &str) {
        let failed = containers(self.pod).find_map(|(container, status)| {
            Some((&container.name, status.state.terminated.as_ref().filter(|end| end.exit_code != 0)?))
        });
        let (message, advice) = match failed {
            Some((name, end)) => (
                format!("container {name} ended with {}", exit(end)),
                format!("Read its log: {} -c {name}", self.kubectl("logs")),
            ),
            None => {
                ("it has failed".to_owned(), format!("Read its Events: {}", self.kubectl("describe pod")))
            }
        };
        self.blocked("PodFailed", with_detail(&message, pod_reason), advice);
    }

    /// Says what is wrong with each container, and answers whether anything is.
    pub(super) fn troubled_containers(&mut self) -> bool {
        let before = self.plan.waits.len();
        for (container, status) in containers(self.pod).filter(|(_, status)| !status.ready) {
            if status.state.running.is_some() {
                self.running_container(container, status);
            } else {
                self.stopped_container(container, status);
            }
        }
        self.plan.waits.len() > before
    }

    fn stopped_container(&mut self, Container { name, image, .. }: &Container, status: &ContainerStatus) {
        let (reason, detail) =
            status.state.waiting.as_ref().map_or(("", ""), |it| (it.reason.as_str(), it.message.as_str()));
        let why = with_detail(reason, detail);
        let is_init = self.pod.spec.init_containers.iter().any(|it| it.name == *name && !it.is_sidecar());
        // Between two back-offs, a looping container shows as terminated.
        let has_crashed =
            status.state.terminated.as_ref().is_some_and(|end| {
                end.exit_code != 0 || (!is_init && self.pod.spec.restart_policy == "Always")
            });
        if PULL_FAILURES.contains(&reason) {
            let advice = "Check the image's name and tag, the registry, and the pod's imagePullSecrets.";
            self.blocked(
                "ImagePullFailed",
                format!("container {name} cannot pull image {image} ({why})"),
                advice,
            );
        } else if has_crashed && self.pod.spec.restart_policy == "Never" {
            self.failed_container("");
        } else if reason == "CrashLoopBackOff" || has_crashed {
            let end = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref());
            let summary = format!("container {name} keeps crashing ({} restarts)", status.restart_count);
            let advice = match end {
                Some(end) if end.reason == "OOMKilled" => {
                    "Raise its memory limit, or make it use less.".to_owned()
                }
                _ => format!("Read its last log: {} -c {name} --previous", self.kubectl("logs")),
            };
            self.blocked(
                "CrashLoop",
                with_detail(&summary, &end.map(|end| exit(end)).unwrap_or_default()),
                advice,
            );
        } else if reason == "CreateContainerConfigError" {
            let advice = "Create the ConfigMap, Secret or key that it names, or correct the template.";
            self.blocked(
                "ContainerConfigError",
                format!("container {name} cannot be set up: {detail}"),
                advice,
            );
        } else if !["", "ContainerCreating", "PodInitializing"].contains(&reason) {
            let advice = format!(
                "Check its command, mounts and hooks, and read its Events: {}",
                self.kubectl("describe pod")
            );
            self.blocked("ContainerCannotStart", format!("container {name} cannot start ({why})"), advice);
        }
    }

    fn running_container(&mut self, container: &Container, status: &ContainerStatus) {
        let name = &container.name;
        let log = format!("{} -c {name}", self.kubectl("logs"));
        let (reason, probe) = if container.startup_probe.is_some() && status.started != Some(true) {
            ("StartupProbeFailing", "startup")
        } else if container.readiness_probe.is_some() || self.pod.status.phase == "Running" {
            ("ReadinessProbeFailing", "readiness")
        } else {
            return self.blocked(
                "Starting",
                format!("init container {name} is still running"),
                format!("If this lasts, read its log: {log}"),
            );
        };
        let advice = format!(
            "Read the probe's answer ({}) and the container's log ({log}).",
            self.kubectl("describe pod")
        );
        self.blocked(
            reason,
            format!("container {name} is running, but its {probe} probe is not passing"),
            advice,
        );
    }
}
