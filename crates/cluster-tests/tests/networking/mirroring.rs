use super::*;

fn manual(name: &str, subsets: Value) -> Value {
    let metadata = json!({"name": name, "labels": {"team": "a"}, "annotations": {"note": "mine"}});
    json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets})
}

#[test]
fn mirroring_matches_upstream() {
    let state = SMALL.differential(|ns| {
        let plain = json!([{"addresses": [{"ip": "10.200.0.1"}], "ports": [{"port": 80}]}]);
        for name in ["changed", "deleted", "skipped", "without-service"] {
            ns.create(manual(name, plain.clone()));
        }
        for name in ["changed", "deleted", "skipped"] {
            ns.create(merged(service(name), json!({"spec": {"selector": null}})));
            eventually_eq(|| endpoints(ns, name).len(), 1);
        }
        let subsets = json!([{
            "addresses": [{"ip": "10.200.0.2", "hostname": "two", "nodeName": "far"}, {"ip": "fd00::2"}],
            "notReadyAddresses": [{"ip": "10.200.0.3"}],
            "ports": [{"name": "a", "port": 81}, {"name": "b", "port": 82, "appProtocol": "http"}],
        }]);
        ns.patch(
            "endpoints",
            "changed",
            json!({"metadata": {"annotations": {"note": "new"}}, "subsets": subsets}),
        );
        ns.patch(
            "endpoints",
            "skipped",
            json!({"metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}}}),
        );
        ns.delete("endpoints", "deleted");
        eventually_eq(|| ["changed", "deleted", "skipped"].map(|name| endpoints(ns, name).len()), [3, 0, 0]);
        assert_settled(ns);
        published(ns)
    });
    assert!(state["endpoints/without-service"].is_object());
}
