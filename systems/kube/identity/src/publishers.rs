//! The ConfigMaps of CA certificates that every namespace has.

use evenkeel_kube_api::flags::{FlagError, boolean};
use evenkeel_kube_api::namespace::Namespace;
use evenkeel_model::{Controller, Identity, Key, Kind, Plan, StringMap, Trigger, View, World, changes_at};
use serde::Deserialize;
use serde_json::json;

use crate::default_account::is_active;
use crate::root_ca::RootCa;

pub const CONFIG_MAP: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");

const ROOT_CA: &str = "kube-root-ca.crt";
const DESCRIPTION: &str = "kubernetes.io/description";
const ROOT_CA_DESCRIPTION: &str = "Contains a CA bundle that can be used to verify the kube-apiserver when \
    using internal endpoints such as the internal service IP or kubernetes.default.svc. No other usage is \
    guaranteed across distributions of Kubernetes clusters.";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RootCaMap {
    data: StringMap,
}

impl View for RootCaMap {
    const KIND: Kind = CONFIG_MAP;
    const FIELD_SELECTOR: Option<&'static str> = Some("metadata.name=kube-root-ca.crt");
}

pub struct RootCaPublisher(pub RootCa);

impl Controller for RootCaPublisher {
    fn identity(&self) -> Identity {
        Identity::new("root-ca-certificate-publisher-controller")
            .account("root-ca-cert-publisher")
            .queue("root_ca_cert_publisher")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Namespace>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if !is_active(world, key) {
            return;
        }
        let published = world.get::<RootCaMap>(&key.name, ROOT_CA);
        let Some(bundle) = self.0.read(world) else { return };
        let data = StringMap::from_iter([("ca.crt", bundle.pem)]);
        let metadata = json!({"annotations": {DESCRIPTION: ROOT_CA_DESCRIPTION}});
        let Some(published) = published else {
            plan.create::<RootCaMap>(&key.name, ROOT_CA, json!({"metadata": metadata, "data": data}));
            return;
        };
        let data = if bundle.is_certain { &data } else { &published.data };
        let is_described = published.meta.annotations.get(DESCRIPTION).is_some_and(|text| !text.is_empty());
        if *data != published.data || !is_described {
            let mut change = changes_at(&["data"], &published.data, data);
            change["metadata"] = metadata;
            plan.update(published, change);
        }
    }
}

const SERVICE_CA: &str = "openshift-service-ca.crt";
const LEGACY_VARIABLE: &str = "OPENSHIFT_USE_VULNERABLE_LEGACY_SERVICE_CA_CRT";

#[derive(Debug, PartialEq, Deserialize)]
pub struct ServiceCaMap {}

impl View for ServiceCaMap {
    const KIND: Kind = CONFIG_MAP;
    const FIELD_SELECTOR: Option<&'static str> = Some("metadata.name=openshift-service-ca.crt");
}

/// Keeps the annotation that asks OpenShift's service CA operator for the data.
pub struct ServiceCaPublisher {
    annotations: StringMap,
}

impl ServiceCaPublisher {
    pub fn new() -> Result<Self, FlagError> {
        let legacy = std::env::var(LEGACY_VARIABLE).ok().filter(|value| !value.is_empty());
        let legacy = legacy.map_or(Ok(false), |value| boolean(&value));
        let annotation = if legacy.map_err(|why| FlagError(format!("{LEGACY_VARIABLE}: {why}")))? {
            "service.alpha.openshift.io/inject-vulnerable-legacy-cabundle"
        } else {
            "service.beta.openshift.io/inject-cabundle"
        };
        Ok(Self { annotations: StringMap::from_iter([(annotation, "true")]) })
    }
}

impl Controller for ServiceCaPublisher {
    fn identity(&self) -> Identity {
        Identity::new("service-ca-certificate-publisher-controller")
            .account("service-ca-cert-publisher")
            .queue("service_ca_cert_publisher")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<Namespace>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if !is_active(world, key) {
            return;
        }
        if let Some(published) = world.get::<ServiceCaMap>(&key.name, SERVICE_CA) {
            let path = ["metadata", "annotations"];
            plan.update(published, changes_at(&path, &published.meta.annotations, &self.annotations));
        } else {
            // Pods mount this key, the operator's own among them, so it must exist before it is filled.
            let body = json!({"metadata": {"annotations": self.annotations}, "data": {"service-ca.crt": ""}});
            plan.create::<ServiceCaMap>(&key.name, SERVICE_CA, body);
        }
    }
}
