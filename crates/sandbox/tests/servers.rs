//! The real servers, through the API that tests and benchmarks use.

use std::path::Path;
use std::process::Command;

use evenkeel_sandbox::{Binaries, ControlPlane, Options, Release};

fn kubectl(binaries: &Binaries, kubeconfig: &Path, arguments: &str) -> String {
    let mut command = Command::new(&binaries.kubectl);
    command.arg("--kubeconfig").arg(kubeconfig).arg("--cache-dir=").args(arguments.split(' '));
    let output = command.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap().trim().to_owned()
}

#[test]
fn users_keep_their_rights_and_objects_across_a_restart_of_the_api_server() {
    let (binaries, dir) = (Binaries::locate().unwrap(), tempfile::tempdir().unwrap());
    let options = Options { dir: dir.path().into(), scheduler: false, durable: false, ..Options::default() };
    let plane = ControlPlane::start(&binaries, options).unwrap();
    let run = |kubeconfig: &Path, arguments| kubectl(&binaries, kubeconfig, arguments);
    assert_eq!(run(plane.admin_kubeconfig(), "create configmap kept"), "configmap/kept created");

    let old_pid = plane.apiserver_pid();
    plane.restart_apiserver().unwrap();
    assert_ne!(plane.apiserver_pid(), old_pid);
    assert_eq!(run(plane.admin_kubeconfig(), "get configmap kept -o name"), "configmap/kept");

    assert_eq!(run(plane.manager_kubeconfig(), "auth can-i list pods"), "yes");
    assert_eq!(run(plane.manager_kubeconfig(), "auth can-i delete pods"), "no");
    let jane = plane.kubeconfig_for("jane", &["a", "b"]).unwrap();
    let groups = run(&jane, "auth whoami -o jsonpath={.status.userInfo.groups}");
    assert_eq!(groups, r#"["a","b","system:authenticated"]"#);

    assert!(plane.failure().is_none());
    plane.stop();
    assert!(!Path::new(&format!("/proc/{}", old_pid.unwrap())).exists());
}

#[test]
fn a_server_that_cannot_start_is_quoted() {
    let dir = tempfile::tempdir().unwrap();
    let apiserver_args = vec!["--no-such-flag".to_owned()];
    let options = Options { dir: dir.path().into(), apiserver_args, ..Options::default() };
    let error = ControlPlane::start(&Binaries::locate().unwrap(), options).err().unwrap().to_string();
    assert!(error.starts_with("kube-apiserver stopped"), "{error}");
    assert!(error.contains("unknown flag: --no-such-flag"), "{error}");
}

#[test]
#[ignore = "downloads 180 MB"]
fn the_pinned_packages_download_and_run() {
    for (release, version) in [(Release::V1_34, "v1.34.3"), (Release::V1_31, "v1.31.4")] {
        let (binaries, dir) = (Binaries::download(release).unwrap(), tempfile::tempdir().unwrap());
        let options = Options { dir: dir.path().into(), ..Options::default() };
        let plane = ControlPlane::start(&binaries, options).unwrap();
        let reported = kubectl(&binaries, plane.admin_kubeconfig(), "get --raw /version");
        assert!(reported.contains(version), "{reported}");
    }
}
