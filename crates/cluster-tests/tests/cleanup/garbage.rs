use super::*;

#[test]
fn the_three_policies_match_upstream() {
    let state = differential(|ns| {
        for name in ["background", "foreground", "orphan"] {
            ns.create(deployment(name, 2));
            ns.wait_for_rollout(name);
        }
        ns.delete_with("deployments", "background", Propagation::Background);
        ns.delete_with("deployments", "orphan", Propagation::Orphan);
        ns.delete_with("deployments", "foreground", Propagation::Foreground);
        ns.wait_until_gone("deployments", "foreground");
        assert_eq!(ns.list("pods", "app=foreground"), [] as [Value; 0]);
        ns.wait_until_gone("deployments", "orphan");
        ns.wait_for_count("pods", "app=background", 0);
        ns.snapshot(&["deployments", "replicasets", "pods"])
    });
    assert_eq!(state.as_object().unwrap().len(), 3, "an orphaned ReplicaSet and its two pods: {state}");
}

#[test]
fn several_owners_and_blockers_match_upstream() {
    let state = differential(|ns| {
        let [lasting, gone, waiting] = ["lasting", "gone", "waiting"].map(|name| ns.create(config_map(name)));
        ns.create(owned_by(config_map("shared"), &[&lasting, &gone, &waiting]));
        ns.create(owned_by(config_map("doomed"), &[&gone, &waiting]));
        let middle = ns.create(owned_by(config_map("middle"), &[&waiting]));
        ns.create(held(owned_by(config_map("blocker"), &[&middle])));
        let unknown = merged(
            gone.clone(),
            json!({"apiVersion": "nowhere.example.com/v1", "metadata": {"uid": "none"}}),
        );
        ns.create(owned_by(config_map("unknown"), &[&unknown]));
        ns.delete("configmaps", "gone");
        ns.delete_with("configmaps", "waiting", Propagation::Foreground);
        ns.wait_for("configmaps", "blocker", is_deleting);
        ns.wait_until_gone("configmaps", "doomed");
        ns.wait_for("configmaps", "shared", |shared| {
            items(&shared["metadata"]["ownerReferences"]).len() == 1
        });
        let blocked = ns.snapshot(&["configmaps"]).now();
        if !ns.is_upstream() {
            let why = ns.cluster().evenkeel(&["why", "configmap/waiting", "-n", ns.name()]).stdout;
            assert!(why.contains("blocker") && why.contains(HOLD), "{why}");
        }
        release(ns, "configmaps", "blocker");
        ns.wait_until_gone("configmaps", "waiting");
        (blocked, ns.snapshot(&["configmaps"]))
    });
    assert!(is_deleting(&state[0]["configmaps/waiting"]));
    assert!(state[1]["configmaps/unknown"].is_object() && state[1]["configmaps/shared"].is_object());
}

#[test]
fn references_across_scopes_match_upstream() {
    differential(|ns| {
        let elsewhere = ns.within("default").create(config_map(ns.name()));
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": ns.name()}});
        let role = ns.create(owned_by(role, &[&ns.create(config_map("local"))]));
        ns.create(owned_by(config_map("of-role"), &[&role]));
        ns.create(owned_by(config_map("stranger"), &[&elsewhere]));
        ns.wait_until_gone("configmaps", "stranger");
        ns.delete("configmaps", "local");
        consistently(secs(2), "the ClusterRole stays", || ns.find("clusterroles", ns.name()).is_some());
        ns.delete("clusterroles", ns.name());
        ns.wait_until_gone("configmaps", "of-role");
        if !ns.is_upstream() {
            ns.wait_for_event("stranger", "OwnerRefInvalidNamespace");
        }
        ns.snapshot(&["configmaps"])
    });
}

#[test]
fn a_cycle_does_not_block_foreground_deletion() {
    let ns = namespace();
    let first = ns.create(config_map("first"));
    let second = ns.create(owned_by(config_map("second"), &[&first]));
    let third = ns.create(owned_by(config_map("third"), &[&second]));
    ns.patch("configmaps", "first", owned_by(json!({}), &[&third]));
    ns.delete_with("configmaps", "first", Propagation::Foreground);
    for name in ["first", "second", "third"] {
        ns.wait_until_gone("configmaps", name);
    }
}

#[test]
fn kinds_that_appear_later_match_upstream() {
    let state = differential(|ns| {
        let gadget = |name: &str| json!({"apiVersion": "late.example.com/v1", "kind": "Gadget", "metadata": {"name": name}});
        ns.create(crd("Gadget", "late.example.com"));
        ns.wait_for_condition("crd", "gadgets.late.example.com", "Established", "True");
        let [deleted, orphaning, last] = ["deleted", "orphaning", "last"].map(|name| ns.create(gadget(name)));
        ns.create(owned_by(config_map("child"), &[&deleted]));
        ns.create(owned_by(gadget("grandchild"), &[&ns.get("configmaps", "child")]));
        ns.create(owned_by(gadget("kept"), &[&orphaning]));
        ns.create(owned_by(config_map("of-last"), &[&last]));
        ns.delete("gadgets", "deleted");
        // Upstream looks at discovery every 30 s.
        with_patience(secs(if ns.is_upstream() { 150 } else { 25 }), || {
            ns.wait_until_gone("gadgets", "grandchild")
        });

        ns.delete_with("gadgets", "orphaning", Propagation::Orphan);
        ns.wait_until_gone("gadgets", "orphaning");
        let state = ns.snapshot(&["gadgets", "configmaps"]).now();
        if !ns.is_upstream() {
            ns.delete("crd", "gadgets.late.example.com");
            ns.wait_until_gone("configmaps", "of-last");
        }
        state
    });
    assert!(
        state["gadgets/kept"].is_object() && state["gadgets/kept"]["metadata"]["ownerReferences"].is_null()
    );
}

#[test]
fn a_kind_defined_anew_under_its_old_plural_has_its_own_objects() {
    let ns = namespace();
    for kind in ["Gizmo", "Doodad"] {
        let definition =
            ns.create(merged(crd("Gizmo", "anew.example.com"), json!({"spec": {"names": {"kind": kind}}})));
        ns.wait_for_condition("customresourcedefinitions", name_of(&definition), "Established", "True");
        let path = format!("/apis/anew.example.com/v1/namespaces/{}/gizmos", ns.name());
        let family = |name: &str| {
            let object =
                json!({"apiVersion": "anew.example.com/v1", "kind": kind, "metadata": {"name": name}});
            eventually("the kind is served", || ns.request("POST", &path, object.clone()).is_success());
            let owner = ns.request("GET", &format!("{path}/{name}"), Value::Null).success();
            ns.create(owned_by(config_map(name), &[&owner]));
        };
        family("stays");
        family("goes");
        ns.request("DELETE", &format!("{path}/goes"), Value::Null).success();
        ns.wait_until_gone("configmaps", "goes");
        assert!(ns.find("configmaps", "stays").is_some(), "the child of a live {kind} was collected");
        ns.delete("configmaps", "stays");
        ns.delete("customresourcedefinitions", name_of(&definition));
        ns.wait_until_gone("customresourcedefinitions", name_of(&definition));
    }
}
