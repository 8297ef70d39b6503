//! `kubectl rollout` works.

use super::*;

#[test]
fn every_rollout_command_works() {
    CLUSTERS.differential(|ns| {
        let rollout = |verb: &str| ns.kubectl(&["rollout", verb, "deployment/web"]);
        let finish = || assert!(rollout("status").ends_with("successfully rolled out\n"));
        let running_image = || {
            let pods = ns.wait_for_count("pods", "", 2);
            assert_eq!(pods[0]["spec"]["containers"][0]["image"], pods[1]["spec"]["containers"][0]["image"]);
            pods[0]["spec"]["containers"][0]["image"].clone()
        };
        ns.apply(deployment("web", 2));
        finish();

        rollout("pause");
        ns.kubectl(&["set", "image", "deployment/web", &format!("app={}", image(2))]);
        ns.wait_for("deployments", "web", |web| {
            web["status"]["observedGeneration"] == web["metadata"]["generation"]
        });
        assert_eq!(ns.list("replicasets", "").len(), 1);
        rollout("resume");
        finish();
        ns.kubectl(&["annotate", "deployment/web", "kubernetes.io/change-cause=second"]);
        finish();
        assert_eq!(running_image(), image(2));

        rollout("undo");
        finish();
        assert_eq!(running_image(), image(1));

        let before = names_of(&ns.list("pods", ""));
        rollout("restart");
        finish();
        assert!(names_of(&ns.wait_for_count("pods", "", 2)).iter().all(|name| !before.contains(name)));

        let history = rollout("history");
        let rows: Vec<_> = history.lines().skip(2).flat_map(str::split_whitespace).collect();
        assert_eq!(rows, ["2", "second", "3", "<none>", "4", "<none>"]);
        ns.snapshot(&["deployments", "replicasets"])
    });
}
