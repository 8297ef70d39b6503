use std::process::Command;

use evenkeel_sandbox::ChildProcess;

use crate::*;

#[test]
fn start_takes_upstreams_flags() {
    let (ns, global) = (Tenant::on(&APART), APART.namespace());
    let watched = format!("{},{}", ns.name(), global.name());
    let _olm = APART
        .admin_command(&["olm", "start"])
        .flags(["--namespace", global.name(), "--watchedNamespaces", &watched, "--writeStatusName", ""])
        .flags([
            "--interval=1m",
            "--opmImage",
            &image(1),
            "--util-image",
            &image(1),
            "--set-workload-user-id=false",
        ])
        .start();
    let image = REGISTRY.push_catalog(ns.name(), &[ns.bundle("1.0.0")]);
    ns.subscribe(ns.name(), &global.add_catalog("common", json!({"image": image})), json!({}));
    ns.wait_for_csv(&ns.csv("1.0.0"), "Succeeded");
}

#[test]
fn up_installs_an_operator_and_lists_its_package() {
    let folder = tempfile::tempdir().unwrap();
    let (sandbox, terminal) = (folder.path().join("sandbox"), folder.path().join("terminal"));
    let mut command = Command::new(evenkeel_program());
    command.args(["up", "--systems=kube,olm", "--dir"]).arg(&sandbox);
    let up = ChildProcess::spawn("up", command, &terminal).unwrap();
    let printed = || std::fs::read_to_string(&terminal).unwrap();
    with_patience(secs(180), || {
        eventually("up", || up.exit_status().is_some() || printed().contains("Ctrl-C"))
    });
    assert_eq!(up.exit_status(), None, "{}", printed());

    let api = Api::connect(sandbox.join("kubeconfig")).within("default");
    api.wait_for_olm();
    api.add_group(json!({}));
    let image = REGISTRY.push_catalog("sandboxed", &[Bundle::new("sandboxed", "1.0.0")]);
    api.subscribe("sandboxed", &api.add_catalog("own", json!({"image": image})), json!({}));
    api.wait_for_csv("sandboxed.v1.0.0", "Succeeded");
    eventually_eq(|| crate::packages::manifests(&api, "default", "/sandboxed").code, 200);
    up.stop();
}
