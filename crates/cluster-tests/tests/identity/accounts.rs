use evenkeel_harness::*;

use crate::{SETUP, account, decoded, reviewed_token, token_secret};

const ROOT_CA: &str = "kube-root-ca.crt";

#[test]
fn the_default_account_and_the_root_ca_come_back() {
    SETUP.differential(|ns| {
        let original = ns.wait_for("configmaps", ROOT_CA, |_| true);
        ns.delete("serviceaccounts", "default");
        ns.delete("configmaps", ROOT_CA);
        ns.wait_for("serviceaccounts", "default", |_| true);
        ns.wait_for("configmaps", ROOT_CA, |_| true);
        let metadata = json!({"annotations": null, "labels": {"kept": "yes"}});
        ns.patch("configmaps", ROOT_CA, json!({"metadata": metadata, "data": {"ca.crt": "", "stray": "x"}}));
        ns.wait_for("configmaps", ROOT_CA, |map| map["data"] == original["data"]);
        ns.assert_quiet();
        ns.snapshot(&["serviceaccounts", "configmaps"])
    });
}

#[test]
fn a_token_secret_is_filled_in_and_goes_with_its_account() {
    SETUP.differential(|ns| {
        ns.create(account("robot", &["listed", "unrelated"]));
        for (name, holder) in [("listed", "robot"), ("asked-for", "robot"), ("orphan", "nobody")] {
            ns.create(token_secret(name, holder));
        }
        let (_, user) = reviewed_token(ns, "listed");
        let secret = ns.get("secrets", "listed");
        let root_ca = std::fs::read_to_string(&ns.cluster().control_plane().pki().ca_cert).unwrap();
        assert_eq!(decoded(&secret["data"]["ca.crt"]), root_ca);
        let uid = &secret["metadata"]["annotations"]["kubernetes.io/service-account.uid"];
        assert_eq!(*uid, ns.get("serviceaccounts", "robot")["metadata"]["uid"]);
        ns.wait_until_gone("secrets", "orphan");

        ns.delete("secrets", "listed");
        let robot = ns.wait_for("serviceaccounts", "robot", |it| items(&it["secrets"]).len() == 1);
        ns.delete("serviceaccounts", "robot");
        ns.wait_until_gone("secrets", "asked-for");
        let keys: Vec<_> = secret["data"].as_object().unwrap().keys().collect();
        json!([user, keys, decoded(&secret["data"]["namespace"]), robot["secrets"]])
    });
}

#[test]
fn bootstrap_tokens_sign_the_cluster_info_until_they_expire() {
    SETUP.differential(|ns| {
        let (system, public) = (ns.within("kube-system"), ns.within("kube-public"));
        let data = json!({"kubeconfig": "<é>", "jws-kubeconfig-nobody": "stale", "other": "kept"});
        public.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-info"}, "data": data}));
        for (id, signs, expiry) in [
            ("lasts0", "true", "2999-01-01T00:00:00+02:00"),
            ("silent", "false", ""),
            ("spoilt", "true", "tomorrow"),
            ("ending", "true", ""),
        ] {
            system.create(json!({
                "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
                "metadata": {"name": format!("bootstrap-token-{id}")},
                "stringData": {
                    "token-id": id, "token-secret": "0123456789abcdef", "usage-bootstrap-signing": signs, "expiration": expiry,
                },
            }));
        }
        let signed_by_ending = |info: &Value| info["data"]["jws-kubeconfig-ending"].is_string();
        public.wait_for("configmaps", "cluster-info", signed_by_ending);
        let soon = format!("{:.0}", jiff::Timestamp::now() + secs(2));
        system.patch("secrets", "bootstrap-token-ending", json!({"stringData": {"expiration": soon}}));
        system.wait_until_gone("secrets", "bootstrap-token-ending");
        let info = public.wait_for("configmaps", "cluster-info", |info| !signed_by_ending(info));
        assert!(info["data"]["jws-kubeconfig-lasts0"].is_string());
        json!([info["data"], names_of(&system.wait_for_count("secrets", "", 2))])
    });
}

#[test]
fn roles_are_aggregated() {
    SETUP.differential(|ns| {
        let role = |name: &str, rest: Value| {
            let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
            ns.create(merged(role, rest));
        };
        let rule = |verb| json!({"apiGroups": [""], "resources": ["pods"], "verbs": [verb]});
        let selecting = |label: &str| json!({"clusterRoleSelectors": [{"matchLabels": {label: "yes"}}]});
        role("hand-written", json!({"aggregationRule": selecting("nothing"), "rules": [rule("get")]}));
        role("whole", json!({"aggregationRule": selecting("part")}));
        let rules_of = |name, count| ns.wait_for("clusterroles", name, |it| items(&it["rules"]).len() == count)["rules"].clone();
        let part = json!({"labels": {"part": "yes"}});
        role("part-b", json!({"metadata": part, "rules": [rule("list"), {"nonResourceURLs": ["/x"], "verbs": ["get"]}]}));
        role("part-a", json!({"metadata": part, "rules": [rule("watch"), rule("list")]}));
        let whole = rules_of("whole", 3);
        ns.delete("clusterroles", "part-a");
        ns.delete("clusterroles", "part-b");
        rules_of("whole", 0);
        let stock = ["admin", "edit", "view"].map(|name| ns.get("clusterroles", name)["rules"].clone());
        json!([whole, rules_of("hand-written", 1), stock])
    });
}
