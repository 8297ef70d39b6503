//! A user without root, with a home folder and a terminal in which `up` runs.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel_harness::*;
use evenkeel_sandbox::{Binaries, ChildProcess, Signal};
use tempfile::{NamedTempFile, TempDir};

const NOBODY: u32 = 65534;

pub struct User {
    home: TempDir,
    switches_user: bool,
}

impl User {
    /// The programs are linked into the home folder, since root's own folders may be closed.
    pub fn new() -> User {
        let home = tempfile::tempdir().unwrap();
        let assets = home.path().join("my tools");
        fs::create_dir(&assets).unwrap();
        let Binaries { etcd, kube_apiserver, kube_scheduler, kubectl, .. } = Binaries::locate().unwrap();
        for program in [etcd, kube_apiserver, kube_scheduler, kubectl, evenkeel_program()] {
            let (link, program) =
                (assets.join(program.file_name().unwrap()), program.canonicalize().unwrap());
            fs::hard_link(&program, &link).or_else(|_| fs::copy(&program, &link).map(drop)).unwrap();
        }
        let switches_user = home.path().metadata().unwrap().uid() == 0;
        if switches_user {
            chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        User { home, switches_user }
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.home.path().join("my tools").join(name)
    }

    /// The sandbox's folder, with a name that a shell would trip over.
    pub fn dir(&self) -> PathBuf {
        self.home.path().join("it's my $HOME, café")
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(self.home.path()).env("HOME", self.home.path());
        command.env("KUBEBUILDER_ASSETS", self.tool("")).env("PATH", self.home.path());
        // A proxy that is set for downloads must not come between the programs.
        command.env("HTTPS_PROXY", "http://127.0.0.1:1");
        if self.switches_user {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn up_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(self.tool("evenkeel"));
        command.arg("up").arg("--dir").arg(self.dir()).args(flags);
        command
    }

    /// Returns when `up` has said what to type next.
    pub fn up(&self, flags: &[&str]) -> Up {
        let terminal = NamedTempFile::new().unwrap();
        let process = ChildProcess::spawn("up", self.up_command(flags), terminal.path()).unwrap();
        let printed = || fs::read_to_string(terminal.path()).unwrap();
        with_patience(secs(180), || {
            eventually("up to be ready", || {
                assert_eq!(process.exit_status(), None, "{}", printed());
                printed().contains("Ctrl-C")
            })
        });
        Up { api: Api::connect(self.dir().join("kubeconfig")).within("default"), process, terminal }
    }

    pub fn kubectl_command(&self) -> Command {
        let mut command = self.command(self.tool("kubectl"));
        command.env("KUBECONFIG", self.dir().join("kubeconfig"));
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        run(self.kubectl_command().args(arguments))
    }
}

pub struct Up {
    pub api: Api,
    pub process: ChildProcess,
    terminal: NamedTempFile,
}

/// A child of `up`.
pub struct Server {
    pub pid: u32,
    pub name: String,
}

impl Up {
    pub fn printed(&self) -> String {
        fs::read_to_string(self.terminal.path()).unwrap()
    }

    pub fn servers(&self) -> Vec<Server> {
        let pids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let children = pids.filter(|pid| status_field(*pid, "PPid") == Some(self.process.pid().to_string()));
        children.filter_map(|pid| Some(Server { pid, name: status_field(pid, "Name")? })).collect()
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.process.wait(secs(60)).expect("up to exit").code()
    }

    /// Returns the exit code.
    pub fn press_ctrl_c(&self) -> Option<i32> {
        self.process.signal(Signal::INT);
        self.exit_code()
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("up printed:\n{}", self.printed());
        }
    }
}

impl Server {
    pub fn is_running(&self) -> bool {
        status_field(self.pid, "State").is_some_and(|state| !state.starts_with('Z'))
    }
}

fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}
