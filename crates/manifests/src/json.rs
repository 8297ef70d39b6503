//! One object of a JSON stream.

use std::io::BufRead;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::split::unreadable;
use crate::{Fault, MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_DOCUMENT_NODES, Parsed, count_lines, list, scalar};

/// Moves the object at the front of `input` to `text`. Checks its limits, but not its syntax.
pub(crate) fn cut(input: &mut impl BufRead, text: &mut Vec<u8>, line: usize) -> Result<(), Fault> {
    let mut shape = Shape::default();
    loop {
        let room = (MAX_DOCUMENT_BYTES + 1).saturating_sub(text.len());
        let available = input.fill_buf().map_err(|error| unreadable(line, error))?;
        let available = &available[..available.len().min(room)];
        let end = available.iter().position(|&byte| shape.ends_with(byte));
        let length = end.map_or(available.len(), |last| last + 1);
        text.extend_from_slice(&available[..length]);
        input.consume(length);
        if shape.depth > MAX_DEPTH {
            return Err(Fault::too_deep(line + count_lines(text)));
        } else if shape.nodes > MAX_DOCUMENT_NODES {
            return Err(Fault::too_many_nodes(line));
        } else if text.len() > MAX_DOCUMENT_BYTES {
            return Err(Fault::too_long(line));
        } else if end.is_some() || length == 0 {
            return Ok(());
        }
    }
}

#[derive(Default)]
struct Shape {
    depth: usize,
    nodes: usize,
    in_string: bool,
    escaped: bool,
}

impl Shape {
    /// Whether the object is complete with this byte, or past a limit.
    fn ends_with(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'{' | b'[' => (self.depth, self.nodes) = (self.depth + 1, self.nodes + 1),
            b'}' | b']' => self.depth -= 1,
            b',' | b':' => self.nodes += 1,
            _ => {}
        }
        self.depth == 0 || self.depth > MAX_DEPTH || self.nodes > MAX_DOCUMENT_NODES
    }
}

pub(crate) fn parse(text: &[u8], line: usize) -> Result<Parsed, Fault> {
    let mut value = serde_json::from_slice(text).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        Fault::new(line + error.line().saturating_sub(1), format!("invalid JSON: {cause}"))
    })?;
    make_whole(&mut value);
    let item_lines = if list::item_kind(&value).is_some() { item_lines(text, line) } else { Vec::new() };
    Ok(Parsed { line, value, item_lines })
}

fn make_whole(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = number.as_f64().and_then(scalar::float).into(),
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        _ => {}
    }
}

fn item_lines(text: &[u8], mut line: usize) -> Vec<usize> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }

    let mut counted = 0;
    let locate = |item: &RawValue| {
        let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += count_lines(&text[counted..offset]);
        counted = offset;
        line
    };
    serde_json::from_slice::<List>(text)
        .map(|list| list.items.into_iter().map(locate).collect())
        .unwrap_or_default()
}
