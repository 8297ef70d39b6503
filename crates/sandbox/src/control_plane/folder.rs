//! The sandbox's folder, a stored format that later releases must open.
//!
//! `sandbox.json` marks the folder and gives its format. `etcd/` and the authorities and service
//! account key in `pki/` are the cluster. Everything else is written afresh at each start.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const MARKER: &str = "sandbox.json";
/// What a folder may hold and still count as empty.
const IGNORED: [&str; 2] = ["sandbox.json.new", "lost+found"];

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
    /// The API server's last port, kept so that copies of the kubeconfig go on working.
    port: Option<u16>,
}

/// An open sandbox folder. No other process can open it until this is released or dropped.
pub(super) struct Folder {
    path: PathBuf,
    lock: File,
    pub last_port: Option<u16>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Folder> {
        ensure!(!path.as_os_str().is_empty(), "the sandbox's folder has an empty name");
        let path = std::path::absolute(path)?;
        let unusable = || format!("cannot use {} as the sandbox's folder", path.display());
        create_private_folder(&path).with_context(unusable)?;
        let lock = File::open(&path).with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "{} is in use by another `evenkeel up`; stop that one, or choose another --dir",
                path.display()
            ),
            result => result.with_context(unusable)?,
        }
        let mut folder = Folder { path, lock, last_port: None };
        match folder.read_marker()? {
            Some(marker) => folder.last_port = marker.port,
            None => folder.claim()?,
        }
        for name in ["etcd", "logs", "pki", "users"] {
            let subfolder = folder.join(name);
            create_private_folder(&subfolder)
                .with_context(|| format!("cannot make {}", subfolder.display()))?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn log(&self, server: &str) -> PathBuf {
        self.join(&format!("logs/{server}.log"))
    }

    /// Keeps the logs of the last run, and of no earlier one.
    pub fn rotate_log(&self, server: &str) {
        let log = self.log(server);
        let _ = fs::rename(&log, log.with_extension("previous.log"));
    }

    pub fn remember_port(&self, port: u16) -> Result<()> {
        self.write_marker(Some(port))
    }

    /// Closing the file would not do: a child between fork and exec still shares the lock.
    pub fn release(&self) {
        let _ = self.lock.unlock();
    }

    fn read_marker(&self) -> Result<Option<Marker>> {
        let path = self.join(MARKER);
        let Some(text) = read_if_present(&path)? else { return Ok(None) };
        let marker: Marker = serde_json::from_str(&text)
            .with_context(|| format!("{} does not describe an Evenkeel sandbox", path.display()))?;
        ensure!(
            marker.format == FORMAT,
            "{} is a sandbox of format {}, and this Evenkeel opens format {FORMAT}; upgrade Evenkeel, \
             or choose another --dir",
            self.path.display(),
            marker.format
        );
        Ok(Some(marker))
    }

    fn claim(&self) -> Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            ensure!(
                IGNORED.iter().any(|ignored| name == *ignored),
                "{} is not empty and is not a sandbox (it has no {MARKER}); choose a new or empty --dir",
                self.path.display()
            );
        }
        self.write_marker(None)
    }

    fn write_marker(&self, port: Option<u16>) -> Result<()> {
        write_private(&self.join(MARKER), &serde_json::to_string(&Marker { format: FORMAT, port })?)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.release();
    }
}

fn create_private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(super) fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Replaces the file in one step with one that only its owner can read.
pub(super) fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let draft = path.with_added_extension("new");
        let _ = fs::remove_file(&draft);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        fs::rename(&draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(path: &Path) -> String {
        Folder::open(path).err().expect("the folder must be refused").to_string()
    }

    #[test]
    fn a_folder_opens_once_at_a_time_and_keeps_its_port() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path()).unwrap();
        folder.remember_port(21000).unwrap();
        assert!(refusal(dir.path()).contains("is in use"));
        drop(folder);
        assert_eq!(fs::read_to_string(dir.path().join(MARKER)).unwrap(), r#"{"format":1,"port":21000}"#);
        assert_eq!(Folder::open(dir.path()).unwrap().last_port, Some(21000));
    }

    #[test]
    fn other_folders_are_left_untouched() {
        for (name, text, reason) in [
            ("notes.txt", "", "is not empty"),
            (MARKER, r#"{"someone": "else's"}"#, "does not describe"),
            (MARKER, r#"{"format": 2}"#, "format 2"),
        ] {
            let dir = tempfile::tempdir().unwrap();
            fs::write(dir.path().join(name), text).unwrap();
            assert!(refusal(dir.path()).contains(reason), "{name}: {text}");
            assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
        }
    }
}
