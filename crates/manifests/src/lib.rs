//! YAML and JSON files as documents, read as Kubernetes reads them.
//!
//! ```ignore
//! for document in evenkeel_manifests::read("manifests/app.yaml", bytes)? {
//!     if !document.value["kind"].is_string() {
//!         return Err(document.error("it has no kind")); // "manifests/app.yaml:12: it has no kind"
//!     }
//! }
//! // A catalog of any size, from a slice or a `BufReader`, with one document in memory at a time:
//! for document in evenkeel_manifests::stream("catalog.json", reader) { .. }
//! ```
//!
//! Empty documents are left out, and a list (`kind: List`) gives its items. Nothing else is asked of a
//! document: it need not be a Kubernetes object, nor even a map.

mod json;
mod list;
mod scalar;
mod split;
mod yaml;

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::Arc;

use serde_json::Value;

/// The text of one document. A list counts as one.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// Keys, scalars, maps and sequences in one document.
pub const MAX_DOCUMENT_NODES: usize = 1_000_000;
pub const MAX_DEPTH: usize = 100;
/// What anchors and aliases may copy in one file, beyond the file's own size.
pub const MAX_ALIAS_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub file: Arc<str>,
    /// Where its content begins, counted from 1.
    pub line: usize,
    pub value: Value,
}

impl Document {
    /// A fault that the caller found in this document.
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error { file: self.file.clone(), line: self.line, message: message.into() }
    }
}

/// Prints as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub struct Error {
    pub file: Arc<str>,
    pub line: usize,
    pub message: String,
}

/// Whether a file's name ends in `.yaml`, `.yml` or `.json`.
pub fn is_manifest(file: &str) -> bool {
    matches!(file.rsplit_once('.'), Some((_, "yaml" | "yml" | "json")))
}

/// All of a file's documents. `file` only names it: the content tells YAML from JSON.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    stream(file, bytes).collect()
}

/// A file's documents, one at a time. The first error ends them.
pub fn stream<R: BufRead>(file: &str, input: R) -> Documents<R> {
    Documents { file: file.into(), splitter: Some(split::Splitter::new(input)), ready: VecDeque::new() }
}

/// See [`stream`].
pub struct Documents<R> {
    file: Arc<str>,
    splitter: Option<split::Splitter<R>>,
    ready: VecDeque<(usize, Value)>,
}

impl<R: BufRead> Iterator for Documents<R> {
    type Item = Result<Document, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((line, value)) = self.ready.pop_front() {
                return Some(Ok(Document { file: self.file.clone(), line, value }));
            }
            match self.splitter.as_mut()?.next() {
                Ok(Some(parsed)) => parsed.into_iter().for_each(|one| list::flatten(one, &mut self.ready)),
                Ok(None) => self.splitter = None,
                Err(Fault { line, message }) => {
                    self.splitter = None;
                    return Some(Err(Error { file: self.file.clone(), line, message }));
                }
            }
        }
    }
}

/// A document as it was written, which may be empty or a list.
struct Parsed {
    line: usize,
    value: Value,
    /// Where each entry of its `items` begins, as far as that is known.
    item_lines: Vec<usize>,
}

/// An [`Error`] without its file. It never quotes a value, which may be a Secret's.
struct Fault {
    line: usize,
    message: String,
}

impl Fault {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    fn too_long(line: usize) -> Self {
        Self::new(line, format!("the document is larger than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20))
    }

    fn too_many_nodes(line: usize) -> Self {
        Self::new(
            line,
            format!("the document has more than the limit of {MAX_DOCUMENT_NODES} keys and values"),
        )
    }

    fn too_deep(line: usize) -> Self {
        Self::new(line, format!("the document is nested deeper than the limit of {MAX_DEPTH} levels"))
    }
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
