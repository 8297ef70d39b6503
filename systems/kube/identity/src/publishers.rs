//! The ConfigMaps of CA certificates that every namespace has.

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
