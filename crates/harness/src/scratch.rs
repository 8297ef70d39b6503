//! A temporary folder that is removed even when its owner is a static, or is killed.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// The shell waits for its input to close. Its second try follows servers that were still dying.
const REMOVE_AT_END_OF_INPUT: &str = r#"read -r _; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }"#;

pub(crate) struct Scratch {
    path: PathBuf,
    remover: Child,
}

impl Scratch {
    pub fn within(parent: &Path) -> Self {
        let path =
            tempfile::Builder::new().prefix("evenkeel-test-").tempdir_in(parent).expect("a folder").keep();
        let remover = Command::new("sh")
            .args(["-c", REMOVE_AT_END_OF_INPUT, "sh"])
            .arg(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("a shell");
        Self { path, remover }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the shell's input.
        let _ = self.remover.wait();
    }
}
