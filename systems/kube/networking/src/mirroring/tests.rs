use evenkeel_model::Verb;
use serde_json::json;

use super::*;
use crate::fixtures::*;

#[test]
fn endpoints_are_mirrored_by_family_up_to_the_limit_until_they_opt_out() {
    let (mirror, (mut scene, key)) = (MirroringController { per_subset: 2 }, web());
    let addresses = ["10.000.0.1", "2001:db8::1", "2001:db8::2", "nonsense"].map(|ip| json!({"ip": ip}));
    let subsets = json!([{"addresses": addresses, "ports": [{"port": 80, "protocol": "TCP"}]}]);
    let endpoints = scene.put::<Endpoints>(json!({"metadata": {"name": "web"}, "subsets": subsets}));
    assert!(scene.plan(&mirror, &key).is_quiet(), "the Service has a selector");

    scene.change(&key, &json!({"spec": {"selector": null}}));
    let plan = settle(&mut scene, &mirror, &key);
    let mirrored: Vec<_> =
        plan.actions.iter().map(|write| &write.body()["endpoints"][0]["addresses"][0]).collect();
    assert_eq!(mirrored, ["10.0.0.1", "2001:db8::1"]);
    let reasons: Vec<_> = plan.events.iter().map(|event| event.reason).collect();
    assert_eq!(reasons, ["InvalidIPAddress", "TooManyAddressesToMirror"]);

    scene.change(
        &endpoints,
        &json!({"metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}}}),
    );
    assert_eq!(verbs(&settle(&mut scene, &mirror, &key)), [Verb::Delete, Verb::Delete]);
    assert_eq!(scene.plan(&mirror, &key).waits.len(), 1);
}
