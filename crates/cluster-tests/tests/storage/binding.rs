use super::*;

#[test]
fn the_choice_of_volume_matches_upstream() {
    let state = STORAGE.differential(|ns| {
        let both = json!(["ReadWriteOnce", "ReadWriteMany"]);
        for (name, size, spec) in [
            ("tiny", "1Gi", json!({})),
            ("smallest", "1536Mi", json!({})),
            ("spare", "5G", json!({})),
            ("shared", "1200Mi", json!({"accessModes": both})),
            ("raw", "1200Mi", json!({"volumeMode": "Block"})),
            ("labelled", "10Gi", json!({})),
            ("reserved", "20Gi", json!({"claimRef": {"namespace": ns.name(), "name": "reserved"}})),
            ("named", "30Gi", json!({})),
        ] {
            let sized = volume(ns, name, merged(spec, json!({"capacity": {"storage": size}})));
            ns.create(merged(sized, json!({"metadata": {"labels": {"role": name}}})));
            await_phase(ns, "pv", &global(ns, name), "Available");
        }
        for (name, spec) in [
            ("smallest", asking("1100Mi")),
            ("shared", json!({"accessModes": ["ReadWriteMany"]})),
            ("raw", json!({"volumeMode": "Block"})),
            ("labelled", json!({"selector": {"matchLabels": {"role": "labelled"}}})),
            ("reserved", json!({})),
            ("named", json!({"volumeName": global(ns, "named")})),
        ] {
            ns.create(claim(ns, name, spec));
            assert_eq!(await_phase(ns, "pvc", name, "Bound")["spec"]["volumeName"], global(ns, name));
        }
        let refusals = [
            ("greedy", merged(asking("2Gi"), json!({"volumeName": global(ns, "tiny")})), "VolumeMismatch"),
            ("late", json!({"volumeName": global(ns, "named")}), "FailedBinding"),
            ("classless", json!({"storageClassName": ""}), "FailedBinding"),
            ("huge", asking("1Ti"), "ProvisioningFailed"),
        ];
        let events = refusals.map(|(name, spec, reason)| {
            ns.create(claim(ns, name, spec));
            told(ns, name, reason)
        });
        (json!(events), ns.snapshot(&["pv", "pvc"]))
    });
    assert_eq!(state[1]["pvc/smallest"]["status"]["capacity"]["storage"], "1536Mi");
}

#[test]
fn provisioning_matches_upstream() {
    STORAGE.differential(|ns| {
        let of_class = |name: &str| claim(ns, name, json!({"storageClassName": global(ns, name)}));
        ns.create(claim(ns, "default", json!({"storageClassName": null})));
        ns.create(class(&global(ns, "migrated"), "kubernetes.io/aws-ebs"));
        ns.create(merged(
            class(&global(ns, "late"), DRIVER),
            json!({"volumeBindingMode": "WaitForFirstConsumer"}),
        ));
        let mark =
            json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
        ns.create(merged(class(ns.name(), DRIVER), mark));
        let mut events = vec![told(ns, "default", "ExternalProvisioning")];
        ns.create(of_class("migrated"));
        ns.create(of_class("late"));
        events
            .extend([told(ns, "migrated", "ExternalProvisioning"), told(ns, "late", "WaitForFirstConsumer")]);
        ns.create(user("consumer", "", &["late"]));
        events.push(told(ns, "late", "WaitForPodScheduled"));
        ns.patch(
            "pvc",
            "late",
            json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}}),
        );
        events.push(told(ns, "late", "ExternalProvisioning"));

        // A provisioner that makes two volumes for one claim must get the second back.
        let uid = ns.get("pvc", "default")["metadata"]["uid"].clone();
        let holder = json!({"namespace": ns.name(), "name": "default", "uid": uid});
        for (name, phase) in [("first", "Bound"), ("second", "Released")] {
            let made =
                volume(ns, name, json!({"claimRef": holder, "persistentVolumeReclaimPolicy": "Delete"}));
            ns.create(merged(
                made,
                json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}}}),
            ));
            await_phase(ns, "pv", &global(ns, name), phase);
            await_phase(ns, "pvc", "default", "Bound");
        }
        (json!(events), ns.snapshot(&["pv", "pvc"]))
    });
}

#[test]
fn a_crowd_of_claims_binds_without_a_conflict() {
    let ns = STORAGE.namespace();
    let names: Vec<_> = (0..10).map(|number| format!("n{number}")).collect();
    names.iter().for_each(|name| _ = ns.create(claim(&ns, name, json!({}))));
    names.iter().for_each(|name| _ = ns.create(volume(&ns, name, json!({}))));
    for name in &names {
        let claim = await_phase(&ns, "pvc", name, "Bound");
        let volume = ns.get("pv", claim["spec"]["volumeName"].as_str().unwrap());
        assert_eq!(volume["spec"]["claimRef"]["uid"], claim["metadata"]["uid"]);
    }
    ns.assert_quiet();
    let conflicts =
        ns.cluster().requests_where(|request| request.uri.contains(ns.name()) && request.code == 409);
    assert!(conflicts.is_empty(), "{conflicts:#?}");
}
