//! The pod and Service of an image that holds no file-based catalog.

use evenkeel_managed::Desired;
use evenkeel_model::{Key, Object, Stored, World};
use evenkeel_olm_api::CatalogSource;
use evenkeel_olm_api::marks::{CATALOG_SOURCE, MANAGED};
use serde_json::{Value, json};

use crate::kinds::{CatalogPod, SERVICE};
use crate::names;
use crate::works::Works;

pub const PORT: u16 = 50051;
/// Tells our pods from those that upstream left.
const OURS: &str = "evenkeel.dev/catalog-pod";

pub struct Server {
    pub pod: String,
    pub service: String,
    pub address: String,
    /// Stands for the pods that are ready. Empty if none is.
    pub epoch: String,
    body: Value,
}

fn pods<'c>(world: &World<'c>, source: &Object<CatalogSource>) -> Vec<&'c Object<CatalogPod>> {
    let mut pods = world.list::<CatalogPod>(&source.meta.namespace);
    pods.retain(|it| {
        !it.meta.is_deleting() && it.meta.owners.iter().any(|owner| owner.uid == source.meta.uid)
    });
    pods
}

fn is_ready(pod: &CatalogPod) -> bool {
    pod.status.conditions.is_true("Ready")
}

fn selector(source: &Object<CatalogSource>) -> names::Labels {
    names::labels([(CATALOG_SOURCE, &*source.meta.name), (MANAGED, "true")])
}

impl Server {
    /// `image` has a digest, so a new image is a new pod.
    pub fn of(world: &World, source: &Object<CatalogSource>, image: String) -> Self {
        let (body, service) = (render(world, source, image), source.meta.name.replace('.', "-"));
        let ready = pods(world, source).into_iter().filter(|it| is_ready(it));
        Self {
            pod: format!("{}-{}", source.meta.name, names::suffix(&body)),
            address: format!("{service}.{}.svc:{PORT}", source.meta.namespace),
            epoch: ready.map(|it| &*it.meta.uid).collect(),
            service,
            body,
        }
    }
}

/// An old pod serves until the new one is ready.
pub fn keep(works: &mut Works, source: &Object<CatalogSource>, server: Option<&Server>) {
    let (namespace, pods) = (&source.meta.namespace, pods(works.world, source));
    let current = server.and_then(|server| works.world.get::<CatalogPod>(namespace, &server.pod));
    if let Some(server) = server {
        let ports = [json!({"name": "grpc", "port": PORT, "targetPort": PORT})];
        let metadata = json!({"labels": {MANAGED: "true"}, "ownerReferences": [names::reference(source)]});
        let service = json!({"metadata": metadata, "spec": {"selector": selector(source), "ports": ports}});
        let service = Desired::new(SERVICE, namespace, &server.service, service);
        let live = works.world.lifecycle(&service.key).ok().flatten();
        // Taken over, it would be deleted with the CatalogSource.
        if live.is_some_and(|it| it.meta().owners.iter().all(|owner| owner.uid != source.meta.uid)) {
            return works.fail(&service.key, "it exists, and belongs to something else");
        }
        works.ensure(&service);
        if current.is_none() {
            works.write(&Key::of::<CatalogPod>(namespace, &server.pod), |plan| {
                plan.create::<CatalogPod>(namespace, &server.pod, server.body.clone());
            });
        }
    }
    for pod in pods {
        let is_spent = match server {
            None => pod.meta.labels.contains(OURS),
            Some(server) if pod.meta.name == server.pod => {
                matches!(&*pod.status.phase, "Failed" | "Succeeded")
            }
            Some(_) => !is_ready(pod) || current.is_some_and(|it| is_ready(it)),
        };
        if is_spent {
            works.plan.delete(pod);
        }
    }
}

fn render(world: &World, source: &Object<CatalogSource>, image: String) -> Value {
    let config = &source.spec.grpc_pod_config;
    let probe = |delay| json!({"grpc": {"port": PORT}, "initialDelaySeconds": delay, "timeoutSeconds": 5});
    let mut container = json!({
        "name": "registry-server", "image": image, "ports": [{"name": "grpc", "containerPort": PORT}],
        "readinessProbe": probe(5), "livenessProbe": probe(10),
        "startupProbe": {"grpc": {"port": PORT}, "failureThreshold": 15, "periodSeconds": 10, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    if !config.memory_target.is_null() {
        container["resources"]["requests"]["memory"] = config.memory_target.clone();
        // Go wants a number of bytes, which the kubelet works out.
        container["env"] = json!([{"name": "GOMEMLIMIT", "valueFrom": {"resourceFieldRef": {"resource": "requests.memory"}}}]);
    }
    let is_restricted = match config.security_context_config.as_str() {
        "" => {
            let namespace = world.metadata(&Key::new(crate::kinds::NAMESPACE, "", &source.meta.namespace));
            let level = namespace
                .ok()
                .flatten()
                .and_then(|it| it.meta().labels.get("pod-security.kubernetes.io/enforce"));
            level == Some("restricted")
        }
        chosen => chosen == "restricted",
    };
    if is_restricted {
        container["securityContext"] = json!({
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        });
    }
    let mut labels = selector(source);
    labels.insert(OURS.to_owned(), "true".to_owned());
    let annotations = source.meta.annotations.without("kubectl.kubernetes.io/last-applied-configuration");
    let secrets: Vec<_> =
        super::load::secret_names(world, source).iter().map(|name| json!({"name": name})).collect();
    json!({
        "metadata": {"labels": labels, "annotations": annotations, "ownerReferences": [source.as_controller()]},
        "spec": {
            "containers": [container], "imagePullSecrets": secrets, "automountServiceAccountToken": false,
            "nodeSelector": config.node_selector.as_ref().map_or(json!({"kubernetes.io/os": "linux"}), |it| json!(it)),
            "tolerations": config.tolerations, "affinity": config.affinity, "priorityClassName": config.priority_class_name,
        },
    })
}
