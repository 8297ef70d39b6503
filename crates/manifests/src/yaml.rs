//! From the YAML parser's events to JSON values: anchors, merges, keys and limits.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle};

use crate::{Fault, MAX_ALIAS_BYTES, MAX_DEPTH, MAX_DOCUMENT_NODES, Parsed, scalar};

/// What a copied key or value is charged beside its text.
const NODE_BYTES: usize = 32;

pub(crate) fn parse(
    text: &str,
    first_line: usize,
    alias_bytes_left: &mut usize,
) -> Result<Vec<Parsed>, Fault> {
    let parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    let mut builder = Builder {
        parser,
        first_line,
        alias_bytes_left,
        anchors: HashMap::new(),
        nodes: 0,
        item_lines: Vec::new(),
    };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (event, line) if event.is_node() => {
                let value = builder.node(event, line, 0, false)?;
                documents.push(Parsed { line, value, item_lines: std::mem::take(&mut builder.item_lines) });
            }
            _ => {}
        }
    }
}

struct Builder<'a> {
    parser: Parser<'a, granit_parser::StrInput<'a>>,
    first_line: usize,
    alias_bytes_left: &'a mut usize,
    anchors: HashMap<usize, Value>,
    nodes: usize,
    item_lines: Vec<usize>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Fault> {
        let next =
            self.parser.next().ok_or_else(|| Fault::new(self.first_line, "invalid YAML: it breaks off"))?;
        let (event, span) = next.map_err(|error| {
            let line = self.first_line + error.marker().line().saturating_sub(1);
            match error.kind() {
                granit_parser::ErrorKind::RecursionLimitExceeded => Fault::too_deep(line),
                _ => Fault::new(line, format!("invalid YAML: {}", error.info())),
            }
        })?;
        Ok((event, self.first_line + span.start.line().saturating_sub(1)))
    }

    /// The value that begins with `event`, inside `depth` collections. `is_items` marks a document's `items`.
    fn node(&mut self, event: Event<'a>, line: usize, depth: usize, is_items: bool) -> Result<Value, Fault> {
        self.nodes += 1;
        if self.nodes > MAX_DOCUMENT_NODES {
            return Err(Fault::too_many_nodes(line));
        }
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value: text, style, tag, .. } => {
                let tag =
                    tag.as_ref().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
                scalar::resolve(&text, matches!(style, ScalarStyle::Plain { .. }), tag.as_deref())
                    .map_err(|message| Fault::new(line, message))?
            }
            Event::Alias { anchor_id: id, .. } => {
                let value =
                    self.anchors.get(&id).ok_or_else(|| Fault::new(line, "an anchor contains itself"))?;
                charge(value, line, depth, self.alias_bytes_left)?;
                value.clone()
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                return Err(Fault::too_deep(line));
            }
            Event::SequenceStart { .. } => self.sequence(depth + 1, is_items)?,
            Event::MappingStart { .. } => self.mapping(depth + 1)?,
            _ => return Err(Fault::new(line, "invalid YAML: a value is missing")),
        };
        if let Some(id) = anchor {
            charge(&value, line, depth, self.alias_bytes_left)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize, is_items: bool) -> Result<Value, Fault> {
        let mut items = Vec::new();
        loop {
            let (event, line) = self.next()?;
            if let Event::SequenceEnd { .. } = event {
                return Ok(items.into());
            }
            self.item_lines.extend(is_items.then_some(line));
            items.push(self.node(event, line, depth, false)?);
        }
    }

    /// Whatever comes later wins, be it a repeated key or a merge.
    fn mapping(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut fields = Map::new();
        loop {
            let (event, key_line) = self.next()?;
            if let Event::MappingEnd { .. } = event {
                return Ok(fields.into());
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.node(event, key_line, depth, false)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(Fault::new(key_line, "a key must be text, a number or a boolean")),
            };
            let (event, line) = self.next()?;
            let value = self.node(event, line, depth, depth == 1 && key == "items")?;
            if is_merge {
                merge(&mut fields, value)
                    .ok_or_else(|| Fault::new(key_line, "<< takes a map or a list of maps"))?;
            } else {
                fields.insert(key, value);
            }
        }
    }
}

/// Within a list of maps, the earlier wins.
fn merge(fields: &mut Map<String, Value>, source: Value) -> Option<()> {
    let sources = if let Value::Array(sources) = source { sources } else { vec![source] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return None };
        fields.extend(source);
    }
    Some(())
}

/// Pays for a copy of `value` inside `depth` collections, before it is made.
fn charge(value: &Value, line: usize, depth: usize, bytes_left: &mut usize) -> Result<(), Fault> {
    let text = match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_DEPTH => return Err(Fault::too_deep(line)),
        Value::String(text) => text.len(),
        Value::Object(fields) => fields.keys().map(|key| NODE_BYTES + key.len()).sum(),
        _ => 0,
    };
    *bytes_left = bytes_left.checked_sub(NODE_BYTES + text).ok_or_else(|| {
        Fault::new(
            line,
            format!("anchors and aliases expand past the limit of {} MiB", MAX_ALIAS_BYTES >> 20),
        )
    })?;
    let mut children =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    children.try_for_each(|child| charge(child, line, depth + 1, bytes_left))
}
