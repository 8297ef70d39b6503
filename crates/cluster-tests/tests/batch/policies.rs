//! A Job's rules for failure, success and replacement.

use super::*;

fn on_code(action: &str, code: i32) -> Value {
    json!({"action": action, "onExitCodes": {"containerName": "app", "operator": "In", "values": [code]}})
}

#[test]
fn failure_rules_match_upstream() {
    differential(|ns| {
        let disrupted = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
        let spec =
            json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [disrupted, on_code("FailJob", 42)]}});
        ns.create(job("fatal", "fail code=42", spec.clone()));
        ns.create(job("unmatched", "fail code=1", spec.clone()));
        ns.create(job("evicted", "run", spec));

        let pod = running_pod(ns, "app=evicted");
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(&pod)}});
        ns.request("POST", &ns.path("pods", &format!("{}/eviction", name_of(&pod))), eviction).success();
        end_pod(ns, "app=evicted", "succeed");

        assert!(ends(ns, "evicted", "Complete", "CompletionsReached")["status"]["failed"].is_null());
        ends(ns, "fatal", "Failed", "PodFailurePolicy");
        ends(ns, "unmatched", "Failed", "BackoffLimitExceeded");
        jobs_and_pods(ns)
    });
}

#[test]
fn limits_for_each_index_match_upstream() {
    differential(|ns| {
        let rules = json!({"rules": [on_code("FailIndex", 42), on_code("Ignore", 7)]});
        ns.create(indexed("each", 4, json!({"backoffLimitPerIndex": 1, "podFailurePolicy": rules})));
        ns.create(indexed("most", 2, json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 0})));
        let fates = [
            (2, "fail"),
            (3, "fail code=7"),
            (0, "succeed"),
            (1, "fail code=42"),
            (2, "fail"),
            (3, "succeed"),
        ];
        wait_for_status(ns, "most", json!({"ready": 2}));
        end_pod(ns, &of_index("most", 1), "fail");
        for (index, fate) in fates {
            end_pod(ns, &of_index("each", index), fate);
        }
        ends(ns, "most", "Failed", "MaxFailedIndexesExceeded");
        ends(ns, "each", "Failed", "FailedIndexes");
        wait_for_status(ns, "each", json!({"completedIndexes": "0,3", "failedIndexes": "1,2", "failed": 3}));
        jobs_and_pods(ns)
    });
}

#[test]
fn success_rules_match_upstream() {
    differential(|ns| {
        let rules = json!([{"succeededIndexes": "0"}, {"succeededCount": 2}]);
        for (name, winners) in [("leader", &[0][..]), ("quorum", &[1, 2])] {
            ns.create(indexed(name, 3, json!({"successPolicy": {"rules": rules}})));
            wait_for_status(ns, name, json!({"ready": 3}));
            winners.iter().for_each(|index| end_pod(ns, &of_index(name, *index), "succeed"));
            let ended = ends(ns, name, "Complete", "SuccessPolicy");
            assert!(ns.is_upstream() || ended["status"]["failed"].is_null());
        }
        // After a write conflict upstream counts the pods that it has just deleted as failed.
        jobs_and_pods(ns).without("jobs", "/status/failed")
    });
}

#[test]
fn replacement_policies_match_upstream() {
    differential(|ns| {
        let slow = json!({"spec": {"terminationGracePeriodSeconds": 3600}});
        for (name, policy) in [("patient", "Failed"), ("eager", "TerminatingOrFailed")] {
            ns.create(job(name, "run stop=1h", json!({"podReplacementPolicy": policy, "template": slow})));
            ns.delete("pods", name_of(&running_pod(ns, &format!("app={name}"))));
        }
        wait_for_status(ns, "eager", json!({"terminating": 1, "failed": 1, "ready": 1}));
        wait_for_status(ns, "patient", json!({"terminating": 1, "failed": null, "active": null}));
        jobs_and_pods(ns)
    });
}

#[test]
fn managed_by_matches_upstream() {
    differential(|ns| {
        ns.create(job("theirs", "succeed", json!({"managedBy": "example.com/queue"})));
        ns.create(job("ours", "succeed", json!({"managedBy": "kubernetes.io/job-controller"})));
        ends(ns, "ours", "Complete", "CompletionsReached");
        // Older servers drop the field.
        if ns.cluster().minor_version() >= 32 {
            assert_eq!(ns.get("jobs", "theirs")["status"], json!({}));
        }
        jobs_and_pods(ns)
    });
}
