//! Each mistake that shows without a cluster gives one message that names it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel_harness::{evenkeel_program, json, run};
use tempfile::TempDir;
use tokio::net::TcpSocket;

const MANAGER: &[&str] = &["controller-manager", "--secure-port=0"];
const BOTH: [&[&str]; 2] = [MANAGER, &["run"]];

/// A sound kubeconfig for a port on loopback that is ours, and on which nothing listens.
struct Unreachable {
    kubeconfig: PathBuf,
    url: String,
    _held: (TempDir, TcpSocket),
}

impl Unreachable {
    fn new() -> Self {
        let (folder, socket) = (tempfile::tempdir().unwrap(), TcpSocket::new_v4().unwrap());
        socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let text = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": url, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "u", "user": {"token": "hunter2"}}],
        });
        let kubeconfig = folder.path().join("config");
        std::fs::write(&kubeconfig, text.to_string()).unwrap();
        Self { kubeconfig, url, _held: (folder, socket) }
    }
}

#[track_caller]
fn assert_fails(command: &[&str], kubeconfig: &Path, flags: &[&str], expected: &str) {
    let mut program = Command::new(evenkeel_program());
    let output = run(program.args(command).arg("--kubeconfig").arg(kubeconfig).args(flags));
    assert!(output.only_error().contains(expected), "{flags:?}: {output:?}");
    assert!(!output.stderr.contains("hunter2"), "{output:?}");
}

#[test]
fn a_missing_or_broken_kubeconfig() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config");
    for command in BOTH {
        assert_fails(command, &folder.path().join("absent"), &[], "absent: No such file");
        assert_fails(command, folder.path(), &[], "Is a directory");
        for text in ["", "users: [{user: {token: hunter2}", "clusters: hunter2", "current-context: gone"] {
            std::fs::write(&path, text).unwrap();
            assert_fails(command, &path, &[], "cannot use the kubeconfig");
        }
    }
}

#[test]
fn the_manager_does_not_pick_up_its_users_kubeconfig() {
    let (server, mut command) = (Unreachable::new(), Command::new(evenkeel_program()));
    command.args(MANAGER).env_remove("KUBERNETES_SERVICE_HOST").env("KUBECONFIG", &server.kubeconfig);
    assert_eq!(run(&mut command).only_error(), "no cluster to talk to: pass --kubeconfig");
}

#[test]
fn an_unreachable_server() {
    let server = Unreachable::new();
    let expected = format!("cannot reach the API server at {}", server.url);
    std::thread::scope(|scope| {
        for command in BOTH {
            let (kubeconfig, expected) = (&server.kubeconfig, &expected);
            scope.spawn(move || assert_fails(command, kubeconfig, &[], expected));
        }
    });
}

#[test]
fn a_wrong_flag() {
    let server = Unreachable::new();
    let kubeconfig = &server.kubeconfig;
    for command in BOTH {
        assert_fails(command, kubeconfig, &["--no-such-flag=1"], "'--no-such-flag'");
        assert_fails(command, kubeconfig, &["--controllers=*,nope"], "\"nope\" is not a known controller");
        assert_fails(command, kubeconfig, &["--feature-gates=DRADeviceTaints=true"], "is unsupported");
        assert_fails(command, kubeconfig, &["--root-ca-file=absent"], "--root-ca-file absent: No such file");
    }
    assert_fails(MANAGER, kubeconfig, &["--leader-elect-renew-deadline=15s"], "two could lead at once");
    assert_fails(MANAGER, kubeconfig, &["--leader-elect-retry-period=2"], "expected a duration");
}

#[test]
fn a_port_that_cannot_be_served() {
    let (server, taken) = (Unreachable::new(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    let port = format!("--secure-port={}", taken.local_addr().unwrap().port());
    let command = ["controller-manager", "--bind-address=127.0.0.1", &port];
    assert_fails(&command, &server.kubeconfig, &[], "Address already in use");
    assert_fails(&command, &server.kubeconfig, &["--client-ca-file=absent"], "--client-ca-file: absent");
}
