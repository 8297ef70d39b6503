//! A generated release with as many manifests of each kind as OpenShift 4.12 has.

use serde_json::{Map, Value, json};

use super::Payload;
use crate::objects::*;

const GROUP: &str = "parts.example.com";
const RBAC: &str = "rbac.authorization.k8s.io";
/// Of the 33 operators.
const LEVELS: [(u32, usize); 9] =
    [(20, 2), (25, 2), (26, 1), (30, 2), (40, 1), (50, 20), (60, 1), (70, 2), (80, 2)];
const OPERATORS: usize = 33;
/// These come in one component, one after another, as OpenShift's configuration CRDs do.
const EARLY_DEFINITIONS: usize = 30;
/// Each makes a CRD about 10 kB.
const FIELDS: usize = 40;

impl Payload {
    /// 829 manifests. Its operators are `part-0` to `part-32`.
    pub fn full_size(version: &str) -> Self {
        let mut payload = Self::new(version);
        let early = (0..EARLY_DEFINITIONS).map(|at| format!("Early{at}x"));
        for kind in ["CredentialsRequest", "ServiceMonitor", "PrometheusRule"]
            .map(String::from)
            .into_iter()
            .chain(early)
        {
            payload = payload.with(10, "config", definition(&kind));
        }
        let levels = LEVELS.into_iter().flat_map(|(level, count)| std::iter::repeat_n(level, count));
        for (at, level) in levels.enumerate() {
            let name = format!("part-{at}");
            // This operator's share of `total` objects of a kind.
            let share = |total: usize| (at..total).step_by(OPERATORS);
            let named = |total| share(total).map(|number| format!("part-{number}"));
            let own = |object| merged(object, json!({"metadata": {"namespace": name}}));
            let mut objects: Vec<_> = named(42).map(|it| bare_namespace(&it)).collect();
            objects.extend(share(66).map(|number| definition(&format!("Own{number}x"))));
            objects.extend(named(41).map(|it| own(object("v1", "ServiceAccount", &it))));
            objects.extend(named(60).map(|it| role("ClusterRole", &it)));
            objects.extend(named(55).map(|it| binding("ClusterRole", &it, &name, &name)));
            objects.extend(named(76).map(|it| own(role("Role", &it))));
            objects.extend(named(86).map(|it| own(binding("Role", &it, &name, &name))));
            let data = json!({"data": {"config.yaml": "logLevel: Normal\n".repeat(50), "release": version}});
            objects.extend(named(57).map(|it| own(merged(config_map(&it), data.clone()))));
            objects.extend(named(41).map(|it| own(service(&it))));
            objects.extend(named(11).map(|it| flow_schema(&it)));
            objects.extend(named(44).map(|it| own(custom("CredentialsRequest", &it))));
            // The 85 others are of 45 kinds, each of which needs a watch.
            let kind_of = |number| if number < 45 { number } else { at };
            objects.extend(
                share(85).map(|it| own(custom(&format!("Own{}x", kind_of(it)), &format!("part-{it}")))),
            );
            objects.extend(named(2).map(|it| payload.deployment(&format!("{it}-helper"), &name)));
            payload = objects.into_iter().fold(payload, |payload, object| payload.with(level, &name, object));
            payload = payload.operator(level, &name, &name);
            let monitors = named(40).map(|it| custom("ServiceMonitor", &it));
            let monitoring = monitors.chain(named(24).map(|it| custom("PrometheusRule", &it)));
            payload = monitoring.fold(payload, |payload, object| payload.with(90, &name, own(object)));
        }
        payload
    }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn fields(value: impl Fn(usize) -> Value) -> Map<String, Value> {
    (0..FIELDS).map(|at| (format!("field{at}"), value(at))).collect()
}

fn definition(kind: &str) -> Value {
    let description = "What this field is for, at the length that such descriptions have. ".repeat(3);
    let spec = json!({"type": "object", "properties": fields(|_| json!({"type": "string", "description": description}))});
    let mut definition = crd(kind, GROUP);
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    definition
}

fn custom(kind: &str, name: &str) -> Value {
    merged(
        object(&format!("{GROUP}/v1"), kind, name),
        json!({"spec": fields(|at| json!(format!("value {at}")))}),
    )
}

fn role(kind: &str, name: &str) -> Value {
    let rule =
        |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get", "list", "watch"]});
    let rules = ["configmaps", "events", "pods", "services", "endpoints"].map(rule);
    merged(object(&format!("{RBAC}/v1"), kind, name), json!({"rules": rules}))
}

fn binding(role_kind: &str, name: &str, role: &str, account: &str) -> Value {
    let subject = json!({"kind": "ServiceAccount", "namespace": account, "name": account});
    let body = json!({"roleRef": {"kind": role_kind, "name": role}, "subjects": [subject]});
    merged(object(&format!("{RBAC}/v1"), &format!("{role_kind}Binding"), name), body)
}

fn flow_schema(name: &str) -> Value {
    let subject = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": name, "name": name}});
    let rule =
        json!({"subjects": [subject], "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["*"]}]});
    let spec = json!({"priorityLevelConfiguration": {"name": "workload-low"}, "rules": [rule]});
    merged(object("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", name), json!({"spec": spec}))
}
