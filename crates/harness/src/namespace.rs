//! One test's corner of a cluster.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::api::Api;
use crate::audit::{Request, listing};
use crate::cluster::Cluster;
use crate::manager::Manager;
use crate::objects::bare_namespace;
use crate::programs::Output;
use crate::snapshot::Snapshot;
use crate::wait::{patience, retry};

/// Longer than any delay with which a manager merges writes.
const QUIET_PERIOD: Duration = Duration::from_secs(3);
const PREFIX: &str = "test";

/// A short name that is unique in this process and tells which test it is for.
pub(crate) fn fresh_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let thread = thread::current();
    let test = thread.name().and_then(|path| path.rsplit("::").next()).unwrap_or("unnamed");
    let label = test.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{PREFIX}{}-{label:.20}", COUNT.fetch_add(1, Ordering::Relaxed)).trim_end_matches('-').into()
}

/// Dropping it asserts that the manager still runs and that RBAC refused it nothing. The objects stay.
pub struct Namespace<'a> {
    cluster: &'a Cluster,
    api: Api,
}

impl Cluster {
    /// A new namespace in which pods can be created at once.
    pub fn namespace(&self) -> Namespace<'_> {
        self.namespace_named(&fresh_name())
    }

    /// One that was made earlier, as before an upgrade.
    pub fn existing_namespace(&self, name: &str) -> Namespace<'_> {
        Namespace { cluster: self, api: self.within(name) }
    }

    pub fn namespace_named(&self, name: &str) -> Namespace<'_> {
        let namespace = self.existing_namespace(name);
        self.assert_manager_runs();
        self.create(bare_namespace(name));
        if self.manager_makes_accounts {
            namespace.wait_for("serviceaccounts", "default", |_| true);
        } else {
            namespace.apply(
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}),
            );
        }
        namespace
    }
}

impl<'a> Namespace<'a> {
    pub fn name(&self) -> &str {
        &self.api.namespace
    }

    pub fn cluster(&self) -> &'a Cluster {
        self.cluster
    }

    pub fn is_upstream(&self) -> bool {
        self.cluster.own_manager.as_ref().is_some_and(|manager| manager.kind == Manager::Upstream)
    }

    /// The standard output of a kubectl command in this namespace, which must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).success()
    }

    #[track_caller]
    pub fn try_kubectl(&self, arguments: &[&str]) -> Output {
        self.cluster.try_kubectl(&[&["--namespace", self.name()], arguments].concat())
    }

    pub fn snapshot(&self, resources: &[&str]) -> Snapshot {
        Snapshot::new(self.api.clone(), self.cluster.normalizer(), resources)
    }

    /// Every request of a manager in this namespace so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.cluster.audit.select(|request| request.namespace == self.name() && request.is_from_manager())
    }

    /// The writes among them, failed ones and Events included.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// Waits until the manager has written nothing here for three seconds from now or later.
    #[track_caller]
    pub fn assert_quiet(&self) {
        let start = Timestamp::now();
        let outcome = retry(patience(), || {
            let writes = self.writes();
            let last = writes.iter().map(|write| write.received).fold(start, Timestamp::max);
            if last + QUIET_PERIOD < Timestamp::now() { Ok(()) } else { Err(writes) }
        });
        if let Err(writes) = outcome {
            panic!("the manager keeps writing:\n{}", listing(&writes[writes.len().saturating_sub(20)..]));
        }
    }
}

impl Deref for Namespace<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Namespace<'_> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.cluster.assert_manager_runs();
            self.cluster.assert_nothing_refused(|namespace| {
                namespace == self.name() || !namespace.starts_with(PREFIX)
            });
        } else if !self.is_upstream()
            || thread::current().name().is_some_and(|name| name.ends_with("Upstream"))
        {
            let writes = self.writes();
            let last = listing(&writes[writes.len().saturating_sub(15)..]);
            eprintln!("--- the last of {} writes in {}\n{last}", writes.len(), self.name());
            let is_relevant = |line: &str| line.contains(self.name()) || !line.contains(PREFIX);
            self.cluster.own_manager.iter().for_each(|manager| manager.print_log_tail(is_relevant));
        }
    }
}
