//! `evenkeel controller-manager` as a process: its command line, its port and its lease.
//! Needs `curl` and `openssl`.

mod command_line;
mod errors;
mod failover;
mod rates;
mod serving;

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::LazyLock;

use evenkeel_harness::*;
use parking_lot::{Mutex, MutexGuard};

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Setup::new().nodes(0).start_without_manager());

/// Held by a test whose managers act, since another's would do their work for them.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

/// Waits until some manager has looked after a new namespace.
#[track_caller]
fn assert_managed() -> Namespace<'static> {
    let ns = CLUSTER.namespace();
    ns.wait_for("configmaps", "kube-root-ca.crt", |_| true);
    ns
}

/// Goes past the test runner's capture, so that it is seen.
fn report_skipped(why: &str) {
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// A free port on loopback, for a manager to serve on.
#[derive(Clone, Copy)]
struct Port(u16);

impl Port {
    fn free() -> Self {
        Self(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port())
    }

    fn flags(self) -> [String; 2] {
        ["--bind-address=127.0.0.1".into(), format!("--secure-port={}", self.0)]
    }

    /// The status code, which is 0 for no answer, and the body. `--cacert` turns verification on.
    fn get(self, path: &str, options: &[&str]) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--noproxy", "*", "--write-out", "\n%{http_code}"]).args(options);
        curl.args((!options.contains(&"--cacert")).then_some("--insecure"));
        let output = run(curl.arg(format!("https://127.0.0.1:{}{path}", self.0))).stdout;
        let (body, code) = output.rsplit_once('\n').unwrap();
        (code.parse().unwrap(), body.into())
    }

    #[track_caller]
    fn wait_until_healthy(self) {
        eventually_eq(|| self.get("/healthz", &[]), (200, "ok".to_owned()));
    }
}

fn bind_role(role: &str, user: &str) {
    CLUSTER.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": format!("{role}-{user}")},
        "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}],
    }));
}
