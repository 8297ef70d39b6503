use super::*;

fn with_policy(policy: &str, spec: Value) -> Value {
    merged(spec, json!({"persistentVolumeReclaimPolicy": policy}))
}

#[test]
fn released_volumes_match_upstream() {
    STORAGE.differential(|ns| {
        for (name, spec, phase) in [
            ("retained", json!({}), "Released"),
            ("external", with_policy("Delete", json!({})), "Released"),
            ("undeletable", with_policy("Delete", nfs()), "Failed"),
            ("unrecyclable", with_policy("Recycle", json!({})), "Failed"),
        ] {
            bound_pair(ns, name, spec);
            ns.delete("pvc", name);
            await_phase(ns, "pv", &global(ns, name), phase);
        }
        // A new claim of the same name must not get the old one's data.
        ns.create(claim(ns, "retained", json!({})));
        let events = json!([
            told(ns, "retained", "ProvisioningFailed"),
            told(&ns.within("default"), &global(ns, "undeletable"), "VolumeFailedDelete"),
            told(&ns.within("default"), &global(ns, "unrecyclable"), "VolumeFailedRecycle"),
        ]);
        (events, ns.snapshot(&["pv", "pvc"]))
    });
}

#[test]
fn lost_and_restored_volumes_match_upstream() {
    STORAGE.differential(|ns| {
        let disk = global(ns, "data");
        bound_pair(ns, "data", json!({}));
        let copied = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
        ns.create(merged(claim(ns, "copy", json!({"volumeName": disk})), copied));
        let misbound = told(ns, "copy", "ClaimMisbound");
        ns.delete("pvc", "copy");
        ns.wait_until_gone("pvc", "copy");

        ns.delete("pv", &disk);
        ns.patch("pv", &disk, json!({"metadata": {"finalizers": null}}));
        await_phase(ns, "pvc", "data", "Lost");
        let lost = json!([misbound, told(ns, "data", "ClaimLost"), ns.snapshot(&["pvc"]).now()]);
        ns.create(volume(ns, "data", json!({"capacity": {"storage": "2Gi"}})));
        await_phase(ns, "pvc", "data", "Bound");
        (lost, ns.snapshot(&["pv", "pvc"]))
    });
}

#[test]
fn recycling_matches_upstream() {
    let state = STORAGE.differential(|ns| {
        let (disk, home) = (global(ns, "data"), ns.within("default"));
        ns.create(volume(
            ns,
            "data",
            with_policy("Recycle", merged(nfs(), json!({"capacity": {"storage": "20Gi"}}))),
        ));
        ns.create(claim(ns, "data", json!({})));
        await_phase(ns, "pvc", "data", "Bound");
        ns.delete("pvc", "data");
        let recycler = format!("recycler-for-{disk}");
        let spec = home.wait_for("pods", &recycler, |_| true)["spec"].clone();
        let seen = json!([spec["activeDeadlineSeconds"], spec["volumes"][0], ns.snapshot(&["pv"]).now()]);
        // Upstream watches its pod without a version, which this etcd does not serve reliably.
        if !ns.is_upstream() {
            home.patch_status("pods", &recycler, json!({"status": {"phase": "Succeeded"}}));
            let free = await_phase(ns, "pv", &disk, "Available");
            assert!(
                free["spec"]["claimRef"].is_null() && free["metadata"]["annotations"].is_null(),
                "{free}"
            );
            assert_eq!(home.find("pods", &recycler), None);
            told(&home, &disk, "VolumeRecycled");
        }
        seen
    });
    assert_eq!(state[0], 600);
}
