//! Releases for the version system, the operators in them, and a judge of an update's order.

mod full_size;
mod ladder;
mod operators;
mod payload;

use std::sync::LazyLock;

pub use ladder::Ladder;
pub use operators::Operators;
pub use payload::Payload;
use serde_json::{Value, json};

use crate::{Api, Cluster, ManagerCommand, Page, WebServer, eventually, items, merged};

/// Stands where the update service and Prometheus would be, so that no default is ever tried.
static NOWHERE: LazyLock<WebServer> = LazyLock::new(|| WebServer::start(|_| Page::status(404)));

/// Flags that keep the version system on loopback.
pub fn loopback_flags() -> [String; 4] {
    [
        format!("--update-service={}", NOWHERE.url),
        format!("--metrics-url={}", NOWHERE.url),
        "--metrics-token-file=/dev/null".into(),
        "--metrics-ca-bundle-file=/dev/null".into(),
    ]
}

impl Cluster {
    /// `evenkeel run --systems=version`, with no leader election.
    pub fn version_system(&self) -> ManagerCommand<'_> {
        self.version_command(&["run"]).flags(["--systems=version", "--leader-elect=false"])
    }

    pub fn version_command(&self, subcommand: &'static [&'static str]) -> ManagerCommand<'_> {
        self.admin_command(subcommand).flags(loopback_flags())
    }

    /// It has the manager's credentials, which are audited and pass a proxy, and an admin's rights.
    pub fn admin_command(&self, subcommand: &'static [&'static str]) -> ManagerCommand<'_> {
        let group = "rbac.authorization.k8s.io";
        self.apply(json!({
            "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "manager-as-admin"},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": group, "kind": "User", "name": "system:kube-controller-manager"}],
        }));
        let manager = Api::connect(self.control_plane().manager_kubeconfig());
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}},
        });
        eventually("the manager to be an admin", || manager.create(&review)["status"]["allowed"] == true);
        self.command(subcommand)
    }
}

/// Whether a ClusterVersion's newest release is this one, and complete.
pub fn has_completed(cluster_version: &Value, version: &str) -> bool {
    let newest = items(&cluster_version["status"]["history"]).first();
    newest.is_some_and(|entry| entry["version"] == version && entry["state"] == "Completed")
}

impl Api {
    /// Returns the ClusterVersion.
    #[track_caller]
    pub fn wait_for_release(&self, version: &str) -> Value {
        self.wait_for("clusterversions", "version", |it| has_completed(it, version))
    }

    /// Replaces `spec.desiredUpdate`.
    #[track_caller]
    pub fn ask_for_update(&self, update: Value) {
        let blank = json!({"version": null, "image": null, "force": null});
        let update = update.is_object().then(|| merged(blank, update));
        self.patch("clusterversions", "version", json!({"spec": {"desiredUpdate": update}}));
    }
}
