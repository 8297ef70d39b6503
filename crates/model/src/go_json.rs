//! JSON as Go writes it. The server stores some fields, such as a ControllerRevision's `data`, as
//! the very bytes that it was sent, and Go programs compare those bytes with their own.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// Compact, with `<`, `>`, `&`, U+2028 and U+2029 escaped. Empty if `value` has no JSON form.
pub fn go_json(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    if value.serialize(&mut Serializer::with_formatter(&mut bytes, GoEscapes)).is_err() {
        bytes.clear();
    }
    bytes
}

struct GoEscapes;

impl Formatter for GoEscapes {
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        let is_escaped = |(_, it): &(usize, char)| matches!(it, '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
        while let Some((at, escaped)) = text.char_indices().find(is_escaped) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(escaped))?;
            text = &text[at + escaped.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_what_go_escapes() {
        let written = super::go_json(&serde_json::json!({"z": "é\n\u{2028}", "a<": "x && y > 1"}));
        assert_eq!(written, r#"{"a\u003c":"x \u0026\u0026 y \u003e 1","z":"é\n\u2028"}"#.as_bytes());
    }
}
