use evenkeel_harness::*;

use crate::FAST;

const POLICIES: &str = "validatingadmissionpolicies";

fn policy(ns: &Namespace, group: &str, resources: &[&str], expressions: &[&str]) -> Value {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": ["CREATE"]});
    let validations: Vec<_> =
        expressions.iter().map(|expression| json!({"expression": expression})).collect();
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": ns.name()},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": validations},
    })
}

fn check(ns: &Namespace, policy: Value) -> Value {
    let generation = ns.apply(policy)["metadata"]["generation"].clone();
    ns.wait_for(POLICIES, ns.name(), |it| it["status"]["observedGeneration"] == generation)["status"].clone()
}

#[test]
fn type_warnings_match_upstream() {
    let sound = [
        "object.spec.replicas > 1.5 && oldObject != null && has(object.metadata.labels.app)",
        "object.spec.template.spec.containers.all(c, c.image.startsWith('a') && c.ports.exists(p, p.containerPort in [80]))",
        "object.metadata.?labels[?'a'].orValue('') == params.data.a + namespaceObject.metadata.name",
        "object.metadata.creationTimestamp + duration('1h') > timestamp('2020-01-01T00:00:00Z')",
        "'admins' in request.userInfo.groups || authorizer.group('').resource('pods').check('get').allowed()",
        "variables.size * 2 <= 10 && variables.spec.anything == 1 && object.metadata.namespace != ''",
    ];
    let faulty = [
        "object.spec.replicas > '1'",
        "object.spec.replica > 1 || oldObject.spec.colour == 'red'",
        "has(object.spec.missing)",
        "object.spec.?missing.hasValue()",
        "params.missing == 1",
        "object.metadata.name.length > 1",
        "object.spec.replicas == 1.0",
        "object.metadata.name != null",
        "object.metadata.finalizers != null",
        "object.spec.replicas && true",
        "!object.metadata.name",
        "(object.spec.replicas > 1 ? object.metadata.name : 1) == 1",
        "1 in object.metadata.labels",
        "object.metadata.finalizers['a'] == 'b'",
        "object.spec.template.spec.containers.all(c,\n\tc.imagee != 'größe' && c.name + 1 == c.image)",
        "object.spec.template.spec.containers.map(c, c.name).exists(name, name > 1)",
        "object.spec.replicas.all(x, x > 1)",
        "size(object.metadata.name) == object.metadata.name",
        "variables.size == 'a'",
    ];
    let state = FAST.differential(|ns| {
        let with_context = |expressions| {
            merged(policy(ns, "apps", &["deployments", "statefulsets", "deployments/scale"], expressions), json!({"spec": {
                "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
                "variables": [{"name": "size", "expression": "object.spec.replicas"}, {"name": "spec", "expression": "object.spec"}],
            }}))
        };
        let mut second = with_context(&faulty);
        second["spec"]["validations"][0]["messageExpression"] = "'got ' + object.spec.replicas".into();
        json!([check(ns, with_context(&sound)), check(ns, second)])
    });
    assert_eq!(state[0]["typeChecking"], json!({}));
    assert_eq!(items(&state[1]["typeChecking"]["expressionWarnings"]).len(), faulty.len() + 1);
}

#[test]
fn a_custom_resource_is_checked_against_its_schema() {
    let ns = FAST.namespace();
    let mut definition = crd("Timer", "timers.example.com");
    let spec = json!({"type": "object", "properties": {"replicas": {"type": "integer"}}});
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    ns.apply(definition);
    let mut attempt = 0;
    eventually("the schema is published and used", || {
        attempt += 1;
        let expressions = [&*format!("object.spec.replicas > {attempt}"), "object.spec.maxRetries < 10"];
        let status = check(&ns, policy(&ns, "timers.example.com", &["timers"], &expressions));
        matches!(items(&status["typeChecking"]["expressionWarnings"]), [only] if only.to_string().contains("undefined field 'maxRetries'"))
    });
}
