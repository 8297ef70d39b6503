use super::*;

fn backend(name: &str, node: usize, simulate: &str) -> Value {
    merged(
        pod(name),
        json!({
            "metadata": {"labels": {"app": "web"}, "annotations": {"evenkeel.dev/simulate": simulate}},
            "spec": {"nodeName": format!("node-{node}"), "terminationGracePeriodSeconds": 3600},
        }),
    )
}

fn front(name: &str, patch: Value) -> Value {
    merged(merged(service("web"), json!({"metadata": {"name": name}})), patch)
}

#[test]
fn terminating_and_unready_endpoints_match_upstream() {
    let state = SMALL.differential(|ns| {
        ns.create(front("web", json!({"metadata": {"labels": {"team": "a"}}})));
        ns.create(front("all", json!({"spec": {"publishNotReadyAddresses": true}})));
        ns.create(backend("ready", 1, "run"));
        ns.create(backend("unready", 2, "unready"));
        ns.create(backend("leaving", 3, "run stop=1h"));
        ns.wait_for_condition("pods", "leaving", "Ready", "True");
        ns.delete("pods", "leaving");
        ns.patch("services", "web", json!({"metadata": {"labels": {"team": null, "tier": "b"}}}));
        let is_terminating = |endpoint: &Value| endpoint["conditions"]["terminating"] == true;
        eventually("an endpoint terminates", || endpoints(ns, "web").iter().any(is_terminating));
        assert_settled(ns);
        published(ns)
    });
    assert_eq!(items(&state["endpointslices/web-*"]["endpoints"]).len(), 3);
    assert_eq!(items(&state["endpoints/web"]["subsets"][0]["addresses"]).len(), 1);
    assert_eq!(items(&state["endpoints/all"]["subsets"][0]["addresses"]).len(), 3);
}

#[test]
fn every_shape_of_service_matches_upstream() {
    SMALL.differential(|ns| {
        for (name, node, port) in [("a", 1, 8080), ("b", 2, 9090)] {
            let container =
                json!({"name": "app", "image": image(1), "ports": [{"name": "http", "containerPort": port}]});
            let spec = json!({"containers": [container], "hostname": name, "subdomain": "headless"});
            ns.create(merged(backend(name, node, "run"), json!({"spec": spec})));
        }
        ns.create(backend("portless", 3, "run"));
        ns.create(merged(backend("finished", 3, "succeed"), json!({"spec": {"restartPolicy": "Never"}})));
        ns.wait_for("pods", "finished", |pod| pod["status"]["phase"] == "Succeeded");
        let named = json!({"name": "http", "port": 80, "targetPort": "http", "appProtocol": "http"});
        let dns = json!({"name": "dns", "port": 53, "protocol": "UDP"});
        for (name, spec) in [
            ("named", json!({"ports": [named]})),
            ("mixed", json!({"ports": [named, dns]})),
            ("headless", json!({"clusterIP": "None", "ports": null})),
            ("close", json!({"trafficDistribution": "PreferClose"})),
            ("empty", json!({"selector": {"app": "none"}})),
            ("selectorless", json!({"selector": null})),
            ("alias", json!({"type": "ExternalName", "externalName": "localhost"})),
        ] {
            ns.create(front(name, json!({"spec": spec})));
        }
        ns.create(front(
            "auto",
            json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}}),
        ));
        let is_hinted = |endpoint: &&Value| endpoint["hints"].is_object();
        eventually_eq(|| endpoints(ns, "auto").iter().filter(is_hinted).count(), 3);
        assert_settled(ns);
        published(ns)
    });
}

#[test]
fn packing_matches_upstream() {
    let sizes = SMALL.differential(|ns| {
        let sizes = |total| {
            eventually_eq(|| endpoints(ns, "web").len(), total);
            let mut sizes: Vec<_> =
                slices(ns, "web").iter().map(|slice| items(&slice["endpoints"]).len()).collect();
            sizes.sort_unstable();
            sizes
        };
        ns.create(service("web"));
        for number in 1..=4 {
            ns.create(backend(&format!("web-{number}"), 1, "run"));
            sizes(number);
        }
        ns.force_delete("pods", "web-1");
        let shrunk = sizes(3);
        ns.create(backend("web-5", 1, "run"));
        let refilled = sizes(4);
        assert_settled(ns);
        ns.patch("services", "web", json!({"spec": {"selector": {"app": "none"}}}));
        eventually_eq(|| sizes(0), [0]);
        ns.delete("services", "web");
        ns.wait_for_count("endpointslices", "", 0);
        ns.wait_until_gone("endpoints", "web");
        json!([shrunk, refilled])
    });
    assert_eq!(sizes, json!([[1, 2], [1, 3]]));
}

#[test]
fn a_rollout_is_followed_without_reads_or_conflicts_and_damage_is_repaired() {
    let ns = SMALL.namespace();
    ns.create(service("web"));
    ns.create(deployment("web", 5));
    ns.wait_for_rollout("web");
    ns.kubectl(&["set", "image", "deploy/web", &format!("app={}", image(2))]);
    ns.wait_for_rollout("web");
    let pods = names_of(&ns.wait_for_count("pods", "", 5));
    let targets = || {
        let mut names: Vec<_> =
            endpoints(&ns, "web").iter().map(|each| each["targetRef"]["name"].clone()).collect();
        names.sort_by_key(Value::to_string);
        names
    };
    eventually_eq(targets, pods.clone());
    let mut wasted = ns.requests();
    wasted.retain(|request| {
        request.resource.starts_with("endpoint") && (request.verb == "get" || request.code == 409)
    });
    assert!(wasted.is_empty(), "{wasted:#?}");

    ns.delete("endpointslices", name_of(&slices(&ns, "web")[0]));
    ns.delete("endpoints", "web");
    eventually_eq(targets, pods);
    ns.wait_for("endpoints", "web", |endpoints| items(&endpoints["subsets"][0]["addresses"]).len() == 5);
    ns.assert_quiet();
}
