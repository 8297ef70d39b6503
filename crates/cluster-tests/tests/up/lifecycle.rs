//! Starting, stopping and starting again, and who can get in meanwhile.

use std::fs;
use std::net::{SocketAddrV4, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use evenkeel_harness::*;

use crate::sockets::listeners;
use crate::user::{Server, Up, User};

#[test]
fn a_sandbox_is_private_and_survives_every_way_of_stopping() {
    let user = User::new();
    let up = user.up(&[]);
    the_printed_commands_work(&user, &up);
    every_port_is_local_and_needs_credentials(&user, &up);
    assert_private(&user.dir());
    assert_refused(user.up_command(&[]), "is in use");

    up.api.apply(merged(pod("kept"), json!({"spec": {"nodeName": "node-1"}})));
    let kept = up.api.wait_for_condition("pods", "kept", "Ready", "True");
    user.kubectl(&["config", "set-context", "--current", "--namespace=mine"]).success();
    let (first_address, servers) = (apiserver_address(&up), up.servers());
    assert_eq!(up.press_ctrl_c(), Some(0));
    assert!(!servers.iter().any(Server::is_running));

    // Neither a lost port nor a certificate that is no longer good matters.
    let _squatter = TcpListener::bind(first_address).unwrap();
    fs::write(user.dir().join("pki/apiserver.crt"), "no longer valid").unwrap();
    let up = user.up(&["--nodes=2"]);
    eventually_eq(|| names_of(&up.api.list("nodes", "")), ["node-1", "node-2"]);
    assert_eq!(up.api.get("pods", "kept"), kept);
    assert_eq!(user.kubectl(&["config", "view", "-o=jsonpath={..namespace}"]).success(), "mine");
    let (second_address, servers) = (apiserver_address(&up), up.servers());
    up.process.kill();
    eventually("kill -9 to take the servers along", || !servers.iter().any(Server::is_running));

    let up = user.up(&["--nodes=4"]);
    assert_eq!(apiserver_address(&up), second_address);
    assert_eq!(up.api.list("nodes", "").len(), 4);
    assert_eq!(up.api.get("pods", "kept"), kept);
    a_server_that_dies_ends_it(&up);

    fs::write(user.dir().join("etcd/member/snap/db"), vec![b'x'; 64 << 10]).unwrap();
    let said = assert_refused(user.up_command(&[]), "etcd stopped");
    assert!(said.contains("failed to open database"), "{said}");
}

#[test]
fn bad_input_is_refused_before_anything_starts() {
    let user = User::new();
    assert_refused(user.up_command(&["--nodes=5001"]), "5000");
    assert_refused(user.up_command(&["--systems=nonsense"]), "nonsense");
    assert_refused(user.up_command(&["--", "--no-such-flag"]), "--no-such-flag");
    let mut without_servers = user.up_command(&[]);
    without_servers.env("KUBEBUILDER_ASSETS", user.tool("missing"));
    assert_refused(without_servers, "has no kube-apiserver");
    assert!(!user.dir().exists());

    fs::create_dir(user.dir()).unwrap();
    fs::write(user.dir().join("thesis.txt"), "").unwrap();
    assert_refused(user.up_command(&[]), "is not empty");
    assert_eq!(fs::read_dir(user.dir()).unwrap().count(), 1);
}

#[track_caller]
fn assert_refused(mut command: Command, reason: &str) -> String {
    let output = run(&mut command);
    assert!(output.code > 0 && output.stderr.contains(reason), "{output:?}");
    output.stderr
}

fn server(up: &Up, name: &str) -> Server {
    up.servers().into_iter().find(|server| server.name == name).unwrap()
}

fn apiserver_address(up: &Up) -> SocketAddrV4 {
    listeners(server(up, "kube-apiserver").pid)[0]
}

fn the_printed_commands_work(user: &User, up: &Up) {
    let printed = up.printed();
    assert!(printed.contains("run no containers"), "{printed}");
    let commands: Vec<_> = printed.lines().filter(|line| line.starts_with("  ")).collect();
    let nodes = run(user.command("/bin/sh").args(["-ec", &commands.join("\n")])).success();
    assert_eq!(nodes.matches(" Ready ").count(), 3, "{nodes}");
}

fn every_port_is_local_and_needs_credentials(user: &User, up: &Up) {
    let pids = up.servers().into_iter().map(|server| server.pid).chain([up.process.pid()]);
    let addresses: Vec<_> = pids.flat_map(listeners).collect();
    assert_eq!(addresses.len(), 3, "{addresses:?}");
    let etcd_credentials = ["certificate", "key"].into_iter().zip(["crt", "key"]).map(|(flag, extension)| {
        format!("--client-{flag}={}/pki/apiserver-etcd-client.{extension}", user.dir().display())
    });
    let etcd_credentials: Vec<_> = etcd_credentials.collect();

    for address in addresses {
        assert!(address.ip().is_loopback(), "{address}");
        let server = format!("--server=https://{address}");
        let answers = |credentials: &[&str]| {
            let request = [&server, "--insecure-skip-tls-verify", "get", "--raw=/version"];
            // etcd's peer port offers HTTP/2, and does not speak it.
            run(user.kubectl_command().env("DISABLE_HTTP2", "1").args(request).args(credentials)).code == 0
        };
        let is_apiserver = address == apiserver_address(up);
        // The servers ignore a password; it only keeps kubectl from asking for one.
        assert!(!answers(&["--kubeconfig=/dev/null", "--username=a", "--password=b"]), "{address}");
        assert_eq!(answers(&[]), is_apiserver, "the admin at {address}");
        let as_etcd_client = answers(&["--kubeconfig=/dev/null", &etcd_credentials[0], &etcd_credentials[1]]);
        assert_eq!(as_etcd_client, !is_apiserver, "etcd's client at {address}");
    }
}

fn assert_private(path: &Path) {
    // etcd renames its temporary files as it goes.
    let Ok(metadata) = path.metadata() else { return };
    assert!(metadata.mode() & 0o077 == 0 && metadata.uid() != 0, "{}: {metadata:?}", path.display());
    for entry in fs::read_dir(path).into_iter().flatten() {
        assert_private(&entry.unwrap().path());
    }
}

fn a_server_that_dies_ends_it(up: &Up) {
    let servers = up.servers();
    let script = format!("kill -9 {}", server(up, "kube-apiserver").pid);
    run(Command::new("sh").args(["-c", &script])).success();
    assert_eq!(up.exit_code(), Some(1));
    assert!(up.printed().contains("kube-apiserver stopped (signal: 9"), "{}", up.printed());
    assert!(!servers.iter().any(Server::is_running));
}
