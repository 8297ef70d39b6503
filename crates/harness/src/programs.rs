//! Finding and running the programs under test.

use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::wait::{patience, retry};

/// The `evenkeel` that was built along with this test.
pub fn evenkeel_program() -> PathBuf {
    let test = std::env::current_exe().expect("this program's path");
    let mut candidates = test.ancestors().map(|folder| folder.join("evenkeel"));
    candidates.find(|it| it.is_file()).expect("evenkeel in the target folder: run `cargo build` first")
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Output {
    /// -1 when a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a run that exited with 0. Panics on any other.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == 0, "exit code {}\n{}{}", self.code, self.stdout, self.stderr);
        self.stdout
    }

    /// The message of a run that failed with one error and a few lines at most. Panics on any other.
    #[track_caller]
    pub fn only_error(&self) -> &str {
        let errors: Vec<_> = self.stderr.lines().filter_map(|line| line.strip_prefix("error: ")).collect();
        assert!(self.code > 0 && errors.len() == 1 && self.stderr.lines().count() <= 8, "{self:?}");
        errors[0]
    }
}

/// Runs a program to its end. Panics if that takes longer than any other wait may.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    let files = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("a second handle"));
    let mut child =
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().expect("a program to run");
    let ended = retry(patience(), || child.try_wait().ok().flatten().ok_or(())).is_ok();
    let _ = child.kill();
    let code = child.wait().ok().and_then(|status| status.code()).unwrap_or(-1);
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("the program's output");
        String::from_utf8_lossy(&bytes).into_owned()
    });
    assert!(ended, "{command:?} did not end within {:?}\n{stdout}{stderr}", patience());
    Output { code, stdout, stderr }
}
