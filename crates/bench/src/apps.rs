//! A fleet of typical applications, each a Deployment and a Service.

use std::collections::HashMap;
use std::thread;
use std::time::Instant;

use evenkeel_harness::*;

use crate::mirror::Mirror;

const APP_LABEL: &str = "/metadata/labels/app";

fn containers(version: u32) -> Value {
    let variable = |index| json!({"name": format!("SETTING_{index}"), "value": format!("value-{index}")});
    json!({"spec": {"template": {"spec": {"containers": [{
        "name": "app",
        "image": image(version),
        "ports": [{"name": "http", "containerPort": 80}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
        "env": (1..=8).map(variable).collect::<Value>(),
    }]}}}})
}

pub fn typical_deployment(name: &str, replicas: usize) -> Value {
    merged(deployment(name, replicas), containers(1))
}

pub fn set_version(api: &Api, name: &str, version: u32) {
    api.patch("deployments", name, containers(version));
}

/// A Job whose pods run one after another, and end at once.
pub fn sequential_job(name: &str, completions: usize) -> Value {
    let template = merged(pod_template(name), json!({"spec": {"restartPolicy": "Never"}}));
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"completions": completions, "parallelism": 1, "template": template},
    })
}

/// For each Deployment, the image that it has finished rolling out.
pub struct Rollouts(Mirror<Option<String>>);

impl Rollouts {
    pub fn watch(api: &Api) -> Self {
        Self(Mirror::new(api, "deployments", |deployment| {
            is_rolled_out(deployment).then(|| string_at(deployment, "/spec/template/spec/containers/0/image"))
        }))
    }

    pub fn wait(&self, manager: &ManagerProcess, names: &[String], version: u32) -> Instant {
        let wanted = Some(image(version));
        self.0.wait(manager, |seen| names.iter().all(|name| seen.get(name) == Some(&wanted)))
    }
}

fn string_at(object: &Value, pointer: &str) -> String {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().into()
}

#[derive(PartialEq)]
struct Slice {
    service: String,
    /// Each endpoint's pod, and whether it is ready.
    endpoints: Vec<(String, bool)>,
}

fn summarize_slice(slice: &Value) -> Slice {
    let endpoint =
        |entry: &Value| (string_at(entry, "/targetRef/name"), entry["conditions"]["ready"] == true);
    Slice {
        service: string_at(slice, "/metadata/labels/kubernetes.io~1service-name"),
        endpoints: items(&slice["endpoints"]).iter().map(endpoint).collect(),
    }
}

pub struct Fleet {
    api: Api,
    namespaces: usize,
    replicas: usize,
    pub names: Vec<String>,
    pub rollouts: Rollouts,
    slices: Mirror<Slice>,
}

impl Fleet {
    pub fn namespace(index: usize) -> String {
        format!("team-{index}")
    }

    /// Makes the namespaces and starts watching. A manager must be running.
    pub fn prepare(cluster: &Cluster, namespaces: usize, apps: usize, replicas: usize) -> Self {
        for name in (0..namespaces).map(Self::namespace) {
            cluster.create(bare_namespace(&name));
            cluster.within(&name).wait_for("serviceaccounts", "default", |_| true);
        }
        let api = cluster.all_namespaces();
        Self {
            namespaces,
            replicas,
            names: (0..apps).map(|index| format!("app-{index}")).collect(),
            rollouts: Rollouts::watch(&api),
            slices: Mirror::new(&api, "endpointslices", summarize_slice),
            api,
        }
    }

    pub fn create(&self) {
        self.for_each_app(|api, name| {
            api.create(typical_deployment(name, self.replicas));
            api.create(service(name));
        });
    }

    /// One client per namespace, so that a busy server does not slow the work's arrival much.
    pub fn for_each_app(&self, act: impl Fn(&Api, &str) + Sync) {
        thread::scope(|scope| {
            for index in 0..self.namespaces {
                let (api, act) = (self.api.within(&Self::namespace(index)), &act);
                let names = self.names.iter().skip(index).step_by(self.namespaces);
                scope.spawn(move || names.for_each(|name| act(&api, name)));
            }
        });
    }

    /// After the rollouts: when each Service came to list all its current pods, ready, and no others.
    pub fn wait_for_endpoints(&self, manager: &ManagerProcess) -> Instant {
        let sets = self.api.list("replicasets", "");
        let current = sets.iter().filter(|set| set["spec"]["replicas"] != 0);
        let set_of: HashMap<_, _> = current.map(|set| (string_at(set, APP_LABEL), name_of(set))).collect();
        self.slices.wait(manager, |slices| {
            let mut listed = HashMap::<&str, usize>::new();
            for slice in slices.values() {
                let Some(set) = set_of.get(&slice.service) else { continue };
                if !slice.endpoints.iter().all(|(pod, ready)| *ready && pod.starts_with(set)) {
                    return false;
                }
                *listed.entry(&slice.service).or_default() += slice.endpoints.len();
            }
            self.names.iter().all(|name| listed.get(name.as_str()) == Some(&self.replicas))
        })
    }
}
