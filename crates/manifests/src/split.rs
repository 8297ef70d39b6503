//! Cutting a file into documents, so that only one is in memory and its size is known before it is parsed.
//!
//! As in Kubernetes, a file that begins with `{` is JSON, unless its first or second document shows otherwise.

use std::io::{self, BufRead, Read};

use crate::{Fault, MAX_ALIAS_BYTES, MAX_DOCUMENT_BYTES, Parsed, count_lines, json, yaml};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(crate) struct Splitter<R> {
    input: R,
    /// Read, but not yet parsed.
    text: Vec<u8>,
    /// The line on which `text` begins.
    line: usize,
    is_yaml: bool,
    json_documents: usize,
    alias_bytes_left: usize,
}

impl<R: BufRead> Splitter<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            text: Vec::new(),
            line: 1,
            is_yaml: false,
            json_documents: 0,
            alias_bytes_left: MAX_ALIAS_BYTES,
        }
    }

    /// The documents of the next piece of the file. `None` at its end.
    pub fn next(&mut self) -> Result<Option<Vec<Parsed>>, Fault> {
        if self.is_yaml {
            return self.next_yaml();
        }
        if self.skip_space()? != Some(b'{') {
            self.is_yaml = true;
            return self.next_yaml();
        }
        json::cut(&mut self.input, &mut self.text, self.line)?;
        match json::parse(&self.text, self.line) {
            Ok(document) => {
                self.json_documents += 1;
                self.discard(self.text.len());
                Ok(Some(vec![document]))
            }
            Err(fault) if self.json_documents > 1 => Err(fault),
            Err(fault) => {
                self.is_yaml = true;
                let meant_json =
                    self.text.iter().filter(|byte| !byte.is_ascii_whitespace()).nth(1) == Some(&b'"');
                self.next_yaml().map_err(|as_yaml| if meant_json { fault } else { as_yaml })
            }
        }
    }

    /// Gives the next byte of content. The indentation of its line stays in `text`.
    fn skip_space(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let next = self.input.fill_buf().map_err(|error| unreadable(self.line, error))?.first().copied();
            let is_blank = self.text.last().is_none_or(u8::is_ascii_whitespace);
            let Some(byte) = next
                .filter(|byte| (is_blank && byte.is_ascii_whitespace()) || BYTE_ORDER_MARK.contains(byte))
            else {
                return Ok(next);
            };
            self.input.consume(1);
            self.text.push(byte);
            if byte == b'\n' || self.text == BYTE_ORDER_MARK {
                self.discard(self.text.len());
            } else if self.text.len() > MAX_DOCUMENT_BYTES {
                return Err(Fault::too_long(self.line));
            }
        }
    }

    fn next_yaml(&mut self) -> Result<Option<Vec<Parsed>>, Fault> {
        let end = self.cut_yaml()?;
        if end == 0 {
            return Ok(None);
        }
        let text = str::from_utf8(&self.text[..end]).map_err(|error| {
            Fault::new(self.line + count_lines(&self.text[..error.valid_up_to()]), "the text is not UTF-8")
        })?;
        self.alias_bytes_left += end;
        let documents = yaml::parse(text, self.line, &mut self.alias_bytes_left)?;
        self.discard(end);
        Ok(Some(documents))
    }

    /// Reads through the next document's `---`, and gives the length of what comes before it.
    fn cut_yaml(&mut self) -> Result<usize, Fault> {
        let mut has_content = !self.text.trim_ascii().is_empty();
        // A look for JSON may have left part of a line.
        let mut start = memchr::memrchr(b'\n', &self.text).map_or(0, |end| end + 1);
        while self.read_line()? || start < self.text.len() {
            if !self.text.ends_with(b"\n") {
                self.text.push(b'\n');
            }
            // Files that were joined have a mark where each began.
            if let Some(rest) = self.text[start..].strip_prefix(BYTE_ORDER_MARK)
                && (!has_content || rest.starts_with(b"---") || &self.text[..start] == b"---\n")
            {
                self.text.drain(start..start + BYTE_ORDER_MARK.len());
            }
            let line = &self.text[start..];
            if line.strip_prefix(b"---").is_some_and(is_empty_or_comment) {
                self.text.truncate(start);
                self.text.extend(b"---\n");
                if has_content && start > 0 {
                    return Ok(start);
                }
                has_content = true;
            } else {
                has_content |= !is_empty_or_comment(line) && !line.starts_with(b"%");
            }
            start = self.text.len();
        }
        Ok(start)
    }

    /// False at the end of the file.
    fn read_line(&mut self) -> Result<bool, Fault> {
        let room = (MAX_DOCUMENT_BYTES + 1).saturating_sub(self.text.len()) as u64;
        let read = self.input.by_ref().take(room).read_until(b'\n', &mut self.text);
        match read.map_err(|error| unreadable(self.line, error))? {
            _ if self.text.len() > MAX_DOCUMENT_BYTES => Err(Fault::too_long(self.line)),
            length => Ok(length > 0),
        }
    }

    fn discard(&mut self, length: usize) {
        self.line += count_lines(&self.text[..length]);
        self.text.drain(..length);
    }
}

fn is_empty_or_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [] | [b'#', ..])
}

pub(crate) fn unreadable(line: usize, error: io::Error) -> Fault {
    Fault::new(line, format!("cannot read the file: {error}"))
}
