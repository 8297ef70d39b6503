//! The mistakes that only a server can tell of. `crates/evenkeel/tests` has the rest.

use std::process::Command;

use evenkeel_harness::*;

use crate::CLUSTER;

#[test]
fn a_refused_permission_gives_one_message() {
    let kubeconfig = CLUSTER.control_plane().kubeconfig_for("stranger", &[]).unwrap();
    for command in [&["controller-manager", "--secure-port=0"][..], &["run"]] {
        for election in ["--leader-elect=false", "--leader-elect=true"] {
            let mut program = Command::new(evenkeel_program());
            let output = run(program.args(command).arg(election).arg("--kubeconfig").arg(&kubeconfig));
            assert!(output.only_error().contains("User \"stranger\" cannot"), "{output:?}");
        }
    }
}
