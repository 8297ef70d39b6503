//! The cluster and registry that most tests share. A cluster has one ClusterVersion, so they take turns.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use evenkeel_harness::*;
use parking_lot::{Mutex, MutexGuard};

use crate::annotated;
use crate::signer::Signer;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::start_with_login);
pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Setup::new().nodes(1).start_without_manager();
    for namespace in ["openshift-config", "openshift-config-managed"] {
        cluster.create(bare_namespace(namespace));
    }
    cluster.within("openshift-config").create(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull-secret"},
        "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": REGISTRY.pull_secret()},
    }));
    cluster
});

/// Dereferences to a client in the test's namespace.
pub struct Stage {
    name: &'static str,
    api: Api,
    pub operators: Operators,
    pub signer: Signer,
    /// The signature store, the update service and Prometheus.
    pub web: WebServer,
    pages: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    _turn: MutexGuard<'static, ()>,
}

impl Stage {
    /// The cluster then has no ClusterVersion and no ClusterOperator.
    pub fn take(name: &'static str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        for resource in ["clusterversions", "clusteroperators"] {
            CLUSTER.request("DELETE", &format!("/apis/config.openshift.io/v1/{resource}"), Value::Null);
        }
        let pages = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
        let served = pages.clone();
        let web = WebServer::start(move |visit| {
            let page = served.lock().get(visit.path.split('?').next().unwrap()).cloned();
            page.map_or(Page::status(404), Page::ok)
        });
        let (api, operators) = (CLUSTER.within(name), Operators::play(&CLUSTER));
        Self { name, api, operators, signer: Signer::new(), web, pages, _turn: turn }
    }

    pub fn serve(&self, path: &str, page: impl Into<Vec<u8>>) {
        self.pages.lock().insert(path.into(), page.into());
    }

    /// [`Payload::small`], with this stage's key and store.
    pub fn payload(&self, version: &str) -> Payload {
        let data = json!({"verifier-public-key-test": self.signer.public_key(), "store-test": self.web.url});
        let keys = annotated(self.settings("keys", data), "release.openshift.io/verification-config-map", "");
        Payload::small(self.name, version).with(90, "keys", keys)
    }

    /// A ConfigMap in the test's namespace.
    pub fn settings(&self, name: &str, data: Value) -> Value {
        merged(config_map(name), json!({"metadata": {"namespace": self.name}, "data": data}))
    }

    pub fn store_signature(&self, image: &Pushed, number: usize, signature: Vec<u8>) {
        self.serve(&format!("/{}/signature-{number}", image.digest.replace(':', "=")), signature);
    }

    /// Pushes and signs.
    pub fn publish(&self, payload: &Payload) -> Pushed {
        let image = payload.push(&REGISTRY);
        self.store_signature(&image, 1, self.signer.sign(&image.digest));
        image
    }

    pub fn command(&self, payload: &Payload) -> ManagerCommand<'static> {
        CLUSTER.version_system().flags([format!("--release={}", self.publish(payload).by_digest)])
    }

    #[track_caller]
    pub fn install(&self, payload: &Payload, flags: &[&str]) -> ManagerProcess {
        let process = self.command(payload).flags(flags).start();
        self.wait_for_release(&payload.version);
        process
    }

    pub fn update_to(&self, payload: &Payload) {
        self.ask_for_update(json!({"image": self.publish(payload).by_digest}));
    }

    pub fn change_spec(&self, spec: Value) {
        self.patch("clusterversions", "version", json!({"spec": spec}));
    }

    /// Changes a ConfigMap of [`Payload::small`], and waits for the repair.
    #[track_caller]
    pub fn assert_holds(&self, version: &str) {
        self.patch("configmaps", "settings", json!({"data": {"release": "drifted"}}));
        self.wait_for("configmaps", "settings", |it| it["data"]["release"] == version);
    }
}

impl Deref for Stage {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
