//! Real clusters for plain `#[test]` functions. Every call blocks, objects are `serde_json::Value`s, and
//! whatever goes wrong panics at the caller's line. No code is shared with the planners.
//!
//! ```ignore
//! use evenkeel_harness::*; // also brings `json!`, `Value` and `secs`
//!
//! #[test]
//! fn a_deployment_rolls_out_quietly() {
//!     let ns = namespace(); // fresh, on the Evenkeel cluster that this binary's tests share
//!     ns.apply(deployment("web", 3)); // a Value, or YAML with any number of documents
//!     ns.wait_for("deployments", "web", |d| d["status"]["readyReplicas"] == 3);
//!     ns.assert_quiet();
//!     assert_eq!(ns.writes().iter().filter(|w| w.is("create", "pods")).count(), 3);
//! } // dropping `ns` asserts that RBAC refused nothing; a failure prints the manager's log
//!
//! #[test]
//! fn scaling_matches_upstream() {
//!     differential(|ns| { // runs twice at once, in namespaces of the same name
//!         ns.apply(deployment("web", 3));
//!         ns.patch("deploy", "web", json!({"spec": {"replicas": 1}}));
//!         ns.wait_for_rollout("web");
//!         ns.snapshot(&["deployments", "replicasets", "pods"]) // re-read until equal and settled
//!     });
//! }
//!
//! // Other flags or node counts. Each `Setup` starts its own shared clusters, lazily: keep them few.
//! static FAST: Setup = Setup::new().nodes(0).flags(&["--node-monitor-grace-period=4s"]);
//! // FAST.namespace(), FAST.differential(..), FAST.shared(Manager::Upstream), FAST.start(Manager::Evenkeel)
//!
//! #[test]
//! fn handover() {
//!     let cluster = Setup::new().start_without_manager(); // private to this test
//!     let old = cluster.manager(Manager::Upstream).leader_election().start();
//!     let ns = cluster.namespace();
//!     old.stop(); // SIGTERM; also kill(), freeze(), thaw(), wait_for_exit(), is_running(), log(), pid()
//!     let new = cluster.manager(Manager::Evenkeel).leader_election().flags(["-v=4"]).start();
//! }
//! ```
//!
//! [`Namespace`] and [`Cluster`] both dereference to [`Api`]. Resources are named as kubectl takes them
//! (`"pods"`, `"deploy"`, `"widgets.example.com"`), and cluster-scoped ones work from any namespace: put
//! `ns.name()` in their names. Selectors are label selectors, `""` for everything.
//!
//! | To | Call |
//! |---|---|
//! | Write | `apply(m)`, `create(m)`, `patch(res, name, merge)`, `patch_status(..)`, `delete(res, name)`, `delete_with(res, name, Propagation::Orphan)`, `force_delete(res, name)` |
//! | Read | `get(res, name)`, `find(res, name) -> Option`, `list(res, selector)`, `events(name)` |
//! | Handle a refusal | `try_create(m)`, `try_patch(..)`, `request("PUT", &ns.path(res, name), body)`: a [`Reply`] with `code`, `body`, `text` |
//! | Wait | `wait_for(res, name, pred)`, `wait_for_list(res, selector, pred)`, `wait_for_count(res, selector, n)`, `wait_for_condition(res, name, "Ready", "True")`, `wait_for_event(name, reason)`, `wait_for_rollout(name)`, `wait_until_gone(res, name)` |
//! | Wait for anything | [`eventually`]`(what, pred)`, [`eventually_eq`]`(read, expected)`, [`consistently`]`(secs(2), what, pred)`; the limit is 60 s, or [`with_patience`]`(secs(120), ..)` |
//! | See every version | `let pods = ns.record("pods")`, later `pods.changes()` |
//! | Look elsewhere | `within("kube-system")`, `all_namespaces()`, `Api::connect(kubeconfig)` |
//! | Run programs | `ns.kubectl(&["rollout", "undo", "deploy/web"]) -> String`, `try_kubectl(..)`, `cluster.evenkeel(&["why", ..])` (adds `--kubeconfig`), [`run`]`(Command::new(`[`evenkeel_program`]`())..)`: an [`Output`] with `code`, `stdout`, `stderr` |
//! | Count the manager's requests | `ns.requests()`, `ns.writes()`, `ns.assert_quiet()`, `cluster.requests()`: [`Request`]s from the audit log, which leaves out the admin and the scheduler |
//! | Break calls | [`Proxy::start`]`(&cluster, rule)`, then `cluster.manager(..).kubeconfig(proxy.kubeconfig())` |
//! | Serve images | [`Registry::start`]`()` or `start_with_login()`, then `push(name, tag, files, labels)`: a [`Pushed`] with `by_tag`, `by_digest`, `digest`. Also `pull_secret()`, `push_index(..)`, and `push_layers(..)` with [`Layer`] |
//! | Run a release | [`Payload::small`]`(name, version)`, then `write(dir)` or `push(&registry)`; `cluster.version_system().flags(..).start()`, [`Operators::play`], `ask_for_update(..)`, `wait_for_release(version)`, [`Ladder`] |
//! | Install operators | [`Bundle::new`]`(package, version)`, `registry.push_catalog(name, &bundles)`, `cluster.olm_system().start()`, `add_catalog(..)`, `add_group(..)`, `subscribe(..)`, `wait_for_csv(name, phase)` |
//! | Serve anything else | [`WebServer::start`]`(answer)`, where `answer` turns a [`Visit`] into a [`Page`]; then `url` and `visits()` |
//! | Compare | return `ns.snapshot(&[..])`, a `Value`, or a pair or `Vec` of them. See [`Snapshot`] for `.without("pods", "/status/conditions/*/message")` and `.now()` |
//! | Ask about the cluster | `ns.cluster()`, `ns.is_upstream()`, `cluster.minor_version()`, `.node_names()`, `.manager_log()`, `.dir()`, `.control_plane()` (kubeconfigs, PKI), `.restart_apiserver()`, `.allow_refusals()` |
//! | Make objects | [`pod`], [`pod_template`], [`deployment`], [`service`], [`config_map`], [`bare_namespace`], [`crd`], [`owner_reference`], [`merged`]`(object, patch)`, [`image`]`(tag)`; read them with [`name_of`], [`names_of`], [`condition`], [`items`] |
//!
//! The simulated nodes are `node-1` and up. They start pods at once, end those that are not restarted with
//! success, and obey the annotation `evenkeel.dev/simulate` (`fail`, `hang`, `unready`, `stop=5s`, ..).
//!
//! `EVENKEEL_TEST_KUBERNETES=1.31` picks the 1.31 servers, and with them upstream's 1.31 manager unless a
//! test asks for `.release(Release::V1_34)`. `EVENKEEL_TEST_PATIENCE` sets the waits' limit in seconds.

mod api;
mod audit;
mod cluster;
mod differential;
mod discovery;
mod manager;
mod namespace;
mod normalize;
mod objects;
mod olm;
mod programs;
mod proxy;
mod registry;
mod release;
mod scratch;
mod setup;
mod simulation;
mod snapshot;
mod transport;
mod wait;
mod watch;
mod web_server;

pub use api::{Api, Propagation};
pub use audit::Request;
pub use cluster::Cluster;
pub use differential::Observation;
pub use evenkeel_sandbox::Release;
pub use manager::{Manager, ManagerCommand, ManagerProcess};
pub use namespace::Namespace;
pub use objects::*;
pub use olm::Bundle;
pub use programs::{Output, evenkeel_program, run};
pub use proxy::{Call, Fault, Moment, Proxy, protobuf_field};
pub use registry::{Layer, Pushed, Registry};
pub use release::{Ladder, Operators, Payload, has_completed, loopback_flags};
pub use serde_json::{Value, json};
pub use setup::{Setup, differential, namespace};
pub use snapshot::Snapshot;
pub use transport::Reply;
pub use wait::{consistently, eventually, eventually_eq, secs, with_patience};
pub use watch::{Change, Recording, Watch};
pub use web_server::{Page, Visit, WebServer};
