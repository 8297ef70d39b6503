//! One container's life: waiting, running, ended, and restarted with a kubelet's backoff.
//!
//! All state is in the pod's status, so a restarted sandbox carries on where it stopped.

use evenkeel_model::{Object, Plan, Time};

use super::behavior::{Behavior, Exit, Mode};
use super::pod_view::{Container, ContainerStatus, Pod, Running, State, Terminated, Waiting};

/// Images with these tags never pull, so that `kubectl set image` alone can make a rollout stick.
const MISSING_TAGS: [&str; 3] = ["404", "nonexistent", "non-existent"];
const FIRST_BACKOFF_SECONDS: i64 = 10;
const MAX_BACKOFF_SECONDS: i64 = 300;
pub(super) const TERMINATED_CODE: i32 = 143;
pub(super) const KILLED_CODE: i32 = 137;

/// Plays a pod's containers at one moment.
pub(super) struct Runtime<'a> {
    pub pod: &'a Object<Pod>,
    pub behavior: Behavior,
    /// Why containers that have not started cannot start yet.
    pub obstacle: Option<Waiting>,
    pub now: Time,
}

impl Runtime<'_> {
    pub fn advance(&self, container: &Container, status: &mut ContainerStatus, plan: &mut Plan) {
        let policy = self.pod.spec.restart_policy.as_str();
        let exit = self.behavior.exit(container, !matches!(policy, "Never" | "OnFailure"));
        self.run(container, status, exit, plan);
        if let (Some(exit), Some(running)) = (exit, &status.state.running) {
            let end = running.started_at.plus_seconds(exit.after_seconds);
            if self.now < end {
                plan.wake_at(end);
            } else {
                status.end(exit.code, self.now);
                if policy != "Never" && (policy != "OnFailure" || exit.code != 0) {
                    status.last_state = std::mem::take(&mut status.state);
                    self.back_off(status, plan);
                }
            }
        }
        status.ready = status.state.running.is_some() && self.behavior.mode != Mode::Unready;
        if status.state.running.is_some() && !status.ready {
            plan.warn(self.pod, "Unhealthy", "Readiness probe failed: simulated failure");
        }
    }

    /// Init containers succeed at once, and sidecars run on.
    pub fn advance_init(&self, container: &Container, status: &mut ContainerStatus, plan: &mut Plan) {
        self.run(container, status, None, plan);
        if container.restart_policy != "Always" {
            status.end(0, self.now);
        }
        status.ready = status.state.waiting.is_none();
    }

    /// Starts the container, unless it runs already or something holds it back.
    fn run(&self, container: &Container, status: &mut ContainerStatus, exit: Option<Exit>, plan: &mut Plan) {
        if status.state.terminated.is_some() {
            return;
        }
        let replaced = status.image != container.image;
        if replaced {
            status.image.clone_from(&container.image);
            if status.state.running.is_some() {
                status.end(TERMINATED_CODE, self.now);
                status.last_state = std::mem::take(&mut status.state);
            }
        }
        if status.state.running.is_some() {
            return;
        }
        let has_run = status.last_state.terminated.is_some();
        if let Some(obstacle) = self.obstacle.as_ref().filter(|_| !has_run) {
            status.wait(&obstacle.reason, obstacle.message.clone());
        } else if self.behavior.mode == Mode::ImagePullError || is_missing(&container.image) {
            plan.warn(
                self.pod,
                "Failed",
                format!("Failed to pull image {:?}: simulated failure", container.image),
            );
            status.wait("ImagePullBackOff", format!("Back-off pulling image {:?}", container.image));
        } else if exit.is_some() && !replaced && status.restart_time().is_some_and(|time| self.now < time) {
            self.back_off(status, plan);
        } else {
            status.restart_count = status.restart_count.saturating_add(has_run.into());
            status.state = State { running: Some(Running { started_at: self.now }), ..State::default() };
            status.started = true;
            status.image_id.clone_from(&container.image);
            status.container_id =
                format!("simulated://{}-{}-{}", self.pod.meta.uid, container.name, status.restart_count);
        }
    }

    fn back_off(&self, status: &mut ContainerStatus, plan: &mut Plan) {
        let which = format!("container={} pod={}", status.name, self.pod.meta.name);
        status.wait(
            "CrashLoopBackOff",
            format!("back-off {}s restarting failed {which}", status.backoff_seconds()),
        );
        plan.warn(self.pod, "BackOff", format!("Back-off restarting failed container {}", status.name));
        plan.wake_at(status.restart_time().unwrap_or(self.now));
    }
}

fn is_missing(image: &str) -> bool {
    image.rsplit_once(':').is_some_and(|(_, tag)| MISSING_TAGS.contains(&tag))
}

impl ContainerStatus {
    /// The container's entry among `statuses`, or a blank one.
    pub fn of(container: &Container, statuses: &[ContainerStatus]) -> ContainerStatus {
        let blank = || ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone(),
            ..Self::default()
        };
        statuses.iter().find(|status| status.name == container.name).cloned().unwrap_or_else(blank)
    }

    pub fn wait(&mut self, reason: &str, message: String) {
        self.state = State { waiting: Some(Waiting { reason: reason.into(), message }), ..State::default() };
    }

    /// Ends a running container, and leaves any other as it is.
    pub fn end(&mut self, exit_code: i32, now: Time) {
        let Some(Running { started_at }) = self.state.running.take() else { return };
        let reason = if exit_code == 0 { "Completed" } else { "Error" }.to_owned();
        self.state.terminated = Some(Terminated { exit_code, reason, started_at, finished_at: now });
        (self.ready, self.started) = (false, false);
    }

    /// Ends the container for good, whatever it is doing.
    pub fn kill(&mut self, exit_code: i32, now: Time) {
        self.end(exit_code, now);
        if self.state.terminated.is_none() {
            let reason = "ContainerStatusUnknown".to_owned();
            let never_ran = Terminated { exit_code: KILLED_CODE, reason, started_at: now, finished_at: now };
            let terminated = self.last_state.terminated.take().or(Some(never_ran));
            self.state = State { terminated, ..State::default() };
        }
    }

    pub fn has_started(&self) -> bool {
        self.state.waiting.is_none() || self.last_state.terminated.is_some()
    }

    /// The first restart is at once.
    fn backoff_seconds(&self) -> i64 {
        match self.restart_count {
            ..=0 => 0,
            count => (FIRST_BACKOFF_SECONDS << (count.min(10) - 1)).min(MAX_BACKOFF_SECONDS),
        }
    }

    fn restart_time(&self) -> Option<Time> {
        Some(self.last_state.terminated.as_ref()?.finished_at.plus_seconds(self.backoff_seconds()))
    }
}
