mod steps;
mod tenants;

use std::time::Duration;

use evenkeel_model::{Key, Kind, Plan, Scene, Verb};
use evenkeel_olm_api::*;
use serde_json::{Value, json};

use crate::kinds::{CLUSTER_OPERATOR, Deployment, PROXY};
use crate::rbac::{self, Binding, ClusterBinding, ClusterRole, Role};
use crate::{Settings, controllers, names};

fn plan(scene: &mut Scene, controller: &str, key: &Key) -> Plan {
    let settings = Settings {
        unhealthy_grace: Duration::from_secs(30),
        status_names: vec!["olm".into()],
        global_namespace: "olm".into(),
        release_version: "4.18.3".into(),
        ..Settings::default()
    };
    scene.plan(&*controllers(settings).into_iter().find(|it| it.identity().name == controller).unwrap(), key)
}

/// Plans until the CSV's metadata is as it should be.
fn plan_csv(scene: &mut Scene, key: &Key) -> Plan {
    let first = plan(scene, "olm-csvs", key);
    let Some(write) = first.actions.first().filter(|it| it.target == *key && it.verb() == Verb::Update)
    else {
        return first;
    };
    scene.change(key, write.body());
    plan(scene, "olm-csvs", key)
}

fn with_csv(scene: &mut Scene, name: &str, patch: &Value) -> Key {
    scene.put::<OperatorGroup>(json!({"metadata": {"name": "group"}}));
    let deployment = json!({"name": "app", "spec": {"template": {"spec": {"containers": [{"name": "c"}]}}}});
    let key = scene.put::<Csv>(json!({"metadata": {"name": name}, "spec": {
        "installModes": [{"type": "AllNamespaces", "supported": true}],
        "install": {"strategy": "deployment", "spec": {"deployments": [deployment]}},
    }}));
    scene.change(&key, patch);
    key
}

fn status(plan: &Plan) -> &Value {
    plan.reports.first().map_or(&Value::Null, |it| &it.body()["status"])
}

/// An approved plan for `a.v1`, from a catalog in the namespace `source`.
fn with_plan<const N: usize>(scene: &mut Scene, source: &str, objects: [(Kind, &str, Value); N]) -> Key {
    let steps = objects.map(|(kind, name, mut manifest)| {
        json_patch::merge(&mut manifest, &json!({"kind": kind.name, "metadata": {"name": name}}));
        json!({"resolving": "a.v1", "resource": {
            "group": kind.group, "version": kind.version, "kind": kind.name, "name": name,
            "sourceNamespace": source, "manifest": manifest.to_string(),
        }})
    });
    let status = json!({"phase": "Installing", "plan": steps[..]});
    scene.put::<InstallPlan>(
        json!({"metadata": {"name": "install"}, "spec": {"approved": true}, "status": status}),
    )
}

fn deleted(plan: &Plan) -> Vec<&str> {
    plan.actions.iter().filter(|it| it.verb() == Verb::Delete).map(|it| &*it.target.name).collect()
}

fn serve_components(scene: &mut Scene) {
    use evenkeel_model::View;
    let kinds = [
        Deployment::KIND,
        OperatorCondition::KIND,
        Role::KIND,
        Binding::KIND,
        ClusterRole::KIND,
        ClusterBinding::KIND,
    ];
    kinds.into_iter().for_each(|kind| scene.serve(kind));
}

/// Takes the plan's applies as done, until none is left.
fn settle(scene: &mut Scene, key: &Key) -> Plan {
    serve_components(scene);
    loop {
        let plan = plan_csv(scene, key);
        if plan.actions.is_empty() {
            return plan;
        }
        plan.actions.iter().for_each(|write| _ = scene.put_kind(write.target.kind, write.body().clone()));
    }
}

#[test]
fn names_are_hashed_as_upstream_hashes_them() {
    assert_eq!(names::hashed("myname", &["something"]), "myname-5L9sNXi3Y6mcOevFzYY3WOLIukKOeZwz1pfUlT");
    assert_eq!(names::hashed(&"é".repeat(100), &1).len(), 63);
}

#[test]
fn a_rule_is_covered_only_by_one_as_wide() {
    let rule = |value: Value| serde_json::from_value::<Rule>(value).unwrap();
    let held = [
        rule(json!({"verbs": ["get"], "apiGroups": ["*"], "resources": ["pods", "*/scale"]})),
        rule(json!({"verbs": ["*"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": ["a"]})),
        rule(json!({"verbs": ["get"], "nonResourceURLs": ["/metrics/*"]})),
    ];
    let lacks = |wanted| rbac::shortfall(&held.iter().collect::<Vec<_>>(), &rule(wanted)).unwrap_or_default();
    assert_eq!(
        lacks(json!({"verbs": ["get"], "apiGroups": ["apps"], "resources": ["deployments/scale"]})),
        ""
    );
    assert_eq!(
        lacks(
            json!({"verbs": ["patch"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": ["a"]})
        ),
        ""
    );
    assert_eq!(lacks(json!({"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"]})), "get secrets");
    assert_eq!(lacks(json!({"verbs": ["*"], "apiGroups": ["apps"], "resources": ["pods"]})), "* pods.apps");
    assert_eq!(lacks(json!({"verbs": ["get"], "nonResourceURLs": ["/metrics/a", "/logs"]})), "get /logs");
}

#[test]
fn an_install_times_out_and_a_healthy_operator_gets_a_grace_period() {
    let mut scene = Scene::default();
    let key = with_csv(&mut scene, "a.v1", &json!({}));
    let step = |scene: &mut Scene, seconds| {
        scene.now = scene.now.plus_seconds(seconds);
        let plan = settle(scene, &key);
        plan.reports.iter().for_each(|write| scene.change(&key, write.body()));
        status(&plan)["reason"].as_str().unwrap_or_default().to_owned()
    };
    assert_eq!(
        [step(&mut scene, 0), step(&mut scene, 299), step(&mut scene, 1)],
        ["InstallWaiting", "", "InstallCheckFailed"]
    );
    let available = |holds: &str| json!({"spec": {"replicas": 1}, "status": {"observedGeneration": 1, "updatedReplicas": 1, "conditions": [{"type": "Available", "status": holds}]}});
    let deployment = Key::of::<Deployment>("default", "app");
    scene.change(&deployment, &available("True"));
    assert_eq!(step(&mut scene, 1), "InstallSucceeded");
    scene.change(&deployment, &available("False"));
    assert_eq!(
        [step(&mut scene, 1), step(&mut scene, 29), step(&mut scene, 1)],
        ["", "", "ComponentUnhealthy"]
    );
}

#[test]
fn the_clusters_proxy_is_injected() {
    let mut scene = Scene::default();
    let key = with_csv(&mut scene, "a.v1", &json!({}));
    scene.put_kind(PROXY, json!({"metadata": {"name": "cluster"}, "status": {"httpsProxy": "http://127.0.0.1:1", "noProxy": ""}}));
    serve_components(&mut scene);
    let plan = plan_csv(&mut scene, &key);
    let deployment = plan.actions.iter().find(|it| it.target.name == "app").unwrap().body();
    let variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    assert_eq!(
        variables[..variables.len() - 1],
        [json!({"name": "HTTPS_PROXY", "value": "http://127.0.0.1:1"})]
    );
}

#[test]
fn a_csv_that_is_unsound_says_how() {
    let webhook = |rule: Value| json!({"spec": {"webhookdefinitions": [{"type": "MutatingAdmissionWebhook", "generateName": "w", "deploymentName": "app", "rules": [rule]}]}});
    let mode = json!({"type": "AllNamespaces", "supported": true});
    let spec = |spec: Value| json!({"spec": {"install": {"spec": {"deployments": [{"name": "app", "spec": spec}]}}}});
    for (patch, reason) in [
        (webhook(json!({"apiGroups": ["*"]})), "InvalidWebhookDescription"),
        (webhook(json!({"apiGroups": ["operators.coreos.com"]})), "InvalidWebhookDescription"),
        (
            webhook(json!({"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"]})),
            "InvalidWebhookDescription",
        ),
        (json!({"spec": {"installModes": [mode, mode]}}), "InvalidInstallModes"),
        (spec(json!("text")), "InvalidInstallStrategy"),
        (spec(json!({"template": {"spec": {"containers": [7]}}})), "InvalidInstallStrategy"),
    ] {
        let mut scene = Scene::default();
        let key = with_csv(&mut scene, "a.v1", &patch);
        let plan = plan_csv(&mut scene, &key);
        assert_eq!((status(&plan)["reason"].as_str(), plan.actions.len()), (Some(reason), 0), "{patch}");
    }
}

#[test]
fn an_api_has_one_owner_in_a_namespace_and_must_be_in_a_static_group() {
    let owns = json!({"spec": {"customresourcedefinitions": {"owned": [{"name": "ws.example.com", "version": "v1", "kind": "W"}]}}});
    let mut scene = Scene::default();
    let [first, second] = ["a.v1", "b.v1"].map(|name| with_csv(&mut scene, name, &owns));
    assert_eq!(status(&plan_csv(&mut scene, &first))["reason"], "RequirementsNotMet");
    assert_eq!(status(&plan_csv(&mut scene, &second))["reason"], "OwnerConflict");
    scene.change(
        &Key::of::<OperatorGroup>("default", "group"),
        &json!({"spec": {"staticProvidedAPIs": true}}),
    );
    assert_eq!(
        status(&plan_csv(&mut scene, &first))["reason"],
        "CannotModifyStaticOperatorGroupProvidedAPIs"
    );
}

#[test]
fn a_csv_is_deleted_only_for_a_successor_that_has_succeeded() {
    let mut scene = Scene::default();
    let old = with_csv(&mut scene, "a.v1", &json!({"status": {"phase": "Replacing"}}));
    let new =
        with_csv(&mut scene, "a.v2", &json!({"spec": {"replaces": "a.v1"}, "status": {"phase": "Failed"}}));
    assert!(plan_csv(&mut scene, &old).is_quiet());
    scene.change(&new, &json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(status(&plan_csv(&mut scene, &old))["phase"], "Deleting");
    scene.change(&old, &json!({"status": {"phase": "Deleting"}}));
    let plan = plan_csv(&mut scene, &old);
    assert!(plan.actions[0].verb() == Verb::Delete && !plan.confirmations.is_empty());
    scene.remove(&new);
    assert_eq!(status(&plan_csv(&mut scene, &old))["reason"], "NeedsReinstall");
}

#[test]
fn a_csv_steps_aside_for_an_heir_that_runs_and_goes_for_no_other() {
    let mut scene = Scene::default();
    let old = with_csv(&mut scene, "a.v1", &json!({}));
    let middle = with_csv(
        &mut scene,
        "a.v2",
        &json!({"spec": {"replaces": "a.v1"}, "status": {"phase": "Succeeded"}}),
    );
    let plan = plan_csv(&mut scene, &old);
    assert_eq!((status(&plan)["phase"].as_str(), plan.actions.len()), (Some("Replacing"), 0));

    [&old, &middle].into_iter().for_each(|it| scene.change(it, &json!({"status": {"phase": "Replacing"}})));
    with_csv(&mut scene, "a.v3", &json!({"spec": {"replaces": "a.v2"}, "status": {"phase": "Failed"}}));
    assert!(plan_csv(&mut scene, &old).is_quiet());
}

#[test]
fn a_webhook_that_the_csv_no_longer_has_is_withdrawn() {
    let mut scene = Scene::default();
    let key = with_csv(&mut scene, "a.v1", &json!({}));
    for (name, namespace) in [("own", "default"), ("other", "elsewhere")] {
        let mut labels = names::owner_labels(key.kind, namespace, "a.v1");
        labels.insert("olm.webhook-description-generate-name".into(), "w".into());
        scene.put_kind(crate::kinds::MUTATING, json!({"metadata": {"name": name, "labels": labels}}));
    }
    serve_components(&mut scene);
    assert_eq!(deleted(&plan_csv(&mut scene, &key)), ["own"]);
}

#[test]
fn a_csv_that_goes_turns_off_its_own_conversions() {
    let mut scene = Scene::default();
    let key = with_csv(
        &mut scene,
        "a.v1",
        &json!({"spec": {"webhookdefinitions": [{"conversionCRDs": ["own", "other"]}]}}),
    );
    scene.change(
        &key,
        &json!({"metadata": {"deletionTimestamp": scene.now, "finalizers": [marks::CLEANUP_FINALIZER]}}),
    );
    for (name, namespace) in [("own", "default"), ("other", "elsewhere")] {
        let conversion = json!({"webhook": {"clientConfig": {"service": {"namespace": namespace}}}});
        scene.put_kind(
            crate::kinds::CRD,
            json!({"metadata": {"name": name}, "spec": {"conversion": conversion}}),
        );
    }
    let plan = plan(&mut scene, "olm-csvs", &key);
    let changes = plan
        .actions
        .iter()
        .map(|it| (&*it.target.name, it.body()["spec"]["conversion"]["strategy"].as_str()));
    assert_eq!(changes.collect::<Vec<_>>(), [("own", Some("None"))]);
}

#[test]
fn nothing_is_taken_away_while_namespaces_cannot_be_listed() {
    let mut scene = Scene::default();
    let key = with_csv(&mut scene, "a.v1", &json!({"status": {"phase": "Succeeded"}}));
    scene.put::<Csv>(
        json!({"metadata": {"name": "a.v1", "namespace": "gone", "labels": {"olm.copiedFrom": "default"}}}),
    );
    assert_eq!(deleted(&plan(&mut scene, "olm-copies", &key)), ["a.v1"]);

    let group = Key::of::<OperatorGroup>("default", "group");
    scene.change(&group, &json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}}));
    scene.failing.push(crate::kinds::NAMESPACE);
    for (controller, key) in [("olm-copies", &key), ("olm-csvs", &key), ("olm-groups", &group)] {
        assert!(plan(&mut scene, controller, key).is_quiet(), "{controller}");
    }
}

#[test]
fn a_role_is_widened_only_if_the_csv_asks_for_it() {
    let mut scene = Scene::default();
    let rules = |resource| json!([{"verbs": ["get"], "apiGroups": [""], "resources": [resource]}]);
    let key = with_csv(
        &mut scene,
        "a.v1",
        &json!({"spec": {"install": {"spec": {"permissions": [{"serviceAccountName": "app", "rules": rules("pods")}]}}}}),
    );
    scene.put_kind(crate::kinds::ACCOUNT, json!({"metadata": {"name": "app"}}));
    let labels = names::owner_labels(key.kind, "default", "a.v1");
    for (name, resource, account) in
        [("asked", "pods", "app"), ("more", "secrets", "app"), ("stranger", "pods", "other")]
    {
        let metadata = json!({"name": name, "labels": labels});
        scene.put::<Role>(json!({"metadata": metadata, "rules": rules(resource)}));
        scene.put::<Binding>(json!({"metadata": metadata, "roleRef": {"kind": "Role", "name": name}, "subjects": [rbac::account("default", account)]}));
    }
    serve_components(&mut scene);
    let plan = plan_csv(&mut scene, &key);
    let bindings = plan.actions.iter().filter(|it| it.target.kind.name == "ClusterRoleBinding");
    assert_eq!(bindings.map(|it| &*it.target.name).collect::<Vec<_>>(), ["asked"]);
}

#[test]
fn an_operator_at_its_last_openshift_blocks_the_next() {
    for (limit, is_upgradeable) in
        [(r#""4.18""#, "False"), ("4.19", "True"), ("4.20", "True"), (r#""soon""#, "False")]
    {
        let mut scene = Scene::default();
        let properties = format!(r#"[{{"type": "olm.maxOpenShiftVersion", "value": {limit}}}]"#);
        with_csv(&mut scene, "a.v1", &json!({"metadata": {"annotations": {"olm.properties": properties}}}));
        let key = scene.put_kind(CLUSTER_OPERATOR, json!({"metadata": {"name": "olm"}}));
        let change = plan(&mut scene, "olm-cluster-operators", &key).actions[0].body().clone();
        assert_eq!(change["status"]["conditions"][3]["status"], is_upgradeable, "{limit}");
        scene.change(&key, &change);
        assert!(plan(&mut scene, "olm-cluster-operators", &key).is_quiet());
    }
}

#[test]
fn five_plans_are_kept() {
    let mut scene = Scene::default();
    let in_use = json!({"installPlanRef": {"name": "install-1"}});
    scene.put::<Subscription>(json!({"metadata": {"name": "s"}, "status": in_use}));
    for generation in 1..=8 {
        let metadata = json!({"name": format!("install-{generation}")});
        scene.put::<InstallPlan>(json!({"metadata": metadata, "spec": {"generation": generation}, "status": {"phase": "Complete"}}));
    }
    let plan = plan(&mut scene, "olm-subscriptions", &Key::of::<Subscription>("default", ""));
    assert_eq!(
        plan.actions.iter().map(|it| &*it.target.name).collect::<Vec<_>>(),
        ["install-3", "install-2"]
    );
}

#[test]
fn a_misfit_is_let_pass_only_for_a_crd_with_a_conversion_webhook() {
    for (strategy, phase, events) in
        [("None", Some("Failed"), &[][..]), ("Webhook", None, &["CRDValidation"])]
    {
        let mut scene = Scene::default();
        let definition = |required: &[&str]| {
            let version =
                json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": {"required": required}}});
            json!({"metadata": {"name": "ws.example.com"}, "spec": {"versions": [version], "conversion": {"strategy": strategy}}})
        };
        scene.put::<OperatorGroup>(json!({"metadata": {"name": "group"}}));
        scene.put_kind(crate::kinds::CRD, definition(&[]));
        scene.answer(|_| Ok(r#"{"items": [{"kind": "W"}]}"#.into()));
        let key =
            with_plan(&mut scene, "olm", [(crate::kinds::CRD, "ws.example.com", definition(&["spec"]))]);
        let plan = plan(&mut scene, "olm-install-plans", &key);
        assert_eq!(plan.events.iter().map(|it| it.reason).collect::<Vec<_>>(), events);
        assert_eq!((status(&plan)["phase"].as_str(), plan.actions.is_empty()), (phase, phase.is_some()));
    }
}

#[test]
fn a_plan_whose_csv_is_there_as_a_copy_says_so() {
    let mut scene = Scene::default();
    let csv = with_csv(&mut scene, "a.v1", &json!({"metadata": {"labels": {"olm.copiedFrom": "operators"}}}));
    let key = with_plan(&mut scene, "olm", [(csv.kind, "a.v1", json!({}))]);
    assert!(plan(&mut scene, "olm-install-plans", &key).is_quiet());
    scene.now = scene.now.plus_seconds(2);
    let message = status(&plan(&mut scene, "olm-install-plans", &key))["message"].to_string();
    assert!(message.contains("it runs in operators, and already serves this namespace"), "{message}");
}
