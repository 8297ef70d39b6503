//! A program that logs to a file and never outlives this process.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{self, Pid};

/// How long [`ChildProcess::stop`] waits before it kills.
const STOP_GRACE: Duration = Duration::from_secs(10);
const EXIT_POLL: Duration = Duration::from_millis(10);
const LOG_TAIL_BYTES: u64 = 64 << 10;

/// A running program. Dropping it kills it, and so does the death of this process.
#[derive(Debug)]
pub struct ChildProcess {
    name: String,
    log: PathBuf,
    /// Where this run's output begins in the log.
    log_start: u64,
    child: Mutex<Child>,
}

/// How a program ended, in its own words.
#[derive(Clone, Debug)]
pub struct Failure {
    pub name: String,
    pub status: ExitStatus,
    pub last_error: Option<String>,
    pub log: PathBuf,
}

impl ChildProcess {
    /// Runs `command`, appending its output to `log`. `name` stands for it in messages.
    pub fn spawn(name: &str, mut command: Command, log: &Path) -> Result<ChildProcess> {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        let log_start = file.metadata()?.len();
        // Its own process group keeps the terminal's Ctrl-C away, so that we choose the order of exits.
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        let program = PathBuf::from(command.get_program());
        let child = spawn_tied(command).with_context(|| format!("cannot run {}", program.display()))?;
        Ok(ChildProcess { name: name.to_owned(), log: log.to_owned(), log_start, child: Mutex::new(child) })
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// `None` while it runs.
    pub fn failure(&self) -> Option<Failure> {
        let status = self.exit_status()?;
        Some(Failure {
            name: self.name.clone(),
            status,
            last_error: self.last_error(),
            log: self.log.clone(),
        })
    }

    /// The line of this run's log that best says what went wrong.
    pub fn last_error(&self) -> Option<String> {
        let mut file = File::open(&self.log).ok()?;
        let start = file.metadata().ok()?.len().saturating_sub(LOG_TAIL_BYTES).max(self.log_start);
        file.seek(SeekFrom::Start(start)).ok()?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail).ok()?;
        last_error(&String::from_utf8_lossy(&tail)).map(str::to_owned)
    }

    /// Does nothing once it has ended, when its id may be another process's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if let Ok(None) = child.try_wait() {
            let _ = process::kill_process(Pid::from_child(&child), signal);
        }
    }

    /// `None` if it still runs after `limit`.
    pub fn wait(&self, limit: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        while self.exit_status().is_none() && started.elapsed() < limit {
            thread::sleep(EXIT_POLL);
        }
        self.exit_status()
    }

    /// Asks it to exit, and kills it if it does not.
    pub fn stop(&self) {
        self.signal(Signal::TERM);
        self.wait(STOP_GRACE);
        self.kill();
    }

    /// `kill -9`. Returns when it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} stopped ({})", self.name, self.status)?;
        if let Some(line) = &self.last_error {
            write!(f, "\n  its last error: {line}")?;
        }
        write!(f, "\n  its log: {}", self.log.display())
    }
}

impl std::error::Error for Failure {}

/// The kernel sends the parent-death signal when the *thread* that forked ends, so all children
/// are forked by one thread that lives as long as the process.
fn spawn_tied(mut command: Command) -> io::Result<Child> {
    type Request = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, reply) in requests {
                let _ = reply.send(command.spawn());
            }
        });
        sender
    });
    die_with_parent(&mut command);
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).map_err(|error| io::Error::other(error.to_string()))?;
    child.recv().map_err(io::Error::other)?
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn die_with_parent(command: &mut Command) {
    let parent = process::getpid();
    let tie = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the line above.
        if process::getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec, `tie` makes two system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(tie) };
}

/// Only Linux has a parent-death signal.
#[cfg(not(target_os = "linux"))]
fn die_with_parent(_: &mut Command) {}

/// The last line that is marked as an error, else the last line.
fn last_error(log: &str) -> Option<&str> {
    let mut lines = log.lines().map(str::trim_end).filter(|line| !line.is_empty());
    lines.clone().rfind(|line| is_error(line)).or_else(|| lines.next_back())
}

fn is_error(line: &str) -> bool {
    const PREFIXES: [&str; 5] =
        ["Error:", "error:", "panic:", "fatal error:", "flag provided but not defined"];
    const LEVELS: [&str; 4] = [r#""level":"error""#, r#""level":"fatal""#, r#""level":"panic""#, " ERROR "];
    let klog = matches!(line.as_bytes(), [b'E' | b'F', b'0' | b'1', b'0'..=b'9', ..]);
    klog || PREFIXES.iter().any(|prefix| line.starts_with(prefix))
        || LEVELS.iter().any(|level| line.contains(level))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, log: &Path) -> ChildProcess {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        ChildProcess::spawn("server", command, log).unwrap()
    }

    #[test]
    fn the_error_is_found_among_later_noise() {
        for error in ["E0105 04:00:00.1 1 run.go:72] failed", "panic: oh", r#"{"level":"fatal","msg":"x"}"#] {
            let log = format!("Error: earlier\n{error}\nI0105 04:00:01.1 1 x.go:1] bye\nFlags:\n\n");
            assert_eq!(last_error(&log), Some(error));
        }
        assert_eq!(last_error("one\ntwo\n\n"), Some("two"));
    }

    #[test]
    fn a_failure_quotes_only_this_run() {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, "Error: from an earlier run\n").unwrap();
        let child = shell("echo no space left >&2; exit 3", log.path());
        assert_eq!(child.wait(Duration::from_secs(60)).and_then(|status| status.code()), Some(3));
        assert_eq!(child.failure().unwrap().last_error.as_deref(), Some("no space left"));
    }

    #[test]
    fn a_child_outlives_the_thread_that_started_it() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = thread::scope(|scope| scope.spawn(|| shell("exec sleep 60", log.path())).join().unwrap());
        assert_eq!(child.wait(Duration::from_millis(200)), None);
        child.stop();
        assert!(child.failure().is_some());
    }
}
