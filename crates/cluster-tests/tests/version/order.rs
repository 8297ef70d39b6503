//! The order of an update, and what it waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use evenkeel_harness::*;

use crate::stage::{CLUSTER, Stage};
use crate::{annotated, wait_for_rest, wait_until_said};

#[test]
fn killed_after_every_write_it_resumes_in_order() {
    let stage = Stage::take("killed");
    let (old, new) = (stage.payload("4.1.0"), stage.payload("4.1.1"));
    stage.install(&old, &[]).kill();
    let ladder = Ladder::record(&stage, &new);
    stage.update_to(&new);

    let mut lives = 0;
    while !has_completed(&stage.get("clusterversions", "version"), "4.1.1") {
        lives += 1;
        assert!(lives < 100, "the update makes no headway");
        // One write lands, and the process never hears of it.
        let [has_sent, has_landed] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let landed = has_landed.clone();
        let proxy = Proxy::start(&CLUSTER, move |call, moment| {
            (call.is_write() && call.resource != "events").then_some(())?;
            match moment {
                Moment::Request => has_sent.swap(true, Ordering::SeqCst).then_some(Fault::Delay(secs(3600))),
                _ => {
                    landed.store(true, Ordering::SeqCst);
                    Some(Fault::Delay(secs(3600)))
                }
            }
        });
        // Its flag still names the old release, as it would in a pod.
        let process = stage.command(&old).kubeconfig(proxy.kubeconfig()).start();
        eventually("a write", || has_landed.load(Ordering::SeqCst));
        process.kill();
    }
    assert!(lives > new.manifests().count(), "only {lives} processes were killed");
    ladder.assert_climbed(&new);
}

#[test]
fn an_operator_that_holds_things_up_is_named_with_its_cause() {
    let stage = Stage::take("stuck");
    let _process = stage.install(&stage.payload("4.1.0"), &[]);
    let (new, counts) = (stage.payload("4.1.1"), stage.record("clusterversions"));
    let ladder = Ladder::record(&stage, &new);
    stage.operators.hold("stuck-b");
    stage.update_to(&new);
    let watched = thread::scope(|scope| {
        let watching = scope.spawn(|| CLUSTER.evenkeel(&["release", "status", "--watch"]).success());
        wait_until_said(
            &stage,
            "Progressing",
            "True",
            "Working towards 4.1.1: 5 of 11 done (45% complete), waiting on stuck-b",
        );
        assert_eq!(wait_until_said(&stage, "Upgradeable", "False", "")["reason"], "ClusterVersionUpdating");

        let no_pods = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"});
        stage.patch_status("deployments", "stuck-b", json!({"conditions": [no_pods]}));
        assert_eq!(
            wait_until_said(&stage, "Failing", "True", "exceeded quota")["reason"],
            "WorkloadNotProgressing"
        );
        stage.patch_status("deployments", "stuck-b", json!({"conditions": []}));

        Operators::report(&stage, "stuck-b", "4.1.1", Some("the disk is full"));
        wait_until_said(&stage, "EvenkeelProgress", "True", "the disk is full");
        let why = CLUSTER.evenkeel(&["why", "clusterversion/version"]).success();
        assert!(
            why.contains("stuck-b") && why.contains("the disk is full") && !why.contains("stuck-a"),
            "{why}"
        );
        let status = CLUSTER.evenkeel(&["release", "status"]).success();
        for line in
            ["level 10   [####################] 2 of 2", "3 of 4", "stuck-b is degraded", "level 30   [...."]
        {
            assert!(status.contains(line), "{status}");
        }
        stage.operators.free("stuck-b");
        watching.join().unwrap()
    });
    assert!(
        watched.contains("level 20") && watched.trim_end().ends_with("Cluster version is 4.1.1"),
        "{watched}"
    );
    ladder.assert_climbed(&new);

    let done = |change: &Change| {
        let message = condition(&change.object, "Progressing")["message"].as_str()?;
        message.strip_prefix("Working towards 4.1.1: ")?.split(' ').next()?.parse::<u32>().ok()
    };
    assert!(counts.changes().iter().filter_map(done).is_sorted(), "the progress went back");
}

#[test]
fn jobs_are_barriers_deletions_happen_once_and_upstreams_operator_stays_out() {
    let stage = Stage::take("chores");
    let (widgets, flags) = ("widgets.chores.example.com", ["--systems=kube,version"]);
    let widget = json!({
        "apiVersion": "chores.example.com/v1", "kind": "Widget", "metadata": {"name": "doomed", "namespace": "chores"},
    });
    let doomed = merged(widget.clone(), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let old = stage.payload("4.1.0").with(90, "x", doomed.clone());
    let process = stage.install(&old, &flags);

    let template = merged(pod_template("job"), json!({"spec": {"restartPolicy": "Never"}}));
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate", "namespace": "chores"},
        "spec": {"template": template, "ttlSecondsAfterFinished": 3600},
    });
    let place = "openshift-cluster-version";
    let usurper =
        merged(deployment("cluster-version-operator", 1), json!({"metadata": {"namespace": place}}));
    let new = stage.payload("4.1.1").with(40, "migration", job);
    let ladder = Ladder::record(&stage, &new);
    let deletion = annotated(doomed, "release.openshift.io/delete", "true");
    stage.update_to(
        &new.clone().with(0, "own", bare_namespace(place)).with(0, "own", usurper).with(20, "x", deletion),
    );
    ladder.assert_climbed(&new);
    assert_eq!(stage.within(place).find("deployments", "cluster-version-operator"), None);

    assert_eq!(
        wait_until_said(&stage, "Upgradeable", "False", "chores/doomed")["reason"],
        "ResourceDeletionInProgress"
    );
    let verdicts = stage.record("clusterversions");
    process.stop();
    let _process = stage.command(&old).flags(flags).start();
    stage.assert_holds("4.1.1");
    let is_vetoed = |change: &Change| condition(&change.object, "Upgradeable")["status"] == "False";
    assert!(verdicts.changes().iter().all(is_vetoed), "a restart must not lift the veto");

    stage.patch(widgets, "doomed", json!({"metadata": {"finalizers": null}}));
    stage.wait_for("clusterversions", "version", |it| condition(it, "Upgradeable").is_null());
    stage.create(widget);
    stage.delete("jobs", "migrate");
    stage.assert_holds("4.1.1");
    wait_for_rest(&CLUSTER);
    assert!(stage.find(widgets, "doomed").is_some(), "only an update deletes");
    assert_eq!(stage.find("jobs", "migrate"), None, "a Job that clears itself away is run once");
}
