//! As much of an image's file system as a pull needs: the files under the watched paths, and every
//! symbolic link. Nothing here touches a disk, and paths have no leading slash.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use evenkeel_model::Refusal;
use evenkeel_web::too_large;

use crate::{Limits, invalid};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
/// Linux has the same two limits.
const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS_FOLLOWED: usize = 40;

pub(crate) struct Tree<'a> {
    watched: &'a BTreeSet<String>,
    /// With the layer that made each, since a whiteout hides only what is below its own.
    nodes: BTreeMap<String, (usize, Node)>,
    layer: usize,
    limits: Limits,
    kept_bytes: u64,
}

#[derive(Clone)]
enum Node {
    File(Bytes),
    SymbolicLink(String),
    /// A hard link to a file that was passed over, and that file's path.
    Unread(String),
}

#[derive(Default)]
pub(crate) struct Found {
    pub files: BTreeMap<String, Bytes>,
    /// Where links lead that was not watched. `files` is complete only if this is empty.
    pub unwatched: BTreeSet<String>,
    visited: usize,
    bytes: u64,
}

impl<'a> Tree<'a> {
    pub fn new(watched: &'a BTreeSet<String>, limits: Limits) -> Self {
        Self { watched, nodes: BTreeMap::new(), layer: 0, limits, kept_bytes: 0 }
    }

    pub fn begin_layer(&mut self) {
        self.layer += 1;
    }

    /// Removes what an archive's entry replaces or hides, and gives its path unless it is a whiteout.
    pub fn make_room(&mut self, name: &str, is_folder: bool) -> Result<Option<String>, Refusal> {
        let path = self.locate(name)?;
        let (parent, base) = split(&path);
        if base == OPAQUE {
            self.remove_inside(parent, self.layer);
        } else if let Some(hidden) = base.strip_prefix(WHITEOUT) {
            let hidden = join(parent, hidden);
            self.remove(&hidden, self.layer);
            self.remove_inside(&hidden, self.layer);
        } else if !base.is_empty() {
            // An archive need not list the folders that take the place of files.
            ancestors(&path).for_each(|replaced| self.remove(replaced, usize::MAX));
            if !is_folder {
                self.remove_inside(&path, usize::MAX);
            }
            return Ok(Some(path));
        }
        Ok(None)
    }

    /// Calls `read` only for a file that is watched and within the limits.
    pub fn add_file(
        &mut self,
        path: String,
        size: u64,
        read: impl FnOnce() -> Result<Bytes, Refusal>,
    ) -> Result<(), Refusal> {
        if !self.is_watched(&path) {
            return Ok(());
        }
        self.check_limits(self.nodes.len(), self.kept_bytes.saturating_add(size))?;
        self.insert(path, Node::File(read()?))
    }

    pub fn add_symbolic_link(&mut self, path: String, target: String) -> Result<(), Refusal> {
        check_length(&target)?;
        self.insert(path, Node::SymbolicLink(target))
    }

    pub fn add_hard_link(&mut self, path: String, target: &str) -> Result<(), Refusal> {
        let target = self.locate(target)?;
        match self.nodes.get(&target) {
            Some((_, node)) => self.insert(path, node.clone()),
            None if self.is_watched(&path) => self.insert(path, Node::Unread(target)),
            None => Ok(()),
        }
    }

    /// The files under `folders`, as a process in the container would see them.
    pub fn collect(self, folders: &BTreeSet<String>) -> Result<Found, Refusal> {
        let mut found = Found::default();
        for folder in folders {
            self.gather(folder, &self.resolve(folder)?, 0, &mut found)?;
        }
        Ok(found)
    }

    /// Adds what is at `path`, which is resolved, under the name `shown`.
    fn gather(&self, shown: &str, path: &str, links: usize, found: &mut Found) -> Result<(), Refusal> {
        if links > MAX_LINKS_FOLLOWED {
            return Err(endless(shown));
        }
        if !self.is_watched(path) {
            found.unwatched.insert(path.to_owned());
            return Ok(());
        }
        let mut nodes = self.nodes.get_key_value(path).into_iter().chain(self.inside(path)).peekable();
        if links > 0 && nodes.peek().is_none() {
            return Err(invalid(format!("{shown:?} is a link to {path:?}, where the image has no file")));
        }
        for (real, (_, node)) in nodes {
            let shown = join(shown, real[path.len()..].trim_start_matches('/'));
            found.visited += 1;
            found.bytes += node.bytes(&shown);
            self.check_limits(found.visited, found.bytes)?;
            match node {
                Node::File(content) => drop(found.files.insert(shown, content.clone())),
                Node::SymbolicLink(_) => self.gather(&shown, &self.resolve(real)?, links + 1, found)?,
                Node::Unread(target) if self.is_watched(target) => {
                    return Err(invalid(format!("{shown:?} is a hard link to {target:?}, which is no file")));
                }
                Node::Unread(target) => drop(found.unwatched.insert(target.clone())),
            }
        }
        Ok(())
    }

    /// Where an archive's entry lands: links are followed in all but its last part.
    fn locate(&self, name: &str) -> Result<String, Refusal> {
        let path = clean(name)?;
        let (parent, base) = split(&path);
        Ok(join(&self.resolve(parent)?, base))
    }

    /// Follows symbolic links. An absolute one starts at the image's root.
    fn resolve(&self, path: &str) -> Result<String, Refusal> {
        let mut pending: Vec<&str> = components(path).rev().collect();
        let (mut resolved, mut links) = (String::new(), 0);
        while let Some(part) = pending.pop() {
            if part == ".." {
                if resolved.is_empty() {
                    return Err(invalid(format!("the path {path:?} escapes the image through a link")));
                }
                resolved.truncate(split(&resolved).0.len());
                continue;
            }
            let next = join(&resolved, part);
            check_length(&next)?;
            let Some((_, Node::SymbolicLink(target))) = self.nodes.get(&next) else {
                resolved = next;
                continue;
            };
            links += 1;
            if links > MAX_LINKS_FOLLOWED {
                return Err(endless(path));
            }
            if target.starts_with('/') {
                resolved.clear();
            }
            pending.extend(components(target).rev());
        }
        Ok(resolved)
    }

    fn is_watched(&self, path: &str) -> bool {
        ancestors(path).any(|ancestor| self.watched.contains(ancestor))
    }

    fn inside(&self, folder: &str) -> impl Iterator<Item = (&String, &(usize, Node))> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.nodes.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix))
    }

    fn insert(&mut self, path: String, node: Node) -> Result<(), Refusal> {
        self.kept_bytes += node.bytes(&path);
        self.nodes.insert(path, (self.layer, node));
        self.check_limits(self.nodes.len(), self.kept_bytes)
    }

    fn remove(&mut self, path: &str, below_layer: usize) {
        if let Some((_, node)) = self.nodes.get(path).filter(|(layer, _)| *layer < below_layer) {
            self.kept_bytes -= node.bytes(path);
            self.nodes.remove(path);
        }
    }

    fn remove_inside(&mut self, folder: &str, below_layer: usize) {
        let below = self.inside(folder).filter(|(_, (layer, _))| *layer < below_layer);
        for path in below.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.remove(&path, below_layer);
        }
    }

    fn check_limits(&self, files: usize, bytes: u64) -> Result<(), Refusal> {
        let Limits { kept_files, kept_bytes, .. } = self.limits;
        if files > kept_files {
            return Err(Refusal::new(
                413,
                "TooLarge",
                format!("it has more than the limit of {kept_files} files and links to read"),
            ));
        }
        if bytes > kept_bytes {
            Err(too_large("the content of the folders to read", kept_bytes))
        } else {
            Ok(())
        }
    }
}

impl Node {
    fn bytes(&self, path: &str) -> u64 {
        let content = match self {
            Self::File(content) => content.len(),
            Self::SymbolicLink(target) | Self::Unread(target) => target.len(),
        };
        (path.len() + content) as u64
    }
}

pub(crate) fn components(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// A path in its one spelling. No honest archive or label has `..` in one.
pub(crate) fn clean(path: &str) -> Result<String, Refusal> {
    check_length(path)?;
    let parts: Vec<_> = components(path).collect();
    if parts.contains(&"..") {
        return Err(invalid(format!("the path {path:?} escapes its folder")));
    }
    Ok(parts.join("/"))
}

fn check_length(path: &str) -> Result<(), Refusal> {
    if path.len() > MAX_PATH_BYTES {
        Err(too_large("one of its paths", MAX_PATH_BYTES as u64))
    } else {
        Ok(())
    }
}

fn endless(path: &str) -> Refusal {
    invalid(format!("the links at {path:.200} form a loop, or a chain of over {MAX_LINKS_FOLLOWED}"))
}

/// The parent and the last part.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn join(parent: &str, rest: &str) -> String {
    if parent.is_empty() || rest.is_empty() { [parent, rest].concat() } else { [parent, "/", rest].concat() }
}

/// From `path` itself up to the root.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0))
}
