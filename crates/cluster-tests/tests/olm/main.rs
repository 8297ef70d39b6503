//! The olm system, on real servers and a real registry.

mod catalogs;
mod commands;
mod faults;
mod groups;
mod health;
mod installs;
mod packages;
mod real_data;
mod registry_server;
mod resolve;
mod takeover;
mod tenants;
mod updates;
mod webhooks;

use std::net::TcpListener;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use evenkeel_harness::*;

const GLOBAL: &str = "catalogs";
const QUICK: [&str; 2] = ["--install-plan-retry-timeout=8s", "--unhealthy-operator-grace=2s"];

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::start);

struct Shared {
    cluster: Cluster,
    olm: ManagerProcess,
    address: String,
}

/// One process serves every namespace, under CRDs of its own making.
static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    let cluster = Setup::new().nodes(2).start(Manager::Evenkeel);
    cluster.allow_refusals();
    cluster.create(bare_namespace(GLOBAL));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let flags = [format!("--global-catalog-namespace={GLOBAL}"), format!("--olm-listen={address}")];
    let olm = cluster.olm_system().flags(QUICK).flags(flags).flags(["--packages-host=localhost"]).start();
    cluster.wait_for_olm();
    Shared { cluster, olm, address }
});

/// Each test starts a process of its own for its namespaces. It has upstream's CRDs, where those are at hand.
static APART: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Setup::new().nodes(2).start(Manager::Evenkeel);
    if cfg!(upstream_data) {
        cluster.try_kubectl(&["create", "-f", upstream_data("crds/olm").to_str().unwrap()]).success();
    }
    let _installer = olm_for(&cluster, &["none"]).start();
    cluster.wait_for_olm();
    cluster
});

fn olm_for<'a>(cluster: &'a Cluster, namespaces: &[&str]) -> ManagerCommand<'a> {
    cluster.olm_system().flags([format!("--watched-namespaces={}", namespaces.join(","))])
}

fn upstream_data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/upstream").join(path)
}

/// A namespace whose OperatorGroup targets it alone. Its name is also that of its test's package.
struct Tenant(Namespace<'static>);

impl Tenant {
    fn new() -> Self {
        Self::on(&SHARED.cluster)
    }

    fn on(cluster: &'static Cluster) -> Self {
        let ns = cluster.namespace();
        ns.add_group(json!({"targetNamespaces": [ns.name()]}));
        Self(ns)
    }

    fn bundle(&self, version: &str) -> Bundle {
        Bundle::new(self.name(), version)
    }

    fn csv(&self, version: &str) -> String {
        format!("{}.v{version}", self.name())
    }

    fn widgets(&self) -> String {
        format!("widgets.{}.example.com", self.name())
    }

    /// Makes the catalog `own`, or updates its image.
    fn offer(&self, bundles: &[Bundle]) -> Value {
        self.add_catalog("own", json!({"image": REGISTRY.push_catalog(self.name(), bundles)}))
    }

    /// Subscribes to the first, and waits until it has succeeded.
    fn install(&self, bundles: &[Bundle], patch: Value) -> Value {
        self.subscribe(&bundles[0].package, &self.offer(bundles), patch);
        self.wait_for_csv(bundles[0].name(), "Succeeded")
    }

    #[track_caller]
    fn wait_until_said(&self, subscription: &str, kind: &str, words: &str) -> Value {
        let has_said = |it: &Value| {
            condition(it, kind)["status"] == "True" && condition(it, kind).to_string().contains(words)
        };
        self.wait_for("subscriptions", subscription, has_said)
    }

    #[track_caller]
    fn wait_for_plan(&self, csv: &str, phase: &str) -> Value {
        let is_it = |it: &Value| {
            it["status"]["phase"] == phase
                && items(&it["spec"]["clusterServiceVersionNames"]).contains(&json!(csv))
        };
        self.wait_for_list("installplans", "", |all| all.iter().any(is_it)).into_iter().find(is_it).unwrap()
    }

    fn approve(&self, plan: &Value) {
        self.patch("installplans", name_of(plan), json!({"spec": {"approved": true}}));
    }

    fn why(&self, object: &str) -> String {
        self.cluster().evenkeel(&["why", object, "-n", self.name()]).success()
    }

    /// What `shadow` would write in this namespace, or for it.
    fn shadow(&self) -> Output {
        let scope =
            [format!("--watched-namespaces={}", self.name()), format!("--global-catalog-namespace={GLOBAL}")];
        self.cluster().evenkeel(&["shadow", "--systems=olm", "--once", &scope[0], &scope[1]])
    }
}

impl Deref for Tenant {
    type Target = Namespace<'static>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if std::thread::panicking() && std::ptr::eq(self.cluster(), &SHARED.cluster) {
            let log = SHARED.olm.log();
            let own: Vec<_> =
                log.lines().filter(|line| line.contains(self.name()) || line.contains("ERROR")).collect();
            eprintln!("--- the log of the olm system\n{}", own[own.len().saturating_sub(20)..].join("\n"));
            eprintln!("{}", self.cluster().evenkeel(&["why", "-n", self.name()]).stdout);
        } else if !std::thread::panicking() {
            // Each is polled every second, which would slow the tests that are left.
            self.request("DELETE", &self.path("catalogsources", ""), Value::Null);
        }
    }
}

fn manual() -> Value {
    json!({"spec": {"installPlanApproval": "Manual"}})
}

fn annotated(annotation: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {annotation: value}}})
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn widget(package: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{package}.example.com/v1"), "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

/// The reasons in a CSV's history.
fn reasons(csv: &Value) -> Vec<&str> {
    items(&csv["status"]["conditions"]).iter().map(|it| text(&it["reason"])).collect()
}

/// Applies a merge patch to the pod template of a bundle's Deployment.
fn with_template(mut bundle: Bundle, patch: Value) -> Bundle {
    let template = &mut bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"];
    *template = merged(template.take(), patch);
    bundle
}
