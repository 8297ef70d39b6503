//! Streaming a layer into the tree: hashed, decompressed, and read entry by entry.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use evenkeel_model::Refusal;
use evenkeel_web::too_large;
use flate2::bufread::MultiGzDecoder;
use ring::digest::Context;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use tar::{Archive, Entry, EntryType};

use crate::manifest::Descriptor;
use crate::tree::Tree;
use crate::{Limits, invalid};

/// The tar reader holds an entry's long names and attributes in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_ZSTD_WINDOW_BYTES: u64 = 32 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct Unpacker<'a> {
    tree: Tree<'a>,
    max_unpacked_bytes: u64,
    unpacked_bytes: u64,
    abandoned: &'a AtomicBool,
}

impl<'a> Unpacker<'a> {
    pub fn new(tree: Tree<'a>, limits: Limits, abandoned: &'a AtomicBool) -> Self {
        Self { tree, max_unpacked_bytes: limits.unpacked_bytes, unpacked_bytes: 0, abandoned }
    }

    pub fn into_tree(self) -> Tree<'a> {
        self.tree
    }

    /// After a failure the tree holds unverified content, and must not be used.
    pub fn apply(&mut self, layer: &Descriptor, body: impl Read) -> Result<(), Refusal> {
        let hasher = layer.digest.hasher();
        let mut download = Download { body: body.take(layer.size), hasher, failure: None };
        self.tree.begin_layer();
        let unpacked = self.unpack(BufReader::with_capacity(BUFFER_BYTES, &mut download));
        // The digest covers what follows the archive's end, too.
        let outcome = unpacked.and_then(|()| io::copy(&mut download, &mut io::sink()).map_err(corrupt));
        match (download.failure, outcome) {
            (Some(failure), _) => {
                Err(Refusal::unanswered(format!("cannot read layer {}: {failure}", layer.digest)))
            }
            (None, Err(refusal)) => {
                Err(Refusal { message: format!("{} (layer {})", refusal.message, layer.digest), ..refusal })
            }
            (None, Ok(_)) => layer.digest.verify_hashed(download.hasher),
        }
    }

    fn unpack(&mut self, stored: impl BufRead) -> Result<(), Refusal> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive = Archive::new(Metered {
            inner: decompress(stored).map_err(corrupt)?,
            allowance: &allowance,
            abandoned: self.abandoned,
        });
        for entry in archive.entries().map_err(corrupt)? {
            let mut entry = entry.map_err(corrupt)?;
            let bytes = entry.size().saturating_add(MAX_HEADER_BYTES - allowance.get());
            self.unpacked_bytes = self.unpacked_bytes.saturating_add(bytes);
            if self.unpacked_bytes > self.max_unpacked_bytes {
                return Err(too_large("its unpacked content", self.max_unpacked_bytes));
            }
            allowance.set(u64::MAX);
            self.add(&mut entry)?;
            io::copy(&mut entry, &mut io::sink()).map_err(corrupt)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn add(&mut self, entry: &mut Entry<impl Read>) -> Result<(), Refusal> {
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        }
        let Some(path) = self.tree.make_room(&name, kind.is_dir())? else { return Ok(()) };
        match kind {
            EntryType::Symlink => self.tree.add_symbolic_link(path, target),
            EntryType::Link => self.tree.add_hard_link(path, &target),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse if !name.ends_with('/') => {
                let size = entry.size();
                self.tree.add_file(path, size, || {
                    let mut content = vec![0; size as usize];
                    entry.read_exact(&mut content).map_err(corrupt).map(|()| content.into())
                })
            }
            _ => Ok(()),
        }
    }
}

fn corrupt(error: io::Error) -> Refusal {
    invalid(format!("it cannot be unpacked: {:.300}", error.to_string().escape_debug().to_string()))
}

/// Goes by the first bytes, since build tools have often given the wrong media type.
fn decompress<'a>(mut stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    stored.by_ref().take(4).read_to_end(&mut start)?;
    let whole = io::Cursor::new(start.clone()).chain(stored);
    Ok(match start[..] {
        [0x1f, 0x8b, ..] => Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(whole))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut frame = FrameDecoder::new();
            frame.set_max_window_size(MAX_ZSTD_WINDOW_BYTES);
            Box::new(ZstdFrames { stored: whole, frame })
        }
        _ => Box::new(whole),
    })
}

/// Hashes what passes, and remembers the network's failure, which decoders would report as their own.
struct Download<R> {
    body: R,
    hasher: Context,
    failure: Option<String>,
}

impl<R: Read> Read for Download<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.body.read(buffer).inspect_err(|error| {
            if error.kind() != io::ErrorKind::Interrupted {
                self.failure = Some(error.to_string());
            }
        })?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}

/// Fails once it has given more than its allowance, or the pull is abandoned.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
    abandoned: &'a AtomicBool,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.load(Ordering::Relaxed) {
            return Err(io::Error::other("nobody waits for it any more"));
        }
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("the header of an entry is larger than 1 MiB"))?);
        Ok(length)
    }
}

/// The library's reader stops after one frame, and `zstd:chunked` layers have one for each file.
struct ZstdFrames<R> {
    stored: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.stored, block).map_err(io::Error::other)?;
            } else if self.stored.fill_buf()?.is_empty() {
                return Ok(0);
            } else if let Err(error) = self.frame.reset(&mut self.stored) {
                let FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length, ..
                }) = error
                else {
                    return Err(io::Error::other(error));
                };
                io::copy(&mut self.stored.by_ref().take(length.into()), &mut io::sink())?;
            }
        }
        self.frame.read(buffer)
    }
}
